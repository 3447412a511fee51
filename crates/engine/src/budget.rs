//! How the memory setting is divided.
//!
//! Half goes to a fixed number of jobs and a fifth to queues. The rest is left for buffers, metadata
//! and the allocator. Neither share grows with the number or the size of tables.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone)]
pub struct Budget {
    memory: usize,
    pipelines: Arc<AtomicUsize>,
    running: Arc<AtomicUsize>,
    /// Those of the running jobs that read a whole table.
    copying: Arc<AtomicUsize>,
    writers: Arc<AtomicUsize>,
    waiting: Arc<AtomicUsize>,
}

/// The right to run one job, to read one chunk, or to keep one writer open.
pub(crate) struct Permit(Vec<Arc<AtomicUsize>>);

impl Permit {
    pub fn among(taken: &Arc<AtomicUsize>, limit: usize) -> Option<Self> {
        permit(&[(taken, limit)])
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        for taken in &self.0 {
            taken.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

impl Budget {
    /// Clones share it.
    pub fn new(memory: usize, pipelines: usize) -> Self {
        let [running, copying, writers, waiting] = Default::default();
        Self { memory, pipelines: Arc::new(pipelines.into()), running, copying, writers, waiting }
    }

    pub fn share_among(&self, pipelines: usize) {
        self.pipelines.store(pipelines, Ordering::Relaxed);
    }

    fn jobs(&self) -> usize {
        (self.memory / (128 << 20)).clamp(3, 32)
    }

    pub(crate) fn per_job(&self) -> usize {
        (self.memory / 2 / self.jobs()).min(256 << 20)
    }

    /// How many bytes of changes are folded at a time.
    pub(crate) fn slice(&self) -> usize {
        self.per_job() / 3
    }

    /// What one pipeline's queues may hold before they spill.
    pub(crate) fn queues(&self) -> usize {
        self.memory / 5 / self.pipelines.load(Ordering::Relaxed).max(1)
    }

    pub(crate) fn permit_apply(&self) -> Option<Permit> {
        permit(&[(&self.running, self.jobs())])
    }

    /// For a job that holds no rows any more.
    pub(crate) fn permit_waiting(&self) -> Option<Permit> {
        permit(&[(&self.waiting, 32)])
    }

    /// Copies leave one place free, so that a long one does not hold up other tables' changes.
    pub(crate) fn permit_copy(&self) -> Option<Permit> {
        permit(&[(&self.copying, self.most_copies()), (&self.running, self.jobs())])
    }

    pub(crate) fn most_copies(&self) -> usize {
        self.jobs() - 1
    }

    /// How many snapshots one pipeline may hold for comparisons that wait for their turn.
    pub(crate) fn most_samples(&self) -> usize {
        (4 * self.most_copies() / self.pipelines.load(Ordering::Relaxed).max(1)).max(1)
    }

    /// A writer that is not kept reads its table's metadata again for the next commit.
    pub(crate) fn permit_writer(&self) -> Option<Permit> {
        permit(&[(&self.writers, self.memory / (8 << 20) + 1)])
    }
}

/// Each count with its limit.
fn permit(counts: &[(&Arc<AtomicUsize>, usize)]) -> Option<Permit> {
    let mut permit = Permit(Vec::new());
    for &(taken, limit) in counts {
        taken.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |taken| (taken < limit).then_some(taken + 1)).ok()?;
        permit.0.push(taken.clone());
    }
    Some(permit)
}
