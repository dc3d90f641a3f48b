//! One visit to one customer's meter for one account, under its lock. Reporter and reconciler both make it.

mod adoption;
mod batches;
mod boundary;
mod closing;
mod invoicing;
mod proof;
mod sharing;
mod totals;

use tallyhold_providers::{Provider, Providers};
use tallyhold_rules::billing::{Billing, Gap};
use tallyhold_rules::catalog::MeterRoute;
use tallyhold_rules::meter::{MeterPeriod, PeriodId, Phase, Takes};
use tallyhold_rules::review::{NewReview, ReviewKind};
use tallyhold_rules::time::{DAY, MINUTE, Span};
use tallyhold_rules::{AccountId, Catalog, CustomerRef, Key, Time};
use tallyhold_runtime::Error;
use tallyhold_store::{Commit, Loaded, LoadedBooks, Write};

use crate::Meters;
use crate::lock::{HeldLock, LOST};
use crate::visit::Meter;

/// A provider's longest period, so that every period which reaches into the wanted time is loaded.
pub(super) const LOOKBACK_MS: i64 = 1_100 * DAY;
/// Two runs of the reporter.
const FLUSH_MS: i64 = 150 * 1_000;
pub(super) const RECHECK_MS: i64 = 10 * MINUTE;

#[derive(PartialEq)]
pub(crate) enum Pushed {
    Written,
    Nothing,
}

pub(crate) struct Slot {
    pub stored: Loaded<MeterPeriod>,
    pub period: MeterPeriod,
    pub usage: i64,
    /// The parts of it whose usage no invoice takes.
    pub gaps: Vec<Gap>,
}

impl Slot {
    pub fn target(&self) -> i64 {
        self.period.target(self.usage)
    }
}

pub(crate) struct Session<'a> {
    pub meters: &'a Meters,
    pub catalog: &'a Catalog,
    pub provider: &'a dyn Provider,
    pub route: &'a MeterRoute,
    pub customer: &'a CustomerRef,
    pub lock: &'a mut HeldLock,
    pub books: LoadedBooks,
    pub billing: Billing,
    pub stored: Vec<Loaded<MeterPeriod>>,
    /// The periods in play, oldest first.
    pub slots: Vec<Slot>,
    /// Whether a period is open or about to open, into which late usage could be carried.
    pub expects_open_period: bool,
    /// Something has to wait for time to pass, so the marks must stay.
    pub is_unfinished: bool,
    /// The marks must come back at this time, though nothing is unfinished before it.
    pub look_again_at: Option<Time>,
}

impl<'a> Session<'a> {
    /// Everything is read after the lock is taken, so no target is older than what another run has sent.
    pub async fn open(
        meters: &'a Meters,
        providers: &'a Providers,
        (account, route, customer): Meter<'a>,
        lock: &'a mut HeldLock,
        wanted: Span,
    ) -> Result<Session<'a>, Error> {
        let periods = meters.store.meter_periods(account, &route.feature, route.provider, wanted.start - LOOKBACK_MS);
        let (books, mut stored) = futures::try_join!(meters.store.load_books(account, &[]), periods)?;
        stored.retain(|it| it.value.as_ref().is_some_and(|period| period.id.customer == *customer));
        let billing = meters.store.billing(account).await?;
        let (slots, expects_open_period, is_unfinished, look_again_at) = Default::default();
        Ok(Session {
            meters,
            catalog: &providers.catalog,
            provider: providers.get(route.provider)?,
            route,
            customer,
            lock,
            books,
            billing,
            stored,
            slots,
            expects_open_period,
            is_unfinished,
            look_again_at,
        })
    }

    /// Works out the periods and their usage, and reads the baseline if nothing was ever written.
    pub async fn prepare(&mut self, wanted: Span) -> Result<(), Error> {
        match self.takes() {
            Takes::Batches => self.plan_batches(wanted).await?,
            Takes::Totals => self.plan_totals(wanted).await?,
        }
        self.slots.sort_by_key(|slot| (slot.period.id.start, slot.period.end));
        for index in 0..self.slots.len() {
            self.adopt(index).await?;
        }
        Ok(())
    }

    pub fn now(&self) -> Time {
        self.meters.runtime.now()
    }

    fn takes(&self) -> Takes {
        self.route.semantics.takes
    }

    pub fn account(&self) -> &AccountId {
        &self.books.books.account.id
    }

    pub fn known(&self) -> impl Iterator<Item = &MeterPeriod> {
        self.stored.iter().filter_map(|stored| stored.value.as_ref())
    }

    pub fn period_id(&self, start: Time, agreement: Option<Key>) -> PeriodId {
        let (account, feature) = (self.account().clone(), self.route.feature.clone());
        PeriodId { account, feature, customer: self.customer.clone(), start, agreement }
    }

    pub async fn usage(&mut self, span: Span) -> Result<i64, Error> {
        let usage = self.meters.billable_usage(&mut self.books, self.route, span).await?;
        // An erasure deletes the account item first, so this fails if anything that was read had gone.
        self.meters.store.account(self.account()).await?;
        Ok(usage)
    }

    /// A closed period that was never stored and has no usage is of no interest.
    pub async fn add_slot(&mut self, period: MeterPeriod, gaps: Vec<Gap>) -> Result<(), Error> {
        let known = self.stored.iter().find(|it| it.value.as_ref().is_some_and(|known| known.id == period.id));
        let stored = known.cloned().unwrap_or_else(|| Loaded::absent(&period.id));
        let usage = self.usage(period.usage_span()).await?;
        if stored.value.is_some() || usage != 0 || period.phase(self.now()) != Phase::Closed {
            self.slots.push(Slot { stored, period, usage, gaps });
        }
        Ok(())
    }

    pub fn phase(&self, index: usize) -> Phase {
        self.slots[index].period.phase(self.now())
    }

    /// Commits those of the slots that changed, together with `also`.
    pub async fn save(&mut self, indexes: &[usize], mut also: Vec<Write>) -> Result<(), Error> {
        let changed = |index: &usize| {
            self.slots[*index].stored.put_if_changed(&self.slots[*index].period).map(|write| (*index, write))
        };
        let (changed, mut writes): (Vec<usize>, Vec<Write>) = indexes.iter().filter_map(changed).unzip();
        writes.append(&mut also);
        if self.meters.store.commit_once(&writes).await? == Commit::Stale {
            return Err(LOST);
        }
        for index in changed {
            let slot = &mut self.slots[index];
            slot.stored = slot.stored.after_put(&slot.period);
        }
        Ok(())
    }

    pub async fn read_total(&self, index: usize) -> Result<i64, Error> {
        let period = &self.slots[index].period;
        match self.takes() {
            Takes::Batches => match period.minutes_with_cut() {
                // No later period stamps a batch there, but another account's may.
                Some(minutes) if self.is_only_writer(minutes.start).await? => self.batches_in(minutes).await,
                _ => Ok(self.batches_in(period.whole_minutes()).await? + period.outside_whole_minutes()),
            },
            Takes::Totals => self.current_total(period).await,
        }
    }

    /// Deals with closed periods, then brings each open one to its target. One period's failure stops no other.
    pub async fn report(&mut self) -> Result<(), Error> {
        let mut outcome = self.close_periods().await;
        for index in 0..self.slots.len() {
            outcome = outcome.and(self.push(index).await.map(drop)).and(self.review_new_gaps(index).await);
        }
        outcome
    }

    pub async fn push(&mut self, index: usize) -> Result<Pushed, Error> {
        let slot = &self.slots[index];
        let is_behind = slot.target() != slot.period.sent || slot.period.doubt.is_some();
        if !is_behind || self.route.dry_run || self.phase(index) == Phase::Closed {
            return self.save(&[index], Vec::new()).await.map(|()| Pushed::Nothing);
        }
        if self.phase(index) == Phase::Closing || self.now() < slot.period.id.start {
            self.is_unfinished = true;
            return Ok(Pushed::Nothing);
        }
        let had_failed = slot.period.last_error.is_some();
        let pushed = match self.takes() {
            Takes::Batches => self.push_batch(index).await,
            Takes::Totals => self.push_total(index).await,
        };
        match &pushed {
            Err(Error::Provider(error)) => self.slots[index].period.last_error = Some(error.to_string()),
            Err(_) => return pushed,
            Ok(_) if had_failed || self.slots[index].period.last_error.is_some() => self.file_refusal(index).await?,
            Ok(_) => {}
        }
        self.save(&[index], Vec::new()).await?;
        pushed
    }

    /// For a target that the provider can never take, which is not worth another try.
    pub async fn file_refusal(&self, index: usize) -> Result<(), Error> {
        let (period, case) = (&self.slots[index].period, format!("target for {}", self.slots[index].period.id.case()));
        let new_review = period.last_error.as_ref().map(|cause| {
            let detail = format!("{} cannot be brought to its target: {cause}", period.describe());
            NewReview::new(ReviewKind::MeterRefused, case.clone(), Some(self.account()), detail)
        });
        self.meters.reviews.file_now(case, new_review).await?;
        self.meters.reviews.mend_now(&format!("refused {}", period.id.name())).await
    }

    /// The latest time for a retry that still reaches every open period.
    pub fn flush_by(&self) -> Time {
        let open = self.known().chain(self.slots.iter().map(|slot| &slot.period)).map(|period| period.closes_at);
        open.filter(|closes_at| *closes_at > self.now()).min().map_or(Time::MAX, |closes_at| closes_at - FLUSH_MS)
    }
}
