//! The rules applied to one table's description.

use std::collections::{BTreeMap, BTreeSet};

use wakeline_core::{Arrangement, Column, ColumnType, Error, Result, TableName, TableSchema};

use super::arrange::arrangement;
use super::mask::Masking;
use super::names::Lookup;
use super::predicate::Predicate;
use super::screen::Screen;
use super::section::type_name;
use super::{Rules, TableRules};

/// What lands of one table.
#[derive(Clone, Debug)]
pub struct Choice {
    /// The columns that land, in the source's order, with their types after overrides and masks.
    pub schema: TableSchema,
    /// The row filter, spelled one way.
    pub filter: Option<String>,
    /// Ids of the columns that it reads.
    pub filter_reads: Vec<i64>,
    /// By column id, a fingerprint that changes when the mask or its key does, and reveals neither key nor data.
    pub masks: BTreeMap<i64, String>,
    /// Ids of the columns that `exclude_columns` keeps out.
    pub excluded: Vec<i64>,
    /// Ids of the columns that `types` names.
    pub retyped: Vec<i64>,
    pub arrangement: Arrangement,
    pub has_logical_key: bool,
    pub warnings: Vec<String>,
    /// The columns of `schema` as they are read, each with its mask.
    landing: Vec<(Column, Option<Masking>)>,
    filter_only: Vec<Column>,
    predicate: Option<Predicate>,
}

impl Rules {
    /// Fails rather than let a value land that a rule was meant to keep out.
    pub fn choose(&self, database: &str, table: &TableName, described: &TableSchema) -> Result<Choice> {
        let sections: Vec<&TableRules> = self
            .sections
            .iter()
            .filter(|section| section.matches(database, table))
            .map(|section| &section.rules)
            .collect();
        let mut source = described.clone();
        let overrides = by_column(&sections, &source, "types", |rules| &rules.types)?;
        for (&index, kind) in &overrides {
            source.columns[index].kind = kind.0.clone();
        }
        let logical_key = logical_key(&sections, described)?;
        let has_logical_key = logical_key.is_some();
        source.key = logical_key.unwrap_or(source.key);
        for (was, is) in source.key.iter().map(|&index| (&described.columns[index], &source.columns[index])) {
            if was.kind == ColumnType::Text && !matches!(is.kind, ColumnType::Text | ColumnType::Binary) {
                let cause =
                    format!("as {}, different values of key column {:?} could be equal", type_name(&is.kind), is.name);
                return Err(Error::blocked(cause, "Remove it from `types`: a key that is text stays text."));
            }
        }

        let masks = by_column(&sections, &source, "masks", |rules| &rules.masks)?;
        let predicate = row_filter(&sections, &source)?;
        let mut warnings = Vec::new();
        let mut keeps = self.column_filter.keeps(database, table, &source, &mut warnings);
        let excluded = excluded(&sections, &source)?;
        excluded.iter().for_each(|&index| keeps[index] = false);
        if !keeps.contains(&true) && !keeps.is_empty() {
            return Err(Error::blocked(
                "the column filter leaves no column",
                "Keep one, or add the table to `exclude_tables`.",
            ));
        }

        let key = source.key.iter().map(|&index| keeps[..index].iter().filter(|&&kept| kept).count()).collect();
        let is_read = |column: &&Column| predicate.as_ref().is_some_and(|predicate| predicate.reads(&column.name));
        let mut filter_reads: Vec<&Column> = source.columns.iter().filter(is_read).collect();
        filter_reads.sort_by_key(|column| &column.name);
        let mut choice = Choice {
            filter_reads: filter_reads.iter().map(|column| column.id).collect(),
            schema: TableSchema { columns: Vec::new(), key },
            filter: predicate.as_ref().map(Predicate::to_string),
            masks: BTreeMap::new(),
            excluded: excluded.iter().map(|&index| source.columns[index].id).collect(),
            retyped: overrides.keys().map(|&index| source.columns[index].id).collect(),
            arrangement: Arrangement::default(),
            has_logical_key,
            warnings,
            landing: Vec::new(),
            filter_only: Vec::new(),
            predicate,
        };
        for (index, column) in source.columns.into_iter().enumerate() {
            if keeps[index] {
                let masking = masks
                    .get(&index)
                    .map(|mask| Masking::new(mask, &column.kind, self.mask_key.as_ref()))
                    .transpose()?;
                choice.land(column, masking, source.key.contains(&index), overrides.contains_key(&index))?;
            } else if choice.filter_reads.contains(&column.id) {
                choice.filter_only.push(column);
            }
        }
        choice.arrangement = arrangement(&sections, &choice.schema.columns)?;
        Ok(choice)
    }
}

impl Choice {
    fn land(&mut self, column: Column, masking: Option<Masking>, is_key: bool, is_overridden: bool) -> Result<()> {
        let mut landed = column.clone();
        if let Some(masking) = &masking {
            if is_key && !masking.is_hash() {
                let cause = format!("the mask on key column {:?} would give every row the same key", column.name);
                return Err(Error::blocked(cause, "Mask it with \"hash\", or not at all."));
            }
            let mut fingerprint = masking.fingerprint();
            if is_overridden && masking.is_hash() {
                // The type decides what is hashed, and shows nowhere else.
                fingerprint = format!("{fingerprint}:{}", type_name(&column.kind));
            }
            self.masks.insert(column.id, fingerprint);
            if masking.lands_as_text() {
                landed.kind = ColumnType::Text;
            }
        }
        self.schema.columns.push(landed);
        self.landing.push((column, masking));
        Ok(())
    }

    /// `retired` are the destination's columns that the source no longer fills.
    pub(crate) fn screen(&self, retired: &[Column]) -> Screen {
        let read = self.landing.iter().map(|(column, _)| column).chain(retired).chain(&self.filter_only);
        let read = TableSchema { columns: read.cloned().collect(), key: self.schema.key.clone() };
        let landed = TableSchema { columns: [&self.schema.columns, retired].concat(), key: self.schema.key.clone() };
        let masks = self.landing.iter().map(|(_, masking)| masking.clone()).chain(retired.iter().map(|_| None));
        Screen::new(read, landed.arrow(), masks.collect(), self.predicate.clone())
    }
}

/// Each column's rule, from the most specific section that gives it one.
fn by_column<'a, T>(
    sections: &[&'a TableRules],
    schema: &TableSchema,
    setting: &'static str,
    rules_of: impl Fn(&'a TableRules) -> &'a BTreeMap<String, T>,
) -> Result<BTreeMap<usize, &'a T>> {
    let lookup = Lookup { columns: &schema.columns, setting };
    let mut found = BTreeMap::new();
    for section in sections {
        for (name, rule) in rules_of(section) {
            found.extend(lookup.for_section(name, section.if_present)?.map(|index| (index, rule)));
        }
    }
    Ok(found)
}

fn excluded(sections: &[&TableRules], schema: &TableSchema) -> Result<Vec<usize>> {
    let (lookup, mut found) = (Lookup { columns: &schema.columns, setting: "exclude_columns" }, Vec::new());
    for section in sections {
        for name in &section.exclude_columns {
            found.extend(lookup.for_section(name, section.if_present)?);
        }
    }
    match found.iter().find(|index| schema.key.contains(index)) {
        Some(&index) => Err(Error::blocked(
            format!("`exclude_columns` names {:?}, which is in the key", schema.columns[index].name),
            "Keep it. To hide its values, mask it with \"hash\".",
        )),
        None => Ok(found),
    }
}

/// `None` if the table's own key, or its lack of one, stands.
fn logical_key(sections: &[&TableRules], described: &TableSchema) -> Result<Option<Vec<usize>>> {
    let Some(names) = sections.iter().rev().find_map(|section| section.key.as_ref()) else { return Ok(None) };
    let lookup = Lookup { columns: &described.columns, setting: "key" };
    let mut key = names.0.iter().map(|name| lookup.require(name, false)).collect::<Result<Vec<_>>>()?;
    let mut distinct = BTreeSet::new();
    key.retain(|&index| distinct.insert(index));
    if described.key.is_empty() {
        Ok(Some(key))
    } else if distinct == described.key.iter().copied().collect() {
        Ok(None)
    } else {
        let own: Vec<&str> = described.key.iter().map(|&index| described.columns[index].name.as_str()).collect();
        let cause = format!("`key` differs from the table's own key ({})", own.join(", "));
        Err(Error::blocked(cause, "Remove `key`: it is for tables that have none."))
    }
}

/// A row must meet every section's condition, so that a narrow section cannot undo a wide one.
fn row_filter(sections: &[&TableRules], schema: &TableSchema) -> Result<Option<Predicate>> {
    let lookup = Lookup { columns: &schema.columns, setting: "where" };
    let mut predicates = Vec::new();
    for section in sections {
        let Some(condition) = &section.condition else { continue };
        if !(section.if_present && condition.is_foreign_to(lookup)) {
            predicates.push(Predicate::bind(condition, lookup)?);
        }
    }
    Ok(Predicate::all_of(predicates))
}
