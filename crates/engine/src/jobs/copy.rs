//! Fills a shadow table, chunk by chunk.
//!
//! A copy that is resumed reads its remaining chunks from a later snapshot, so a row that moved in
//! between can be copied twice or not at all. But such a row was changed after the first snapshot,
//! and the replay starts from that one: each replayed change first removes every row with its key.
//! A table without a key that the source enforces has no such remedy, and starts over.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wakeline_core::{
    Checkpoint, CopyProgress, Error, Fault, Output, Position, Publish, Result, TableCopy, TableWriter, Visibility,
};

use super::{Done, Task};
use crate::budget::Permit;
use crate::outputs::{Form, count_unfit};

fn stored(writer: &dyn TableWriter) -> Result<Checkpoint> {
    writer.checkpoint().cloned().ok_or_else(|| Error::stale("the destination table is gone"))
}

/// Starts a copy, for a table whose log is being read from `afresh`. Without that, it goes on with the
/// stored copy if it can.
pub(crate) fn begin(task: &Task, afresh: Option<Position>, readers: usize) -> Result<Done, Fault> {
    let shape = &task.shape;
    let may_overlap = shape.may_overlap();
    task.with_writer(|writer| {
        let earlier = writer.checkpoint().cloned();
        let can_resume = |copy: &CopyProgress| copy.until.is_some() || !copy.done.is_empty() && may_overlap;
        let resumed =
            earlier.clone().filter(|earlier| afresh.is_none() && earlier.copy.as_ref().is_none_or(can_resume));
        if let Some(checkpoint) =
            resumed.clone().filter(|resumed| resumed.copy.as_ref().is_none_or(|copy| copy.until.is_some()))
        {
            return Ok(Done::Begun(checkpoint, None));
        }
        let copy = match afresh.filter(|_| shape.layout.changes_only) {
            Some(position) => Arc::new(NoRows(position)),
            None => task.begin_reading()?,
        };
        let mut checkpoint = match resumed {
            Some(checkpoint) => {
                let progress = checkpoint.copy.map(|progress| CopyProgress { overlaps: true, ..progress });
                Checkpoint { copy: progress, ..checkpoint }
            }
            None => {
                writer.start_shadow(&shape.layout.output(Output::Current))?;
                first_checkpoint(task, &*copy, readers, earlier.as_ref())?
            }
        };
        // If a failover loses commits that the chunks contain, this is what shows it.
        checkpoint.reread_at = task.context.position_without_waiting()?;
        Ok(Done::Begun(task.commit(writer, checkpoint, Publish::Nothing)?, Some(copy)))
    })
}

/// The copy of a table that starts empty at this position.
struct NoRows(Position);

impl TableCopy for NoRows {
    fn visibility(&self) -> Visibility {
        Visibility { settled: self.0, ..Visibility::default() }
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn plan(&self, _: usize) -> Result<Vec<wakeline_core::Chunk>> {
        Ok(Vec::new())
    }

    fn read(&self, _: &wakeline_core::Chunk, _: wakeline_core::RowSink) -> Result<(), Fault> {
        Ok(())
    }
}

fn first_checkpoint(
    task: &Task,
    copy: &dyn TableCopy,
    readers: usize,
    earlier: Option<&Checkpoint>,
) -> Result<Checkpoint> {
    let (context, shape) = (&task.context, &task.shape);
    let visibility = copy.visibility();
    let chunks = copy.plan(readers)?;
    let (described, layout) = (shape.source.described.clone(), (*shape.layout).clone());
    Ok(Checkpoint {
        serial: earlier.map_or(0, |earlier| earlier.serial),
        applied: visibility.settled,
        durable: visibility.settled,
        copy: Some(CopyProgress {
            replaces: earlier.is_some_and(Checkpoint::is_served),
            until: chunks.is_empty().then_some(visibility.settled),
            chunks,
            done: Default::default(),
            visibility,
            overlaps: !copy.is_exact(),
            rereads: None,
        }),
        ..Checkpoint::new(&context.plan.name, &context.database, described, layout, Output::Current)
    })
}

pub(crate) fn read_chunk(
    task: &Task,
    copy: &Arc<dyn TableCopy>,
    index: usize,
    turn: Permit,
    rows_read: &AtomicU64,
) -> Result<Done, Fault> {
    let no_copy = || Error::stale("the destination no longer has this copy");
    let (chunk, mut stager) = task.with_writer(|writer| {
        let chunk = stored(writer)?.copy.and_then(|progress| progress.chunks.into_iter().nth(index));
        Ok((chunk.ok_or_else(no_copy)?, writer.stager()?))
    })?;
    let form = Form::new(task.shape.layout.clone(), Output::Current);
    let mut unfit_values = 0;
    copy.read(&chunk, &mut |rows| {
        task.cancel.check()?;
        let rows = task.shape.screen.rows(rows)?;
        unfit_values += count_unfit(&form.layout.schema, &rows, |_| true, task.context.plan.on_unfit)?;
        stager.append(&form.dress(&rows, &[])?)?;
        rows_read.fetch_add(rows.num_rows() as u64, Ordering::Relaxed);
        Ok(())
    })?;
    drop(turn);
    let staged = stager.finish()?;

    task.with_writer(|writer| {
        let mut checkpoint = stored(writer)?;
        let progress = checkpoint.copy.as_mut().ok_or_else(no_copy)?;
        if progress.done.insert(index) {
            if progress.done.len() == progress.chunks.len() && !task.context.plan.source.capture_lags() {
                progress.until = Some(task.context.plan.source.current_position()?);
            }
            checkpoint.unfit_values += unfit_values;
            writer.adopt(staged)?;
            checkpoint = task.commit(writer, checkpoint, Publish::Nothing)?;
        }
        Ok(Done::Committed(checkpoint))
    })
}

/// Ends a copy whose last chunk could not afford to wait for the source's position.
pub(crate) fn close(task: &Task) -> Result<Done, Fault> {
    let now = task.context.plan.source.current_position()?;
    task.with_writer(|writer| {
        let mut checkpoint = stored(writer)?;
        let progress = checkpoint.copy.as_mut().filter(|progress| progress.done.len() == progress.chunks.len());
        progress.ok_or_else(|| Error::stale("the destination no longer has this copy"))?.until.get_or_insert(now);
        Ok(Done::Committed(task.commit(writer, checkpoint, Publish::Nothing)?))
    })
}
