//! Keeps a journal that is all that readers get, so that replaying it gives the table.
//!
//! Its entries never change. So wherever they would no longer add up to the current rows, from the first copy on, the
//! journal is [owed](Owed) those rows. They are told in a commit that holds all changes up to the rows' position and
//! none after it, and that same commit clears the debt. So a crash neither loses them nor repeats them.

use wakeline_core::{Checkpoint, Column, Fault, Layout, Output, Owed, Position, Result, TableName};

use super::{Journal, Target};
use crate::jobs::{Context, Task};
use crate::stored::own_checkpoint;

/// A feed starts with its copy, which contains the changes that were made while it was read.
pub(crate) fn awaits_copy(task: &Task, current: &Target) -> Result<bool> {
    let is_copying = current.checkpoint.copy.is_some() && !task.shape.layout.changes_only;
    let has_begun = || task.context.plan.destination.load_checkpoint(&task.name(Output::Journal));
    Ok(task.context.capabilities.is_feed && is_copying && has_begun()?.is_none())
}

/// Whether a table needs a commit even if nothing has changed.
pub(crate) fn is_in_debt(context: &Context, table: &TableName, current: &Checkpoint) -> Result<bool> {
    if !context.capabilities.is_feed || current.copy.is_some() {
        return Ok(false);
    }
    let journal = own_checkpoint(&context.plan, table, Output::Journal, false)?;
    Ok(journal.is_none_or(|journal| !journal.owed.is_nothing()))
}

pub(crate) fn owe(task: &Task, journal: &mut Target, owed: Owed) {
    // Without a key, a row replaces none.
    let owed = if owed == Owed::Rows && task.shape.layout.schema.key.is_empty() { Owed::FreshStart } else { owed };
    if task.context.capabilities.is_feed && owed > journal.checkpoint.owed {
        (journal.checkpoint.owed, journal.changed) = (owed, true);
    }
}

/// For a journal that has just been brought to the task's layout.
pub(super) fn take_stock(task: &Task, journal: &mut Target) {
    let layout = &task.shape.layout;
    let owed = match journal.writer.checkpoint() {
        Some(stored) if stored.source != task.context.database => Owed::FreshStart,
        Some(stored) => stored.owed.max(owed_for(&stored.layout, layout)),
        None => {
            journal.checkpoint.era = journal.writer.first_era();
            if layout.changes_only && journal.writer.rows() == 0 { Owed::Nothing } else { Owed::FreshStart }
        }
    };
    owe(task, journal, owed);
}

/// If the journal heard of a comparison that the current rows then lost, a second one would not fit what it heard.
pub(crate) fn expect_comparison(task: &Task, journal: &mut Target, current: &Target) {
    if journal.checkpoint.era != current.checkpoint.era {
        owe(task, journal, Owed::FreshStart);
    }
}

/// Tells what is owed. `current` is whole, and about to be committed at `position`.
pub(crate) fn settle(
    task: &Task,
    journal: &mut Option<Journal>,
    current: &mut Target,
    position: Position,
) -> Result<(), Fault> {
    let journal = match journal {
        _ if !task.context.capabilities.is_feed => return Ok(()),
        Some(journal) => journal,
        None => journal.insert(Journal::open(task)?),
    };
    let Checkpoint { owed, durable, .. } = journal.target.checkpoint;
    // After a crash the journal may have changes that these rows still lack.
    if !owed.is_nothing() && durable <= position {
        journal.start_retelling(owed == Owed::FreshStart && journal.target.writer.rows() > 0)?;
        for rows in current.writer.scan()?.into_iter().flatten() {
            task.cancel.check()?;
            journal.note_reread(&current.form.live(rows?)?, "r")?;
        }
    }
    let era = journal.target.checkpoint.era;
    current.changed |= std::mem::replace(&mut current.checkpoint.era, era) != era;
    Ok(())
}

/// Readers know a column only by its name, and take one that an entry lacks for NULL.
fn owed_for(old: &Layout, new: &Layout) -> Owed {
    let (live, retired) = new.schema.columns.split_at(new.schema.live());
    // Many ignore its case.
    let had_name = |gone: &Column, name: &str| gone.name.to_lowercase().starts_with(&(name.to_lowercase() + "__"));
    let misleads = |column: &Column| match old.schema.column(column.id) {
        Some(was) => (&was.name, &was.kind) != (&column.name, &column.kind),
        None => retired.iter().any(|gone| had_name(gone, &column.name)),
    };
    let key = |layout: &Layout| Vec::from_iter(layout.schema.key.iter().map(|&i| layout.schema.columns[i].clone()));
    let loses_identity = new.schema.key.is_empty() && retired.len() != old.schema.columns.len() - old.schema.live();
    if key(old) != key(new) || loses_identity || old.masks != new.masks || old.conventions != new.conventions {
        Owed::FreshStart
    } else if live.iter().any(misleads) {
        Owed::Rows
    } else {
        Owed::Nothing
    }
}

#[cfg(test)]
mod tests {
    use wakeline_core::{ColumnType, TableSchema};

    use super::*;

    fn evolve(earlier: &Layout, live: &[(i64, &str)], key: &[usize]) -> Layout {
        let mut columns: Vec<Column> = live.iter().map(|&(id, name)| Column::new(id, name, ColumnType::Text)).collect();
        columns.extend(earlier.retired_beside(&columns));
        Layout { schema: TableSchema { columns, key: key.to_vec() }, ..Layout::default() }
    }

    #[test]
    fn rows_are_owed_only_if_earlier_entries_would_mislead() {
        let first = evolve(&Layout::default(), &[(1, "id"), (2, "a")], &[0]);
        let owed = |old: &Layout, live: &[(i64, &str)], key: &[usize]| owed_for(old, &evolve(old, live, key));
        assert_eq!(owed(&first, &[(1, "id"), (2, "a"), (3, "b")], &[0]), Owed::Nothing);
        assert_eq!(owed(&first, &[(1, "id")], &[0]), Owed::Nothing);
        assert_eq!(owed(&first, &[(1, "id"), (2, "b")], &[0]), Owed::Rows);
        assert_eq!(owed(&evolve(&first, &[(1, "id")], &[0]), &[(1, "id"), (3, "a")], &[0]), Owed::Rows);
        assert_eq!(owed(&first, &[(1, "id"), (3, "A")], &[0]), Owed::Rows);
        assert_eq!(owed(&first, &[(1, "key"), (2, "a")], &[0]), Owed::FreshStart);
        assert_eq!(owed(&first, &[(1, "id"), (2, "a")], &[0, 1]), Owed::FreshStart);
        assert_eq!(owed(&evolve(&first, &[(1, "id"), (2, "a")], &[]), &[(1, "id")], &[]), Owed::FreshStart);
    }
}
