//! Whether the pipeline would survive a failover, as the servers are set up now.

use std::sync::Arc;
use std::time::Duration;

use postgres_protocol::escape::escape_literal;
use wakeline_core::{Error, Finding, Result, Stop};

use crate::Options;
use crate::log::{self, parse_lsn};
use crate::pool::Pool;
use crate::session::Session;
use crate::slot::Slot;
use crate::target::Target;
use crate::wire::Mode;

/// Each standby's name, its physical slot, and whether that slot shows it to have a logical one. A
/// sender without a database is a physical one; its `state` would tell more, but takes rights to see.
const STANDBYS: &str = "
    SELECT r.application_name, s.slot_name, s.catalog_xmin IS NOT NULL
    FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid)
    LEFT JOIN pg_replication_slots s ON s.active_pid = r.pid
    WHERE a.datid IS NULL AND r.application_name !~ 'pg_basebackup|pg_receivewal|barman|wal-g' ORDER BY 2, 1";

/// The slots that the stream waits for, and how far the standby on each has got, if one is connected.
const AWAITED_SLOTS: &str = r#"
    SELECT name, (SELECT coalesce(restart_lsn, '0/0') FROM pg_replication_slots
                  WHERE slot_name = name AND slot_type = 'physical' AND active)
    FROM regexp_split_to_table(lower(current_setting('synchronized_standby_slots', true)), '[\s,"]+') name
    WHERE name <> ''"#;

const SYNC_SETTINGS: &str = "On the standby, turn on sync_replication_slots and hot_standby_feedback, set \
                             primary_slot_name, and put a dbname in primary_conninfo.";

pub(crate) fn findings(options: &Options, pool: &Pool, session: &mut Session, slot: &Slot) -> Result<Vec<Finding>> {
    let mut findings =
        if session.is_standby() { of_standby(session)? } else { of_primary(options, pool, session, slot)? };
    if options.each_host().len() > 1 && options.target != Target::Primary {
        findings.push(Finding::warning(
            "the URL lets Wakeline move between servers, but a slot is on one: a move costs a new copy, and the \
             slot left behind keeps WAL",
            "Name one standby alone, or use target_session_attrs=primary.",
        ));
    }
    Ok(findings)
}

fn of_standby(session: &mut Session) -> Result<Vec<Finding>> {
    let row = session.query_row(
        "SELECT current_setting('hot_standby_feedback')::bool, current_setting('primary_slot_name') <> ''",
    )?;
    let mut findings = Vec::new();
    if !row.is_true(0) {
        findings.push(Finding::warning(
            "hot_standby_feedback is off, so vacuuming on the primary will cancel copies and invalidate the slot",
            format!("On the standby: {}", session.host.set("hot_standby_feedback", "on", false)),
        ));
    }
    if !row.is_true(1) {
        findings.push(Finding::warning(
            "the standby has no slot on its primary, so Wakeline's slot can be invalidated whenever they are apart",
            "Run on the primary: SELECT pg_create_physical_replication_slot('standby'); and name that slot in the \
             standby's primary_slot_name.",
        ));
    }
    Ok(findings)
}

fn of_primary(options: &Options, pool: &Pool, session: &mut Session, slot: &Slot) -> Result<Vec<Finding>> {
    let state = slot.state(session)?.filter(|state| state.confirmed.is_some());
    let fails_over = slot.own || state.as_ref().is_none_or(|state| state.fails_over);
    let mut findings = Vec::new();
    if fails_over && let Some(hold) = held_back(session)? {
        findings.push(Finding::warning(hold.cause, hold.remedy.unwrap_or_default()));
    }
    let standbys = session.query(STANDBYS)?;
    if standbys.is_empty() {
        return Ok(findings);
    }
    if session.version < 17_00_00 {
        return Ok(vec![Finding::warning(
            "the server has standbys, but a failover would lose the slot, and every table would need a new copy",
            "Upgrade to PostgreSQL 17, whose standbys can keep a copy of the slot.",
        )]);
    }
    if !fails_over {
        findings.push(Finding::warning(
            format!("slot {} is not a failover slot, so a failover would lose it", slot.name),
            format!(
                "Stop Wakeline and run: psql 'replication=database' -c 'ALTER_REPLICATION_SLOT {} (FAILOVER true)' \
                 with the source's host and database.",
                slot.name
            ),
        ));
    }

    let mut awaited: Vec<String> =
        session.query(AWAITED_SLOTS)?.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?;
    let already_awaited = awaited.len();
    for standby in &standbys {
        match standby.text(1) {
            Some(name) if awaited.iter().any(|awaited| awaited == name) => {}
            Some(name) => awaited.push(name.to_owned()),
            None => findings.push(Finding::warning(
                format!(
                    "standby {} uses no physical slot, so it cannot keep a copy of ours",
                    standby.get::<String>(0)?
                ),
                format!("Make one with pg_create_physical_replication_slot(). {SYNC_SETTINGS}"),
            )),
        }
    }
    if awaited.len() > already_awaited {
        findings.push(Finding::warning(
            format!(
                "Wakeline can run ahead of the standby on slot {}, and would stop if that standby were then promoted",
                awaited[already_awaited..].join(", ")
            ),
            session.host.set("synchronized_standby_slots", &escape_literal(&awaited.join(",")), false),
        ));
    }

    let is_ready = state.is_some_and(|state| state.fails_over);
    let others: Vec<Options> =
        options.each_host().into_iter().filter(|host| host.address() != pool.options.address()).collect();
    for host in &others {
        findings.extend(of_listed_host(host, pool, slot, is_ready).unwrap_or_else(|error| {
            let cause = format!("cannot tell whether {} could take over: {}", host.address(), error.cause);
            Some(Finding::warning(cause, error.remedy.unwrap_or_else(|| "See that server's log.".into())))
        }));
    }
    if others.is_empty() && is_ready {
        let lacking = standbys.iter().filter(|standby| !standby.is_true(2)).filter_map(|standby| standby.text(1));
        findings.extend(lacking.map(|name| {
            let cause = format!("the standby on slot {name} seems to keep no copy of slot {}", slot.name);
            Finding::warning(cause, format!("{SYNC_SETTINGS} List it in the source's URL to have it checked."))
        }));
    }
    Ok(findings)
}

fn of_listed_host(host: &Options, pool: &Pool, slot: &Slot, primary_has_slot: bool) -> Result<Option<Finding>> {
    let mut session = Session::open(host, Mode::Sql, &pool.stop)?;
    let address = host.address();
    if !session.is_standby() || session.version < 17_00_00 {
        let cause = format!("{address} is not a standby of this server");
        return Ok(Some(Finding::warning(cause, "List only one primary and its standbys in the source's URL.")));
    }
    let row = session.query_row(&format!(
        "SELECT current_setting('sync_replication_slots')::bool AND current_setting('hot_standby_feedback')::bool
                    AND current_setting('primary_slot_name') <> '',
                (SELECT synced AND NOT temporary AND invalidation_reason IS NULL
                 FROM pg_replication_slots WHERE slot_name = '{}')",
        slot.name
    ))?;
    Ok(if !row.is_true(0) {
        Some(Finding::warning(
            format!("standby {address} does not copy slots, so a failover would lose ours"),
            SYNC_SETTINGS,
        ))
    } else if row.is_true(1) {
        Some(Finding::ok(format!("standby {address} has a copy of slot {}", slot.name)))
    } else {
        primary_has_slot.then(|| {
            Finding::warning(
                format!("standby {address} has no usable copy of slot {} yet, so a failover would lose it", slot.name),
                "Let Wakeline run for a minute while the primary takes writes. If that does not help, the standby's \
                 log says why; its primary_conninfo needs a dbname.",
            )
        })
    })
}

/// Why a failover slot's stream is standing still, if it is.
pub(crate) fn held_back(session: &mut Session) -> Result<Option<Error>> {
    let awaited = session.query(AWAITED_SLOTS)?;
    let absent: Vec<&str> = awaited.iter().filter(|row| row.text(1).is_none()).filter_map(|row| row.text(0)).collect();
    let cause = format!("the server holds back all changes until a standby connects to slot {}", absent.join(", "));
    let remedy = "Start that standby, or take its slot out of synchronized_standby_slots.";
    Ok((!absent.is_empty()).then(|| Error::passing(cause).with_remedy(remedy)))
}

/// The server keeps the stream behind the standbys in `synchronized_standby_slots`. This does the
/// same for a snapshot, which could otherwise bring rows that a failover then takes back.
pub(crate) fn wait_for_standbys(pool: &Arc<Pool>, slot: &Slot, cancel: &Stop) -> Result<()> {
    let mut session = pool.get()?;
    if session.is_standby() || !slot.state(&mut session)?.is_some_and(|state| state.fails_over) {
        return Ok(());
    }
    let end = log::end(&mut session)?;
    while !session.query(AWAITED_SLOTS)?.iter().all(|row| parse_lsn(row.text(1)).is_ok_and(|got| got >= end)) {
        if let Some(hold) = held_back(&mut session)? {
            return Err(hold);
        }
        cancel.sleep(Duration::from_millis(20))?;
    }
    Ok(())
}
