//! The ways in which a sample is changed.

use fastrand::Rng;

const LONGEST: usize = 16 << 10;
/// Some change their length with their case, and some are digits or spaces outside ASCII.
const CHARACTERS: &str = "\"'`\\/()[]{}<>,;:=@?*&%$#+-._ \t\n\r\0eE019éİß٣\u{2003}\u{feff}😀";

/// Most get one change, so that the parser reads far before it meets it.
pub(crate) fn damaged(samples: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut bytes = samples[random.usize(..samples.len())].clone();
    loop {
        let other = &samples[random.usize(..samples.len())];
        change(&mut bytes, other, random);
        if random.bool() {
            return bytes;
        }
    }
}

/// Near a power of two or ten, of either sign.
pub(crate) fn extreme(random: &mut Rng) -> i128 {
    let size = match random.u8(..4) {
        0 => 0,
        1 => 10_i128.pow(random.u32(..39)),
        2 => 1 << random.u32(..127),
        _ => 1 << [7, 8, 15, 16, 31, 32, 63, 64][random.usize(..8)],
    };
    (size + random.i128(-1..=1)) * if random.u8(..4) == 0 { -1 } else { 1 }
}

fn some_of(length: usize, random: &mut Rng) -> std::ops::Range<usize> {
    let (start, longest) = (random.usize(..=length), 1 << random.u32(..7));
    start..length.min(start + random.usize(1..=longest))
}

pub(crate) fn change(bytes: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let piece = some_of(bytes.len(), random);
    let (start, end) = (piece.start, bytes.len());
    let over = |length: usize| start..end.min(start + length);
    let (place, with) = match random.u8(..12) {
        0 => (over(1), vec![bytes.get(start).unwrap_or(&0) ^ (1 << random.u8(..8))]),
        1 => (over(1), vec![random.u8(..)]),
        2 | 3 => {
            let character = random.choice(Vec::from_iter(CHARACTERS.chars())).unwrap_or_default();
            (over(random.usize(..=character.len_utf8())), character.to_string().into())
        }
        4 | 5 => {
            let mut integer = extreme(random).to_le_bytes()[..1 << random.u8(..4)].to_vec();
            if random.bool() {
                integer.reverse();
            }
            (over(integer.len()), integer)
        }
        6 | 7 => {
            let first = (start..end).find(|&at| bytes[at].is_ascii_digit()).unwrap_or(start);
            let digits = bytes[first..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (first..first + digits, extreme(random).to_string().into())
        }
        8 => (if random.bool() { piece } else { start..end }, Vec::new()),
        9 => (over(0), bytes[piece].repeat([1, 1, 2, 3, 8, 40, 1000][random.usize(..7)])),
        _ => (if random.bool() { piece } else { over(0) }, other[some_of(other.len(), random)].into()),
    };
    bytes.splice(place, with);
    bytes.truncate(LONGEST);
}
