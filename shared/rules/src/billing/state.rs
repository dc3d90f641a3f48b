//! What each subscription comes to, and what all of an account's give together.

use std::collections::BTreeMap;

use super::invoicing::Invoicing;
use crate::account::{Subscribed, add_to};
use crate::bounds::{MAX_FALLBACKS, MAX_SUBSCRIPTIONS};
use crate::commands::{Assign, Retime};
use crate::cycle::Schedule;
use crate::time::Span;
use crate::{AccountId, Catalog, CustomerRef, Time};

const MAX_ENDED_SUBSCRIPTIONS: usize = 50;
/// How often one subscription is remembered to have come to one account.
const MAX_STAYS: usize = 10;
/// Raised when the same facts come to another state, so that the nightly pass works out stored ones again.
const REVISION: u8 = 1;

/// The greater of two is the newer, and in a tie the one that favours the customer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PaymentFact {
    pub at_ns: i64,
    pub is_ok: bool,
}

impl PaymentFact {
    pub fn at(self) -> Time {
        Time::from_millis(self.at_ns / 1_000_000)
    }

    /// The first failure after the last payment, so that a retry that fails does not start the grace again.
    pub fn behind_since(facts: &[PaymentFact], standing: Option<PaymentFact>) -> Option<Time> {
        let failure = standing.filter(|it| !it.is_ok)?;
        let paid = facts.iter().filter(|it| it.is_ok && **it < failure).max();
        Some(facts.iter().filter(|it| !it.is_ok && Some(*it) > paid).fold(failure, |first, it| first.min(*it)).at())
    }

    /// For one that is known to come later. At one instant, a payment would otherwise count as the later of the two.
    pub fn after(self, earlier: Option<&PaymentFact>) -> PaymentFact {
        earlier.filter(|it| **it > self).map_or(self, |it| PaymentFact { at_ns: it.at_ns + 1, ..self })
    }

    pub fn new(at: Time, is_ok: bool) -> PaymentFact {
        PaymentFact { at_ns: at.millis().saturating_mul(1_000_000), is_ok }
    }
}

/// A stretch for which a provider bills usage, on one schedule. One that is still running ends at `Time::MAX`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub span: Span,
    pub schedule: Schedule,
    /// All of the term, when the account had the subscription for only `span` of it.
    pub whole: Option<Span>,
}

impl Term {
    pub fn running(start: Time, schedule: Schedule) -> Term {
        Term { span: Span { start, end: Time::MAX }, schedule, whole: None }
    }
}

/// The provider goes on making invoices, and does not collect them.
#[derive(Clone, Debug, PartialEq)]
pub struct Pause {
    pub behavior: String,
    pub resumes_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SubscriptionState {
    pub customer: CustomerRef,
    /// `None` unless it is live on a known plan.
    pub plan: Option<String>,
    pub seats: Option<i64>,
    pub schedule: Option<Schedule>,
    pub period_start: Option<Time>,
    pub ends_at: Option<Time>,
    pub payment: Option<PaymentFact>,
    pub terms: Vec<Term>,
    pub has_metered_price: bool,
    /// Periods that end at or before this have a finalized invoice.
    pub finalized_through: Option<Time>,
    /// When it began to give a plan.
    pub since: Option<Time>,
    /// Whether its payment state counts even while it gives no plan.
    pub awaits_payment: bool,
    /// Its period gives no allowance to a cycle that has just had one: it began late, or with a change of plan that is
    /// not to a better one than the customer has just had.
    pub is_plan_switch: bool,
    pub pause: Option<Pause>,
    pub invoicing: Invoicing,
    /// When this account had it. Empty for one that has never moved between accounts.
    pub stays: Vec<Span>,
    pub revision: u8,
    /// By name, with quantities. Empty unless it is live.
    pub addons: BTreeMap<String, i64>,
    /// The first failure since the last payment.
    pub behind_since: Option<Time>,
}

impl SubscriptionState {
    pub fn blank(customer: CustomerRef) -> SubscriptionState {
        SubscriptionState {
            customer,
            plan: None,
            seats: None,
            schedule: None,
            period_start: None,
            ends_at: None,
            payment: None,
            terms: Vec::new(),
            has_metered_price: false,
            finalized_through: None,
            since: None,
            awaits_payment: false,
            is_plan_switch: false,
            pause: None,
            invoicing: Invoicing::default(),
            stays: Vec::new(),
            revision: REVISION,
            addons: BTreeMap::new(),
            behind_since: None,
        }
    }

    /// Whether an earlier release worked it out.
    pub fn is_outdated(&self) -> bool {
        self.revision < REVISION
    }

    /// Whether usage at `now` goes on one of its invoices.
    pub fn bills_at(&self, now: Time) -> bool {
        self.terms.iter().any(|term| term.span.contains(now))
    }

    /// When it last came to this account from another.
    pub fn arrived_at(&self) -> Option<Time> {
        self.stays.last().map(|stay| stay.start)
    }

    pub fn has_left(&self) -> bool {
        self.stays.last().is_some_and(|stay| stay.end != Time::MAX)
    }

    fn keep_terms_within_stays(&mut self) {
        let parts = |term: &Term| {
            let term = Term { whole: term.whole.or(Some(term.span)), ..*term };
            self.stays.iter().map(move |stay| Term { span: term.span.within(*stay), ..term })
        };
        if !self.stays.is_empty() {
            self.terms = self.terms.iter().flat_map(parts).filter(|term| !term.span.is_empty()).collect();
        }
    }

    /// Whether it gives a plan for the first time, or after its customer went without one.
    fn is_new_since(&self, before: &SubscriptionState) -> bool {
        match before.since {
            Some(since) => self.since > Some(since),
            None => before.terms.is_empty() || !before.is_outdated(),
        }
    }

    fn is_over(&self) -> bool {
        self.plan.is_none() && self.addons.is_empty() && self.terms.last().is_none_or(|term| term.span.end != Time::MAX)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Billing {
    pub account: AccountId,
    pub subscriptions: BTreeMap<String, SubscriptionState>,
    /// Stored by format 1 for invoices outside any subscription. It no longer counts.
    pub payment: Option<PaymentFact>,
}

impl Billing {
    pub fn new(account: AccountId) -> Billing {
        Billing { account, subscriptions: BTreeMap::new(), payment: None }
    }

    pub fn has_live_subscription(&self) -> bool {
        self.subscriptions.values().any(|it| !it.is_over())
    }

    pub fn has_room_for(&self, name: &str, state: &SubscriptionState) -> bool {
        let live = self.subscriptions.iter().filter(|(known, it)| *known != name && !it.is_over());
        state.is_over() || live.count() < MAX_SUBSCRIPTIONS
    }

    /// The live subscription of the highest rank. Nothing in the order depends on arrival.
    fn giver(&self, catalog: &Catalog) -> Option<(&String, &SubscriptionState)> {
        let live = self.subscriptions.iter().filter_map(|(name, it)| Some((name, it, it.plan.as_deref()?)));
        let best =
            live.max_by_key(|(name, it, plan)| (catalog.rank(plan), it.seats, it.schedule.map(|it| it.anchor), *name));
        best.map(|(name, state, _)| (name, state))
    }

    pub fn subscribed(&self, catalog: &Catalog) -> Subscribed {
        self.subscribed_with(MAX_FALLBACKS, catalog)
    }

    fn subscribed_with(&self, fallbacks: u8, catalog: &Catalog) -> Subscribed {
        let giver = self.giver(catalog).map(|(_, state)| state);
        let plan = giver.and_then(|giver| giver.plan.clone());
        let plans = self.subscriptions.values().filter_map(|it| it.plan.clone());
        let is_behind = |it: &SubscriptionState| it.payment.is_some_and(|payment| !payment.is_ok);
        let others = || self.subscriptions.values().filter(|_| giver.is_none());
        let behind: Vec<_> =
            giver.into_iter().chain(others().filter(|it| it.awaits_payment)).filter(|it| is_behind(it)).collect();
        let mut addons = BTreeMap::new();
        self.subscriptions
            .values()
            .flat_map(|it| &it.addons)
            .for_each(|(name, quantity)| add_to(&mut addons, name, *quantity));
        let fallback = self.giver(catalog).filter(|_| !behind.is_empty() && fallbacks > 0).map(|(name, _)| {
            let mut rest = self.clone();
            rest.subscriptions.remove(name);
            Box::new(rest.subscribed_with(fallbacks - 1, catalog))
        });
        Subscribed {
            addons,
            past_due_since: behind.iter().filter_map(|it| it.behind_since.or(it.payment.map(PaymentFact::at))).min(),
            fallback: fallback.filter(|it| **it != Subscribed::default()),
            outranked: plans.filter(|other| Some(other) != plan.as_ref()).collect(),
            plan,
            seats: giver.and_then(|giver| giver.seats),
            past_due: !behind.is_empty(),
            ends_at: giver.and_then(|giver| giver.ends_at),
            pause: giver.into_iter().chain(others()).find_map(|it| it.pause.clone()),
        }
    }

    /// Takes in how a subscription stands now. `arrives_at` is set when it comes from another account.
    pub fn update(
        &mut self,
        name: &str,
        mut state: SubscriptionState,
        arrives_at: Option<Time>,
        catalog: &Catalog,
    ) -> Assign {
        state.stays = self.subscriptions.get(name).map(|before| before.stays.clone()).unwrap_or_default();
        if let Some(at) = arrives_at {
            let start = state.stays.last().map_or(at, |left| left.end.max(at));
            state.stays.push(Span { start, end: Time::MAX });
            state.stays.drain(..state.stays.len().saturating_sub(MAX_STAYS));
        }
        let customer = Some(state.customer.clone());
        Assign { customer, ..self.replace(name, state, catalog, format!("by {name}")) }
    }

    /// The subscription goes to another account. What this one has used up to `now` is still billed through it.
    pub fn hand_over(&mut self, name: &str, now: Time, catalog: &Catalog) -> Option<Assign> {
        let before = self.subscriptions.get(name)?.clone();
        let mut left = SubscriptionState {
            plan: None,
            seats: None,
            addons: BTreeMap::new(),
            pause: None,
            awaits_payment: false,
            ..before
        };
        let stay = left.stays.pop().unwrap_or(Span { start: Time::MIN, end: Time::MAX });
        left.stays.push(Span { end: stay.end.min(now + 1), ..stay });
        Some(self.replace(name, left, catalog, format!("{name} moved away")))
    }

    fn replace(&mut self, name: &str, mut state: SubscriptionState, catalog: &Catalog, cause: String) -> Assign {
        state.keep_terms_within_stays();
        let before = self.subscriptions.insert(name.into(), state.clone());
        self.forget_oldest_ended();
        let billed = |it: &SubscriptionState| (it.terms.clone(), it.finalized_through, it.invoicing.clone());
        let has_changed = before.as_ref().is_none_or(|before| billed(before) != billed(&state));
        let giver = self.giver(catalog);
        let gives_plan = giver.is_some_and(|(giver, _)| giver == name);
        let is_new = gives_plan && before.as_ref().is_none_or(|before| state.is_new_since(before));
        let retime = giver.and_then(|(_, it)| {
            let (period_start, is_plan_switch) = (it.period_start, it.is_plan_switch);
            Some(Retime { schedule: it.schedule?, period_start, may_start_cycle: gives_plan, is_plan_switch })
        });
        Assign {
            subscribed: self.subscribed(catalog),
            retime,
            began: state.since.max(state.arrived_at()).filter(|_| is_new),
            billed_times_changed: has_changed.then_some(state.customer.provider),
            customer: None,
            cause,
        }
    }

    fn forget_oldest_ended(&mut self) {
        let ended = self.subscriptions.iter().filter(|(_, it)| it.is_over());
        if ended.clone().count() > MAX_ENDED_SUBSCRIPTIONS
            && let Some(name) = ended.min_by_key(|(_, it)| it.payment).map(|(name, _)| name.clone())
        {
            self.subscriptions.remove(&name);
        }
    }
}
