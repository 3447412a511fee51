//! Deletion vectors. Each lists every deleted row of one data file; a commit puts all its new ones in one file.

use std::ops::Range;

use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, Struct};
use roaring::{RoaringBitmap, RoaringTreemap};
use serde_json::json;
use wakeline_core::{Error, Result};

use super::rows::Mould;
use crate::data::damaged;
use crate::errors::invalid;
use crate::storage::{Drafts, Storage};

/// The kind of file that holds them.
#[derive(Clone, Copy)]
pub(crate) enum Container {
    Puffin,
    Delta,
}

const PUFFIN: &[u8] = b"PFA1";
const DELTA_VERSION: u8 = 1;
const VECTOR: &[u8] = &[0xD1, 0xD3, 0x39, 0x64];
const POSITION_FIELD: i32 = 2_147_483_645;

pub(crate) fn read(storage: &Storage, location: &str, blob: Range<u64>) -> Result<RoaringBitmap> {
    decode(&storage.read_range(location, blob)?).ok_or_else(|| damaged(location, "a deletion vector in it is damaged"))
}

fn decode(blob: &[u8]) -> Option<RoaringBitmap> {
    let (length, rest) = blob.split_first_chunk()?;
    let (body, checksum) = rest.split_last_chunk()?;
    let is_whole =
        u32::from_be_bytes(*length) as usize == body.len() && u32::from_be_bytes(*checksum) == crc32fast::hash(body);
    let rows = RoaringTreemap::deserialize_from(body.strip_prefix(VECTOR).filter(|_| is_whole)?).ok()?;
    Some(rows.bitmaps().find(|(high, _)| *high == 0).map(|(_, low)| low.clone()).unwrap_or_default())
}

fn encode(mut rows: RoaringBitmap) -> Result<Vec<u8>> {
    rows.optimize();
    let mut body = VECTOR.to_vec();
    RoaringTreemap::from_bitmaps([(0, rows)]).serialize_into(&mut body).map_err(Error::internal)?;
    Ok([&(body.len() as u32).to_be_bytes()[..], &body, &crc32fast::hash(&body).to_be_bytes()].concat())
}

/// Takes each data file with its partition and deleted rows, and returns an entry for each.
pub(crate) fn write(
    Mould { folder, vectors: container, .. }: &Mould,
    vectors: Vec<(&str, Struct, RoaringBitmap)>,
    drafts: &mut Drafts,
) -> Result<Vec<DataFile>> {
    if vectors.is_empty() {
        return Ok(Vec::new());
    }
    let (location, mut bytes) = match container {
        Container::Puffin => (folder.new_file("", "-deletes.puffin"), PUFFIN.to_vec()),
        Container::Delta => (folder.new_file("deletion_vector_", ".bin"), vec![DELTA_VERSION]),
    };
    let (mut blobs, mut entries) = (Vec::new(), Vec::new());
    for (data_file, partition, rows) in vectors {
        let (offset, count, blob) = (bytes.len(), rows.len(), encode(rows)?);
        blobs.push(json!({
            "type": "deletion-vector-v1", "fields": [POSITION_FIELD], "snapshot-id": -1, "sequence-number": -1,
            "offset": offset, "length": blob.len(),
            "properties": {"referenced-data-file": data_file, "cardinality": count.to_string()},
        }));
        let mut entry = DataFileBuilder::default();
        entry
            .content(DataContentType::PositionDeletes)
            .file_path(location.clone())
            .file_format(DataFileFormat::Puffin)
            .partition(partition)
            .record_count(count)
            .referenced_data_file(Some(data_file.into()))
            .content_offset(Some(offset as i64))
            .content_size_in_bytes(Some(blob.len() as i64));
        entries.push(entry);
        bytes.extend(blob);
    }
    if matches!(container, Container::Puffin) {
        let footer = json!({"blobs": blobs, "properties": {"created-by": "Wakeline"}}).to_string();
        let no_flags = [0; 4];
        bytes.extend([PUFFIN, footer.as_bytes(), &(footer.len() as u32).to_le_bytes(), &no_flags, PUFFIN].concat());
    }
    let size = bytes.len() as u64;
    drafts.write(&folder.storage, &location, bytes.into())?;
    entries.iter_mut().map(|entry| entry.file_size_in_bytes(size).build().map_err(invalid)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_vector_is_not_read() {
        let rows = RoaringBitmap::from_iter((5..70_000).chain([u32::MAX]));
        let blob = encode(rows.clone()).unwrap();
        assert_eq!(decode(&blob), Some(rows));
        for place in 0..blob.len() {
            let mut flipped = blob.clone();
            flipped[place] ^= 1;
            assert_eq!((decode(&flipped), decode(&blob[..place])), (None, None));
        }
    }

    #[test]
    fn fuzzed_vectors_with_a_true_checksum() {
        let blobs =
            [vec![1, 5, 70_000], (9..300).chain([u32::MAX]).collect()].map(|rows| encode(rows.into_iter().collect()));
        let bodies = blobs.map(Result::unwrap).map(|blob| blob[4..blob.len() - 4].to_vec());
        wakeline_fuzz::Fuzz::of(bodies).bytes(|body| {
            let blob = [&(body.len() as u32).to_be_bytes()[..], body, &crc32fast::hash(body).to_be_bytes()].concat();
            let Some(rows) = decode(&blob) else { return false };
            assert!(decode(&encode(rows.clone()).unwrap()).unwrap().iter().eq(&rows));
            true
        });
    }
}
