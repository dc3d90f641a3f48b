//! One writer at a time per customer and meter, and the wait that a failure imposes.

use std::time::Duration;

use tallyhold_providers::ProviderError;
use tallyhold_rules::time::{MINUTE, SECOND};
use tallyhold_rules::{CustomerRef, Ticket, Time};
use tallyhold_store::Loaded;
use tallyhold_store::items::MeterLock;
use tokio::time::Instant;

use crate::{App, Error};

const LEASE_MS: i64 = MINUTE;
/// A write that starts before this ends well inside the lease.
const RENEW_AFTER: Duration = Duration::from_secs(20);
const MAX_BACKOFF_MS: i64 = 15 * MINUTE;
const DEFAULT_RATE_WAIT_MS: i64 = 30 * SECOND;

pub(super) const LOST: Error = Error::Busy("another run is writing to this meter");

pub(super) struct HeldLock {
    stored: Loaded<MeterLock>,
    lock: MeterLock,
    ticket: Ticket,
    renewed: Instant,
}

pub(super) enum Denied {
    Held,
    /// The provider asked for a pause.
    Until(Time),
}

impl HeldLock {
    pub async fn acquire(app: &App, customer: &CustomerRef, meter: &str) -> Result<Result<HeldLock, Denied>, Error> {
        let stored = app.store().get::<MeterLock>(&(customer.clone(), meter.into())).await?;
        let fresh = || MeterLock {
            customer: customer.clone(),
            meter: meter.into(),
            holder: None,
            not_before: None,
            failures: 0,
        };
        let (lock, now) = (stored.value.clone().unwrap_or_else(fresh), app.now());
        if let Some(until) = lock.not_before.filter(|until| now < *until) {
            return Ok(Err(Denied::Until(until)));
        }
        if lock.holder.is_some_and(|(_, until)| now < until) {
            return Ok(Err(Denied::Held));
        }
        let mut held = HeldLock { stored, lock, ticket: app.ticket(), renewed: Instant::now() };
        Ok(if held.renew(app).await? { Ok(held) } else { Err(Denied::Held) })
    }

    async fn renew(&mut self, app: &App) -> Result<bool, Error> {
        (self.renewed, self.lock.holder) = (Instant::now(), Some((self.ticket, app.now() + LEASE_MS)));
        let is_held = app.commit_once(&[self.stored.put(&self.lock)]).await?;
        if is_held {
            self.stored = self.stored.after_put(&self.lock);
        }
        Ok(is_held)
    }

    /// Whether the last visit to this meter ended in a failure.
    pub fn follows_failure(&self) -> bool {
        self.lock.failures > 0
    }

    /// Called before every write to the provider.
    pub async fn confirm(&mut self, app: &App) -> Result<(), Error> {
        if self.renewed.elapsed() < RENEW_AFTER || self.renew(app).await? { Ok(()) } else { Err(LOST) }
    }

    /// Frees the meter, and after a failure says when to try again. The first retry is the next run.
    pub async fn release(mut self, app: &App, failure: Option<&Error>) -> Result<Time, Error> {
        let now = app.now();
        let backoff_ms =
            if self.lock.failures == 0 { 0 } else { (MINUTE << (self.lock.failures - 1).min(4)).min(MAX_BACKOFF_MS) };
        self.lock.failures = if failure.is_some() { self.lock.failures + 1 } else { 0 };
        self.lock.not_before = match failure {
            Some(Error::Provider(ProviderError::RateLimited { wait })) => {
                Some(now + wait.map_or(DEFAULT_RATE_WAIT_MS, |wait| wait.as_millis() as i64))
            }
            _ => None,
        };
        self.lock.holder = None;
        app.commit_once(&[self.stored.put(&self.lock)]).await?;
        Ok(self.lock.not_before.unwrap_or(now + backoff_ms))
    }
}
