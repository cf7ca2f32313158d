//! Parses files on every core while further ones arrive.

use std::sync::{Arc, LazyLock};

use longreach_protocol as protocol;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::search::Scan;
use crate::{Code, Error, Location, Result, SearchItem, SearchSummary};

/// Enough for the deepest tree that is let through.
const STACK: usize = 64 << 20;

/// How many files may wait for their turn or for the caller.
const BACKLOG: usize = 32;

static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    // A panic only drops its file's answer.
    ThreadPoolBuilder::new()
        .stack_size(STACK)
        .panic_handler(drop)
        .build()
        .expect("threads to parse on")
});

/// Starts `work` on `file` at once.
pub(super) fn start<T: Send + 'static>(
    file: Location,
    work: impl FnOnce(&Location) -> Result<T> + Send + 'static,
) -> Pending<T> {
    let ((answer, answered), place) = (oneshot::channel(), file.clone());
    POOL.spawn(move || {
        if !answer.is_closed() {
            answer.send(work(&place)).ok();
        }
    });
    Pending { file, answered }
}

pub(super) struct Pending<T> {
    file: Location,
    answered: oneshot::Receiver<Result<T>>,
}

impl<T> Pending<T> {
    pub(super) async fn finish(self) -> Result<T> {
        let result = self
            .answered
            .await
            .unwrap_or_else(|_| Err(Error::new(Code::Internal, "the parser has failed on it")));
        result.map_err(|error| error.at(&self.file))
    }
}

/// Dropping it stops the scan.
pub(super) struct Parsing<T> {
    queue: mpsc::Receiver<Result<Pending<T>>>,
    scan: JoinSet<Result<SearchSummary>>,
    /// The helpers' totals, at the end.
    pub(super) scanned: SearchSummary,
}

impl<T: Send + 'static> Parsing<T> {
    pub(super) fn start(
        mut scan: Scan,
        work: impl Fn(&Location, &[u8]) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let ((sender, queue), work, mut task) =
            (mpsc::channel(BACKLOG), Arc::new(work), JoinSet::new());
        task.spawn(async move {
            let mut latest = None;
            while let Some(item) = scan.next().await? {
                let pending = match (item, latest.take()) {
                    (SearchItem::File(file), None) => {
                        latest = Some(file);
                        continue;
                    }
                    (SearchItem::Line(whole), Some(file)) => {
                        let work = work.clone();
                        Ok(start(file, move |file| work(file, &whole.text)))
                    }
                    (SearchItem::Note(note), None) => Err(note),
                    _ => return Err(protocol::Error::protocol("a file out of turn").into()),
                };
                sender.send(pending).await.ok();
            }
            Ok(scan.summary())
        });
        Self { queue, scan: task, scanned: SearchSummary::default() }
    }

    /// What has come of the next file, or why nothing has. An outer error ends the whole.
    pub(super) async fn next(&mut self) -> Result<Option<Result<T>>> {
        match self.queue.recv().await {
            Some(Ok(pending)) => Ok(Some(pending.finish().await)),
            Some(Err(note)) => Ok(Some(Err(note))),
            None => {
                if let Some(ended) = self.scan.join_next().await {
                    self.scanned = ended.expect("the scan does not panic")?;
                }
                Ok(None)
            }
        }
    }
}
