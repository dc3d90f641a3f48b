//! One Kinde customer's plan, folded from its events and from reads of its agreements.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::standing::{PaymentFact, Standing, Term};
use crate::cycle::Schedule;
use crate::time::Span;
use crate::{Catalog, Key, Time};

const MAX_FACTS: usize = 200;
const NS_PER_MS: i64 = 1_000_000;

/// A live agreement, as Kinde lists it.
#[derive(Clone, Debug, PartialEq)]
pub struct Agreement {
    pub id: Key,
    pub plan_key: Option<String>,
    /// `None` when it has no current cycle.
    pub period: Option<Span>,
    pub expires_at: Option<Time>,
    pub feature_codes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KindeChange {
    Cancelled,
    /// A plan was given, or an agreement made whose plan the event does not name.
    Given,
    /// A read found no live agreement.
    ReadNone,
    Read {
        period: Option<Span>,
        billed_since: Option<Time>,
        ends_at: Option<Time>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KindeFact {
    pub id: Key,
    pub at_ns: i64,
    pub change: KindeChange,
    pub agreement: Option<Key>,
    pub plan_key: Option<String>,
    /// The catalog's plan for that key, kept when the catalog retires the key.
    pub plan: Option<String>,
}

impl KindeFact {
    fn is_read(&self) -> bool {
        matches!(self.change, KindeChange::Read { .. } | KindeChange::ReadNone)
    }

    /// At one instant an agreement comes before its own cancellation, a read comes last, and otherwise what
    /// favours the customer.
    fn order(&self, cancelled: &BTreeSet<(i64, Key)>, catalog: &Catalog) -> (i64, u8, Option<i64>, Key) {
        let stage = match self.change {
            KindeChange::Given if self.agreement.clone().is_some_and(|it| cancelled.contains(&(self.at_ns, it))) => 0,
            KindeChange::Cancelled => 1,
            KindeChange::Given => 2,
            KindeChange::ReadNone | KindeChange::Read { .. } => 3,
        };
        (self.at_ns, stage, self.plan.as_deref().map(|plan| catalog.rank(plan)), self.id.clone())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KindeHistory {
    facts: Vec<KindeFact>,
    pub(super) payment: Option<PaymentFact>,
}

impl KindeHistory {
    pub(super) fn add(&mut self, fact: KindeFact, catalog: &Catalog) {
        if !self.facts.iter().any(|known| known.id == fact.id) {
            self.facts.push(fact);
        }
        for fact in &mut self.facts {
            let listed = fact.plan_key.as_deref().and_then(|key| catalog.plan_for_kinde(key));
            fact.plan = listed.cloned().or(fact.plan.take());
        }
        let cancellations = self.facts.iter().filter(|fact| fact.change == KindeChange::Cancelled);
        let cancelled = cancellations.filter_map(|fact| Some((fact.at_ns, fact.agreement.clone()?))).collect();
        self.facts.sort_by_cached_key(|fact| fact.order(&cancelled, catalog));
        self.facts.drain(..self.facts.len().saturating_sub(MAX_FACTS));
    }

    /// Adds what Kinde lists now. It supersedes every fact known when the read began.
    pub fn add_read(&mut self, agreements: &[Agreement], id: Key, now: Time, catalog: &Catalog) {
        let rank = |it: &&Agreement| {
            let plan = it.plan_key.as_deref().and_then(|key| catalog.plan_for_kinde(key));
            (plan.map(|plan| catalog.rank(plan)), it.id.clone())
        };
        let best = agreements.iter().max_by_key(rank);
        let (agreement, plan_key) = (best.map(|it| it.id.clone()), best.and_then(|it| it.plan_key.clone()));
        let at_ns = self.facts.last().map_or(0, |fact| fact.at_ns + 1).max(now.millis().saturating_mul(NS_PER_MS));
        let repeated =
            self.facts.pop_if(|last| last.is_read() && (&last.agreement, &last.plan_key) == (&agreement, &plan_key));
        let (change, at_ns) = match (best, repeated.as_ref()) {
            // The first read that found nothing is the best known time of the end.
            (None, repeated) => (KindeChange::ReadNone, repeated.map_or(at_ns, |fact| fact.at_ns)),
            (Some(live), repeated) => {
                let earlier = repeated.and_then(|fact| match fact.change {
                    KindeChange::Read { billed_since, .. } => billed_since,
                    _ => None,
                });
                let billed_since = earlier.or(live.period.map(|period| period.start));
                (KindeChange::Read { period: live.period, billed_since, ends_at: live.expires_at }, at_ns)
            }
        };
        let plan = repeated.and_then(|fact| fact.plan);
        self.add(KindeFact { id, at_ns, change, agreement, plan_key, plan }, catalog);
    }

    /// Whether no plan event is newer than this one.
    pub fn is_latest(&self, id: &Key) -> bool {
        self.facts.iter().rfind(|fact| !fact.is_read()).is_some_and(|fact| fact.id == *id)
    }

    /// The plan that the newest event with a plan gave, if that was during `span` and no event of the same
    /// instant says otherwise.
    pub fn plan_given_during(&self, span: Span) -> Option<&str> {
        let events = self.facts.iter().filter(|fact| !fact.is_read());
        let newest = events.clone().rfind(|fact| fact.plan_key.is_some())?;
        let says_otherwise = |other: &KindeFact| {
            other.at_ns == newest.at_ns
                && (other.change == KindeChange::Cancelled || (other.plan.is_some() && other.plan != newest.plan))
        };
        let is_clear = !events.into_iter().any(says_otherwise);
        newest.plan.as_deref().filter(|_| is_clear && span.contains(Time::from_millis(newest.at_ns / NS_PER_MS)))
    }

    /// Every plan key that the catalog lacks.
    pub fn unknown_plan_keys(&self) -> impl Iterator<Item = &str> {
        self.facts.iter().filter(|fact| fact.plan.is_none()).filter_map(|fact| fact.plan_key.as_deref())
    }

    /// The newest plan key, if the catalog lacks it and nothing has ended it.
    pub fn unknown_plan_key(&self) -> Option<&str> {
        let newest = self.facts.iter().rfind(|fact| fact.plan_key.is_some() || fact.change != KindeChange::Given)?;
        let is_giving = !matches!(newest.change, KindeChange::Cancelled | KindeChange::ReadNone);
        newest.plan_key.as_deref().filter(|_| is_giving && newest.plan.is_none())
    }

    pub(super) fn standing(&self, mut standing: Standing) -> Standing {
        let mut agreement: Option<&Key> = None;
        // Whether `agreement` came with no plan, so that the next plan event is about it.
        let mut awaits_plan = false;
        for fact in &self.facts {
            let named = fact.agreement.as_ref();
            match fact.change {
                KindeChange::Cancelled if named.zip(agreement).is_some_and(|(named, live)| named != live) => {}
                KindeChange::Cancelled | KindeChange::ReadNone => {
                    (standing.plan, standing.ends_at, agreement) = (None, None, None);
                    if let Some(term) = standing.terms.last_mut().filter(|term| term.span.end == Time::MAX) {
                        term.span.end = Time::from_millis(fact.at_ns / NS_PER_MS).max(term.span.start);
                    }
                }
                KindeChange::Given if fact.plan_key.is_none() => (agreement, awaits_plan) = (named.or(agreement), true),
                KindeChange::Given => {
                    agreement = named.or(agreement.filter(|_| awaits_plan || standing.plan == fact.plan));
                    awaits_plan = false;
                    standing.plan = fact.plan.clone().or(standing.plan);
                }
                KindeChange::Read { period, billed_since, ends_at } => {
                    (agreement, awaits_plan, standing.ends_at) = (named, false, ends_at);
                    standing.plan = fact.plan.clone().or(standing.plan);
                    standing.schedule = period.map(Schedule::of_period).or(standing.schedule);
                    standing.period_start = period.map(|period| period.start);
                    let last_end = standing.terms.last().map(|term| term.span.end);
                    if let Some((since, schedule)) =
                        billed_since.zip(standing.schedule).filter(|_| last_end != Some(Time::MAX))
                    {
                        let span = Span { start: since.max(last_end.unwrap_or(since)), end: Time::MAX };
                        standing.terms.push(Term { span, schedule });
                    }
                }
            }
        }
        standing.payment = self.payment;
        standing
    }
}
