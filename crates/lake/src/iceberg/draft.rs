//! The snapshot that is being made, and the files that it takes.

use futures::executor::block_on;
use iceberg::io::FileIO;
use iceberg::spec::{
    FormatVersion, ManifestContentType, ManifestEntry, ManifestFile, ManifestListWriter, ManifestStatus,
    ManifestWriterBuilder, PartitionSpecRef, SchemaRef, Snapshot, Summary, TableMetadata,
};
use wakeline_core::Result;

use crate::errors::invalid;
use crate::storage::{Drafts, Folder};

/// The crate's writers want its asynchronous storage, which does not sync. They write here, and we store the bytes.
const SCRATCH: &str = "memory:///scratch";

pub(super) struct Draft<'a> {
    pub folder: Folder,
    pub spec: PartitionSpecRef,
    schema: SchemaRef,
    id: i64,
    parent: Option<i64>,
    sequence_number: i64,
    timestamp_ms: i64,
    /// In format version 3.
    first_row_id: Option<u64>,
    files: &'a mut Drafts,
}

impl<'a> Draft<'a> {
    /// The next on `main`.
    pub fn new(
        metadata: &TableMetadata,
        folder: Folder,
        schema: SchemaRef,
        spec: PartitionSpecRef,
        files: &'a mut Drafts,
    ) -> Self {
        Self {
            folder,
            spec,
            schema,
            id: (uuid::Uuid::new_v4().as_u64_pair().0 >> 1) as i64,
            parent: metadata.current_snapshot_id(),
            sequence_number: metadata.next_sequence_number(),
            timestamp_ms: chrono::Utc::now().timestamp_millis().max(metadata.last_updated_ms()),
            first_row_id: (metadata.format_version() == FormatVersion::V3).then(|| metadata.next_row_id()),
            files,
        }
    }

    /// A shadow's rows get their ids when it is published.
    pub fn without_row_ids(self) -> Self {
        Self { first_row_id: None, ..self }
    }

    fn store(&mut self, memory: &FileIO, before: &str, after: &str) -> Result<String> {
        let bytes = memory.new_input(SCRATCH).and_then(|input| block_on(input.read())).map_err(invalid)?;
        let location = self.folder.new_file(before, after);
        self.files.write(&self.folder.storage, &location, bytes).map(|()| location)
    }

    pub fn write_manifest(&mut self, content: ManifestContentType, entries: &[ManifestEntry]) -> Result<ManifestFile> {
        const INHERITED: i64 = -1;
        let memory = FileIO::new_with_memory();
        let output = memory.new_output(SCRATCH).map_err(invalid)?;
        let builder = ManifestWriterBuilder::new(output, Some(self.id), self.schema.clone(), (*self.spec).clone());
        let mut writer = match (content, self.first_row_id) {
            (ManifestContentType::Data, None) => builder.build_v2_data(),
            (ManifestContentType::Data, Some(_)) => builder.build_v3_data(),
            (ManifestContentType::Deletes, None) => builder.build_v2_deletes(),
            (ManifestContentType::Deletes, Some(_)) => builder.build_v3_deletes(),
        };
        for entry in entries {
            let (file, sequence) = (entry.data_file.clone(), entry.sequence_number.unwrap_or(INHERITED));
            let (snapshot, file_sequence) = (entry.snapshot_id.unwrap_or(self.id), entry.file_sequence_number);
            match entry.status {
                ManifestStatus::Added => writer.add_file(file, INHERITED),
                ManifestStatus::Existing => writer.add_existing_file(file, snapshot, sequence, file_sequence),
                ManifestStatus::Deleted => writer.add_delete_file(file, sequence, file_sequence),
            }
            .map_err(invalid)?;
        }
        let mut manifest = block_on(writer.write_manifest_file()).map_err(invalid)?;
        manifest.manifest_path = self.store(&memory, "", "-m0.avro")?;
        manifest.sequence_number = self.sequence_number;
        if manifest.min_sequence_number == INHERITED {
            manifest.min_sequence_number = self.sequence_number;
        }
        Ok(manifest)
    }

    /// Gives row ids to the manifests that lack them.
    pub fn finish(mut self, mut manifests: Vec<&mut ManifestFile>, summary: Summary) -> Result<Snapshot> {
        let mut added_rows = 0;
        for manifest in
            manifests.iter_mut().filter(|it| it.content == ManifestContentType::Data && it.first_row_id.is_none())
        {
            manifest.first_row_id = self.first_row_id.map(|first| first + added_rows);
            added_rows += manifest.added_rows_count.unwrap_or(0) + manifest.existing_rows_count.unwrap_or(0);
        }
        let memory = FileIO::new_with_memory();
        let write = async {
            let out = memory.new_output(SCRATCH)?.writer().await?;
            let mut writer = match self.first_row_id {
                None => ManifestListWriter::v2(out, self.id, self.parent, self.sequence_number),
                first => ManifestListWriter::v3(out, self.id, self.parent, self.sequence_number, first),
            };
            writer.add_manifests(manifests.into_iter().map(|manifest| manifest.clone()))?;
            writer.close().await
        };
        block_on(write).map_err(invalid)?;
        let snapshot = Snapshot::builder()
            .with_manifest_list(self.store(&memory, &format!("snap-{}-", self.id), ".avro")?)
            .with_snapshot_id(self.id)
            .with_parent_snapshot_id(self.parent)
            .with_sequence_number(self.sequence_number)
            .with_timestamp_ms(self.timestamp_ms)
            .with_summary(summary)
            .with_schema_id(self.schema.schema_id());
        Ok(match self.first_row_id {
            Some(first) => snapshot.with_row_range(first, added_rows).build(),
            None => snapshot.build(),
        })
    }
}
