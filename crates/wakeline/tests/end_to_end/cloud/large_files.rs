//! Files that are uploaded in parts.

use fastrand::Rng;
use serde_json::json;
use wakeline_core::ColumnType;
use wakeline_testkit::conformance::destination::Bench;
use wakeline_testkit::{DestinationRig, Lake};

/// Text that compression cannot bring under three quarters of its length.
fn noise(length: usize, random: &mut Rng) -> String {
    (0..length).map(|_| char::from(random.u8(b'?'..=b'~'))).collect()
}

fn write_a_large_file(lake: &Lake) {
    let mut bench = Bench::claim(lake, &[0]);
    bench.lease.memory = 512 << 20;
    bench.define(&[("id", ColumnType::Int32), ("note", ColumnType::Text)], &[0]);
    let mut random = Rng::with_seed(1);
    let rows = Vec::from_iter((0..3000).map(|id| format!("{id},{}", noise(10_000, &mut random))));
    let mut writer = bench.create(&rows.join(";"));
    bench.remove(&mut *writer, "1", 0);
    bench.publish(&mut *writer);
    bench.assert_selects("id < 2 OR id = 2999", &format!("{};{}", rows[0], rows[2999]));
    assert_eq!(lake.audit(), Vec::<String>::new());
}

#[test]
fn a_large_file_goes_to_s3_in_parts() {
    let lake = Lake::horizon(json!({}));
    write_a_large_file(&lake);
    let objects = lake.objects();
    assert!(objects.iter().any(|object| object.size > 16 << 20 && object.parts > 1), "{objects:?}");
}

#[test]
fn a_large_file_goes_to_azure() {
    write_a_large_file(&Lake::postgres_on_azure(json!({})));
}
