//! Compares the ledger, what was sent and what the provider holds.

use super::{Adoption, MeterPeriod, PeriodId, Phase, Shared};
use crate::Time;
use crate::meter::{Semantics, Takes};
use crate::time::{MINUTE, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Match,
    UnderBilled,
    OverBilled,
    ClosedCycleDrift,
    Unreadable,
    Pending,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    LastReportFailed,
    NothingSent,
    LedgerMoved,
    OtherWriter,
    SharedMeter,
    ProviderLag,
}

impl Cause {
    pub fn text(self) -> &'static str {
        match self {
            Cause::LastReportFailed => "the last report failed",
            Cause::NothingSent => "nothing was sent yet",
            Cause::LedgerMoved => "the ledger moved after the last report",
            Cause::OtherWriter => "something else wrote to the meter",
            Cause::SharedMeter => "several accounts share this meter through one customer, so it is never repaired",
            Cause::ProviderLag => "the provider's total may not show the latest batches yet",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    pub period: PeriodId,
    pub period_end: Time,
    /// The target.
    pub ledger: i64,
    pub sent: i64,
    pub provider: Option<i64>,
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    /// What went wrong in reading or repairing.
    pub error: Option<String>,
    pub repaired: bool,
    pub read_back: Option<i64>,
    pub confirmed: bool,
    pub counters_rebuilt: bool,
    pub at: Time,
    /// How much of `ledger` no invoice will take, whatever the meter holds.
    pub uninvoiced: i64,
}

impl Evidence {
    pub fn cause_text(&self) -> Option<&'static str> {
        let no_invoice = "no invoice has taken this usage, or will";
        self.cause.map(Cause::text).or((self.uninvoiced != 0).then_some(no_invoice))
    }

    /// For a closed period. A look takes what the provider holds as sent, so the next would blame the ledger, though
    /// that has not moved. An outage in between hands the cause on.
    pub fn keep_cause_of(&mut self, last: &Evidence) {
        let is_unsettled = |it: &Evidence| !matches!(it.verdict, Verdict::Match | Verdict::Pending) && !it.confirmed;
        let knows_no_better = matches!(self.cause, None | Some(Cause::LedgerMoved)) && self.uninvoiced == 0;
        if is_unsettled(self)
            && is_unsettled(last)
            && knows_no_better
            && last.cause.is_some()
            && last.ledger == self.ledger
        {
            (self.cause, self.sent) = (last.cause, last.sent);
        }
    }

    /// Whether it tells nothing that `earlier` did not.
    pub fn repeats(&self, earlier: &Evidence) -> bool {
        let same = Evidence { at: earlier.at, counters_rebuilt: earlier.counters_rebuilt, ..self.clone() };
        same == *earlier && !self.counters_rebuilt
    }
}

/// What the provider reports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub total: i64,
    /// [`MeterPeriod::settled_minutes`] and their total, if that was read.
    pub settled: Option<(Span, i64)>,
    pub shared: Option<Shared>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    /// By how much the meter is proved to differ from what was sent.
    pub drift: i64,
    /// A difference for the next run to confirm.
    pub suspicion: Option<i64>,
    /// Whether to write now, once `drift` is added to what was sent.
    pub should_write: bool,
}

impl MeterPeriod {
    /// Why what was sent is not the target.
    pub fn why_behind(&self) -> Cause {
        match self.adoption {
            _ if self.doubt.is_some() || self.last_error.is_some() => Cause::LastReportFailed,
            Adoption::Written => Cause::LedgerMoved,
            Adoption::Unwritten | Adoption::Shadowed => Cause::NothingSent,
        }
    }

    /// Whether the provider has not been seen to hold all that was sent.
    pub fn is_unproved(&self) -> bool {
        let has_seen = |it: &Evidence| match it.cause {
            Some(Cause::SharedMeter) => it.verdict != Verdict::Pending && it.sent == self.sent,
            _ => it.read_back.or(it.provider) == Some(self.sent),
        };
        self.adoption == Adoption::Written && !self.evidence.as_ref().is_some_and(has_seen)
    }

    /// The minutes old enough to be free of lag. Their total exposes a loss even while new batches keep coming.
    pub fn settled_minutes(&self, lag_ms: i64, now: Time) -> Option<Span> {
        let cut = (now - lag_ms - MINUTE).floor(MINUTE);
        let window = self.whole_minutes();
        let is_comparable = self.adjusted_at.is_none_or(|at| at < cut) && window.start < cut && cut < window.end;
        is_comparable.then_some(Span { start: window.start, end: cut })
    }

    /// How each lagging or doubted batch that is stamped before `end` may move the total away from `sent`.
    pub(super) fn possible_shifts(&self, end: Time, lag_ms: i64, now: Time) -> Vec<i64> {
        let lagging = self.recent.iter().filter(|(sent_at, stamp, _)| *stamp < end && now - *sent_at <= lag_ms);
        let doubted = self.doubt.iter().filter(|batch| batch.stamp < end).map(|batch| batch.value);
        lagging.map(|(.., value)| -value).chain(doubted).collect()
    }

    /// How far `holds`, the total of the stamps before `end`, lies outside what lag and doubt can explain.
    fn unexplained(&self, holds: i64, end: Time, lag_ms: i64, now: Time) -> i64 {
        let later: i64 = self.recent.iter().filter(|(_, stamp, _)| *stamp >= end).map(|(.., value)| value).sum();
        let shifts = self.possible_shifts(end, lag_ms, now);
        let lowest = self.sent - later + shifts.iter().filter(|shift| **shift < 0).sum::<i64>();
        let highest = self.sent - later + shifts.iter().filter(|shift| **shift > 0).sum::<i64>();
        holds - holds.clamp(lowest, highest)
    }
}

pub fn judge(period: &MeterPeriod, target: i64, reading: Reading, semantics: Semantics, now: Time) -> Judgement {
    let quiet = |verdict, cause| Judgement { verdict, cause, drift: 0, suspicion: None, should_write: false };
    let is_open = period.phase(now) != Phase::Closed;
    if let Some(shared) = reading.shared {
        let verdict = match shared {
            Shared::Equal if target == period.sent => Verdict::Match,
            Shared::Equal | Shared::Differs(_) if !is_open => Verdict::ClosedCycleDrift,
            Shared::Equal | Shared::Undecided => Verdict::Pending,
            Shared::Differs(..0) => Verdict::UnderBilled,
            Shared::Differs(_) => Verdict::OverBilled,
        };
        let should_write = is_open && (target != period.sent || period.doubt.is_some());
        return Judgement { should_write, ..quiet(verdict, Some(Cause::SharedMeter)) };
    }
    let (lags, lag_ms) = (semantics.takes == Takes::Batches, semantics.lag_ms);
    let moved = reading.total - period.sent;
    let unexplained = match (lags, reading.settled) {
        (false, _) => moved,
        (true, _) if moved == 0 => 0,
        (true, settled) => {
            let in_settled = settled.map_or(0, |(window, holds)| period.unexplained(holds, window.end, lag_ms, now));
            if in_settled != 0 { in_settled } else { period.unexplained(reading.total, Time::MAX, lag_ms, now) }
        }
    };
    let is_exact = unexplained == moved;
    if reading.total == target && is_exact {
        let should_write = is_open && lags && period.doubt.is_some();
        return Judgement { drift: moved, should_write, ..quiet(Verdict::Match, None) };
    }
    if unexplained == 0 && moved != 0 {
        let should_write = is_open && (target != period.sent || period.doubt.is_some());
        return Judgement { should_write, ..quiet(Verdict::Pending, Some(Cause::ProviderLag)) };
    }
    let is_own_write = !lags && period.doubt.as_ref().is_some_and(|batch| batch.value == reading.total);
    let cause = match period.adoption {
        Adoption::Written | Adoption::Unwritten if unexplained != 0 && !is_own_write => Cause::OtherWriter,
        _ => period.why_behind(),
    };
    let verdict = match if is_exact { reading.total - target } else { unexplained } {
        _ if !is_open => Verdict::ClosedCycleDrift,
        ..0 => Verdict::UnderBilled,
        _ => Verdict::OverBilled,
    };
    // No provider promises a bound on its lag, so one sighting proves nothing.
    let drift = match period.suspicion {
        _ if !lags || !is_open => unexplained,
        Some(seen) if seen.signum() == unexplained.signum() => seen.abs().min(unexplained.abs()) * seen.signum(),
        _ => 0,
    };
    let suspicion = (drift != unexplained).then_some(unexplained - drift);
    Judgement {
        verdict,
        cause: Some(cause),
        drift,
        suspicion,
        should_write: is_open && (drift != 0 || unexplained == 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_difference_at_a_lagging_meter_must_be_seen_twice() {
        use Takes::*;
        use Verdict::*;
        // It was sent 100. Then: the target, the provider's total, an earlier suspicion and the day.
        let rows = [
            (Totals, 100, 100, None, 10, Match, 0, false),
            (Totals, 100, 60, None, 10, UnderBilled, -40, true),
            (Totals, 120, 100, None, 10, UnderBilled, 0, true),
            (Batches, 100, 60, None, 10, UnderBilled, 0, false),
            (Batches, 100, 60, Some(-30), 10, UnderBilled, -30, true),
            (Batches, 100, 130, Some(-30), 10, OverBilled, 0, false),
            (Batches, 100, 60, None, 25, ClosedCycleDrift, -40, false),
        ];
        for (takes, target, total, suspicion, today, verdict, drift, should_write) in rows {
            let period = MeterPeriod { sent: 100, adoption: Adoption::Written, suspicion, ..period(1, 20) };
            let semantics = Semantics { takes, lag_ms: MINUTE, resend_ms: MINUTE };
            let it = judge(&period, target, Reading { total, settled: None, shared: None }, semantics, day(today));
            assert_eq!(
                (it.verdict, it.drift, it.should_write),
                (verdict, drift, should_write),
                "{takes:?} {total} {suspicion:?}"
            );
        }
    }
}
