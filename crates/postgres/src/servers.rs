//! Which of the URL's servers a pipeline reads.
//!
//! Positions, transaction ids and snapshots mean something on one server only. So a pool is tied to
//! one, and only [`Servers::choose`] replaces it. Work that began earlier keeps its old pool, and
//! fails with it.

use std::sync::Arc;

use parking_lot::Mutex;
use wakeline_core::{Error, ErrorKind, Result, Stop};

use crate::Options;
use crate::pool::Pool;
use crate::session::Session;
use crate::target::Target;
use crate::wire::Mode;

pub(crate) struct Servers {
    pub options: Options,
    slot: String,
    stop: Stop,
    chosen: Mutex<Option<Chosen>>,
}

struct Chosen {
    pool: Arc<Pool>,
    /// False after a switch, while the engine has yet to accept this server's history. Jobs that are
    /// still running must not take rows or positions from it meanwhile.
    accepted: bool,
}

impl Servers {
    pub fn new(options: Options, slot: &str, stop: &Stop) -> Self {
        Self { options, slot: slot.to_owned(), stop: stop.clone(), chosen: Mutex::default() }
    }

    /// The server to read from.
    pub fn pool(&self) -> Result<Arc<Pool>> {
        match &*self.chosen.lock() {
            Some(Chosen { pool, accepted: true }) => return Ok(pool.clone()),
            Some(_) => return Err(Error::passing("the source server has changed, and is still being checked")),
            None => {}
        }
        self.choose()
    }

    /// The chosen server, accepted or not.
    pub fn candidate(&self) -> Result<Arc<Pool>> {
        let pool = self.chosen.lock().as_ref().map(|chosen| chosen.pool.clone());
        pool.map_or_else(|| self.choose(), Ok)
    }

    pub fn accept(&self, pool: &Arc<Pool>) {
        if let Some(chosen) = self.chosen.lock().as_mut().filter(|chosen| Arc::ptr_eq(&chosen.pool, pool)) {
            chosen.accepted = true;
        }
    }

    /// Looks at the hosts anew, beginning with the one in use.
    pub fn choose(&self) -> Result<Arc<Pool>> {
        let in_use = self.chosen.lock().as_ref().map(|chosen| chosen.pool.options.address());
        let mut hosts = self.options.each_host();
        hosts.sort_by_key(|host| Some(host.address()) != in_use);
        let (host, session) = search(hosts, self.options.target, Some(&self.slot), &self.stop)?;

        let mut chosen = self.chosen.lock();
        if let Some(Chosen { pool, .. }) = chosen.as_ref() {
            if pool.options.address() == host.address() && pool.serves(&session) {
                return Ok(pool.clone());
            }
            pool.retire();
            tracing::info!("now reading the {} at {}", role(session.is_standby()), host.address());
        }
        let pool = Arc::new(Pool::new(host, session, &self.stop));
        *chosen = Some(Chosen { pool: pool.clone(), accepted: chosen.is_none() });
        Ok(pool)
    }
}

/// The only host, or else the primary.
pub(crate) fn writable_host(options: &Options) -> Result<Options> {
    match <[Options; 1]>::try_from(options.each_host()) {
        Ok([only]) => Ok(only),
        Err(hosts) => Ok(search(hosts, Target::Primary, None, &Stop::default())?.0),
    }
}

fn role(standby: bool) -> &'static str {
    if standby { "standby" } else { "primary" }
}

/// Of several servers that would do, the one that has the slot comes first: any other would cost a
/// new copy, and leave that slot keeping log for nobody.
fn search(hosts: Vec<Options>, target: Target, slot: Option<&str>, stop: &Stop) -> Result<(Options, Session)> {
    let slot = slot.filter(|_| hosts.len() > 1 && target != Target::Primary);
    let (mut usable, mut refusals) = (Vec::new(), Vec::new());
    for host in hosts {
        match examine(&host, target, slot, stop) {
            Ok((session, true)) => return Ok((host, session)),
            Ok((session, false)) => usable.push((host, session)),
            Err(error) => refusals.push((host, error)),
        }
        stop.check()?;
    }
    let best = usable.into_iter().min_by_key(|(_, session)| !target.prefers(session.is_standby()));
    best.ok_or_else(|| summarize(refusals))
}

/// Also returns whether there is no need to look further.
fn examine(host: &Options, target: Target, slot: Option<&str>, stop: &Stop) -> Result<(Session, bool)> {
    let mut session = Session::open(host, Mode::Sql, stop)?;
    let standby = session.is_standby();
    if !target.accepts(standby) {
        let cause = format!("the server at {} is a {}, not a {}", host.address(), role(standby), role(!standby));
        return Err(Error::passing(cause).with_remedy("Check the hosts and target_session_attrs in the source's URL."));
    }
    let Some(slot) = slot else { return Ok((session, true)) };
    let readable = format!(
        "SELECT FROM pg_replication_slots s WHERE slot_name = '{slot}'
         AND NOT (pg_is_in_recovery() AND to_jsonb(s) @> '{{\"synced\": true}}')"
    );
    let has_slot = !session.query(&readable)?.is_empty();
    Ok((session, has_slot))
}

/// One error for all hosts. A cause that will not pass by itself gives the remedy.
fn summarize(refusals: Vec<(Options, Error)>) -> Error {
    if let [(_, only)] = &refusals[..] {
        return only.clone();
    }
    let describe = |(host, error): &(Options, Error)| match host.address() {
        address if error.cause.contains(&address) => error.cause.clone(),
        address => format!("{address}: {}", error.cause),
    };
    let cause = format!("no host will do: {}", refusals.iter().map(describe).collect::<Vec<_>>().join("; "));
    let lasting = refusals.into_iter().map(|(_, error)| error).find(|error| error.kind != ErrorKind::Passing);
    let remedy = "Check that the servers are running, and the hosts and target_session_attrs in the source's URL.";
    Error { cause, ..lasting.unwrap_or_else(|| Error::passing("").with_remedy(remedy)) }
}
