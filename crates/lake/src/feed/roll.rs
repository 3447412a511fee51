//! Turns rows into staged files of about one size, on a thread of its own while the next rows are being made.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use arrow_array::RecordBatch;
use wakeline_core::{Error, Result};

use super::Feeds;
use super::ledger::{Parcel, Stage};
use crate::storage::shown;

/// How many bytes of rows are encoded between two looks at a file's size.
const LARGEST_PIECE: usize = 1 << 20;

/// All its rows have the same columns. Dropping it discards them.
pub(super) struct Roll {
    rows: SyncSender<RecordBatch>,
    worker: JoinHandle<Result<Parcel>>,
}

impl Roll {
    pub fn start(feeds: Arc<Feeds>, stage: Stage, memory: usize) -> Self {
        let (rows, receiver) = sync_channel(1);
        Self { rows, worker: std::thread::spawn(move || write_files(&feeds, &stage, receiver, memory)) }
    }

    pub fn push(self, rows: RecordBatch) -> Result<Self> {
        match self.rows.send(rows) {
            Ok(()) => Ok(self),
            Err(_) => self.finish().and(Err(Error::internal("a file ended before its rows"))),
        }
    }

    pub fn finish(self) -> Result<Parcel> {
        drop(self.rows);
        self.worker.join().map_err(|_| Error::internal("the writing of a file panicked"))?
    }
}

/// At least one, even if it is empty.
fn pieces(rows: RecordBatch, bytes: usize) -> impl Iterator<Item = RecordBatch> {
    let size: usize = rows.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum();
    let (count, step) = (rows.num_rows(), (rows.num_rows() * bytes / size.max(1)).max(1));
    (0..count.max(1)).step_by(step).map(move |start| rows.slice(start, step.min(count - start)))
}

fn write_files(feeds: &Feeds, stage: &Stage, rows: Receiver<RecordBatch>, memory: usize) -> Result<Parcel> {
    let Feeds { storage, style, roll_size, .. } = feeds;
    // What a format holds back is not in the file's size yet.
    let buffer = (memory / 4).min(usize::try_from(roll_size / 4).unwrap_or(usize::MAX));
    let mut rows = rows.into_iter().flat_map(|rows| pieces(rows, buffer.min(LARGEST_PIECE)));
    let mut parcel = Parcel::default();
    while let Some(first) = rows.next() {
        let name = stage.new_name();
        let location = format!("{}/{name}", stage.folder);
        let failed = |error| Error::io(format_args!("write {}", shown(&location)), &error);
        let file = parcel.drafts.create(storage, &location)?;
        let size = || file.metadata().map(|facts| facts.len());
        let more = std::iter::from_fn(|| size().is_ok_and(|size| size < *roll_size).then(|| rows.next())?);
        style.write(&file, first.schema(), &mut std::iter::once(first).chain(more), buffer).map_err(failed)?;
        let size = size().map_err(failed)?;
        parcel.drafts.close(storage, &location, &file, size)?;
        parcel.files.push((name, size));
    }
    Ok(parcel)
}
