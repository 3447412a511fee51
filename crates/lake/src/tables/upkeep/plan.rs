//! Which files to compact.
//!
//! Small files are merged once there are eight of about one size, so a row is written again only a few times before it
//! rests in a full file, and a partition has few small files. A large file is written again once an eighth is deleted.

use std::collections::HashMap;
use std::sync::Arc;

use crate::tables::live_file::LiveFile;

const FAN_IN: u64 = 8;
/// Weights are in rows. This many bytes count as one, so that large rows make for fewer in a file.
const ROW_BYTES: u64 = 128;
/// Files lighter than eight times this are all of one size.
const TINY: u64 = 1 << 9;
const FULL: u64 = 1 << 18;
const HEAVIEST_GROUP: u64 = 1 << 20;
const MOST_FILES: usize = 512;
/// Fewer deletes than this cost a reader little.
const LEAST_WASTE: u64 = 1 << 13;
/// A file with more rows is another program's work, and is left to it.
const MOST_ROWS: u64 = 1 << 24;

/// Files of one partition.
pub(super) type Group = Vec<Arc<str>>;

#[derive(Default)]
pub(super) struct Plan {
    pub light: Vec<Group>,
    pub heavy: Option<Group>,
}

fn weight(file: &LiveFile, rows: u64) -> u64 {
    rows.max((file.bytes / ROW_BYTES).saturating_mul(rows) / file.rows.max(1))
}

fn live_weight(file: &LiveFile) -> u64 {
    weight(file, file.live_rows())
}

fn is_worn(file: &LiveFile) -> bool {
    file.deleted_rows * FAN_IN >= file.rows && weight(file, file.deleted_rows) >= LEAST_WASTE
}

/// Files of different `era`s are kept apart.
pub(super) fn plan<'a>(
    files: impl Iterator<Item = (&'a Arc<str>, &'a LiveFile)>,
    era: impl Fn(&LiveFile) -> i64,
) -> Plan {
    let (mut tiers, mut worn) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for (location, file) in files.filter(|(_, file)| file.rows <= MOST_ROWS) {
        if is_worn(file) {
            worn.push((location, file));
        } else if live_weight(file) < FULL {
            let tier = live_weight(file).max(TINY).ilog(FAN_IN);
            tiers.entry((&file.partition, era(file), tier)).or_default().push((location, file));
        }
    }
    worn.sort_by_key(|(_, file)| file.live_rows() * 1000 / file.rows);
    let mut due: Vec<_> = tiers.into_values().filter(|tier| tier.len() as u64 >= FAN_IN).collect();
    due.sort_by_key(|tier| std::cmp::Reverse(tier.len()));

    let (mut plan, mut light_weight, mut light_files) = (Plan::default(), 0, 0);
    for files in due.into_iter().chain(worn.into_iter().map(|file| vec![file])) {
        let (mut group, mut total) = (Group::new(), 0);
        for (location, file) in files.into_iter().take(MOST_FILES) {
            if group.is_empty() || total + live_weight(file) <= HEAVIEST_GROUP {
                total += live_weight(file);
                group.push(location.clone());
            }
        }
        if total > FULL / 2 {
            plan.heavy.get_or_insert(group);
        } else if light_weight < FULL && light_files < MOST_FILES {
            (light_weight, light_files) = (light_weight + total, light_files + group.len());
            plan.light.push(group);
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, Schema};

    use super::*;
    use crate::storage::Storage;
    use crate::tables::files::LiveFiles;
    use crate::tables::schema;

    #[test]
    fn a_delete_file_may_claim_more_rows_than_its_data_file_has() {
        let entry = |content, path: &str, rows| {
            let mut entry = DataFileBuilder::default();
            entry.content(content).file_path(path.into()).file_format(DataFileFormat::Parquet).file_size_in_bytes(9);
            entry.record_count(rows).referenced_data_file(Some(path.into())).build().unwrap()
        };
        let entries = [("empty", 0, 1 << 20), ("large", 1 << 20, u64::MAX)].map(|(path, rows, deleted)| {
            [entry(DataContentType::Data, path, rows), entry(DataContentType::PositionDeletes, path, deleted)]
        });
        let layout = schema::layout(&Schema::builder().build().unwrap()).unwrap();
        let storage = Storage::new(Default::default(), "".as_ref(), true);
        let files = LiveFiles::new(storage, layout, Vec::new(), entries.as_flattened()).unwrap();
        assert_eq!(plan(files.iter(), |_| 0).light, [["large".into()]]);
    }
}
