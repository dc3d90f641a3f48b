//! One account's meter for one agreement and provider period.

use std::collections::BTreeMap;

use super::Evidence;
use crate::time::{MINUTE, SECOND, Span};
use crate::{AccountId, CustomerRef, Key, Time};

/// No write starts this close to a period's closing: longer than a call may take, with room for clock error.
const CLOSING_GUARD_MS: i64 = 30 * SECOND;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PeriodId {
    pub account: AccountId,
    pub feature: String,
    pub customer: CustomerRef,
    pub start: Time,
    /// Set for a meter that takes totals.
    pub agreement: Option<Key>,
}

/// A sealed amount to add, or a total to set.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub identifier: String,
    pub value: i64,
    pub stamp: Time,
    pub first_tried_at: Time,
    pub last_tried_at: Time,
}

/// How far Tallyhold has taken over this period's meter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adoption {
    Unwritten,
    /// Watched in a dry run, while something else reported the same usage.
    Shadowed,
    Written,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Open,
    /// Too close to closing for a write to be sure of landing in it.
    Closing,
    Closed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MeterPeriod {
    pub id: PeriodId,
    pub end: Time,
    /// False once the provider's history no longer has this period; no usage belongs to it then.
    pub is_billed: bool,
    pub closes_at: Time,
    pub adoption: Adoption,
    pub baseline: i64,
    pub carried_in: i64,
    /// The parts of `carried_in`, by the start of the period that each came from. One that went back stays as 0, so
    /// that its period is still looked at.
    pub carried_from: BTreeMap<Time, i64>,
    /// What an earlier agreement was sent of this period's usage.
    pub sent_earlier: i64,
    /// What this agreement was sent of its successor's usage.
    pub sent_for_later: i64,
    /// What the meter should hold by the acknowledged writes.
    pub sent: i64,
    /// A write that was started and not acknowledged.
    pub doubt: Option<Batch>,
    /// Acknowledged batches that may not show yet: when each was sent, its stamp and its value.
    pub recent: Vec<(Time, Time, i64)>,
    /// When `sent` was last taken from the provider.
    pub adjusted_at: Option<Time>,
    /// A difference that one run has seen and lag cannot explain.
    pub suspicion: Option<i64>,
    pub last_error: Option<String>,
    /// What was carried out or dismissed after closing.
    pub settled: i64,
    /// What it was sent before it turned out to have no subscription, which no invoice takes.
    pub uninvoiced: i64,
    /// What a person has asked to carry into the open period.
    pub to_carry: i64,
    /// Counts its resolved reviews, so that the next difference gets a new one.
    pub reviews: u32,
    pub is_under_review: bool,
    /// When a repair was sent that no read has confirmed yet.
    pub repaired_at: Option<Time>,
    pub recheck_at: Option<Time>,
    pub evidence: Option<Evidence>,
    /// The usage as of the last look in a dry run, which something else has billed.
    pub watched_usage: i64,
    /// Its former end, while batches stamped after the present one are still counted in `sent`.
    pub stamped_until: Option<Time>,
    /// The minute that a moved end cuts, and what was stamped in it: billed here, but outside the whole minutes.
    pub cut_minute: Option<(Time, i64)>,
    /// The provider's period, when the account had the subscription for only part of it.
    pub whole: Option<Span>,
    /// The times whose usage no invoice takes, as they were when that was last put before a person.
    pub reviewed_gaps: Vec<Span>,
    /// Its baseline was read after another account had written to the same meter.
    pub joined_others: bool,
    /// The provider's total turned out never to reset.
    pub is_for_life: bool,
}

impl PeriodId {
    /// Stable, since review ids and batch identifiers are made from it.
    pub fn name(&self) -> String {
        let agreement = self.agreement.as_ref().map_or("", Key::as_str);
        format!("{} {} {} {} {agreement}", self.account, self.feature, self.customer, self.start.millis())
    }

    /// For a person. It stays the same when the period's end moves.
    pub fn case(&self) -> String {
        format!("{} of {} at {} from {}", self.feature, self.account, self.customer, self.start)
    }
}

impl MeterPeriod {
    pub fn new(id: PeriodId, end: Time, closes_at: Time) -> MeterPeriod {
        MeterPeriod {
            id,
            end,
            is_billed: true,
            closes_at,
            adoption: Adoption::Unwritten,
            baseline: 0,
            carried_in: 0,
            carried_from: BTreeMap::new(),
            sent_earlier: 0,
            sent_for_later: 0,
            sent: 0,
            doubt: None,
            recent: Vec::new(),
            adjusted_at: None,
            suspicion: None,
            last_error: None,
            settled: 0,
            uninvoiced: 0,
            to_carry: 0,
            reviews: 0,
            is_under_review: false,
            repaired_at: None,
            recheck_at: None,
            evidence: None,
            watched_usage: 0,
            stamped_until: None,
            cut_minute: None,
            whole: None,
            reviewed_gaps: Vec::new(),
            joined_others: false,
            is_for_life: false,
        }
    }

    pub fn describe(&self) -> String {
        format!("the {} meter of {} for {} to {}", self.id.feature, self.id.customer, self.id.start, self.end)
    }

    pub fn span(&self) -> Span {
        Span { start: self.id.start, end: self.end }
    }

    /// The time whose usage belongs to it.
    pub fn usage_span(&self) -> Span {
        if self.is_billed { self.span() } else { Span::default() }
    }

    pub fn phase(&self, now: Time) -> Phase {
        match self.closes_at - now {
            ..=0 => Phase::Closed,
            1..=CLOSING_GUARD_MS => Phase::Closing,
            _ => Phase::Open,
        }
    }

    /// The one figure that reporter and reconciler both aim for.
    pub fn target(&self, usage: i64) -> i64 {
        self.owed(usage).max(0)
    }

    /// Below zero when more was carried out of an over-billed period than this one has used.
    fn owed(&self, usage: i64) -> i64 {
        let held_anyway = self.baseline + if self.is_billed { 0 } else { self.uninvoiced };
        usage - self.sent_earlier + self.sent_for_later + self.carried_in + held_anyway - self.settled
    }

    /// What a closed meter lacks and nobody has dealt with yet; below zero when it holds too much.
    pub fn outstanding(&self, usage: i64) -> i64 {
        self.owed(usage) - self.sent - self.to_carry
    }

    /// Takes what the meter holds before Tallyhold's first write as the baseline. Of `usage`, `earlier` is from
    /// before the catalog had this meter, when something else may have reported it.
    pub fn adopt(&mut self, holds: i64, (usage, earlier): (i64, i64), is_dry_run: bool, now: Time) {
        match (self.adoption, is_dry_run) {
            (Adoption::Written, _) | (Adoption::Shadowed, true) => return,
            // What was reported twice over during the dry run is no baseline, or it would be billed again.
            (Adoption::Shadowed, false) => {
                (self.baseline, self.adoption) = (self.baseline.max(holds - usage), Adoption::Written);
            }
            (Adoption::Unwritten, _) => self.baseline = holds - earlier.clamp(0, holds.max(0)),
        }
        if is_dry_run {
            self.adoption = Adoption::Shadowed;
        }
        if self.sent != holds {
            (self.sent, self.adjusted_at) = (holds, Some(now));
        }
    }

    /// For a period that closed before Tallyhold's first write: it lacks only the usage that no dry run saw.
    pub fn adopt_closed(&mut self, holds: i64) {
        (self.baseline, self.sent) = (holds - self.watched_usage, holds);
    }

    /// Whether something else billed this period, so that only a person can tell what it still lacks.
    pub fn was_billed_elsewhere(&self) -> bool {
        self.adoption != Adoption::Written && self.sent != 0
    }

    /// Takes over `amount` of what `source` was not billed; below zero, it gives that back.
    pub fn carry_in(&mut self, source: &mut MeterPeriod, amount: i64) {
        source.settled += amount;
        self.carried_in += amount;
        *self.carried_from.entry(source.id.start).or_default() += amount;
    }

    /// Follows a period's end as late events move it.
    pub fn move_end(&mut self, end: Time) {
        if end < self.end && self.adoption == Adoption::Written && self.whole.is_none() {
            self.stamped_until = self.stamped_until.max(Some(self.end));
        }
        self.end = end;
    }

    /// What the provider bills in this period besides the total of its whole minutes.
    pub fn outside_whole_minutes(&self) -> i64 {
        self.cut().map_or(0, |(_, value)| value)
    }

    fn cut(&self) -> Option<(Time, i64)> {
        self.cut_minute.filter(|(minute, _)| *minute == self.end.floor(MINUTE))
    }

    /// Its whole minutes and the one that its end cuts, if batches may be stamped there.
    pub fn minutes_with_cut(&self) -> Option<Span> {
        let whole = self.whole_minutes();
        self.cut()
            .filter(|(minute, _)| *minute >= whole.start)
            .map(|(minute, _)| Span { end: minute + MINUTE, ..whole })
    }

    /// Batches are summed by whole minutes, so they are stamped, and totals read, inside this.
    pub fn whole_minutes(&self) -> Span {
        let period = self.whole.unwrap_or(self.span());
        Span { start: period.start.ceil(MINUTE), end: period.end.floor(MINUTE) }
    }

    pub fn stamp(&self, now: Time) -> Time {
        let window = self.whole_minutes();
        (now.min(window.end) - MINUTE).floor(MINUTE).max(window.start)
    }

    /// Counts the doubted batch as added.
    pub fn confirm_batch(&mut self, lag_ms: i64, now: Time) {
        self.recent.retain(|(sent_at, ..)| now - *sent_at <= lag_ms + 2 * MINUTE);
        if let Some(batch) = self.doubt.take() {
            self.sent += batch.value;
            self.recent.push((batch.last_tried_at, batch.stamp, batch.value));
        }
        self.last_error = None;
    }

    /// Settles a batch that is too old to resend, by the meter's total. If that fits neither outcome, the batch
    /// counts as arrived, which cannot bill twice, and the reconciler is called to find what else is amiss.
    pub fn settle_doubt(&mut self, holds: i64, lag_ms: i64, now: Time) {
        if holds != self.sent {
            self.confirm_batch(lag_ms, now);
        }
        if holds != self.sent {
            self.recheck_at = Some(now);
        }
        self.doubt = None;
    }

    /// Ends an agreement's period where its successor's begins, and returns what it was sent of the
    /// successor's usage. `usage_before` is the usage in what is left of it.
    pub fn hand_over(&mut self, at: Time, usage_before: i64, now: Time) -> i64 {
        let usage_sent = self.sent + self.settled - self.baseline - self.carried_in + self.sent_earlier;
        let handed_before = self.sent_for_later;
        let excess = usage_sent - usage_before;
        self.end = at.max(self.id.start);
        // With the same start the successor takes over everything, also what is still unsent.
        self.sent_for_later = if self.span().is_empty() { excess } else { excess.max(0) };
        // What was waiting to be carried may now be the successor's, which would carry it too.
        (self.closes_at, self.to_carry) = (self.closes_at.min(now), 0);
        self.sent_for_later - handed_before
    }
}
