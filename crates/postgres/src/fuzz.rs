//! Damaged replies from a server.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use wakeline_core::{Column, Description, Earlier, Part, Position, SourceTable, Stop, TableName, TableSchema};
use wakeline_fuzz::Fuzz;

use crate::Options;
use crate::catalog::Leaf;
use crate::log::{format_lsn, parse_lsn};
use crate::session::Session;
use crate::stream::Translator;
use crate::values::{Declared, TypeCatalog};
use crate::wire::{Mode, Reader};

/// Each column's name and type.
const COLUMNS: [(&str, u32); 3] = [("id", 23), ("note", 25), ("price", 1700)];
const PRICE: &[u8] = b"\0\x02\0\0\0\0\0\x02\0\x0c\x13\x88";
const READY: &[u8] = b"Z\0\0\0\x05I";

fn table(columns: usize, key: &[usize]) -> SourceTable {
    let column = |(&(name, oid), id): (&(&str, u32), i64)| {
        let (wire, kind) = TypeCatalog::new(Vec::new(), 2).resolve(oid, -1);
        Column { wire: Declared { oid, modifier: -1, wire }.stored(), ..Column::new(id, name, kind) }
    };
    let schema = TableSchema { columns: COLUMNS[..columns].iter().zip(1..).map(column).collect(), key: key.into() };
    let parts = vec![Part { id: "7".into(), ..Part::default() }];
    SourceTable::new(
        TableName::new("s", "t"),
        Description { id: "7".into(), schema, last_column: columns as i64, parts },
    )
}

fn value(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn row(cells: &[&[u8]]) -> Vec<u8> {
    [0, cells.len() as u8].into_iter().chain(cells.iter().flat_map(|cell| value(cell))).collect()
}

/// All that a server says until a session is open, after these requests to log in.
fn greeting(requests: &[&[u8]]) -> Vec<u8> {
    let mut messages: Vec<_> = requests.iter().map(|request| message(b'R', request)).collect();
    messages.extend([message(b'S', b"TimeZone\0UTC\0"), message(b'K', &[7; 8]), READY.into()]);
    messages.extend([message(b'D', &row(&[b"2", b"UTF8", b"180000"])), message(b'D', &row(&[b"today", b"f"]))]);
    [messages.concat(), READY.into()].concat()
}

/// Runs `client` against a server that says this, whatever it is asked.
fn served<T>(script: &[u8], client: impl FnOnce(&Options) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let listener = UnixListener::bind(folder.path().join(".s.PGSQL.1")).unwrap();
    let url = format!("postgres://app:secret@/shop?port=1&channel_binding=disable&host={}", folder.path().display());
    let options = Options::parse(&url).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut socket, _) = listener.accept()?;
            socket.write_all(script)?;
            socket.shutdown(Shutdown::Write)?;
            socket.read_to_end(&mut Vec::new())
        });
        client(&options)
    })
}

#[test]
fn logins_rows_and_errors() {
    let error = [message(b'E', b"SERROR\0C42501\0Mdenied\0Dwhy.\0Hask\0\0"), READY.into()].concat();
    let logins: [&[&[u8]]; 3] = [&[&[0; 4]], &[b"\0\0\0\x03", &[0; 4]], &[b"\0\0\0\x05salt", &[0; 4]]];
    Fuzz::of(logins.map(|login| [greeting(login), error.clone()].concat())).bytes(|script| {
        served(script, |options| {
            let session = Session::open(options, Mode::Sql, &Stop::default());
            session.is_ok_and(|mut session| session.query("").is_err_and(|refusal| refusal.state == "42501"))
        })
    });
}

#[test]
fn a_long_message_arrives_whole() {
    let text = "0123456789".repeat(1 << 19);
    let script = [greeting(&[&[0; 4]]), message(b'D', &row(&[text.as_bytes()])), READY.into()].concat();
    let found = served(&script, |options| Session::open(options, Mode::Sql, &Stop::default()).unwrap().query_row(""));
    assert!(found.unwrap().text(0) == Some(&text));
}

#[test]
fn a_binary_copy() {
    let cells = row(&[&[0, 0, 0, 1], "é".as_bytes(), PRICE]);
    let first = [&b"PGCOPY\n\xff\r\n\0"[..], &[0; 8], &cells].concat();
    let rows = [&first[..], &cells, &[0xff; 2]].map(|body| message(b'd', body)).concat();
    let (table, leaf) = (table(3, &[0]), Leaf { oid: 7, quoted: "t".into(), filenode: 7 });
    Fuzz::of([[rows, message(b'c', &[]), READY.into()].concat()]).bytes(|script| {
        served(&[&greeting(&[&[0; 4]]), script].concat(), |options| {
            let mut session = Session::open(options, Mode::Sql, &Stop::default()).unwrap();
            crate::copy::copy_out(&mut session, &table, &leaf, "true", &mut |_| Ok(())).is_ok()
        })
    });
}

#[test]
fn pgoutput() {
    // It stands between a sample's messages, so that damage can change their lengths.
    const BREAK: u8 = 0xA5;
    let field = |&(name, oid): &(&str, u32)| [&[1], name.as_bytes(), &[0], &oid.to_be_bytes(), &[0xff; 4]].concat();
    let relation = [b"R\0\0\0\x07s\0t\0f\0\x03".to_vec(), COLUMNS.iter().flat_map(field).collect()].concat();
    let old = [&b"\0\x03b"[..], &value(&[0, 0, 0, 1]), b"b", &value(b"long"), b"b", &value(PRICE)].concat();
    let new = [&b"\0\x03t"[..], &value(b"2"), b"ut", &value(b"NaN")].concat();
    let changes = [
        [&b"I\0\0\0\x07N"[..], &old].concat(),
        [&b"U\0\0\0\x07O"[..], &old, b"N", &new].concat(),
        [&b"U\0\0\0\x07N"[..], &new].concat(),
        [&b"D\0\0\0\x07O"[..], &old].concat(),
        b"T\0\0\0\x01\0\0\0\0\x07".to_vec(),
    ];
    let (begin, commit) = ([&b"B"[..], &[1; 20]].concat(), [&b"C"[..], &[2; 25]].concat());
    let (since, until) = (Position(0), Position(u128::MAX));
    let earlier = Some(Earlier { described: table(2, &[0]).described, since, until, dropped: [].into() });
    let tables = [table(3, &[0]), table(3, &[]), SourceTable { earlier, ..table(3, &[0]) }].map(Arc::new);
    Fuzz::of(changes.map(|change| [&begin[..], &relation, &change, &commit].join(&BREAK))).bytes(|messages| {
        let has_change = |table: &&Arc<SourceTable>| {
            let mut translator = Translator::new(std::slice::from_ref(*table), since, 9, true, false).unwrap();
            let decoded =
                messages.split(|byte| *byte == BREAK).try_for_each(|message| translator.decode(Reader(message)));
            let taken = decoded.and_then(|()| translator.take()).unwrap_or_default();
            taken.iter().any(|(_, changes)| {
                assert_eq!(changes.rows().num_rows(), changes.len());
                changes.op(0) != wakeline_core::Op::Fault
            })
        };
        tables.iter().filter(has_change).count() > 0
    });
}

#[test]
fn a_log_position_is_read_as_it_is_written() {
    Fuzz::of(["16/B374D848"]).text(|text| {
        parse_lsn(Some(text)).inspect(|lsn| assert_eq!(parse_lsn(Some(&format_lsn(*lsn))), Ok(*lsn))).is_ok()
    });
}
