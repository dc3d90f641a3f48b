//! Follows a customer's plan through its facts, in order.

use std::collections::BTreeSet;

use tallyhold_rules::billing::Term;
use tallyhold_rules::cycle::Schedule;
use tallyhold_rules::time::{CLOCK_SKEW_MS, MINUTE, SECOND, Span};
use tallyhold_rules::{Key, Time};

use crate::kinde::history::{KindeChange, KindeFact};

/// The events of one plan change lie within this of each other, in any order.
const ONE_CHANGE_MS: i64 = 10 * MINUTE;

/// A read is stamped by our clock as it starts, so what it shows may have come about this much later.
const READ_MS: i64 = 30 * SECOND;

#[derive(Clone, Copy)]
pub(super) enum Doubt {
    /// An agreement was made, and no event has named its plan.
    NoPlanNamed,
    /// A cancellation right after a plan change may concern either agreement.
    WhichAgreement,
}

/// What the customer has after some of the facts.
#[derive(Default)]
pub(super) struct Held<'a> {
    pub plan: Option<&'a String>,
    /// The live agreement, if it is known.
    agreement: Option<&'a Key>,
    /// Agreements that are known to be over.
    pub former: BTreeSet<&'a Key>,
    /// Whether `agreement` came with no plan, so that the next plan event is about it.
    awaits_plan: bool,
    /// When the plan was given by an event that named no agreement, and whether it replaced another plan.
    unpaired: Option<(Time, bool)>,
    /// The last cancellation, while only a read that may have come before it says that an agreement went on.
    cancellation: Option<&'a KindeFact>,
    /// When the agreement ended, while only a read has said so.
    found_gone_at: Option<Time>,
    pub since: Option<Time>,
    pub ended_at: Option<Time>,
    pub schedule: Option<Schedule>,
    pub period: Option<Span>,
    pub ends_at: Option<Time>,
    pub terms: Vec<Term>,
    pub plans: Vec<(Time, Option<String>)>,
    pub doubt: Option<Doubt>,
}

impl<'a> Held<'a> {
    pub fn follow(&mut self, fact: &'a KindeFact, next_plan_at: Option<Time>) {
        let (named, at) = (fact.agreement.as_ref(), fact.at());
        let (cancellation, found_gone_at) = (self.cancellation.take(), self.found_gone_at.take());
        match fact.change {
            KindeChange::Cancelled if named.is_some_and(|named| self.is_another(named)) => {}
            KindeChange::Cancelled => {
                let has_just_switched =
                    self.unpaired.is_some_and(|(given, replaced)| replaced && at - given < ONE_CHANGE_MS);
                self.former.extend(named);
                let guessed = found_gone_at.filter(|read_at| at - *read_at <= READ_MS);
                if let Some(term) = self.terms.last_mut().filter(|term| Some(term.span.end) == guessed) {
                    term.span.end = at;
                }
                self.end(at);
                self.cancellation = Some(fact);
                self.doubt = has_just_switched.then_some(Doubt::WhichAgreement);
            }
            KindeChange::ReadNone => {
                let guessed = self.ends_at.map_or(at, |planned| planned.min(at));
                self.found_gone_at = (cancellation.is_none() && self.ended_at.is_none()).then_some(guessed);
                self.end(cancellation.map_or(guessed, KindeFact::at));
            }
            KindeChange::Given if fact.plan_key.is_none() && named.is_some() && named == self.agreement => {}
            KindeChange::Given if fact.plan_key.is_none() => {
                // The agreement belongs with the nearer of the plan events around it.
                let before = self.unpaired.take().map_or(ONE_CHANGE_MS, |(given, _)| (at - given).min(ONE_CHANGE_MS));
                self.awaits_plan = next_plan_at.is_some_and(|next| next - at <= before);
                self.move_to(named.or(self.agreement));
                self.doubt = self.plan.is_none().then_some(Doubt::NoPlanNamed);
            }
            KindeChange::Given => {
                let is_same = self.awaits_plan || self.plan == fact.plan.as_ref();
                self.move_to(named.or(self.agreement.filter(|_| is_same)));
                let unpaired = self.unpaired.filter(|_| is_same).unwrap_or((at, self.plan.is_some() && !is_same));
                self.unpaired = self.agreement.is_none().then_some(unpaired);
                self.give(fact, at);
            }
            KindeChange::Read { period, billed_since, ends_at } => {
                self.cancellation = cancellation.filter(|it| {
                    let is_near = |time: Time| time - it.at() <= CLOCK_SKEW_MS;
                    (it.agreement.is_none() || it.agreement == fact.agreement)
                        && is_near(at)
                        && ends_at.is_none_or(is_near)
                });
                self.move_to(named);
                self.give(fact, billed_since.unwrap_or(at));
                (self.unpaired, self.period, self.ends_at) = (None, period, ends_at);
                self.schedule = period.map(Schedule::of_period).or(self.schedule);
                let last_end = self.terms.last().map(|term| term.span.end);
                // With no period its usage is still owed, and goes to a person if no period ever takes it.
                if let Some(since) = billed_since.or(self.since).filter(|_| last_end != Some(Time::MAX)) {
                    let start = since.max(last_end.unwrap_or(since));
                    self.terms.push(Term::running(start, self.schedule.unwrap_or_default()));
                }
            }
        }
    }

    fn is_another(&self, named: &Key) -> bool {
        self.agreement.map_or(self.plan.is_some() && self.former.contains(named), |live| live != named)
    }

    fn move_to(&mut self, agreement: Option<&'a Key>) {
        self.former.extend(std::mem::replace(&mut self.agreement, agreement));
        self.former.retain(|former| Some(*former) != agreement);
    }

    fn give(&mut self, fact: &'a KindeFact, began: Time) {
        let has_lapsed = self.ended_at.is_some_and(|end| began - end >= ONE_CHANGE_MS);
        if fact.plan.is_some() && (self.since.is_none() || has_lapsed) {
            self.since = Some(began);
        }
        self.plan = fact.plan.as_ref().or(self.plan);
        let from = self.plans.last().map_or(Time::MIN, |(last, _)| began.max(*last));
        self.plans.push((from, self.plan.cloned()));
        (self.awaits_plan, self.ended_at, self.doubt) = (false, None, None);
    }

    fn end(&mut self, at: Time) {
        self.move_to(None);
        (self.plan, self.ends_at, self.unpaired, self.doubt) = (None, None, None, None);
        self.ended_at.get_or_insert(at);
        if let Some(term) = self.terms.last_mut().filter(|term| term.span.end == Time::MAX) {
            term.span.end = at.max(term.span.start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_that_raced_with_a_cancellation_does_not_move_the_end() {
        let fact = |second: i64, change, agreement: &str| KindeFact {
            id: "f".parse().unwrap(),
            at_ns: second * 1_000_000_000,
            change,
            agreement: agreement.parse().ok(),
            plan_key: Some("pro".into()),
            plan: Some("pro".into()),
        };
        let live = |ends_at| KindeChange::Read { period: None, billed_since: Some(Time::MIN), ends_at };
        let read = |second, agreement| fact(second, live(None), agreement);
        let cancelled = |second, agreement| fact(second, KindeChange::Cancelled, agreement);
        let gone = |second| fact(second, KindeChange::ReadNone, "");
        let rows = [
            (vec![read(0, "a"), cancelled(10, "a"), read(11, "a"), gone(90)], 10),
            (vec![cancelled(10, ""), read(11, "a"), gone(90)], 10),
            (vec![read(0, "a"), cancelled(10, ""), read(11, "b"), gone(90)], 10),
            (vec![read(0, "a"), cancelled(10, "a"), read(11, "b"), gone(90)], 90),
            (vec![read(0, "a"), cancelled(10, ""), read(11, "b"), cancelled(50, ""), gone(90)], 50),
            (vec![read(0, "a"), cancelled(10, "a"), read(20, "a"), gone(90)], 90),
            (vec![read(0, "a"), cancelled(10, "a"), fact(11, live(Some(Time::MAX)), "a"), gone(90)], 90),
            (vec![cancelled(10, ""), fact(11, live(Some(Time::from_millis(9_000))), "a"), gone(90)], 10),
            (vec![fact(0, live(Some(Time::from_millis(50_000))), "a"), gone(90)], 50),
            (vec![read(0, "a"), gone(8), cancelled(10, "")], 10),
            (vec![read(0, "a"), gone(8), cancelled(90, "")], 8),
        ];
        for (row, (facts, end)) in rows.into_iter().enumerate() {
            let mut held = Held::default();
            facts.iter().for_each(|fact| held.follow(fact, None));
            assert_eq!(held.terms.last().unwrap().span.end.seconds(), end, "row {row}");
        }
    }
}
