//! Brings a table to the source's rows, in place, after something that its log does not tell.
//!
//! It is a [comparison](super::check) that writes what differs. That keeps what a new copy would lose: flagged
//! rows, retired columns, and each change for the journal and the history. Readers see nothing of it until its
//! one commit.

use arrow_array::RecordBatch;
use wakeline_core::{Fault, Owed, Part, Position, Result};

use super::apply::Update;
use super::check::{Sample, finish};
use super::{Done, Task};
use crate::compare::Comparison;
use crate::drift::{may_be_rewritten, new_parts};
use crate::fold::Tolerance;
use crate::outputs::{Target, feed};
use crate::queue::Entry;

/// `gap` is where the log starts again, if some is missing.
pub(crate) fn mend(
    task: &Task,
    entries: &[Entry],
    sample: &Sample,
    cut: Position,
    gap: Option<Position>,
) -> Result<Done, Fault> {
    let mut update = Update::open_for_comparison(task)?;
    let (target, now) = (&update.current.target, &task.shape.source.described);
    let then = &target.checkpoint.described;
    let added = new_parts(then, now);
    let keys_may_have_moved = target.has_lost_identity
        || may_be_rewritten(then, now) && new_parts(now, then).is_empty() && !target.is_refiltered;
    match gap {
        Some(position) => update.start_after_gap(position)?,
        // What happened to a part before it was captured is not in the log.
        None if !added.is_empty() || target.has_lost_identity => update.note_gap()?,
        None => {}
    }
    update.current.wants_all |= gap.is_some();
    update.replay(entries, Tolerance { upserts: true, skips_faults: true }, sample.contents())?;
    if let Some(journal) = update.journal.as_mut().filter(|journal| task.shape.is_resync || journal.has_blanks) {
        feed::owe(task, &mut journal.target, Owed::Rows);
    }

    let has_removed = compare(task, &mut update, sample)?;
    if !update.current.wants_all && has_removed && keys_may_have_moved {
        update.current.wants_all = true;
        compare(task, &mut update, sample)?;
    } else if !update.current.wants_all && !added.is_empty() {
        take_parts(task, &mut update, sample, &added)?;
    }
    if task.shape.layout.changes_only && update.current.wants_all {
        tracing::warn!("{}: gets all its rows, as nothing tells which of them changed", task.shape.source.name);
    }
    // The log before this point must not be read again, whether or not any row differed.
    update.current.target.changed = true;
    finish(task, update, entries, sample, cut)
}

/// Returns whether it found rows that the source lacks.
fn compare(task: &Task, update: &mut Update, sample: &Sample) -> Result<bool, Fault> {
    let (current, journal, mut has_removed) = (&mut update.current, &mut update.journal, false);
    for comparison in Comparison::rounds(task, &current.target.unsettled) {
        let mut stager = current.target.writer.stager()?;
        comparison.run(sample.side(task)?, current.target.side()?, &mut |found| {
            has_removed |= found.extra.num_rows() > 0;
            let written = current.fix(task, found, &mut *stager)?;
            let Some(journal) = journal else { return Ok(()) };
            if !current.target.has_lost_identity {
                journal.note_reread(&as_deletions(&current.target, &found.extra)?, "d")?;
                if !comparison.is_by_key() {
                    journal.note_reread(&found.stale, "d")?;
                }
            }
            written.iter().try_for_each(|rows| journal.note_reread(rows, "r"))
        })?;
        current.target.writer.adopt(stager.finish()?)?;
    }
    Ok(has_removed)
}

/// Of rows that a new filter may be meant to keep out, the journal gets no more than tells them apart.
fn as_deletions(target: &Target, rows: &RecordBatch) -> Result<RecordBatch> {
    if !target.is_refiltered {
        return Ok(rows.clone());
    }
    let schema = &target.form.layout.schema;
    let identity = schema.identity();
    let others: Vec<usize> = (0..schema.columns.len()).filter(|column| !identity.contains(column)).collect();
    target.form.blank(rows, &others)
}

/// In a table that was never copied, every row of a new part is news.
fn take_parts(task: &Task, update: &mut Update, sample: &Sample, parts: &[&Part]) -> Result<(), Fault> {
    let (current, identity) = (&mut update.current, task.shape.layout.schema.identity());
    let mut stager = current.target.writer.stager()?;
    let chunks = sample.copy.plan(1)?;
    for chunk in chunks.iter().filter(|chunk| parts.iter().any(|part| sample.copy.covers(chunk, part))) {
        sample.copy.read(chunk, &mut |rows| {
            task.check_cancelled()?;
            let rows = task.shape.screen.rows(rows)?;
            let keys = current.target.form.keys(rows.project(&identity)?.columns().to_vec(), false);
            current.target.remove(&keys)?;
            current.add(task, &rows, &[], &mut *stager)?;
            Ok(update.journal.iter_mut().try_for_each(|journal| journal.note_reread(&rows, "r"))?)
        })?;
    }
    Ok(current.target.writer.adopt(stager.finish()?)?)
}
