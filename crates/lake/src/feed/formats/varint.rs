//! Integers of seven bits to a byte, as Avro and ORC both write them.

pub(super) fn varint(out: &mut Vec<u8>, mut value: u128) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(super) fn zigzag(value: i128) -> u128 {
    (value << 1 ^ value >> 127) as u128
}
