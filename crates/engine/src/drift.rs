//! Compares a table with what it was, since much DDL puts nothing in the log.

use std::collections::{HashMap, HashSet};

use wakeline_core::{Checkpoint, Column, Description, Layout, Part, Source};

use crate::shape::Shape;

/// What it takes to get from a checkpoint to a table's present shape.
pub(crate) enum Need {
    Nothing,
    /// The stored rows are right as they are.
    Commit,
    /// Rows came, went or changed without the log saying so.
    Reread(String),
    /// Some of its changes were not captured.
    Gap,
}

fn any_part(then: &Description, now: &Description, differs: impl Fn(&Part, &Part) -> bool) -> bool {
    let old: HashMap<&String, &Part> = then.parts.iter().map(|part| (&part.id, part)).collect();
    now.parts.iter().any(|new| old.get(&new.id).is_some_and(|old| differs(old, new)))
}

pub(crate) fn new_parts<'a>(then: &Description, now: &'a Description) -> Vec<&'a Part> {
    let old: HashSet<&String> = then.parts.iter().map(|part| &part.id).collect();
    now.parts.iter().filter(|part| !old.contains(&part.id)).collect()
}

/// How far a table's copy has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Reading,
    CatchingUp,
    Whole,
}

impl Stage {
    pub fn of(checkpoint: &Checkpoint) -> Self {
        checkpoint.copy.as_ref().map_or(Self::Whole, |copy| copy.until.map_or(Self::Reading, |_| Self::CatchingUp))
    }
}

/// Whether values may have changed without the log saying so.
pub(crate) fn may_be_rewritten(then: &Description, now: &Description) -> bool {
    any_part(then, now, |old, new| old.storage != new.storage && old.definition != new.definition)
}

fn parts_need(then: &Description, now: &Description, stage: Stage) -> Need {
    let reread = |reason: &str| Need::Reread(reason.into());
    if any_part(then, now, |old, new| old.capture != new.capture) {
        Need::Gap
    } else if then.parts.len() != now.parts.len() || !new_parts(then, now).is_empty() {
        reread("a partition was attached or detached")
    } else if then.schema.key_ids() != now.schema.key_ids() {
        reread("its key changed")
    } else if may_be_rewritten(then, now) {
        reread("an ALTER TABLE may have rewritten its values")
    } else if any_part(then, now, |old, new| old.trust != new.trust || new.is_emptied && !old.is_emptied) {
        reread("its key or its storage was replaced or emptied, and the log may not tell all that happened meanwhile")
    } else if stage != Stage::Whole && any_part(then, now, |old, new| old.definition != new.definition) {
        // Chunks are read by column name, and two columns may have swapped names and swapped back.
        reread("it was altered during its copy")
    } else if stage == Stage::Reading && any_part(then, now, |old, new| old.storage != new.storage) {
        reread("it was truncated or rewritten during its copy")
    } else {
        Need::Nothing
    }
}

/// Whether a table that is being followed as `then` must be judged anew.
pub(crate) fn is_disturbed(then: &Description, now: &Description, stage: Stage) -> bool {
    (&then.id, &then.schema, then.last_column) != (&now.id, &now.schema, now.last_column)
        || !matches!(parts_need(then, now, stage), Need::Nothing)
}

pub(crate) fn need(source: &dyn Source, checkpoint: &Checkpoint, shape: &Shape) -> Need {
    let (then, now, old, new) = (&checkpoint.described, &shape.source.described, &checkpoint.layout, &*shape.layout);

    let mut grown = then.clone();
    let blank = new_parts(then, now).into_iter().take_while(|part| checkpoint.copy.is_none() && source.is_blank(part));
    grown.parts.extend(blank.cloned());
    if let need @ (Need::Gap | Need::Reread(_)) = parts_need(&grown, now, Stage::of(checkpoint)) {
        return need;
    }
    let reason = |(column, origin): (&Column, Option<usize>)| {
        let (name, id) = (&column.name, column.id);
        let Some(was) = origin.map(|origin| &old.schema.columns[origin]).filter(|was| !was.retired) else {
            let is_filled = || shape.source.prefilled.contains(&id) && source.has_values(&shape.source, column);
            let is_blank = id > then.last_column && !is_filled();
            return (!is_blank).then(|| format!("existing rows have values in new column {name}"));
        };
        let keeps_values = then.schema.column(id).zip(now.schema.column(id)).is_some_and(|(before, after)| {
            // A wider type that the settings chose may hold what went to `_wl_raw`, or was rounded.
            (before == after || source.keeps_values(before, after))
                && (was.kind == column.kind || was.kind == before.kind)
        });
        // A larger column may hold what was left out.
        let has_grown = column.variety.is_large && !was.variety.is_large && checkpoint.unfit_values > 0;
        let keeps_values = keeps_values && !has_grown;
        let is_same = keeps_values && was.kind.widens_to(&column.kind) && was.variety.is_json == column.variety.is_json;
        (!is_same).then(|| format!("column {name} has another type"))
    };
    let reason = if old.filter != new.filter || old.changes_only != new.changes_only {
        Some("other rows are wanted".into())
    } else if new.schema.columns.iter().any(|c| !c.retired && old.masks.get(&c.id) != new.masks.get(&c.id)) {
        Some("its masks changed".into())
    } else if old.schema.key_ids() != new.schema.key_ids() {
        Some("its key changed".into())
    } else {
        new.schema.columns[..new.schema.live()].iter().zip(new.origins(old)).find_map(reason)
    };
    let is_as_stored =
        (&then.schema, then.last_column, then.parts.len(), old) == (&now.schema, now.last_column, now.parts.len(), new);
    match reason {
        Some(reason) => Need::Reread(reason),
        None if checkpoint.copy.is_some() && !is_as_stored => Need::Reread("it was altered during its copy".into()),
        None if checkpoint.copy.is_some() || is_as_stored && checkpoint.followers == shape.followers => Need::Nothing,
        None => Need::Commit,
    }
}

/// Whether all that happened is that types grew. The source cannot say that the values stayed, but they
/// nearly always have, so the stored rows are worth comparing.
pub(crate) fn is_widening(checkpoint: &Checkpoint, shape: &Shape) -> bool {
    let (then, now) = (&checkpoint.described.schema, &shape.source.described.schema);
    let (old, new): (&Layout, &Layout) = (&checkpoint.layout, &shape.layout);
    let is_retyped = |new: &Column| then.column(new.id).is_some_and(|old| old.source_type != new.source_type);
    let widens = |new: &Column| old.schema.column(new.id).is_some_and(|old| old.kind.widens_to(&new.kind));
    now.columns.iter().any(is_retyped)
        && new.schema.columns.iter().all(widens)
        && old.schema.key_ids() == new.schema.key_ids()
}

/// What happened to the columns, in words. `None` if nothing did.
pub(crate) fn schema_change(then: &Description, now: &Description) -> Option<String> {
    let mut changes = Vec::new();
    for old in &then.schema.columns {
        let name = &old.name;
        let Some(new) = now.schema.column(old.id) else {
            changes.push(format!("column {name} was dropped"));
            continue;
        };
        changes.extend((new.name != *name).then(|| format!("column {name} was renamed to {}", new.name)));
        if new.source_type != old.source_type {
            changes.push(format!("column {} changed from {} to {}", new.name, old.source_type, new.source_type));
        }
    }
    let added = now.schema.columns.iter().filter(|new| then.schema.column(new.id).is_none());
    changes.extend(added.map(|new| format!("column {} was added", new.name)));
    changes.extend((then.schema.key_ids() != now.schema.key_ids()).then(|| "its key changed".into()));
    (!changes.is_empty()).then(|| changes.join(", "))
}
