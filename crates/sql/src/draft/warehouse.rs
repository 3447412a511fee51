//! What a draft does otherwise in a [warehouse](crate::warehouse).

use wakeline_core::Result;

use super::{Draft, current};
use crate::overlay::Overlay;
use crate::registry::Entry;
use crate::table::Table;
use crate::warehouse::shadow_name;
use crate::{Relocation, Session};

impl Draft {
    /// What a warehouse's changes go to.
    pub fn new_overlay(&self, session: &mut dyn Session) -> Result<Option<Overlay>> {
        let table = self.table().ok().filter(|_| self.site.is_warehouse());
        table.map(|it| Overlay::new(&self.site, session, it, Some(self.site.dialect.table(&it.name)))).transpose()
    }

    /// A warehouse has neither locks nor a snapshot to keep a commit from coming between two reads.
    pub(super) fn require_unchanged(&self, session: &mut dyn Session) -> Result<()> {
        if self.site.is_warehouse() { self.site.lock_entry(session, &self.home, &self.entry) } else { Ok(()) }
    }

    /// For a trial in a warehouse, whose rows are read while the pipeline goes on.
    pub fn freeze(&mut self, session: &mut dyn Session) -> Result<()> {
        let Some(overlay) = self.overlay.as_mut().filter(|overlay| overlay.base.is_some()) else { return Ok(()) };
        overlay.bring_all_in(&self.site, session, current(&mut self.entry)?)?;
        self.require_unchanged(session)
    }

    pub(super) fn make_shadow(&mut self, session: &mut dyn Session, planned: Table) -> Result<()> {
        let (site, shadow) = (&self.site, Table { name: shadow_name(&self.lease), ..planned });
        self.entry.served.iter().try_for_each(|served| site.require_bare(session, served))?;
        let (name, columns) = (site.dialect.table(&shadow.name), site.definitions(&shadow.fields));
        let options =
            site.warehouse()?.table_options(&if shadow.unique { shadow.identity_fields() } else { Vec::new() });
        self.made.push(shadow.name.clone());
        session.execute(&format!("CREATE TABLE {name} ({columns}){options}"))?;
        (self.entry.shadow, self.overlay) = (Some(shadow), None);
        Ok(())
    }

    /// A warehouse could not undo an alteration, so the server copies the rows to a shadow.
    pub(super) fn rebuild(&mut self, session: &mut dyn Session, next: Table, from: &[Option<usize>]) -> Result<()> {
        let (old, rows) = (self.table()?.clone(), self.all_rows()?);
        if old.is_stored_as(&next, from) {
            *current(&mut self.entry)? = next;
            return Ok(());
        }
        let pairs = next.fields.iter().zip(from).filter_map(|(field, origin)| Some((field, &old.fields[(*origin)?])));
        let (new, kept): (Vec<_>, Vec<_>) = pairs.unzip();
        let (names, values) = (self.site.names("", new), self.site.names("t.", kept));
        self.make_shadow(session, next)?;
        self.former_names.push(old.name);
        session.execute(&format!("INSERT INTO {} ({names}) SELECT {values} FROM {rows} AS t", self.changed_rows()?))?;
        self.require_unchanged(session)
    }

    /// A warehouse's shadow takes its place after the commit.
    pub(super) fn plan_swap(&mut self, session: &mut dyn Session) -> Result<()> {
        let Some(shadow) = self.entry.shadow.take() else { return self.table().map(drop) };
        self.entry.served.iter().try_for_each(|served| self.site.require_bare(session, served))?;
        session.create_schema(&self.home.schema)?;
        let (from, replaces) = (shadow.name.clone(), self.entry.served.is_some());
        let former = self.site.table_id(session, &self.home)?;
        self.entry.relocation = Some(Relocation { via: from.name.clone(), from, replaces, former });
        self.entry.served = Some(Table { name: self.home.clone(), ..shadow });
        Ok(())
    }

    /// Makes the overlay's `changes`, and stores `entry` in place of the `committed` one.
    pub fn commit_at_once(
        &mut self,
        session: &mut dyn Session,
        changes: &[String],
        committed: &Entry,
        entry: &mut Entry,
    ) -> Result<()> {
        // After an error the commit may have been made, so none of these may be dropped.
        let mut shadows = std::mem::take(&mut self.made);
        let (site, home) = (&self.site, &self.home);
        site.commit_entry(session, &self.lease, changes, &[(home, committed)], (home, entry))?;
        let kept = entry.shadow.as_ref().map(|it| &it.name).or(entry.relocation.as_ref().map(|it| &it.from));
        shadows.extend(committed.shadow.iter().map(|shadow| shadow.name.clone()));
        shadows.retain(|shadow| Some(shadow) != kept);
        site.discard(&shadows);
        site.settle(session, home, entry)?;
        self.overlay.iter().try_for_each(|it| session.execute(&format!("DROP TABLE {}", it.rows)).map(drop))
    }
}
