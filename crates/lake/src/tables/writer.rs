//! One table's writer: decides whether the work goes to the table or to a shadow, and from which version.

use arrow_array::{ArrayRef, RecordBatch};
use iceberg::spec::{NestedFieldRef, PartitionSpecRef, Schema, SchemaRef};
use tempfile::TempDir;
use wakeline_core::{
    Batches, Checkpoint, Error, Lease, Matches, Output, OutputSchema, Publish, Result, Staged, Stager, TableWriter,
};

use super::format::{Address, Contents, Purpose, Stored};
use super::rows::Mould;
use super::target::Target;
use super::upkeep::Presence;
use super::{partition, schema};
use crate::errors::{gone, unreadable};
use crate::index::IndexFolder;
use crate::storage::{Drafts, Folder, local};

pub(crate) struct Writer {
    context: Context,
    checkpoint: Option<Checkpoint>,
    /// An error here still allows a new copy, which needs nothing of the old one.
    target: Result<Target>,
    /// The uncommitted files of earlier targets, which a scan may still be reading.
    superseded: Drafts,
    /// Dropped after the files, as it removes its folders only if they are empty.
    table: Option<Box<dyn Stored>>,
    presence: Presence,
}

struct Context {
    address: Address,
    lease: Lease,
    /// Where the files go of a writer that can commit nothing.
    scratch: Option<TempDir>,
}

impl Context {
    fn mould(
        &self,
        table: &dyn Stored,
        schema: SchemaRef,
        spec: PartitionSpecRef,
        output: &OutputSchema,
    ) -> Result<Mould> {
        let (own, format, memory) = (table.data_folder(), &self.address.format, self.lease.memory);
        let location = self.scratch.as_ref().map_or(own.location, |scratch| local::location(scratch.path()));
        let (layout, arrangement) = (format.layout(&schema, output)?, output.arrangement.clone());
        Ok(Mould {
            folder: Folder { location, ..own },
            schema,
            spec,
            layout,
            arrangement,
            vectors: format.policy().vectors,
            memory,
        })
    }

    /// The stored table or shadow as it is, and whether another program has changed its rows.
    fn resume(&self, table: &mut dyn Stored, checkpoint: &Checkpoint) -> Result<(Target, bool)> {
        let (Contents { schema, spec, files }, output) = (table.resume(checkpoint)?, checkpoint.output());
        if !schema::describes(&schema, &self.address.format.adapt(&output)?) {
            return Err(Error::stale("the destination table has other columns than its checkpoint"));
        }
        let mut target = Target::new(self.mould(table, schema, spec, &output)?, &output, &files)?;
        target.is_shadow = checkpoint.copy.is_some();
        let is_edited = !target.is_shadow && !table.is_as_committed()?.unwrap_or(target.rows() == checkpoint.rows);
        Ok((target, is_edited))
    }

    fn commit(
        &self,
        table: &mut dyn Stored,
        target: &mut Target,
        checkpoint: &Checkpoint,
        purpose: Purpose,
    ) -> Result<()> {
        if self.scratch.is_some() {
            return Err(Error::taken_over(&self.lease.pipeline));
        }
        if !schema::describes(&target.mould.schema, &self.address.format.adapt(&checkpoint.output())?) {
            return Err(Error::internal("a checkpoint has other columns than its table"));
        }
        table.commit(target, &self.lease, checkpoint, purpose)?;
        (target.is_shadow, target.altered) =
            (target.is_shadow && purpose == Purpose::Replicate(Publish::Nothing), false);
        Ok(())
    }

    fn resume_unedited(&self, table: &mut dyn Stored, checkpoint: &Checkpoint) -> Result<Target> {
        let is_plainly_edited = checkpoint.copy.is_none() && table.is_as_committed()? == Some(false);
        match (!is_plainly_edited).then(|| self.resume(table, checkpoint)).transpose()? {
            Some((target, false)) => Ok(target),
            _ => Err(Error::blocked(
                "another program changed the destination table",
                "Run `wakeline verify --repair` to mend the rows that differ, or `wakeline resync` for the table to copy it again.",
            )),
        }
    }
}

fn note_fields(table: &mut dyn Stored, schema: &Schema) {
    let last_id = table.last_field_id();
    *last_id = schema.highest_field_id().max(*last_id);
}

impl Writer {
    pub fn open(address: Address, lease: Lease, presence: Presence) -> Result<Self> {
        let scratch = (lease.epoch == 0).then(|| local::scratch_folder(&address.format.policy().state)).transpose()?;
        let (mut table, checkpoint) = address.load()?.map_or((None, None), |(table, stored)| (Some(table), stored));
        table.as_ref().map_or(Ok(()), |table| table.recover(&lease))?;
        let context = Context { address, lease, scratch };
        let stored = table.as_deref_mut().zip(checkpoint.as_ref()).ok_or_else(gone);
        let target = stored.and_then(|(table, checkpoint)| context.resume_unedited(table, checkpoint));
        Ok(Self { context, checkpoint, target, superseded: Drafts::default(), table, presence })
    }

    fn target(&mut self) -> Result<&mut Target> {
        self.target.as_mut().map_err(|error| error.clone())
    }

    fn replace_target(&mut self, target: Target) -> Result<()> {
        std::mem::replace(&mut self.target, Ok(target))
            .map_or(Ok(()), |mut old| self.superseded.absorb(&mut old.drafts))
    }

    fn indexed_target(&mut self) -> Result<&mut Target> {
        let (target, format) = (self.target.as_mut().map_err(|error| error.clone())?, &self.context.address.format);
        if target.index.is_none() {
            let folder = IndexFolder::new(
                &format.policy().state.join("index"),
                target.mould.folder.table,
                &target.files.key_recipe(),
            );
            target.index =
                Some(if format.honours(&self.context.lease)? { folder.open() } else { folder.open_scratch()? });
        }
        Ok(target)
    }

    /// Commits what upkeep has ready, and sets it the next task. There must be no uncommitted work.
    ///
    /// Unless it `has_just_committed`, it also sees to what any commit would. Returns whether it looked for a task.
    pub fn keep_up(&mut self, has_just_committed: bool) -> Result<bool> {
        let (ward, has_upkeep) = (&self.presence.ward, self.context.address.format.policy().has_upkeep);
        let (compacted, target) = (ward.take_compacted(), self.target.as_mut().ok().filter(|target| !target.is_shadow));
        let checkpoint = self.checkpoint.as_ref().filter(|stored| stored.pipeline == self.context.lease.pipeline);
        let (Some(table), Some(target), Some(checkpoint)) = (&mut self.table, target, checkpoint) else {
            return Ok(false);
        };
        let has_compacted = compacted.map_or(Ok(false), |compacted| compacted.adopt(target))?;
        let is_neglected = !has_just_committed && (table.has_other_deletion() || has_upkeep && table.has_surplus()?);
        if has_compacted || is_neglected {
            self.context.commit(&mut **table, target, checkpoint, Purpose::Upkeep)?;
        }
        // Only the pipeline knows how long a journal keeps its rows, and so which of its files may be merged.
        let looks = has_upkeep && (has_just_committed || checkpoint.output != Output::Journal);
        Ok(looks.then(|| ward.compact(target, &**table)).is_some())
    }
}

impl TableWriter for Writer {
    fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    fn start_shadow(&mut self, output: &OutputSchema) -> Result<()> {
        let Context { address: Address { format, source }, lease, scratch } = &self.context;
        let (adapted, scratch) = (format.adapt(output)?, scratch.as_ref().map(TempDir::path));
        let table = self.table.take().map_or_else(|| format.clone().create(source, &adapted, lease, scratch), Ok)?;
        let table = &mut **self.table.insert(table);
        let schema = SchemaRef::new(schema::convert(&adapted, Some(&*table.served_schema()?), *table.last_field_id())?);
        note_fields(table, &schema);
        let spec = partition::provisional_spec(&schema, &output.arrangement)?;
        let target = Target::new(self.context.mould(table, schema, spec, output)?, output, &[])?;
        table.start_shadow(scratch.is_some())?;
        self.replace_target(target)
    }

    fn alter(&mut self, output: &OutputSchema, from: &[Option<usize>]) -> Result<bool> {
        let (target, format) = (self.target.as_mut().map_err(|error| error.clone())?, &self.context.address.format);
        let (table, present) = (self.table.as_deref_mut().ok_or_else(gone)?, &target.mould);
        let Some(evolved) = schema::evolve(&present.schema, &format.adapt(output)?, from, *table.last_field_id())?
        else {
            return Ok(false);
        };
        // Partitions are listed in their columns' types, so those can never be widened.
        let terms = partition::terms(&present.schema, &present.arrangement);
        let is_fixed = |id| !format.policy().widens || terms.iter().any(|(source, _)| *source == id);
        let is_widened = |new: &NestedFieldRef| {
            present.schema.field_by_id(new.id).is_some_and(|old| old.field_type != new.field_type)
        };
        if terms != partition::terms(&evolved, &output.arrangement)
            || evolved.as_struct().fields().iter().any(|field| is_fixed(field.id) && is_widened(field))
        {
            return Ok(false);
        }
        note_fields(table, &evolved);
        let schema = if schema::is_same(&evolved, &present.schema) { present.schema.clone() } else { evolved.into() };
        let mould = self.context.mould(table, schema, present.spec.clone(), output)?;
        target.alter(mould, output, table.listing()).map(|()| true)
    }

    fn accept_foreign_edits(&mut self) -> Result<bool> {
        let Some((mut table, Some(checkpoint))) = self.context.address.load()? else { return Err(gone()) };
        let (target, is_edited) = self.context.resume(&mut *table, &checkpoint)?;
        if !target.is_shadow && !table.serves(&target.mould.schema)? {
            return Err(unreadable("changed the destination table's columns"));
        }
        (self.table, self.checkpoint) = (Some(table), Some(checkpoint));
        self.replace_target(target).map(|()| is_edited)
    }

    fn stager(&self) -> Result<Box<dyn Stager>> {
        Ok(self.target.as_ref().map_err(Error::clone)?.stager())
    }

    fn adopt(&mut self, staged: Staged) -> Result<()> {
        self.target()?.adopt(staged)
    }

    fn append(&mut self, rows: &RecordBatch) -> Result<()> {
        self.target()?.append(rows)
    }

    fn remove(&mut self, keys: &[ArrayRef]) -> Result<Option<usize>> {
        self.indexed_target()?.remove(keys).map(Some)
    }

    fn previous(&mut self, keys: &[ArrayRef]) -> Result<Matches> {
        self.indexed_target()?.previous(keys)
    }

    fn scan(&mut self) -> Result<Vec<Batches>> {
        self.target()?.scan()
    }

    fn truncate(&mut self) -> Result<()> {
        self.target()?.truncate()
    }

    fn expire(&mut self, column: usize, before: i64) -> Result<bool> {
        self.target()?.expire(column, before)
    }

    fn rows(&self) -> u64 {
        self.target.as_ref().map_or(0, Target::rows)
    }

    fn flush(&mut self) -> Result<()> {
        self.target()?.close_appended()
    }

    fn commit(&mut self, checkpoint: &Checkpoint, publish: Publish) -> Result<()> {
        let target = self.target.as_mut().map_err(|error| error.clone())?;
        self.context.commit(
            self.table.as_deref_mut().ok_or_else(gone)?,
            target,
            checkpoint,
            Purpose::Replicate(publish),
        )?;
        (self.checkpoint, self.superseded) = (Some(checkpoint.clone()), Drafts::default());
        self.keep_up(true).map(drop)
    }
}
