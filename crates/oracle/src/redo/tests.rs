use std::sync::Arc;

use fastrand::Rng;
use wakeline_core::{
    Column, Description, Earlier, Fault, Op, Position, SourceTable, TableName, TableSchema, Transaction,
};

use super::ddl::{Effect, effect};
use super::statement::{Literal, Pairs};
use super::*;
use crate::values::types::landing;

/// Columns read like `NAME TYPE`, in the order in which they are stored. The first is the key, and D has a default.
pub(crate) fn table(columns: &[&str]) -> SourceTable {
    let column = |(text, slot): (&&str, usize)| {
        let (name, source_type) = text.split_once(' ').unwrap();
        let wire = format!("{slot}{}", if name == "D" { "d" } else { "" });
        let plain = Column::new(name.as_bytes()[0].into(), name, landing(source_type).unwrap());
        Column { source_type: source_type.into(), wire, ..plain }
    };
    let schema = TableSchema { columns: columns.iter().zip(1..).map(column).collect(), key: vec![0] };
    SourceTable::new(TableName::new("S", "T"), Description { id: "7".into(), schema, ..Description::default() })
}

/// Each change in brief, with `?` for a value that was not sent. A large object is read as `large` and the key.
fn translate(table: SourceTable, statements: &[&str]) -> Vec<String> {
    let large = table.schema.columns.iter().position(|column| column.source_type == "CLOB");
    let mut translator = Translator::new(Arc::new(table), Storage { is_utf8: true, ..Storage::default() });
    for (text, row) in statements.iter().zip(0..) {
        let step = match text.split(' ').next() {
            Some("alter" | "truncate") => Step::Ddl,
            Some("DECLARE") => Step::Touch,
            _ => Step::Update,
        };
        let redo = Redo { step, scn: 5, rowid: &row.to_string(), lacks_dictionary: text.contains("COL "), text };
        let mut read = |key: &[String], rows: &mut wakeline_core::RowsBuilder| {
            rows.column(large.unwrap()).push_bytes(format!("large{}", key[0]).as_bytes());
            Ok(0)
        };
        translator.add(&redo, Transaction::default(), &mut read).unwrap();
    }
    let Some(changes) = translator.take().unwrap() else { return Vec::new() };
    let brief = |row| match changes.op(row) {
        Op::Fault => match changes.fault(row) {
            Fault::Error(error) => format!("{:?}: {}", error.kind, error.cause),
            other => format!("{other:?}"),
        },
        op => {
            let cell = |column| match changes.unsent(row).any(|unsent| unsent == column) {
                true => "?".into(),
                false => arrow_cast::display::array_value_to_string(changes.rows().column(column), row).unwrap(),
            };
            format!("{op:?} {}", Vec::from_iter((0..changes.rows().num_columns() - 1).map(cell)).join(","))
        }
    };
    (0..changes.len()).map(brief).collect()
}

/// A value, and one of the ways in which LogMiner may spell it.
fn literal(random: &mut Rng) -> (Literal<'static>, String) {
    let pieces = ["'", "\"", "\\", ",", ")", ";", " and ", " where ", "NULL", "é", "😀", "\n", "a", "||", "\\0041"];
    let text = String::from_iter((0..random.usize(1..6)).map(|_| random.choice(pieces).unwrap()));
    let plain = |text: &'static str, spelt: &str| (Literal::Text(text.into()), spelt.replace('@', text));
    match random.u8(..11) {
        0 => (Literal::Null, "NULL".into()),
        1 => plain(" 2024-01-02 03:04:05", "TO_DATE('@', 'SYYYY-MM-DD HH24:MI:SS')"),
        2 => plain(" 2024-01-02 03:04:05.", "TO_TIMESTAMP('@')"),
        3 => plain("-001 02:03:04.56", "TO_DSINTERVAL('@')"),
        4 => plain("-1.5E+003", "@"),
        5 => (Literal::Hex("00ff"), "HEXTORAW('00ff')".into()),
        6 => random
            .choice([(Literal::EmptyLarge, "EMPTY_BLOB()".into()), (Literal::Unsupported, "Unsupported Type".into())])
            .unwrap(),
        7 => {
            let unit = |unit: u16| match unit {
                0x27 => "''".to_owned(),
                0x5c => "\\\\".into(),
                0x20..0x7f => char::from(unit as u8).into(),
                _ => format!("\\{unit:04X}"),
            };
            let units = Vec::from_iter(text.encode_utf16().map(unit));
            let calls = units.chunks(random.usize(1..9)).map(|units| format!("UNISTR('{}')", units.concat()));
            let spelt = Vec::from_iter(calls).join(" || ");
            (Literal::Text(text.into()), spelt)
        }
        _ => (Literal::Text(text.clone().into()), format!("'{}'", text.replace('\'', "''"))),
    }
}

fn statement(random: &mut Rng) -> (Statement<'static>, String) {
    let names = &["A", "b c", "it's", "where", "=,)"][..random.usize(1..=5)];
    let (alias, prefix) = if random.bool() { (" a", "a.") } else { ("", "") };
    let rowid = if random.bool() { format!(" and {prefix}ROWID = 'AAAR3dAAEAAAACXAAA'") } else { String::new() };
    let mut pairs = || -> (Pairs, Vec<String>) {
        names.iter().map(|name| (*name, literal(random))).map(|(name, (value, spelt))| ((name, value), spelt)).unzip()
    };
    let ((set, new_values), (old, old_values)) = (pairs(), pairs());
    let terms = |values: &[String], null: &str| {
        let term = |(name, value): (&&str, &String)| {
            format!("{prefix}\"{name}\" {}", if value == "NULL" { null.into() } else { format!("= {value}") })
        };
        Vec::from_iter(names.iter().zip(values).map(term))
    };
    let (table, filter) = (r#""S"."T set""#, terms(&old_values, "IS NULL").join(" and ") + &rowid);
    match random.u8(..3) {
        0 => (
            Statement { form: Form::Insert, set, old: Vec::new() },
            format!("insert into {table}(\"{}\") values ({});", names.join("\",\""), new_values.join(",")),
        ),
        1 => (
            Statement { form: Form::Update, set, old },
            format!("update {table}{alias} set {} where {filter};", terms(&new_values, "= NULL").join(", ")),
        ),
        _ => (
            Statement { form: Form::Delete, set: Vec::new(), old },
            format!("delete from {table}{alias} where {filter};"),
        ),
    }
}

#[test]
fn every_form_parses_to_what_was_written() {
    let mut random = Rng::with_seed(1);
    for _ in 0..5000 {
        let (expected, text) = statement(&mut random);
        assert_eq!(Statement::parse(&text), Ok(expected), "{text}");
    }
}

#[test]
fn damaged_statements_become_faults_and_never_panics() {
    let (mut random, mut faults) = (Rng::with_seed(2), 0);
    for _ in 0..3000 {
        let mut text = Vec::from_iter(statement(&mut random).1.chars());
        for _ in 0..random.u8(1..4) {
            let (place, other) =
                (random.usize(..text.len()), random.choice(Vec::from_iter("'\"\\(), é|".chars())).unwrap());
            match random.u8(..3) {
                0 => text.truncate(place + 1),
                1 => text[place] = other,
                _ => text.insert(place, other),
            }
        }
        let text = String::from_iter(text);
        let ddl = format!("alter table {text} drop (");
        let changes = translate(table(&["A VARCHAR2(9)"]), &[&text, &ddl]);
        if Statement::parse(&text).is_err() {
            assert!(changes[0].starts_with("Blocked: at SCN 5: a statement in redo cannot be parsed"), "{changes:?}");
            faults += 1;
        }
    }
    assert!(faults > 2000, "{faults}");
}

#[test]
fn a_statement_that_only_nearly_fits_is_refused() {
    for text in [
        r#"insert into "S"."T"("A","B") values ('1','it's');"#,
        r#"insert into "S"."T"("A","B") values ('1');"#,
        r#"insert into "S"."T"("A") values ('1','2');"#,
        r#"insert into "S"."T"("A") values (UNISTR('\D83D'));"#,
        r#"insert into "S"."T"("A") values (SYSDATE);"#,
        r#"delete from "S"."T" where "A" = '1' or "A" = '2';"#,
    ] {
        assert!(Statement::parse(text).is_err(), "{text}");
    }
}

#[test]
fn an_update_is_its_old_row_overlaid() {
    let changes = translate(
        table(&["A NUMBER(9,0)", "B VARCHAR2(9)", "D NUMBER"]),
        &[
            r#"update "S"."T" set "B" = NULL where "A" = '1' and "B" = 'x' and "D" = '.5';"#,
            r#"update "S"."T" set "A" = '3' where "A" = '2' and "B" = 'y' and "D" IS NULL;"#,
            r#"update "S"."T" set "A" = '4' where "A" = '3' and "B" = 'z' and "D" IS NULL;"#,
            r#"update "S"."T" set "B" = 'x';"#,
        ],
    );
    assert_eq!(changes[..3], ["Update 1,,0.5", "Before 2,y,", "Update 3,y,?"]);
    assert!(changes[3].contains("onto each other's keys") && changes[4].contains("lacks its key"), "{changes:?}");
}

#[test]
fn without_a_key_a_change_must_name_every_column() {
    let mut keyless = table(&["A NUMBER(9,0)", "B VARCHAR2(9)"]);
    keyless.schema.key.clear();
    let whole = r#"delete from "S"."T" where "A" = '1' and "B" = /* JSON */ '{}';"#;
    let changes = translate(keyless, &[whole, r#"delete from "S"."T" where "A" = '1';"#]);
    assert!(changes[0] == "Delete 1,{}" && changes[1].contains("lacks its key"), "{changes:?}");
}

#[test]
fn large_objects_are_read_when_they_change_or_move() {
    let locate = |key| {
        format!(
            "DECLARE \n loc_c CLOB; \n buf_c VARCHAR2(6174); \nBEGIN\n select \"C\" into loc_c from \"S\".\"T\" \
             where \"A\" = '{key}' and \"B\" = 'old' for update;"
        )
    };
    let changes = translate(
        table(&["A NUMBER(9,0)", "B VARCHAR2(9)", "C CLOB"]),
        &[
            r#"insert into "S"."T"("A","B","C") values ('1','x',EMPTY_CLOB());"#,
            &locate(1),
            &locate(2),
            r#"update "S"."T" set "B" = 'y' where "A" = '1' and "B" = 'x';"#,
            r#"update "S"."T" set "A" = '5' where "A" = '1' and "B" = 'y';"#,
        ],
    );
    assert_eq!(changes, ["Insert 1,x,large1", "Update 2,?,large2", "Update 1,y,?", "Before 1,y,", "Update 5,y,large5"]);
}

#[test]
fn numbered_columns_go_by_the_description_of_their_time() {
    let altered = |read_from| {
        let described = table(&["A NUMBER(9,0)", "B VARCHAR2(9)", "E VARCHAR2(9)"]).described;
        let earlier = Earlier { described, since: Position(0), until: Position(9), dropped: Default::default() };
        SourceTable { earlier: Some(earlier), read_from, ..table(&["A NUMBER(9,0)", "E VARCHAR2(9)"]) }
    };
    let before =
        r#"insert into "S"."T"("COL 1","COL 2","COL 3") values (HEXTORAW('c102'),HEXTORAW('62'),HEXTORAW('65'));"#;
    let after = r#"insert into "S"."T"("COL 1","COL 2") values (HEXTORAW('c103'),HEXTORAW('65'));"#;
    let drop = "alter table t drop column b";
    assert_eq!(translate(altered(Position(0)), &[before, drop, after]), ["Insert 1,e", "Insert 2,e"]);

    // Between two drops, or from an unknown place among them, neither description need hold.
    for (read_from, statements) in [(0, &[drop, after, "alter table t drop (x)"][..]), (1, &[after])] {
        let changes = translate(altered(Position(read_from)), statements);
        assert!(changes.last().unwrap().contains("older than its columns"), "{changes:?}");
    }
    let changes = translate(table(&["A NUMBER", "B NUMBER"]), &[drop, "alter table t add (b number)"]);
    assert_eq!(changes, ["Stale: at SCN 5: column B gave up its name, which another may have"]);
}

#[test]
fn ddl_is_read_by_its_words() {
    let drops = |names: &[&str]| Effect::DropsColumns(names.iter().map(|name| name.to_string()).collect());
    for (sql, expected) in [
        ("/* nightly */ Truncate\ntable s.t drop storage;", Effect::Truncate),
        ("alter table \"drop\" add (note varchar2(99) default 'drop column a') -- drop column b", Effect::None),
        ("alter table t drop constraint c", Effect::None),
        ("alter table s.t set unused column \"a b\"", drops(&["a b"])),
        ("ALTER TABLE t DROP (a)", drops(&["A"])),
        ("alter table t drop unused columns", drops(&[""])),
        ("alter table t rename column a to b", Effect::RenamesColumn("A".into())),
    ] {
        assert_eq!(effect(sql), expected, "{sql}");
    }
    let exchange = "alter table t exchange partition p with table s.\"x\"";
    assert!(matches!(effect(exchange), Effect::Unlogged(_)));
    for clause in [
        "truncate subpartition p",
        "drop partitions p, q",
        "split partition p at (5)",
        "merge partitions p, q",
        "coalesce partition",
        "modify partition by hash (a) online",
    ] {
        assert!(matches!(effect(&format!("alter table t {clause}")), Effect::Unlogged(_)), "{clause}");
    }
    assert_eq!(exchanged_names(exchange), Some((Some("S".into()), "x".into())));
}
