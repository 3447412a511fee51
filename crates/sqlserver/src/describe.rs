//! From the catalog's rows to what the engine is told of a table.

use std::sync::Arc;

use wakeline_core::{Column, Description, Error, Finding, Part, Result, SourceTable, TableSchema};
use wildmatch::WildMatch;

use crate::catalog::{Attribute, Instance, Table};
use crate::facts::Facts;
use crate::instances::{self, Step};
use crate::mark::Mark;
use crate::values::types;
use crate::{Capture, sql};

/// What copy and stream need of a table beyond its description.
pub(crate) struct Native {
    pub object_id: i64,
    /// Set if Change Tracking follows it.
    pub tracked_from: Option<i64>,
    /// The first columns of its key, as far as their index has them in an order that ranges can use.
    pub ordered_key: usize,
}

impl Native {
    /// A table that was dropped has none, and no log either.
    pub fn of(table: &SourceTable) -> Option<&Self> {
        table.native.downcast_ref()
    }
}

pub(crate) struct Describer<'a> {
    pub facts: &'a Facts,
    pub capture: Capture,
    pub truncate_times: &'a [WildMatch],
}

impl Describer<'_> {
    pub fn uses_cdc(&self, table: &Table) -> bool {
        match self.capture {
            Capture::Auto => table.has_cdc && self.facts.has_cdc || table.tracked_from.is_none(),
            capture => capture == Capture::Cdc,
        }
    }

    pub fn describe(&self, table: &Table, instances: &[Instance], step: &Step) -> SourceTable {
        let uses_cdc = self.uses_cdc(table);
        let best = instances::best(table, instances).filter(|_| uses_cdc);
        let (mut warnings, mut columns) = (Vec::new(), Vec::new());
        for attribute in &table.columns {
            match left_out(attribute, uses_cdc, instances, best, step) {
                Some(warning) => warnings.push(warning),
                None => columns.push(self.column(table, attribute, &mut warnings)),
            }
        }
        if uses_cdc && table.is_partitioned {
            let message = "CDC does not see rows come or go by ALTER TABLE ... SWITCH";
            warnings.push(Finding::warning(message, "Run `wakeline resync` for the table after each switch."));
        }

        let place = |id: &i64| columns.iter().position(|column: &Column| column.id == *id);
        let key: Option<Vec<usize>> = table.key.iter().map(|(id, _)| place(id)).collect();
        let lacks_key_column = key.is_none();
        let schema = TableSchema { key: key.unwrap_or_default(), columns };

        let tracked_from = table.tracked_from.filter(|_| !uses_cdc);
        let part = Part {
            id: format!("{}@{}", table.object_id, table.created),
            capture: if uses_cdc { "cdc" } else { "change_tracking" }.into(),
            trust: tracked_from.map(|version| version.to_string()).unwrap_or_default(),
            // TRUNCATE draws no version of its own, so right after another it leaves no other trace.
            is_emptied: !uses_cdc && table.is_at_first_version && table.rows == Some(0),
            ..Part::default()
        };
        let capture = if uses_cdc { self.require_cdc(table, best) } else { self.require_tracking(table) };
        let problem = self.require_rows(table).and(capture).and(require_identity(&schema, lacks_key_column)).err();
        let ordered_key = if table.key.iter().any(|(_, descends)| *descends) { 1 } else { schema.key.len() };
        let is_encrypted =
            |id| table.columns.iter().any(|column| column.declared.id == id && column.declared.is_encrypted);
        let ordered_key = table.key.iter().take(ordered_key).take_while(|(id, _)| !is_encrypted(*id)).count();
        // A column that is not captured yet must look new when it is.
        let captured = instances.iter().flat_map(|instance| instance.columns.keys().copied());
        let last_column = captured.chain(schema.columns.iter().map(|column| column.id)).max().filter(|_| uses_cdc);
        let last_column = last_column.unwrap_or(table.last_column);
        SourceTable {
            // SQL Server does not record whether a column was added with values.
            prefilled: schema.columns.iter().map(|column| column.id).collect(),
            estimated_rows: table.rows,
            net_changes: !uses_cdc,
            captured_from: match best.and_then(|instance| instance.start) {
                Some(start) => start.position(),
                None => Mark { version: tracked_from.unwrap_or(0), ..Mark::default() }.position(),
            },
            unreadable: exact_copy_obstacle(self.facts).filter(|_| schema.key.is_empty() && problem.is_none()),
            problem,
            warnings,
            native: Arc::new(Native { object_id: table.object_id, tracked_from, ordered_key }),
            ..SourceTable::new(
                table.name.clone(),
                Description { id: part.id.clone(), schema, last_column, parts: vec![part] },
            )
        }
    }

    fn column(&self, table: &Table, attribute: &Attribute, warnings: &mut Vec<Finding>) -> Column {
        let declared = &attribute.declared;
        let name = format!("{}.{}", table.name, declared.name);
        if declared.is_encrypted {
            let message = format!("column {} is Always Encrypted, and lands as its ciphertext", declared.name);
            warnings.push(Finding::warning(message, "Leave it out with a column_filter if that is of no use."));
        }
        declared.column(self.truncate_times.iter().any(|pattern| pattern.matches(&name)))
    }

    /// Under Change Tracking even changes are read from the table, so what hides rows or values alters them.
    fn require_rows(&self, table: &Table) -> Result<()> {
        let facts = self.facts;
        if !table.may_select {
            Err(Error::blocked(
                "this login may not read it",
                facts.grant(&format!("SELECT ON {}", sql::table(&table.name))),
            ))
        } else if table.has_row_security {
            let remedy = "Leave it out with exclude_tables, or turn its security policy off.";
            Err(Error::blocked("row-level security may hide some of its rows", remedy))
        } else if let Some(masked) = table.columns.iter().find(|column| column.is_masked && !facts.unmasks) {
            Err(Error::blocked(
                format!("column {} is masked for this login", masked.declared.name),
                facts.grant("UNMASK"),
            ))
        } else {
            Ok(())
        }
    }

    fn require_cdc(&self, table: &Table, best: Option<&Instance>) -> Result<()> {
        let (facts, name) = (self.facts, &table.name);
        if facts.has_cdc && table.has_cdc && !facts.reads_cdc {
            let cause = "this login may not read schema cdc, so no change would ever follow the copy";
            return Err(Error::blocked(cause, facts.grant("SELECT ON SCHEMA::cdc")));
        }
        match best.map(|instance| instance.start) {
            Some(Some(_)) => Ok(()),
            Some(None) => Err(Error::blocked("its capture instance has not started", "Start the capture job.")),
            None if !facts.edition_has_cdc()
                || self.capture == Capture::Auto && facts.has_tracking && !facts.has_cdc =>
            {
                let cause = "neither Change Data Capture nor Change Tracking is on for it";
                Err(Error::blocked(cause, format!("ALTER TABLE {} ENABLE CHANGE_TRACKING;", sql::table(name))))
            }
            None => Err(Error::blocked(
                "Change Data Capture is off for it",
                format!(
                    "EXEC sys.sp_cdc_enable_table @source_schema = {}, @source_name = {}, @role_name = NULL;",
                    sql::text(&name.schema),
                    sql::text(&name.name)
                ),
            )),
        }
    }

    fn require_tracking(&self, table: &Table) -> Result<()> {
        let (facts, name) = (self.facts, sql::table(&table.name));
        if table.key.is_empty() {
            Err(Error::blocked(
                "it has no primary key, which Change Tracking needs",
                "Add one, or use capture = \"cdc\".",
            ))
        } else if table.tracked_from.is_none() {
            Err(Error::blocked("Change Tracking is off for it", format!("ALTER TABLE {name} ENABLE CHANGE_TRACKING;")))
        } else if facts.is_read_only {
            Err(Error::blocked("Change Tracking cannot be read on a secondary", "Connect to the primary, or use CDC."))
        } else if !table.may_view_tracking {
            Err(Error::blocked(
                "this login may not read its changes",
                facts.grant(&format!("VIEW CHANGE TRACKING ON {name}")),
            ))
        } else {
            Ok(())
        }
    }
}

fn left_out(
    attribute: &Attribute,
    uses_cdc: bool,
    instances: &[Instance],
    best: Option<&Instance>,
    step: &Step,
) -> Option<Finding> {
    let (id, name) = (attribute.declared.id, &attribute.declared.name);
    let (reason, remedy) = match step {
        _ if attribute.is_virtual || attribute.is_computed && uses_cdc => {
            ("it is computed, and its values are not captured".into(), "Compute it in the destination.".into())
        }
        // With a step to take, the next instance will have it.
        Step::Add(_) if instances::is_wanted(attribute, instances) => return None,
        _ if best.is_none_or(|instance| instance.columns.contains_key(&id)) => return None,
        Step::Impossible(error) if attribute.is_new => (
            format!("it needs a new capture instance: {}", error.cause),
            error.remedy.clone().unwrap_or("It is tried again.".into()),
        ),
        _ => ("its capture instance does not have it".into(), "Add an instance that has it, if it is wanted.".into()),
    };
    Some(Finding::warning(format!("column {name} is left out, as {reason}"), remedy))
}

fn require_identity(schema: &TableSchema, lacks_key_column: bool) -> Result<()> {
    let lob = schema.columns.iter().find(|column| schema.key.is_empty() && types::is_legacy_lob(column));
    match lob {
        _ if lacks_key_column => Err(Error::blocked(
            "a column of its primary key is computed or not captured",
            "Capture that column, or use Change Tracking for the table.",
        )),
        Some(column) => Err(Error::blocked(
            format!("it has no key, and its changes lack the old values of column {}", column.name),
            "Add a primary key, or change that column to a (max) type.",
        )),
        None => Ok(()),
    }
}

/// What keeps a copy from meeting the change tables exactly, as it must if no key can settle an overlap.
pub(crate) fn exact_copy_obstacle(facts: &Facts) -> Option<Error> {
    let remedy = match facts {
        Facts { is_read_only: true, .. } => "connect to the primary".into(),
        Facts { has_snapshots: false, .. } => "run: ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON;".into(),
        Facts { sees_transactions: false, platform: crate::Platform::AzureDatabase, .. } => {
            format!("run: {}", facts.grant("VIEW DATABASE STATE"))
        }
        Facts { sees_transactions: false, .. } => {
            format!("run in master: GRANT VIEW SERVER STATE TO {};", sql::name(&facts.login))
        }
        _ => return None,
    };
    let cause = "it has no key to find rows by, so it must be copied from a snapshot at a known LSN";
    Some(Error::blocked(cause, format!("Use a primary key that is not masked, or {remedy}")))
}
