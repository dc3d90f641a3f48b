//! Ends lapsed holds, rings again for due events, and picks up what a dead function left half done.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use tallyhold_rules::commands::{Command, Reply};
use tallyhold_rules::hold::{Hold, HoldStatus};
use tallyhold_store::{PageRequest, Work, WorkQueue};

use crate::work::Progress;
use crate::{App, Deadline, Error, Metric, RunSummary};

const ITEMS_AT_ONCE_PER_SHARD: usize = 4;

#[derive(Default)]
struct Backlog {
    holds: AtomicU64,
    events: AtomicU64,
}

impl App {
    pub async fn sweep(&self, deadline: Deadline) -> Result<RunSummary, Error> {
        let (progress, backlog) = (Progress::default(), Backlog::default());
        let sweep_page =
            |page| progress.each(page, ITEMS_AT_ONCE_PER_SHARD, deadline, |work| self.sweep_one(work, &backlog));
        self.walk_due(WorkQueue::Sweep, deadline, &progress, sweep_page).await;
        self.metric(Metric::HoldBacklogSeconds, backlog.holds.into_inner());
        self.metric(Metric::EventBacklogSeconds, backlog.events.into_inner());
        self.metric(Metric::OpenReviews, self.open_reviews(&PageRequest::first(100)).await?.items.len() as u64);
        self.end_run("sweeper", Metric::SweeperRuns, progress.summary(deadline)).await
    }

    async fn sweep_one(&self, work: Work, backlog: &Backlog) -> Result<(), Error> {
        match work {
            Work::Hold(hold) => {
                self.note_wait(&backlog.holds, hold.lease_until);
                self.expire(*hold).await
            }
            Work::Event(event) => match event.next_attempt_at {
                Some(due) => {
                    self.note_wait(&backlog.events, due);
                    Ok(self.ports.doorbell.ring(&event.id, Duration::ZERO).await?)
                }
                None => self.purge_event(&event.id).await,
            },
            Work::Customer(customer) => self.follow_link(&customer.id).await,
            Work::Subscription(subscription) => self.reread(&subscription.customer, &subscription.id).await,
            _ => Ok(()),
        }
    }

    async fn expire(&self, hold: Hold) -> Result<(), Error> {
        let reply = self.run(&hold.account, Command::Expire(hold.key)).await?;
        if matches!(reply, Reply::Hold { hold, .. } if hold.status == HoldStatus::Expired) {
            self.metric(Metric::ExpiredHolds, 1);
        }
        Ok(())
    }
}
