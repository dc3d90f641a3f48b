//! The work index: sparse, sharded, and ordered by due time.

use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tallyhold_rules::Time;
use tallyhold_rules::billing::{Customer, Subscription};
use tallyhold_rules::event::Event;
use tallyhold_rules::hold::Hold;
use tallyhold_rules::meter::MeterPeriod;
use tallyhold_rules::review::Review;
use tallyhold_runtime::{Backlog, Error, Metric, Run, RunSummary};

use crate::items::partitions;
use crate::items::{AuditProgress, Heartbeat};
use crate::record::from_row;
use crate::row::{DUE, Item, ItemKey, Row, WORK, number, spread, text};
use crate::table::WORK_INDEX;
use crate::{Loaded, Record, Store, StoreError, Write};

const PAGE_ITEMS: usize = 100;
const SHARDS_AT_ONCE: usize = 16;
const RINGS_AT_ONCE: usize = 16;
/// The clock of whoever rang may be this far ahead.
const CLOCK_SLACK_MS: i64 = 4_000;

/// Which scheduled function an item waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum WorkQueue {
    Sweep,
    /// Running holds. Those of the first release are in `Sweep`, whose sweeper would not see a renewal.
    Lease,
    /// Marks that are items.
    Report,
    /// Accounts that carry marks.
    Marked,
    Reconcile,
    /// Open reviews whose cases a change of the catalog may mend. They are always due.
    Retry,
    Outbox,
    /// Notes of entries that no summary includes yet.
    Sum,
}

impl WorkQueue {
    /// A shard takes 1,000 writes a second. A job makes two to `Lease`, and at most one to `Sum`.
    pub(crate) fn shards(self) -> u16 {
        match self {
            // Odd, or keys that resemble their accounts would crowd a quarter of them.
            WorkQueue::Lease => 301,
            WorkQueue::Sum => 150,
            WorkQueue::Sweep => 16,
            WorkQueue::Report | WorkQueue::Marked => 8,
            WorkQueue::Reconcile | WorkQueue::Outbox => 2,
            WorkQueue::Retry => 1,
        }
    }

    pub(crate) fn partition(self, shard: u16) -> String {
        format!("{self}#{}", shard % self.shards())
    }

    fn partitions(self) -> Vec<String> {
        partitions(&self.to_string(), self.shards())
    }

    pub(crate) fn has(self, partition: &str) -> bool {
        self.partitions().iter().any(|own| own == partition)
    }

    pub(crate) fn place(self, name: &str, due: Time) -> (String, Time) {
        (self.partition(spread(name, self.shards())), due)
    }
}

/// A kind of item that can wait in a queue.
pub trait Queued: Record {
    /// How its partition key begins.
    const FAMILY: &str;
}

impl Queued for Hold {
    const FAMILY: &str = "keys#";
}

impl Queued for Event {
    const FAMILY: &str = "event#";
}

impl Queued for Customer {
    const FAMILY: &str = "customer#";
}

impl Queued for Subscription {
    const FAMILY: &str = "subscription#";
}

impl Queued for MeterPeriod {
    const FAMILY: &str = "meters#";
}

impl Queued for AuditProgress {
    const FAMILY: &str = "audit#";
}

impl Queued for Review {
    const FAMILY: &str = "review#";
}

type Start<'a> = Box<dyn Fn(&Row) -> Result<Started<'a>, StoreError> + Send + Sync + 'a>;
type Started<'a> = BoxFuture<'a, Result<(), Error>>;

/// What to do with one kind of item when it is due. It must be safe to repeat, and move the item's due time.
pub struct Job<'a> {
    family: &'static str,
    start: Start<'a>,
}

impl<'a> Job<'a> {
    /// For a job that must know that the item is still as it was when it was found due.
    pub fn on_loaded<T: Queued, F: Future<Output = Result<(), Error>> + Send + 'a>(
        run: impl Fn(Loaded<T>, T) -> F + Send + Sync + 'a,
    ) -> Job<'a> {
        Job { family: T::FAMILY, start: Box::new(move |row| Ok(run(Loaded::of_row(row)?, from_row(row)?).boxed())) }
    }
    pub fn on<T: Queued, F: Future<Output = Result<(), Error>> + Send + 'a>(
        run: impl Fn(T) -> F + Send + Sync + 'a,
    ) -> Job<'a> {
        Job { family: T::FAMILY, start: Box::new(move |row| Ok(run(from_row(row)?).boxed())) }
    }
}

async fn start(row: Row, jobs: &[Job<'_>]) -> Result<(), Error> {
    let job = jobs.iter().find(|job| row.key.pk.starts_with(job.family));
    (job.ok_or_else(|| row.key.unreadable("no job takes it"))?.start)(&row)?.await
}

impl Store {
    /// Gives each due item to the job for its kind. One item's failure stops no other.
    pub async fn work_off(&self, queues: &[WorkQueue], run: &Run, at_once_per_shard: usize, jobs: &[Job<'_>]) {
        self.walk(queues, run, |rows| run.each(rows, at_once_per_shard, |row| start(row, jobs))).await;
    }

    /// Gives the item that a message of the outbox's queue names to its job, if it is due.
    pub async fn work_on(&self, message: &str, jobs: &[Job<'_>]) -> Result<(), Error> {
        let key: ItemKey = serde_json::from_str(message).map_err(|_| Error::invalid("the body names no item"))?;
        let is_due = |row: &Row| {
            row.attributes.work.as_ref().is_some_and(|(_, due)| *due <= self.runtime.now() + CLOCK_SLACK_MS)
        };
        // The ring may arrive before all of its transaction shows.
        match self.snapshot(vec![key.clone()]).await?.remove(&key).filter(is_due) {
            Some(row) => start(row, jobs).await,
            None => Ok(()),
        }
    }

    /// Rings for all that is due in the outbox, in case an earlier ring was lost.
    pub async fn ring_outbox(&self, run: &Run, backlog: &Backlog) {
        let ring = |row: Row| async move {
            row.attributes.work.iter().for_each(|(_, due)| backlog.note(*due, self.runtime.now()));
            Ok(self.ring(&row.key, Duration::ZERO).await?)
        };
        self.walk(&[WorkQueue::Outbox], run, |rows| run.each(rows, RINGS_AT_ONCE, ring)).await;
    }

    /// Hands over the due items of one kind a page at a time, for work that takes several together.
    pub async fn due_pages<T: Queued, F: Future<Output = ()>>(
        &self,
        queue: WorkQueue,
        run: &Run,
        handle: impl Fn(Vec<Loaded<T>>) -> F,
    ) {
        let read = |row: &Row| Loaded::of_row(row).map_err(|error| run.note(Err(error.into()))).ok();
        let page = |rows: Vec<Row>| {
            handle(rows.iter().filter(|it| it.key.pk.starts_with(T::FAMILY)).filter_map(read).collect())
        };
        self.walk(&[queue], run, page).await;
    }

    /// The first `limit` items of one kind in each shard, due or not. `true` if there are no others.
    pub async fn first_queued<T: Queued>(&self, queue: WorkQueue, limit: usize) -> Result<(Vec<T>, bool), StoreError> {
        let shards = stream::iter(queue.partitions()).map(|partition| self.due(partition, Time::MAX, None, limit));
        let (rows, more): (Vec<_>, Vec<_>) = shards.buffered(SHARDS_AT_ONCE).try_collect().await?;
        let items = rows.iter().flatten().filter(|it| it.key.pk.starts_with(T::FAMILY)).map(from_row);
        Ok((items.collect::<Result<_, _>>()?, more.iter().all(Option::is_none)))
    }

    /// Leaves the heartbeat that the doctor looks for, and counts the run under `runs`.
    pub async fn end_run(&self, function: &str, runs: Metric, run: &Run) -> Result<RunSummary, Error> {
        let summary = run.summary();
        self.runtime.metric(Metric::WorkFailures, summary.failed);
        self.commit_unless_stale(&[Write::overwrite(&Heartbeat { function: function.into(), at: self.runtime.now() })])
            .await?;
        self.runtime.metric(runs, 1);
        tracing::info!(function, summary.done, summary.failed, summary.finished, "run ended");
        Ok(summary)
    }

    /// The cost is a query for each shard, and what is due.
    pub(crate) async fn walk<F: Future<Output = ()>>(
        &self,
        queues: &[WorkQueue],
        run: &Run,
        handle: impl Fn(Vec<Row>) -> F,
    ) {
        let (now, handle) = (self.runtime.now(), &handle);
        let mut shards = Vec::from_iter(queues.iter().flat_map(|queue| queue.partitions()));
        // Otherwise runs that end at their deadline would never reach the last ones.
        let first = self.runtime.random.below(shards.len() as u64);
        shards.rotate_left(first as usize);
        let walk_shard = |shard: String| async move {
            let mut after = None;
            while !run.deadline.has_passed() {
                let (page, last) = match self.due(shard.clone(), now, after, PAGE_ITEMS).await {
                    Ok(found) => found,
                    Err(error) => return run.note(Err(error.into())),
                };
                handle(page).await;
                let Some(last) = last else { return };
                after = Some(last);
            }
        };
        stream::iter(shards).for_each_concurrent(SHARDS_AT_ONCE, walk_shard).await;
    }

    /// Items that are due at `now`, oldest first, read again from the table; and where to go on.
    async fn due(
        &self,
        partition: String,
        now: Time,
        after: Option<Item>,
        limit: usize,
    ) -> Result<(Vec<Row>, Option<Item>), StoreError> {
        let query = self
            .client
            .query()
            .index_name(WORK_INDEX)
            .key_condition_expression(format!("{WORK} = :work AND {DUE} < :next"))
            .expression_attribute_values(":work", text(&partition))
            .expression_attribute_values(":next", number(now.millis() + 1))
            .set_exclusive_start_key(after);
        let hints = self.query(query, limit).await?;
        let keys: Vec<ItemKey> = hints.iter().map(ItemKey::of).collect();
        let mut rows = self.rows(keys.clone()).await?;
        let due = keys.iter().filter_map(|key| rows.remove(key));
        let due = due.filter(|row| row.attributes.work.as_ref().is_some_and(|(_, due)| *due <= now));
        Ok((due.collect(), hints.get(limit - 1).cloned()))
    }
}
