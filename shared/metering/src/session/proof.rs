//! Compares each period with the provider, repairs it, reads it back and keeps the evidence.

use tallyhold_rules::Time;
use tallyhold_rules::meter::{Cause, Evidence, Judgement, MeterPeriod, Phase, Reading, Takes, Verdict, judge};
use tallyhold_rules::time::{DAY, HOUR, MINUTE, Span};
use tallyhold_runtime::{Error, Metric};

use crate::session::{Pushed, RECHECK_MS, Session};

/// So that a meter which can never be proved costs a bounded number of nights.
const UNPROVED_FOR_MS: i64 = 35 * DAY;

impl Session<'_> {
    /// Reaches back to the periods that missed their proof, as when short cycles pass between two nights.
    pub(crate) fn with_unproved(&self, wanted: Span) -> Span {
        let is_readable =
            |period: &&MeterPeriod| self.takes() == Takes::Batches && self.now() - period.end < UNPROVED_FOR_MS;
        let unproved = self.known().filter(is_readable).filter(|period| period.is_unproved());
        Span { start: unproved.map(|period| period.id.start).fold(wanted.start, Time::min), ..wanted }
    }

    /// The evidence of each period, newest first, and the first error from the provider.
    pub(crate) async fn prove(&mut self, counters_rebuilt: bool) -> Result<(Vec<Evidence>, Option<Error>), Error> {
        let (mut all, mut failure) = (Vec::new(), None);
        // Closed periods go first, since what they carry forward moves the open one's target.
        for are_closed in [true, false] {
            for index in
                (0..self.slots.len()).filter(|at| (self.phase(*at) == Phase::Closed) == are_closed).collect::<Vec<_>>()
            {
                let mut evidence = self.blank_evidence(index, counters_rebuilt);
                if are_closed && self.takes() == Takes::Totals {
                    if !self.judge_unreadable_past(index, &mut evidence) {
                        continue;
                    }
                } else if self.takes() == Takes::Totals && self.phase(index) != Phase::Open {
                    // So near the rollover, the provider might answer for the next period.
                    evidence.verdict = Verdict::Pending;
                    self.slots[index].period.recheck_at = Some(self.now() + RECHECK_MS);
                } else if let Err(error) = self.prove_period(index, &mut evidence).await {
                    let Error::Provider(cause) = &error else { return Err(error) };
                    evidence.error = Some(cause.to_string());
                    self.slots[index].period.recheck_at =
                        Some(self.now() + if evidence.provider.is_some() { RECHECK_MS } else { HOUR });
                    failure.get_or_insert(error);
                }
                all.push(self.keep(index, evidence).await?);
            }
            if are_closed {
                match self.close_periods().await {
                    Err(error @ Error::Provider(_)) => drop(failure.get_or_insert(error)),
                    closed => closed?,
                }
            }
        }
        all.reverse();
        Ok((all, failure))
    }

    /// When not even the periods can be read: evidence for the latest one known.
    pub(crate) async fn prove_unreadable(&mut self, error: &Error, counters_rebuilt: bool) -> Result<Evidence, Error> {
        let latest = self.known().max_by_key(|period| (period.closes_at, period.id.start)).cloned();
        if let Some(period) = latest.filter(|_| self.slots.is_empty()) {
            self.add_slot(period, Vec::new()).await?;
        }
        let error = Some(error.to_string());
        let Some(index) = self.slots.len().checked_sub(1) else {
            let now = self.now();
            let cycle = self.meters.store.consult(&mut self.books, |books| books.cycle_at(now)).await?;
            let period = MeterPeriod::new(self.period_id(cycle.start, None), cycle.end, cycle.end);
            let ledger = self.usage(cycle).await?;
            return Ok(Evidence { error, ..blank(&period, ledger, counters_rebuilt, now) });
        };
        self.slots[index].period.recheck_at = Some(self.now() + HOUR);
        let evidence = Evidence { error, ..self.blank_evidence(index, counters_rebuilt) };
        self.keep(index, evidence).await
    }

    fn blank_evidence(&self, index: usize, counters_rebuilt: bool) -> Evidence {
        let slot = &self.slots[index];
        blank(&slot.period, slot.target(), counters_rebuilt, self.now())
    }

    /// The provider cannot show a closed period, so it is judged by what was sent. Returns whether that is news.
    fn judge_unreadable_past(&mut self, index: usize, evidence: &mut Evidence) -> bool {
        let period = &mut self.slots[index].period;
        period.recheck_at = None;
        evidence.verdict = if evidence.ledger == evidence.sent { Verdict::Match } else { Verdict::ClosedCycleDrift };
        evidence.cause = (evidence.verdict != Verdict::Match).then(|| period.why_behind());
        let is_outdated = |last: &Evidence| last.verdict == Verdict::ClosedCycleDrift || last.ledger != evidence.ledger;
        evidence.verdict != Verdict::Match || period.evidence.as_ref().is_some_and(is_outdated)
    }

    async fn prove_period(&mut self, index: usize, evidence: &mut Evidence) -> Result<(), Error> {
        if !self.route.is_readable {
            self.slots[index].period.recheck_at = None;
            self.push(index).await?;
            evidence.sent = self.slots[index].period.sent;
            evidence.error = Some("the catalog has read_meters = false".into());
            return Ok(());
        }
        self.compare_and_repair(index, evidence).await?;
        if self.takes() == Takes::Batches
            && let Some(uninvoiced) = self.review_gaps(index).await?
        {
            uninvoiced.qualify(evidence, self.phase(index));
            let recheck_at = &mut self.slots[index].period.recheck_at;
            *recheck_at = recheck_at.iter().copied().chain(uninvoiced.expected_until).min();
        }
        Ok(())
    }

    async fn read(&self, index: usize) -> Result<Reading, Error> {
        let (period, total) = (&self.slots[index].period, self.read_total(index).await?);
        if self.takes() == Takes::Totals {
            return Ok(Reading { total, settled: None, shared: None });
        }
        let shared = self.compare_shared(index, total).await?;
        let settled = match period
            .settled_minutes(self.route.semantics.lag_ms, self.now())
            .filter(|_| shared.is_none() && total != period.sent)
        {
            Some(minutes) => Some((minutes, self.batches_in(minutes).await?)),
            None => None,
        };
        Ok(Reading { total, settled, shared })
    }

    async fn compare_and_repair(&mut self, index: usize, evidence: &mut Evidence) -> Result<(), Error> {
        let (now, lags) = (self.now(), self.takes() == Takes::Batches);
        let reading = self.read(index).await?;
        let Judgement { verdict, cause, drift, suspicion, should_write } =
            judge(&self.slots[index].period, evidence.ledger, reading, self.route.semantics, now);
        (evidence.provider, evidence.verdict, evidence.cause) = (Some(reading.total), verdict, cause);
        let is_dry_run = self.route.dry_run;
        let period = &mut self.slots[index].period;
        let is_overdue = period.repaired_at.is_some_and(|at| !lags || now - at > self.route.semantics.lag_ms);
        if verdict == Verdict::Match || is_overdue {
            period.repaired_at = None;
        }
        if is_overdue && !matches!(verdict, Verdict::Match | Verdict::Pending) && cause == Some(Cause::OtherWriter) {
            self.alarm(index, "an earlier repair still does not show");
        }
        let period = &mut self.slots[index].period;
        if drift != 0 {
            (period.sent, period.adjusted_at) = (period.sent + drift, Some(now));
        }
        if !lags {
            period.doubt = None;
        }
        if verdict == Verdict::Match && period.doubt.is_none() && period.last_error.take().is_some() {
            self.file_refusal(index).await?;
        }
        let period = &mut self.slots[index].period;
        period.suspicion = suspicion;
        let is_waiting = suspicion.is_some() || period.repaired_at.is_some();
        let recheck_at = |is_needed: bool| (is_needed && !is_dry_run).then_some(now + RECHECK_MS);
        // A repair has no mark, so only this brings a run back to one that was cut off.
        period.recheck_at = recheck_at(is_waiting || should_write);
        let has_written = should_write && self.push(index).await? == Pushed::Written;
        self.slots[index].period.recheck_at = recheck_at(is_waiting);
        if !has_written || reading.shared.is_some() || !matches!(verdict, Verdict::UnderBilled | Verdict::OverBilled) {
            evidence.error = self.slots[index].period.last_error.clone().filter(|_| should_write);
            return Ok(());
        }
        self.meters.runtime.metric(Metric::MeterRepairs, 1);
        evidence.repaired = true;
        let read_back = self.read_total(index).await;
        evidence.read_back = read_back.as_ref().ok().copied();
        evidence.confirmed = evidence.read_back == Some(evidence.ledger);
        if !evidence.confirmed {
            let period = &mut self.slots[index].period;
            period.repaired_at = Some(now);
            period.recheck_at = Some(now + if lags { self.route.semantics.lag_ms + MINUTE } else { RECHECK_MS });
            // The provider's total may simply lag; the recheck raises the alarm if it never comes.
            if !lags || read_back.is_err() {
                self.alarm(index, "a repair was not confirmed by its read-back");
            }
        }
        read_back.map(drop)
    }

    fn alarm(&self, index: usize, message: &str) {
        let id = &self.slots[index].period.id;
        tracing::error!(account = %id.account, feature = id.feature, customer = %id.customer, "{message}");
        self.meters.runtime.metric(Metric::UnconfirmedRepairs, 1);
    }

    /// Stores the evidence unless it repeats the last.
    async fn keep(&mut self, index: usize, mut evidence: Evidence) -> Result<Evidence, Error> {
        let (is_closed, slot) = (self.phase(index) == Phase::Closed, &mut self.slots[index]);
        if let Some(last) = slot.period.evidence.as_ref().filter(|_| is_closed) {
            evidence.keep_cause_of(last);
        }
        let mut writes = Vec::new();
        match slot.period.evidence.as_ref().filter(|last| evidence.repeats(last)) {
            Some(last) => evidence.at = last.at,
            None => {
                writes.push(slot.stored.add_evidence(&evidence));
                slot.period.evidence = Some(evidence.clone());
            }
        }
        self.save(&[index], writes).await.map(|()| evidence)
    }
}

fn blank(period: &MeterPeriod, ledger: i64, counters_rebuilt: bool, at: Time) -> Evidence {
    Evidence {
        period: period.id.clone(),
        period_end: period.end,
        ledger,
        sent: period.sent,
        provider: None,
        verdict: Verdict::Unreadable,
        cause: None,
        error: None,
        repaired: false,
        read_back: None,
        confirmed: false,
        counters_rebuilt,
        at,
        uninvoiced: 0,
    }
}
