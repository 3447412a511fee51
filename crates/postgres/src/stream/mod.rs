//! The replication connection.

mod pgoutput;
mod relation;
mod timeline;

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::frontend;
use wakeline_core::{ChangeStream, Changes, Error, Position, Result, SourceTable, TableName};

pub(crate) use self::pgoutput::Translator;
pub(crate) use self::timeline::OneTimeline;
use crate::Connection;
use crate::log::format_lsn;
use crate::pool::Pool;
use crate::slot::Slot;
use crate::values::{Declared, EPOCH_MICROS};
use crate::wire::{Mode, Reader, WireError};

/// Well within any `wal_sender_timeout`, and often enough for a second process to see that we live.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// Each heartbeat asks for an answer, so this much silence means that the path is dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// One call decodes about this much at most, so that the engine can bound its memory.
const READ_BYTES: usize = 1 << 20;

pub(crate) struct Stream {
    link: Arc<Mutex<Link>>,
    translator: Translator,
    silent_since: Option<Instant>,
    /// That of the last read.
    wait: Option<Duration>,
    /// Dropping this ends the heartbeat.
    _heartbeat: mpsc::Sender<()>,
}

struct Link {
    connection: Connection,
    received: Position,
}

impl Link {
    /// Reports no flush position unless one is being released. A server that is shutting down then
    /// waits only until we have received its log, not until we have committed it.
    fn send_status(&mut self, released: Option<Position>, ask_for_reply: bool) -> Result<(), WireError> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64 - EPOCH_MICROS;
        let flushed = released.unwrap_or_default().0 as u64;
        let mut status = vec![b'r'];
        status.extend([self.received.0 as u64, flushed, flushed, now as u64].iter().flat_map(|n| n.to_be_bytes()));
        status.push(ask_for_reply.into());
        self.connection.send(|out| frontend::CopyData::new(&status[..]).map(|message| message.write(out)))
    }
}

/// A missing or lost slot or publication is for the next connection to find and mend.
fn interrupted(refusal: WireError) -> Error {
    match refusal.state.as_str() {
        "42704" | "55000" => Error::passing(refusal.error.cause),
        _ => refusal.error,
    }
}

/// The server fails at the same place every time on a change made before the publication was, and on a
/// character that UTF-8 lacks. The only way on is past it.
fn unreadable(refusal: WireError) -> Error {
    match refusal.state.as_str() {
        "42704" | "22P05" | "22021" => Error::stale(refusal.error.cause),
        _ => interrupted(refusal),
    }
}

/// Binary is all or nothing.
fn all_have_binary(tables: &[Arc<SourceTable>]) -> Result<bool> {
    for table in tables {
        let earlier = table.earlier.iter().flat_map(|earlier| &earlier.described.schema.columns);
        for column in table.described.schema.columns.iter().chain(earlier) {
            let is_wanted = || table.schema.columns.iter().any(|wanted| wanted.id == column.id);
            if !Declared::of(column)?.wire.has_binary() && is_wanted() {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

impl Stream {
    pub fn start(
        pool: &Arc<Pool>,
        slot: &Slot,
        publication: &str,
        tables: &[Arc<SourceTable>],
        from: Position,
    ) -> Result<Self> {
        let binary = all_have_binary(tables)?;
        let mut session = pool.open(Mode::Replication)?;
        let recent_transaction = session.query_row("SELECT pg_snapshot_xmax(pg_current_snapshot())")?.get(0)?;
        // Replication commands know no backslash escapes.
        let publication = escape_identifier(publication).replace('\'', "''");
        session.start(&format!(
            "START_REPLICATION SLOT \"{}\" LOGICAL {} (proto_version '1', publication_names '{publication}', binary '{binary}')",
            slot.name,
            format_lsn(from)
        ))?;
        while session.next().map_err(interrupted)?.0 != b'W' {}

        // The server starts at the slot's position if that is later, without a word. Now that we hold
        // the slot, nobody else can move it.
        let state = slot.state(&mut *pool.get()?)?;
        let Some(state) = state.filter(|state| state.confirmed.is_some_and(|confirmed| confirmed <= from)) else {
            return Err(Error::passing(format!("slot {} was moved while connecting", slot.name)));
        };
        if state.fails_over
            && !pool.is_standby()
            && let Some(hold) = crate::failover::held_back(&mut *pool.get()?)?
        {
            tracing::warn!("{hold}");
        }

        session.set_bulk(true);
        let translator = Translator::new(tables, from, recent_transaction, binary, session.unchecked_text)?;
        let link = Arc::new(Mutex::new(Link { connection: session.connection, received: Position(0) }));
        link.lock().send_status(None, true)?;
        let (heartbeat, ended) = mpsc::channel();
        let weak_link = Arc::downgrade(&link);
        std::thread::spawn(move || {
            while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                // A failure shows in the next read.
                let _ = weak_link.upgrade().map(|link| link.lock().send_status(None, true));
            }
        });
        Ok(Self { link, translator, silent_since: None, wait: None, _heartbeat: heartbeat })
    }
}

impl ChangeStream for Stream {
    fn read(&mut self, wait: Duration) -> Result<()> {
        let start = Instant::now();
        let enough = self.translator.buffered_bytes + READ_BYTES;
        let mut link = self.link.lock();
        if self.wait.replace(wait) != Some(wait) {
            link.connection.set_tick(wait)?;
        }
        loop {
            if link.connection.receive()? {
                self.silent_since = None;
            } else if self.silent_since.get_or_insert(start).elapsed() > LONGEST_SILENCE {
                return Err(Error::passing("the server has not answered for ten minutes"));
            }
            let mut reply = false;
            while let Some((tag, body)) = link.connection.next_received().map_err(unreadable)? {
                let mut message = Reader(body);
                match (tag, message.u8()) {
                    (b'd', Ok(b'w')) => {
                        message.bytes(24)?;
                        self.translator.decode(message)?;
                    }
                    (b'd', Ok(b'k')) => {
                        self.translator.keepalive(Position(message.u64()?.into()));
                        message.i64()?;
                        reply |= message.u8()? != 0;
                    }
                    _ => return Err(Error::passing("the server ended the stream, as it does when it shuts down")),
                }
            }
            link.received = self.translator.reached;
            if reply {
                link.send_status(None, false)?;
            }
            if start.elapsed() >= wait || self.translator.buffered_bytes >= enough {
                return Ok(());
            }
        }
    }

    fn buffered_bytes(&self) -> usize {
        self.translator.buffered_bytes
    }

    fn reached(&self) -> Position {
        self.translator.reached
    }

    fn take(&mut self) -> Result<Vec<(TableName, Changes)>> {
        self.translator.take()
    }

    fn release(&mut self, position: Position) -> Result<()> {
        Ok(self.link.lock().send_status(Some(position), false)?)
    }
}

impl Drop for Stream {
    /// Closing a socket with unread data resets it, and the server could lose the last release.
    fn drop(&mut self) {
        let connection = &mut self.link.lock().connection;
        connection.set_bulk(false);
        let start = Instant::now();
        let mut alive = connection.send(|out| {
            frontend::copy_done(out);
            Ok(())
        });
        while alive.is_ok() && !connection.is_idle() && start.elapsed() < Duration::from_secs(2) {
            alive = match connection.next_received() {
                Ok(Some(_)) => Ok(()),
                Ok(None) => connection.receive().map(drop),
                Err(error) => Err(error),
            };
        }
    }
}
