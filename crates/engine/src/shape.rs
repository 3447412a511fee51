//! What the settings make of a source table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wakeline_core::{
    Checkpoint, Column, ColumnType, Conventions, Deletes, Earlier, Error, Layout, Output, OwnType, Position, Result,
    SourceTable, TableSchema, Variety,
};

use crate::Plan;
use crate::rules::{Choice, Screen};

#[derive(Clone)]
pub(crate) struct Shape {
    /// What the source is asked for.
    pub source: Arc<SourceTable>,
    /// Takes that to the layout.
    pub screen: Arc<Screen>,
    pub layout: Arc<Layout>,
    pub followers: Vec<Output>,
    /// The source does not enforce the key.
    pub has_logical_key: bool,
    /// The source table is gone, and only its log can be read.
    pub is_dropped: bool,
    /// It is being mended because a user asked for it to be read again.
    pub is_resync: bool,
    pub warnings: Vec<String>,
}

/// What the table's past adds to the settings.
#[derive(Clone, Copy)]
pub(crate) struct Past<'a> {
    /// The layout that is to evolve.
    pub layout: Option<&'a Layout>,
    /// It was made for another database, whose column ids mean nothing here.
    pub is_foreign: bool,
    pub text_keys: &'a BTreeSet<i64>,
    pub changes_only: bool,
}

impl Past<'_> {
    pub fn none() -> Self {
        Self { layout: None, is_foreign: false, text_keys: const { &BTreeSet::new() }, changes_only: false }
    }
}

impl Shape {
    pub fn new(plan: &Plan, mut source: SourceTable, past: Past) -> Result<Self> {
        let mut offered = source.described.schema.clone();
        for column in offered.columns.iter_mut().filter(|column| past.text_keys.contains(&column.id)) {
            column.kind = ColumnType::Text;
        }
        let capabilities = plan.destination.capabilities();
        let is_text = |kind: &ColumnType| match kind {
            ColumnType::Time => capabilities.lacks_time,
            ColumnType::List(element) => {
                plan.conventions == Conventions::Openflow || capabilities.lacks_time && **element == ColumnType::Time
            }
            ColumnType::Decimal { scale, .. } => capabilities.most_scale.is_some_and(|most| *scale > most),
            _ => false,
        };
        offered
            .columns
            .iter_mut()
            .filter(|column| is_text(&column.kind))
            .for_each(|column| column.kind = ColumnType::Text);
        let mut choice = plan.rules.choose(&plan.database, &source.name, &offered)?;
        let mut own = own_types(plan, &source, &offered, &choice, past);
        // A filter needs the number, not its text.
        own.retain(|id, own| !(own.is_text && choice.filter_reads.contains(id)));
        if own.values().any(|own| own.is_text) {
            let as_text =
                offered.columns.iter_mut().filter(|column| own.get(&column.id).is_some_and(|own| own.is_text));
            as_text.for_each(|column| column.kind = ColumnType::Text);
            choice = plan.rules.choose(&plan.database, &source.name, &offered)?;
        }
        let live = &choice.schema.columns;
        let retired = match past.layout {
            Some(layout) if past.is_foreign => layout.renumbered(live).retired_beside(live),
            Some(layout) => layout.retired_beside(live),
            None => Vec::new(),
        };
        let screen = choice.screen(&retired);
        let mut columns = [&live[..], &retired[..]].concat();
        for (index, column) in columns.iter_mut().enumerate().take(live.len()) {
            let is_document = column.kind == ColumnType::Text && matches!(&*column.source_type, "json" | "jsonb");
            let is_as_it_was = !choice.schema.key.contains(&index) && !choice.masks.contains_key(&column.id);
            column.variety = Variety {
                is_json: capabilities.holds_json && is_document && is_as_it_was,
                is_large: capabilities.has_large_values,
            };
            (column.wire, column.source_type) =
                (String::new(), own.remove(&column.id).map(|own| own.name).unwrap_or_default());
        }
        let layout = Layout {
            schema: TableSchema { columns, key: choice.schema.key.clone() },
            deletes: plan.deletes,
            conventions: plan.conventions,
            changes_only: past.changes_only,
            // Another column may take the name of one that it reads.
            filter: choice.filter.as_ref().map(|filter| format!("{filter} over {:?}", choice.filter_reads)),
            masks: choice.masks.clone(),
            text_keys: choice.schema.key_ids().into_iter().filter(|id| past.text_keys.contains(id)).collect(),
            arrangement: choice.arrangement.clone(),
        };
        if !capabilities.arranges && !layout.arrangement.is_none() {
            return Err(Error::blocked("`partition_by` and `sort_by` are only for lakes", "Remove them."));
        }
        let keeps_history = plan.outputs.history && !layout.schema.key.is_empty();
        let followers = [plan.outputs.journal.then_some(Output::Journal), keeps_history.then_some(Output::History)];
        let followers: Vec<Output> = followers.into_iter().flatten().collect();
        require_distinct_names(&layout, &followers)?;
        plan.destination.vet(&source.name, &layout.output(Output::Current))?;
        let screen = screen.fitting(layout.schema.clone(), capabilities);

        let mut warnings = choice.warnings.clone();
        if plan.outputs.history && !keeps_history {
            warnings.push("it gets no history, as it has no key to tell its rows apart by; give it a `key`".into());
        }
        if source.net_changes && choice.has_logical_key {
            let cause = "the source names a deleted row by its primary key alone";
            return Err(Error::blocked(cause, "Remove `key` from the table's settings."));
        }
        if source.net_changes && (plan.outputs.journal || keeps_history) {
            warnings
                .push("the source gives only net changes, so its journal and history lack intermediate states".into());
        }
        source.hides_key = offered.key_ids().iter().any(|id| layout.masks.contains_key(id));
        let kept = layout.schema.columns.iter().filter(|column| !column.source_type.is_empty());
        source.own_types = kept.map(|column| column.id).collect();
        source.schema = screen.read_schema().clone();
        Ok(Self {
            source: source.into(),
            screen: screen.into(),
            layout: layout.into(),
            followers,
            has_logical_key: choice.has_logical_key,
            is_dropped: false,
            is_resync: false,
            warnings,
        })
    }

    /// Lets the source read the log that was written since `checkpoint`, before the table became what it is.
    pub fn read_back_to(&mut self, checkpoint: &Checkpoint, since: Position, until: Position) {
        let was_live = |id| checkpoint.layout.schema.column(id).is_some() && !checkpoint.layout.masks.contains_key(&id);
        let columns = self.layout.schema.columns.iter().enumerate();
        let dropped: BTreeMap<i64, usize> = columns
            .filter(|(_, column)| was_live(column.id) && self.source.described.schema.column(column.id).is_none())
            .map(|(index, column)| (column.id, index))
            .collect();
        let earlier = Earlier { described: checkpoint.described.clone(), since, until, dropped };
        Arc::make_mut(&mut self.source).earlier = Some(earlier);
    }

    /// Takes in a description that differs in nothing that the layout or the log depends on.
    pub fn refresh(&mut self, now: SourceTable) {
        let (schema, earlier) = (self.source.schema.clone(), self.source.earlier.clone());
        let (hides_key, own_types) = (self.source.hides_key, self.source.own_types.clone());
        self.source = Arc::new(SourceTable { schema, earlier, hides_key, own_types, ..now });
    }

    pub fn streamed_from(&self, read_from: Position) -> Arc<SourceTable> {
        Arc::new(SourceTable { read_from, ..(*self.source).clone() })
    }

    /// Whether replaying its changes puts right a reading that contains some of them.
    pub fn may_overlap(&self) -> bool {
        self.source.net_changes || self.can_read_by_key() && !self.has_logical_key
    }

    /// Whether the destination holds something that a new copy would not bring back.
    pub fn is_irreplaceable(&self) -> bool {
        let layout = &self.layout;
        layout.deletes == Deletes::Soft
            || layout.schema.live() < layout.schema.columns.len()
            || layout.changes_only
            || !self.followers.is_empty()
    }

    /// Whether a row's key, as it lands, finds that row in the source.
    pub fn can_read_by_key(&self) -> bool {
        let key = self.layout.schema.key_ids();
        !self.is_dropped && !key.is_empty() && !key.iter().any(|id| self.layout.masks.contains_key(id))
    }
}

/// By column id. A column that the settings mask, or give a type, has none.
fn own_types(
    plan: &Plan,
    source: &SourceTable,
    offered: &TableSchema,
    choice: &Choice,
    past: Past,
) -> BTreeMap<i64, OwnType> {
    let earlier =
        past.layout.map(|layout| if past.is_foreign { layout.renumbered(&offered.columns) } else { layout.clone() });
    let is_as_offered =
        |landed: &&Column| !choice.retyped.contains(&landed.id) && !choice.masks.contains_key(&landed.id);
    let own = |&Column { id, .. }: &Column| {
        let before = earlier.as_ref().and_then(|layout| layout.schema.column(id));
        Some((id, plan.destination.own_type(source.described.schema.column(id)?, before)?))
    };
    choice.schema.columns.iter().filter(is_as_offered).filter_map(own).collect()
}

fn require_distinct_names(layout: &Layout, followers: &[Output]) -> Result<()> {
    let extras = followers.iter().chain([&Output::Current]).flat_map(|output| layout.extras(*output));
    match extras
        .map(|extra| extra.column(layout.conventions).name)
        .find(|name| layout.schema.columns.iter().any(|column| column.name == *name))
    {
        Some(name) => Err(Error::blocked(
            format!("column {name} has the name of a column that Wakeline adds"),
            "Leave it out with a column_filter, or use other `conventions`.",
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_may_not_have_the_name_of_one_that_any_of_its_outputs_adds() {
        for (name, output) in [("_wl_position", Output::Journal), ("_wl_valid_to", Output::History)] {
            let schema = TableSchema { columns: vec![Column::new(1, name, ColumnType::Text)], key: vec![0] };
            let layout = Layout { schema, ..Layout::default() };
            assert!(require_distinct_names(&layout, &[]).is_ok());
            assert!(require_distinct_names(&layout, &[output]).unwrap_err().cause.contains(name));
        }
    }
}
