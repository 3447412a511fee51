//! Gives a parser damaged copies of valid samples. It must not panic, overflow, hang or take much memory.
//!
//! Each round has a seed of its own. `WAKELINE_SEED=n` replays one, and `WAKELINE_SEEDS=n` sets how many are run.

mod damage;
mod json;
mod watchdog;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use serde_json::Value;

use crate::watchdog::Watchdog;

const DEFAULT_SEEDS: u64 = 1000;
const MOST_MEMORY: u64 = 64 << 20;
const MOST_REPORTED: usize = 8;

pub struct Fuzz {
    samples: Vec<Vec<u8>>,
    /// One seed in this many is run.
    step: usize,
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}

/// For a case that once took too much memory.
pub fn is_frugal(work: impl FnOnce()) -> bool {
    allocation_counter::measure(work).bytes_max <= MOST_MEMORY
}

impl Fuzz {
    pub fn of(samples: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self { samples: samples.into_iter().map(|sample| sample.as_ref().into()).collect(), step: 1 }
    }

    /// For a parser that takes milliseconds.
    pub fn sparingly(self) -> Self {
        Self { step: 10, ..self }
    }

    /// `parse` returns whether it accepts the input, as it must each sample, and may assert more.
    pub fn bytes(self, parse: impl FnMut(&[u8]) -> bool) {
        self.run(|random| damage::damaged(&self.samples, random), parse);
    }

    pub fn text(self, mut parse: impl FnMut(&str) -> bool) {
        self.bytes(|bytes| parse(&String::from_utf8_lossy(bytes)));
    }

    /// For samples that are JSON. Their values and structure are damaged, and not their syntax.
    pub fn json(self, mut parse: impl FnMut(Value) -> bool) {
        let read = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).expect("JSON");
        let samples = Vec::from_iter(self.samples.iter().map(|sample| read(sample)));
        let spares = Vec::from_iter(samples.iter().flat_map(json::parts));
        self.run(|random| json::damaged(&samples, &spares, random).to_string().into(), |bytes| parse(read(bytes)));
    }

    fn run(&self, damage: impl Fn(&mut Rng) -> Vec<u8>, mut parse: impl FnMut(&[u8]) -> bool) {
        for sample in &self.samples {
            assert!(parse(sample), "a sample is refused: {}", sample.escape_ascii());
        }
        let seeds = match number("WAKELINE_SEED") {
            Some(seed) => seed..seed + 1,
            None => 0..number("WAKELINE_SEEDS").unwrap_or(DEFAULT_SEEDS),
        };
        let watchdog = Watchdog::start();
        let failure = |seed| {
            let input = damage(&mut Rng::with_seed(seed));
            watchdog.feed(seed);
            let mut panics = false;
            let memory = allocation_counter::measure(|| {
                panics = catch_unwind(AssertUnwindSafe(|| parse(&input))).is_err();
            });
            let fault = match memory.bytes_max {
                _ if panics => "panics".into(),
                bytes if bytes > MOST_MEMORY => format!("takes {} MiB", bytes >> 20),
                _ => return None,
            };
            Some(format!("WAKELINE_SEED={seed} {fault}: {:.600}", input.escape_ascii().to_string()))
        };
        let failures: Vec<_> = seeds.step_by(self.step).filter_map(failure).take(MOST_REPORTED).collect();
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "panics: ")]
    fn a_cut_inside_a_character_is_found() {
        Fuzz::of(["2026-01"]).text(|text| text.len() > 4 && text[..4].parse::<u16>().is_ok());
    }

    #[test]
    #[should_panic(expected = "panics: ")]
    fn a_trusted_list_deep_in_json_is_found() {
        let sample = r#"{"tables": [{"key": ["id"]}]}"#;
        Fuzz::of([sample]).json(|value| value["tables"][0]["key"].as_array().is_some_and(|key| key[0].is_string()));
    }

    #[test]
    #[should_panic(expected = " MiB: ")]
    fn a_trusted_length_is_found() {
        let room = |length: &[u8; 4]| Vec::<u8>::with_capacity(u32::from_be_bytes(*length) as usize / 8);
        Fuzz::of([b"\0\0\0\x02ab"]).bytes(|bytes| bytes.first_chunk().map(room).is_some());
    }
}
