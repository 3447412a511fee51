use wakeline_core::TableSchema;

use super::*;

const STORAGE: Storage = Storage { is_utf8: true, is_national_utf16: true, is_utc: true };

fn decoder(source_type: &str) -> (Decoder, Column) {
    let column =
        Column { source_type: source_type.into(), ..Column::new(1, "C", types::landing(source_type).unwrap()) };
    (Decoder::of(&column, 0, false).unwrap(), column)
}

/// The value as Arrow prints it, and then what went to `_wl_raw`.
fn land(source_type: &str, text: &str) -> String {
    let (decoder, column) = decoder(source_type);
    let mut rows = RowsBuilder::new(&TableSchema { columns: vec![column], key: Vec::new() });
    decoder.push(&mut rows, Value::Text(text)).unwrap();
    rows.end_row();
    let rows = rows.finish().unwrap();
    rows.columns().iter().map(|column| arrow_cast::display::array_value_to_string(column, 0).unwrap()).collect()
}

#[test]
fn values_land_exactly_or_keep_their_text() {
    for (source_type, text, landed) in [
        ("NUMBER", "-.5", "-0.5"),
        ("NUMBER", "1.2300000000000000000000000000000000E+45", "1230000000000000000000000000000000000000000000"),
        ("NUMBER", "0", "0"),
        ("NUMBER", "-~", "-Infinity"),
        ("FLOAT(126)", ".3333333333333333333333333333333333333333", "0.3333333333333333333333333333333333333333"),
        ("NUMBER(9,0)", "1.0E+002", "100"),
        ("NUMBER(3,-2)", "99900", "99900"),
        ("NUMBER(2,5)", ".00012", "0.00012"),
        ("NUMBER(*,0)", "1E+38", r#"{"C":"100000000000000000000000000000000000000"}"#),
        ("BINARY_FLOAT", "1.00000001E-001", "0.1"),
        ("BINARY_DOUBLE", "-Inf", "-inf"),
        ("BINARY_DOUBLE", "Nan", "NaN"),
        ("DATE", " 2024-02-29 23:59:59", "2024-02-29T23:59:59"),
        ("DATE", "-0001-12-31 00:00:00", "0000-12-31T00:00:00"),
        ("DATE", " 1500-02-29 00:00:00", r#"{"C":"1500-02-29 00:00:00"}"#),
        ("TIMESTAMP(0)", " 2024-01-01 00:00:00.", "2024-01-01T00:00:00"),
        (
            "TIMESTAMP(9)",
            " 9999-12-31 23:59:59.999999999",
            r#"9999-12-31T23:59:59.999999{"C":"9999-12-31 23:59:59.999999999"}"#,
        ),
        ("TIMESTAMP(6) WITH TIME ZONE", " 2024-01-01 00:00:00.5 -00:30", "2024-01-01T00:30:00.500Z"),
        ("INTERVAL YEAR(2) TO MONTH", "-03-06", "-P3Y6M"),
        ("INTERVAL DAY(3) TO SECOND(2)", "-001 02:03:04.56", "-P1DT2H3M4.56S"),
        ("INTERVAL DAY(3) TO SECOND(2)", "+000 00:00:10.00", "P0DT0H0M10S"),
    ] {
        assert_eq!(land(source_type, text), landed, "{source_type} {text}");
    }
}

#[test]
fn stored_bytes_read_as_their_text_does() {
    for (source_type, bytes, text) in [
        ("NUMBER", "80", "0"),
        ("NUMBER", "c102", "1"),
        ("NUMBER", "c2020c33", "111.5"),
        ("NUMBER", "c033", ".5"),
        ("NUMBER", "3e6466", "-1"),
        ("NUMBER", "3d644e3366", "-123.5"),
        ("BINARY_FLOAT", "bfc00000", "1.5E+000"),
        ("BINARY_DOUBLE", "4007ffffffffffff", "-1.5E+000"),
        ("VARCHAR2(9)", "c3a9", "é"),
        ("NVARCHAR2(9)", "d83dde00", "😀"),
        ("DATE", "787c021d183c3c", " 2024-02-29 23:59:59"),
        ("DATE", "35580101010101", "-4712-01-01 00:00:00"),
        ("TIMESTAMP(9)", "787c010101010100000001", " 2024-01-01 00:00:00.000000001"),
        ("TIMESTAMP(6) WITH TIME ZONE", "787c01010b010100000000163c", " 2024-01-01 12:00:00.000000 +02:00"),
        ("INTERVAL YEAR(2) TO MONTH", "7ffffffd36", "-03-06"),
        ("INTERVAL DAY(2) TO SECOND(1)", "800000013e3f409dcd6500", "+01 02:03:04.5"),
    ] {
        let (decoder, _) = decoder(source_type);
        let read = STORAGE.text(decoder.family, &hex::decode(bytes).unwrap()).expect(bytes);
        assert_eq!(decoder.canonical(Value::Text(&read)), decoder.canonical(Value::Text(text)), "{bytes}");
    }
    assert_eq!(Storage::default().text(Family::Text, b"\xe9"), None);
}
