//! For a [`ChangeStream`](crate::ChangeStream) whose database may be silent for longer than the engine can wait.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use crate::{Error, Result, Stop};

/// How many messages may wait for the engine.
const LEAD: usize = 2;

/// A reader on a thread of its own, which is told to stop when this is dropped.
pub struct ReadAhead<T> {
    messages: Receiver<Result<T>>,
    stop: Stop,
}

/// The reader's end of a [`ReadAhead`].
pub struct Outlet<T>(SyncSender<Result<T>>);

impl<T: Send + 'static> ReadAhead<T> {
    /// `read` is to run until it fails. Its error comes after all that it has sent.
    pub fn start(name: &str, read: impl FnOnce(Outlet<T>, Stop) -> Result<()> + Send + 'static) -> Result<Self> {
        let ((sender, messages), stop) = (sync_channel(LEAD), Stop::default());
        let (outlet, readers_stop) = (Outlet(sender.clone()), stop.clone());
        let run = move || {
            if let Err(error) = read(outlet, readers_stop) {
                let _ = sender.send(Err(error));
            }
        };
        let thread = std::thread::Builder::new().name(name.into()).spawn(run);
        thread.map_err(|error| Error::passing(format!("cannot start a thread: {error}")))?;
        Ok(Self { messages, stop })
    }

    /// `None` if nothing came in time.
    pub fn receive(&self, wait: Duration) -> Result<Option<T>> {
        match self.messages.recv_timeout(wait) {
            Ok(message) => message.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Error::internal("the reader of changes ended")),
        }
    }
}

impl<T> Drop for ReadAhead<T> {
    fn drop(&mut self) {
        self.stop.request();
    }
}

impl<T> Outlet<T> {
    /// Waits while the engine is behind.
    pub fn send(&self, message: T) -> Result<()> {
        self.0.send(Ok(message)).map_err(|_| Error::stopped())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_comes_after_all_that_was_sent() {
        let read = |outlet: Outlet<u8>, _| (0..5).try_for_each(|n| outlet.send(n)).and(Err(Error::passing("lost")));
        let reader = ReadAhead::start("test", read).unwrap();
        (0..5).for_each(|n| assert_eq!(reader.receive(Duration::MAX), Ok(Some(n))));
        assert_eq!(reader.receive(Duration::MAX), Err(Error::passing("lost")));
    }

    #[test]
    fn dropping_it_ends_a_reader_that_sends_or_sleeps() {
        let (report, reported) = std::sync::mpsc::channel();
        let read = move |outlet: Outlet<u8>, stop: Stop| {
            let sent = (0..=LEAD).try_for_each(|_| outlet.send(0));
            report.send([sent, stop.sleep(Duration::MAX)]).map_err(Error::internal)
        };
        drop(ReadAhead::start("test", read).unwrap());
        assert_eq!(reported.recv().unwrap(), [Err(Error::stopped()), Err(Error::stopped())]);
    }
}
