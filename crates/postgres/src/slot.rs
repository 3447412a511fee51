//! The replication slot, which keeps the log for us.

use std::sync::Arc;
use std::time::Duration;

use wakeline_core::{Error, ErrorKind, Position, Result, Wait};

use crate::log::{end_function, parse_lsn};
use crate::pool::Pool;
use crate::session::Session;
use crate::wire::{Mode, Row};

/// The name is checked to need no quoting.
pub(crate) struct Slot {
    pub name: String,
    pub own: bool,
}

pub(crate) struct SlotState {
    /// `None` if the slot is lost, or still being created.
    pub confirmed: Option<Position>,
    pub held: Option<u64>,
    /// How much more log can be written before the slot is lost, and the limit that causes that.
    pub headroom: Option<(u64, u64)>,
    /// Whether standbys may keep a copy of it.
    pub fails_over: bool,
    holder: Option<String>,
    last_reply: Option<String>,
}

impl Slot {
    pub fn allows(c: char) -> bool {
        c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_'
    }

    pub fn named(name: &str) -> Result<Self> {
        if !(1..=63).contains(&name.len()) || !name.chars().all(Self::allows) {
            return Err(Error::settings(
                "`slot` is not a legal name",
                "Use up to 63 lower-case letters, digits and _.",
            ));
        }
        Ok(Self { name: name.to_owned(), own: false })
    }

    pub fn state(&self, session: &mut Session) -> Result<Option<SlotState>> {
        let sql = format!(
            "SELECT s.database = current_database() AND s.plugin = 'pgoutput' AND NOT s.two_phase,
                    s.wal_status = 'lost' OR (newer ->> 'conflicting')::bool OR newer ->> 'invalidation_reason' IS NOT NULL,
                    s.confirmed_flush_lsn, ({} - s.restart_lsn)::int8, s.active_pid, r.reply_time,
                    (newer ->> 'failover')::bool, (newer ->> 'synced')::bool AND pg_is_in_recovery(),
                    greatest(s.safe_wal_size, 0), pg_size_bytes(current_setting('max_slot_wal_keep_size'))
             FROM pg_replication_slots s LEFT JOIN pg_stat_replication r ON r.pid = s.active_pid, to_jsonb(s) newer
             WHERE s.slot_name = '{}'",
            end_function(session),
            self.name
        );
        session.query(&sql)?.pop().map(|row| self.read_state(&row)).transpose()
    }

    fn read_state(&self, row: &Row) -> Result<SlotState> {
        if !row.is_true(0) {
            return Err(Error::blocked(
                format!("slot {} is not a pgoutput slot of this database without two-phase decoding", self.name),
                "Name another `slot` in the settings, or none.",
            ));
        }
        if row.is_true(7) {
            let cause = format!("slot {} is this standby's copy of the primary's, unusable until promotion", self.name);
            let remedy =
                "Connect to the primary. Or drop the slot on the primary, and read from the standby with a new copy.";
            return Err(Error::passing(cause).with_remedy(remedy));
        }
        Ok(SlotState {
            confirmed: parse_lsn(row.text(2)).ok().filter(|_| !row.is_true(1)),
            held: row.get(3).ok(),
            // No limit is -1.
            headroom: row.get(8).ok().zip(row.get(9).ok()),
            fails_over: row.is_true(6),
            holder: row.get(4).ok(),
            last_reply: row.get(5).ok(),
        })
    }

    /// The server takes up to `wal_sender_timeout` to notice that a reader's machine is gone. A
    /// reader that keeps replying is alive, and waiting for it is pointless.
    fn wait_until_free(&self, pool: &Arc<Pool>) -> Result<Option<SlotState>> {
        const PATIENCE: Duration = Duration::from_secs(90);
        let mut session = pool.get()?;
        let mut wait = Wait::begin();
        let mut replies: Vec<String> = Vec::new();
        loop {
            let state = self.state(&mut session)?;
            let Some(SlotState { holder: Some(holder), last_reply, .. }) = state else { return Ok(state) };
            replies.extend(last_reply);
            replies.dedup();
            let cause = format!("slot {} is in use by another process (server process {holder})", self.name);
            if replies.len() > 2 {
                let remedy = "Stop the other process first. A pipeline has one writer.";
                return Err(Error::new(ErrorKind::Fenced, cause).with_remedy(remedy));
            }
            if wait.elapsed() > PATIENCE {
                let remedy = format!("If that process is dead, run: SELECT pg_terminate_backend({holder});");
                return Err(Error::passing(cause).with_remedy(remedy));
            }
            if wait.has_just_outlasted(Duration::from_secs(4)) {
                tracing::info!("{cause}; waiting for the server to release it");
            }
            pool.stop.sleep(Duration::from_millis(25).max(wait.elapsed() / 20))?;
        }
    }

    pub fn start(&self, pool: &Arc<Pool>) -> Result<Option<Position>> {
        let Some(state) = self.wait_until_free(pool)? else { return Ok(None) };
        if self.own && state.confirmed.is_some() && !state.fails_over && can_fail_over(&*pool.get()?) {
            let upgrade = format!("ALTER_REPLICATION_SLOT \"{}\" (FAILOVER true)", self.name);
            match pool.open(Mode::Replication)?.query(&upgrade) {
                Ok(_) => tracing::info!("slot {} is now a failover slot", self.name),
                Err(refusal) => tracing::warn!("cannot make {} a failover slot: {}", self.name, refusal.error.cause),
            }
        }
        Ok(state.confirmed)
    }

    pub fn create(&self, pool: &Arc<Pool>) -> Result<()> {
        if self.start(pool)?.is_some() {
            return Ok(());
        }
        self.remove(pool)?;
        let mut session = pool.open(Mode::Replication)?;
        tracing::info!("creating replication slot {}, which waits for open transactions to end", self.name);
        if session.is_standby() {
            tracing::info!(
                "a standby also waits for its primary to log the running transactions; if the primary is idle, run \
                 there: SELECT pg_log_standby_snapshot();"
            );
        }
        let options = if can_fail_over(&session) { "(SNAPSHOT 'nothing', FAILOVER true)" } else { "NOEXPORT_SNAPSHOT" };
        match session.query(&format!("CREATE_REPLICATION_SLOT \"{}\" LOGICAL pgoutput {options}", self.name)) {
            Err(refusal) if refusal.state == "53400" => Err(no_free_slot(&session)),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    pub fn remove(&self, pool: &Arc<Pool>) -> Result<bool> {
        let exists = self.wait_until_free(pool)?.is_some();
        if exists {
            pool.open(Mode::Replication)?.query(&format!("DROP_REPLICATION_SLOT \"{}\"", self.name))?;
        }
        Ok(exists)
    }
}

fn can_fail_over(session: &Session) -> bool {
    session.version >= 17_00_00 && !session.is_standby()
}

pub(crate) fn no_free_slot(session: &Session) -> Error {
    let raise = session.host.set("max_replication_slots", "20", true);
    Error::blocked("every replication slot is taken", format!("Drop an unused slot, or raise the limit: {raise}"))
}
