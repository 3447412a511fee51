//! Feeds a table that the user made.
//!
//! Wakeline works on a mirror of its own, and notes which keys it touches. Before the commit, in the same transaction,
//! the user's rows with those keys are deleted, updated or inserted to match. So a row keeps its identity and the
//! columns that are not mapped, and a row that the source never had is never touched. The rows are then read back,
//! since a cast may round or cut a value without a word.

use wakeline_core::{Column, Error, ErrorKind, Extra, OutputSchema, Result};

use crate::keys::{Keys, Nulls, key_fields};
use crate::site::{Site, digest, list};
use crate::table::Table;
use crate::{Field, Found, Likeness, Mapping, Session, Storage, dangling, unfit};

fn refusal(cause: String) -> Error {
    Error::blocked(cause, "Correct its `into` and `columns` in the destination's `tables`, or alter that table.")
}

impl Mapping {
    fn target<'a>(&'a self, column: &'a Column) -> Option<&'a String> {
        match &self.columns {
            Some(columns) => columns.get(&column.name),
            None => (column.id >= 0 && !column.retired).then_some(&column.name),
        }
    }

    pub(crate) fn vet(&self, schema: &OutputSchema) -> Result<()> {
        let into = &self.into.0;
        if !schema.unique {
            return Err(Error::blocked(format!("it has no key to find its rows in {into} by"), "Give it a `key`."));
        }
        let is_absent = |name: &&String| schema.columns.iter().all(|column| column.name != **name);
        if let Some(name) = self.columns.iter().flat_map(|columns| columns.keys()).find(is_absent) {
            return Err(refusal(format!("its mapping names column {name}, which it does not have")));
        }
        match schema.identity.iter().map(|&index| &schema.columns[index]).find(|key| self.target(key).is_none()) {
            Some(key) => Err(refusal(format!("column {} tells its rows apart, and is not mapped to {into}", key.name))),
            None => Ok(()),
        }
    }

    /// Changes when the user's table would get other values from the same mirror.
    pub(crate) fn fingerprint(&self, mirror: &Table) -> String {
        let pairs = mirror.fields.iter().filter_map(|field| Some([&*field.name, &**self.target(&field.column)?]));
        digest(&pairs.flatten().collect::<Vec<_>>())
    }
}

/// A flagged row and a live one never share these.
fn key(mirror: &Table) -> Vec<&Field> {
    mirror.identity_fields().into_iter().filter(|field| field.column.id >= 0).collect()
}

fn cast(value: &str, to: &Storage) -> String {
    format!("CAST({value} AS {}){}", to.sql_type, to.collate_clause())
}

/// The keys that a transaction has touched.
#[derive(Default)]
pub(crate) struct Touched(Option<Keys>);

impl Touched {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// `values` are the key's columns in `rows`.
    fn note(&mut self, site: &Site, session: &mut dyn Session, mirror: &Table, values: &str, rows: &str) -> Result<()> {
        let fields = key_fields(key(mirror));
        let table = self.0.take().map_or_else(|| site.temporary(session, "touched", &fields), |keys| Ok(keys.table))?;
        session.execute(&format!("INSERT INTO {table} ({}) SELECT {values} FROM {rows}", site.names("", &fields)))?;
        self.0 = Some(Keys { table, nulls: vec![Nulls::None; fields.len()], fields });
        Ok(())
    }

    pub fn note_keys(&mut self, site: &Site, session: &mut dyn Session, mirror: &Table, keys: &Keys) -> Result<()> {
        self.note(site, session, mirror, &site.names("", &keys.fields[..key(mirror).len()]), &keys.table)
    }

    /// Only those that the mirror has. Any other may be of a row that was never Wakeline's.
    pub fn note_held(&mut self, site: &Site, session: &mut dyn Session, mirror: &Table, keys: &Keys) -> Result<()> {
        let rows = format!("{} AS t WHERE {}", site.dialect.table(&mirror.name), keys.has_one(site, mirror));
        self.note(site, session, mirror, &site.names("t.", key(mirror)), &rows)
    }

    /// Those of every row in `earlier`, which is the mirror or one that it replaces.
    pub fn note_all(&mut self, site: &Site, session: &mut dyn Session, mirror: &Table, earlier: &Table) -> Result<()> {
        let value = |field: &Field| {
            // The user's key was fed from whichever column had the name.
            let namesake = earlier.fields.iter().find(|was| was.name == field.name);
            let was = namesake.or_else(|| earlier.fields.iter().find(|was| was.column.id == field.column.id));
            let cause = format!("its earlier rows lack the new key's column {}", field.column.name);
            let remedy = format!("Delete them from the table that it feeds, then drop {}.", earlier.name);
            was.map(|was| cast(&site.names("", [was]), &field.storage)).ok_or_else(|| Error::blocked(cause, remedy))
        };
        let values = key(mirror).into_iter().map(value).collect::<Result<Vec<_>>>()?;
        self.note(site, session, mirror, &values.join(", "), &site.dialect.table(&earlier.name))
    }
}

/// A mapping between two tables as they are now. Statements call the user's table `t`, and the mirror's rows `k`.
pub(crate) struct Feed<'a> {
    site: &'a Site,
    mapping: &'a Mapping,
    mirror: &'a Table,
    target: String,
    pairs: Vec<(&'a Field, Found)>,
}

impl<'a> Feed<'a> {
    pub fn new(site: &'a Site, session: &mut dyn Session, mapping: &'a Mapping, mirror: &'a Table) -> Result<Self> {
        let (into, mut pairs) = (&mapping.into.0, Vec::<(&Field, Found)>::new());
        let (columns, identity) = (mirror.fields.iter().map(|it| it.column.clone()).collect(), mirror.identity.clone());
        let (unique, is_key, arrangement) = (mirror.unique, mirror.is_key, Default::default());
        mapping.vet(&OutputSchema { columns, identity, unique, is_key, arrangement })?;
        let columns = session.columns(into)?;
        if columns.is_empty() {
            return Err(refusal(format!("the destination has no table {into}")));
        }
        for (field, name) in mirror.fields.iter().filter_map(|field| Some((field, mapping.target(&field.column)?))) {
            let found = columns.iter().find(|found| site.folded(&found.name) == site.folded(name));
            let found = found.ok_or_else(|| refusal(format!("{into} has no column {name}")))?;
            if pairs.iter().any(|(_, other)| other == found) {
                return Err(refusal(format!("two columns are mapped to {name} of {into}")));
            } else if found.is_identity && !key(mirror).contains(&field) {
                return Err(refusal(format!("{into} numbers column {name} itself, so only a key can be mapped to it")));
            }
            pairs.push((field, found.clone()));
        }
        Ok(Self { site, mapping, mirror, target: site.dialect.table(into), pairs })
    }

    fn given(&self, (field, found): &(&Field, Found)) -> String {
        cast(&self.site.names("k.", [*field]), &found.storage)
    }

    fn is_key(&self, (field, _): &&(&Field, Found)) -> bool {
        key(self.mirror).contains(field)
    }

    /// By the user's table's own idea of equality, which its index has.
    fn has_key(&self) -> String {
        let keys = self.pairs.iter().filter(|pair| self.is_key(pair));
        list(keys, " AND ", |pair| format!("t.{} = {}", self.site.dialect.name(&pair.1.name), self.given(pair)))
    }

    /// In the types of both, since a cast either way may hide a difference.
    fn agrees(&self, pairs: &[(&Field, Found)]) -> String {
        let dialect = &self.site.dialect;
        let mut conditions = Vec::new();
        for pair @ (field, found) in pairs {
            let column = format!("t.{}", dialect.name(&found.name));
            let stored = cast(&dialect.read_back(&column, &found.storage), &field.storage);
            conditions.push(dialect.same(field, &stored, &self.site.names("k.", [*field]), Likeness::Value));
            if found.storage.sql_type != field.storage.sql_type && !self.is_key(&pair) {
                let theirs = Field { storage: found.storage.clone(), ..(*field).clone() };
                conditions.push(dialect.same(&theirs, &column, &self.given(pair), Likeness::Value));
            }
        }
        conditions.join(" AND ")
    }

    fn is_held(&self, pairs: &[(&Field, Found)]) -> String {
        format!("EXISTS (SELECT 1 FROM {} AS t WHERE {} AND {})", self.target, self.has_key(), self.agrees(pairs))
    }

    /// A query in brackets for the mirror's rows that the user's table has as they are.
    pub fn held_rows(&self) -> String {
        format!(
            "(SELECT * FROM {} AS k WHERE {})",
            self.site.dialect.table(&self.mirror.name),
            self.is_held(&self.pairs)
        )
    }

    /// With `is_whole`, all of the mirror's rows are passed on, and not only the touched ones.
    ///
    /// A unique column needs deletions first, and a foreign key within the table needs its `parents_first`.
    pub fn pass_on(
        &self,
        session: &mut dyn Session,
        touched: Touched,
        is_whole: bool,
        parents_first: bool,
    ) -> Result<()> {
        // A new copy would not help with what the user's own constraints refuse.
        self.merge(session, touched, is_whole, parents_first).map_err(|error| match error.kind {
            ErrorKind::Stale => Error::blocked(
                format!("{} refuses its rows: {}", self.mapping.into.0, error.cause),
                "Relax that constraint, or give its columns a collation that tells all values apart.",
            ),
            _ => error,
        })
    }

    fn merge(&self, session: &mut dyn Session, touched: Touched, is_whole: bool, parents_first: bool) -> Result<()> {
        let (site, mirror) = (self.site, self.site.dialect.table(&self.mirror.name));
        let keyed = Table { identity: self.mirror.identity[..key(self.mirror).len()].to_vec(), ..self.mirror.clone() };
        let rows = match &touched.0 {
            _ if is_whole => mirror.clone(),
            Some(keys) => format!("(SELECT * FROM {mirror} AS t WHERE {})", keys.has_one(site, &keyed)),
            None => return Ok(()),
        };
        self.require_fit(session, &rows)?;
        if parents_first {
            // What only this order runs into is no reason to stop trying the other.
            let written = self.insert(session, &rows).and_then(|()| self.update(session, &rows));
            written.map_err(|error| if error.kind == ErrorKind::Stale { dangling(error.cause) } else { error })?;
        }
        if let Some(keys) = &touched.0 {
            let named = list(keys.fields.iter().zip(key(self.mirror)), ", ", |(key, field)| {
                format!("{} AS {}", site.names("k.", [key]), site.names("", [field]))
            });
            let remains = format!("SELECT 1 FROM {mirror} AS t WHERE {}", keys.condition(site, &keyed));
            let gone = format!("(SELECT {named} FROM {} AS k WHERE NOT EXISTS ({remains}))", keys.table);
            let is_gone = format!("EXISTS (SELECT 1 FROM {gone} AS k WHERE {})", self.has_key());
            session.execute(&site.dialect.delete(&self.target, &is_gone))?;
        }
        self.update(session, &rows)?;
        self.insert(session, &rows)?;
        self.require_held(session, &rows)
    }

    fn update(&self, session: &mut dyn Session, rows: &str) -> Result<()> {
        let (dialect, others) = (&self.site.dialect, self.pairs.iter().filter(|pair| !self.is_key(pair)));
        let assignments = list(others, ", ", |pair| format!("{} = {}", dialect.name(&pair.1.name), self.given(pair)));
        if assignments.is_empty() {
            return Ok(());
        }
        let differs = format!("{} AND NOT ({})", self.has_key(), self.agrees(&self.pairs));
        session.execute(&dialect.update(&self.target, &assignments, rows, &differs)).map(drop)
    }

    fn insert(&self, session: &mut dyn Session, rows: &str) -> Result<()> {
        let (dialect, target) = (&self.site.dialect, &self.target);
        let (values, has_key) = (list(&self.pairs, ", ", |pair| self.given(pair)), self.has_key());
        let new =
            format!("SELECT {values} FROM {rows} AS k WHERE NOT EXISTS (SELECT 1 FROM {target} AS t WHERE {has_key})");
        let names = list(&self.pairs, ", ", |(_, found)| dialect.name(&found.name));
        let sets_identity = self.pairs.iter().any(|(_, found)| found.is_identity);
        session.execute(&dialect.insert(target, &names, &new, sets_identity)).map(drop)
    }

    fn altered(&self, (field, found): &(&Field, Found)) -> Error {
        let (into, column, sql_type) = (&self.mapping.into.0, &found.name, &found.storage.sql_type);
        Error::blocked(
            format!(
                "column {column} of {into}, a {sql_type}, would not hold a value of {} as it is",
                field.column.name
            ),
            "Widen that column, or leave it out of the mapping. In a key, use a collation that tells all values apart.",
        )
    }

    fn require_held(&self, session: &mut dyn Session, rows: &str) -> Result<()> {
        let mut lacks = |pairs| {
            Ok::<_, Error>(self.site.count(session, &format!("{rows} AS k WHERE NOT {}", self.is_held(pairs)))? > 0)
        };
        if lacks(&self.pairs)? {
            let mut keys_first: Vec<_> = self.pairs.iter().collect();
            keys_first.sort_by_key(|pair| !self.is_key(pair));
            for pair in keys_first {
                if lacks(std::slice::from_ref(pair))? {
                    return Err(self.altered(pair));
                }
            }
            return Err(Error::passing(format!("another program changed {} meanwhile", self.mapping.into.0)));
        }
        Ok(())
    }

    /// A value that the mirror holds only nearly may be passed on only beside its `_wl_raw`.
    fn require_fit(&self, session: &mut dyn Session, rows: &str) -> Result<()> {
        let is_kept = self.pairs.iter().any(|(field, _)| field.column.id == Extra::Raw.id());
        let Some(raw) = unfit::place(&self.mirror.fields).filter(|_| !is_kept) else { return Ok(()) };
        let (fields, name) = (&self.mirror.fields[raw..=raw], self.site.names("", [&self.mirror.fields[raw]]));
        session.select(fields, &format!("(SELECT {name} FROM {rows} AS k WHERE {name} IS NOT NULL)"))?;
        while let Some(batch) = session.fetch()? {
            let rows = unfit::parse(batch.column(0))?;
            let is_unfit = |(field, _): &&(&Field, Found)| rows.iter().any(|row| row.contains_key(&field.column.name));
            if let Some(pair) = self.pairs.iter().find(is_unfit) {
                return Err(self.altered(pair).with_remedy("Map `_wl_raw` too, which keeps such values as text."));
            }
        }
        Ok(())
    }
}
