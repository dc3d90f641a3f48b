//! What the scheduled functions share: a deadline, a walk over due work, and a heartbeat.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use serde::Serialize;
use tallyhold_store::items::Heartbeat;
use tallyhold_store::{Work, WorkQueue, Write};
use tokio::time::Instant;

use crate::{App, Error, Metric};

const PAGE_ITEMS: usize = 100;

/// After this no new work starts.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(time: Duration) -> Deadline {
        Deadline(Instant::now() + time)
    }

    pub fn has_passed(self) -> bool {
        Instant::now() >= self.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct RunSummary {
    pub done: u64,
    pub failed: u64,
    /// False when the deadline left work for the next run.
    pub finished: bool,
}

#[derive(Default)]
pub(crate) struct Progress {
    done: AtomicU64,
    failed: AtomicU64,
}

impl Progress {
    /// One item's failure is logged and counted, and stops no other.
    pub fn note(&self, outcome: Result<(), Error>) {
        match outcome {
            Ok(()) => self.done.fetch_add(1, Ordering::Relaxed),
            Err(error) => {
                tracing::warn!(%error, "an item of scheduled work failed");
                self.failed.fetch_add(1, Ordering::Relaxed)
            }
        };
    }

    pub fn summary(&self, deadline: Deadline) -> RunSummary {
        let (done, failed) = (self.done.load(Ordering::Relaxed), self.failed.load(Ordering::Relaxed));
        RunSummary { done, failed, finished: !deadline.has_passed() }
    }

    /// Runs `handle` on each item, `concurrency` at a time, until the deadline.
    pub async fn each<T, F: Future<Output = Result<(), Error>>>(
        &self,
        items: Vec<T>,
        concurrency: usize,
        deadline: Deadline,
        handle: impl Fn(T) -> F,
    ) {
        let mut items = items.into_iter();
        let mut running = futures::stream::FuturesUnordered::new();
        loop {
            while running.len() < concurrency && !deadline.has_passed() {
                let Some(item) = items.next() else { break };
                running.push(handle(item));
            }
            let Some(outcome) = running.next().await else { return };
            self.note(outcome);
        }
    }
}

impl App {
    /// Hands each page of due work to `handle`, all shards side by side. The cost is what is due.
    pub(crate) async fn walk_due<F: Future<Output = ()>>(
        &self,
        queue: WorkQueue,
        deadline: Deadline,
        progress: &Progress,
        handle: impl Fn(Vec<Work>) -> F,
    ) {
        let now = self.now();
        let handle = &handle;
        let walk = |shard| async move {
            let mut cursor = None;
            while !deadline.has_passed() {
                let (page, next) = match self.store().due(queue, shard, now, cursor, PAGE_ITEMS).await {
                    Ok(found) => found,
                    Err(error) => return progress.note(Err(error.into())),
                };
                let readable =
                    page.into_iter().filter_map(|work| work.map_err(|error| progress.note(Err(error.into()))).ok());
                handle(readable.collect()).await;
                let Some(next) = next else { return };
                cursor = Some(next);
            }
        };
        join_all((0..queue.shards()).map(walk)).await;
    }

    pub(crate) async fn end_run(&self, function: &str, runs: Metric, summary: RunSummary) -> Result<RunSummary, Error> {
        self.metric(Metric::WorkFailures, summary.failed);
        self.commit_once(&[Write::overwrite(&Heartbeat { function: function.into(), at: self.now() })]).await?;
        self.metric(runs, 1);
        tracing::info!(function, summary.done, summary.failed, summary.finished, "run ended");
        Ok(summary)
    }

    /// Records how long ago `since` was, keeping the longest in `oldest`.
    pub(crate) fn note_wait(&self, oldest: &AtomicU64, since: tallyhold_rules::Time) {
        oldest.fetch_max(u64::try_from((self.now() - since) / 1_000).unwrap_or(0), Ordering::Relaxed);
    }
}
