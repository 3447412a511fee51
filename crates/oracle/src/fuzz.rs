use std::sync::Arc;

use wakeline_core::{RowsBuilder, Transaction};
use wakeline_fuzz::Fuzz;

use crate::Options;
use crate::redo::tests::table;
use crate::redo::{Redo, Statement, Step, Storage, Translator, exchanged_names};
use crate::values::{Decoder, Value};

const STORAGE: Storage = Storage { is_utf8: true, is_national_utf16: true, is_utc: true };
const COLUMNS: [&str; 12] = [
    "A NUMBER(9,0)",
    "B NVARCHAR2(9)",
    "C TIMESTAMP(9) WITH TIME ZONE",
    "E NUMBER",
    "F BINARY_DOUBLE",
    "G INTERVAL DAY(2) TO SECOND(1)",
    "H INTERVAL YEAR(2) TO MONTH",
    "I DATE",
    "J RAW(9)",
    "K NUMBER(9,2)",
    "L BINARY_FLOAT",
    "M VARCHAR2(9)",
];

fn translate(step: Step, text: &str) {
    let mut translator = Translator::new(Arc::new(table(&COLUMNS)), STORAGE);
    let redo = Redo { step, scn: 5, rowid: "1", lacks_dictionary: text.contains("COL "), text };
    translator.add(&redo, Transaction::default(), &mut |_: &[String], _: &mut RowsBuilder| Ok(0)).unwrap();
    translator.take().unwrap().inspect(|changes| assert_eq!(changes.rows().num_rows(), changes.len()));
}

#[test]
fn urls() {
    let samples = [
        "oracle://scott:p%40ss@db:1522/orcl.example.com?protocol=tcps&retry_count=2",
        "jdbc:oracle:thin:scott/\"p@ss\"@db:1522:orcl",
        "jdbc:oracle:thin:scott/p@(DESCRIPTION=(ADDRESS=(HOST=db)(PORT=1522))(CONNECT_DATA=(SERVICE_NAME=orcl)))",
    ];
    Fuzz::of(samples).text(|url| Options::parse(url, None, None).is_ok());
}

#[test]
fn redo() {
    let samples = [
        r#"insert into "S"."T"("A","B","C","E","F","G","H","I","J") values ('1',UNISTR('\00E9'),
            TO_TIMESTAMP_TZ(' 2024-01-01 12:00:00.5 +02:00'),'-.5E+3',1.5E+000,TO_DSINTERVAL('+01 02:03:04.5'),
            TO_YMINTERVAL('-03-06'),NULL,HEXTORAW('00ff'));"#,
        r#"update "S"."T" set "A" = '2', "B" = 'it''s' where "A" = '1' and "B" IS NULL and ROWID = 'AAA';"#,
        r#"delete from "UNKNOWN"."OBJ# 7" where "COL 1" = HEXTORAW('c102') and "COL 8" = HEXTORAW('787c021d183c3c');"#,
    ];
    Fuzz::of(samples).text(|text| {
        translate(Step::Update, text);
        Statement::parse(text).is_ok()
    });
}

#[test]
fn ddl() {
    let samples = [
        "alter table s.\"t\" drop (b, \"E\") set unused column c /* why */ -- not",
        "ALTER TABLE t RENAME COLUMN b TO c DEFAULT 'drop'",
        "alter table t exchange partition p with table s.\"x\"",
    ];
    Fuzz::of(samples).text(|text| {
        translate(Step::Ddl, text);
        exchanged_names(text);
        true
    });
}

#[test]
fn a_value_has_one_text_however_it_came() {
    let table = table(&COLUMNS);
    let texts = [" 2024-01-01 12:00:00.000000001 +02:00", "-999999999 23:59:59.999999999", "-99-11", "-1.5E+125"]
        .map(Vec::from);
    let stored = ["3d644e3366", "787c01010b010100000000163c", "800000013e3f409dcd6500", "7ffffffd36"];
    Fuzz::of(texts.into_iter().chain(stored.map(|digits| hex::decode(digits).unwrap()))).bytes(|bytes| {
        let (mut rows, mut accepted) = (RowsBuilder::new(&table.schema), 0);
        for decoder in (0..COLUMNS.len()).filter_map(|index| Decoder::new(&table, index)) {
            for text in STORAGE.text(decoder.family, bytes).into_iter().chain([String::from_utf8_lossy(bytes).into()]) {
                accepted += usize::from(decoder.push(&mut rows, Value::Text(&text)).is_ok());
                rows.end_partial_row();
                let Ok(canonical) = decoder.canonical(Value::Text(&text)) else { continue };
                decoder.canonical(Value::Text(&canonical)).into_iter().for_each(|again| assert_eq!(again, canonical));
            }
        }
        rows.finish().unwrap();
        accepted > 0
    });
}
