//! What each subscription comes to, and what all of an account's give together.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::account::Subscribed;
use crate::commands::{Assign, Retime};
use crate::cycle::Schedule;
use crate::time::Span;
use crate::{AccountId, Catalog, CustomerRef, Time};

const MAX_ENDED_SUBSCRIPTIONS: usize = 50;

/// The greater of two is the newer, and in a tie the one that favours the customer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PaymentFact {
    pub at_ns: i64,
    pub is_ok: bool,
}

impl PaymentFact {
    pub fn new(at: Time, is_ok: bool) -> PaymentFact {
        PaymentFact { at_ns: at.millis().saturating_mul(1_000_000), is_ok }
    }
}

/// A stretch for which a provider bills usage, on one schedule. One that is still running ends at `Time::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub span: Span,
    pub schedule: Schedule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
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
}

impl Standing {
    pub(super) fn blank(customer: CustomerRef) -> Standing {
        Standing {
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
        }
    }

    fn is_over(&self) -> bool {
        self.plan.is_none() && self.terms.last().is_none_or(|term| term.span.end != Time::MAX)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Billing {
    pub account: AccountId,
    pub subscriptions: BTreeMap<String, Standing>,
    /// The newest payment fact outside those subscriptions.
    pub payment: Option<PaymentFact>,
}

impl Billing {
    pub fn new(account: AccountId) -> Billing {
        Billing { account, subscriptions: BTreeMap::new(), payment: None }
    }

    /// The live subscription of the highest rank. Nothing in the order depends on arrival.
    fn giver(&self, catalog: &Catalog) -> Option<(&String, &Standing)> {
        let live = self.subscriptions.iter().filter_map(|(name, it)| Some((name, it, it.plan.as_deref()?)));
        let best =
            live.max_by_key(|(name, it, plan)| (catalog.rank(plan), it.seats, it.schedule.map(|it| it.anchor), *name));
        best.map(|(name, standing, _)| (name, standing))
    }

    pub fn subscribed(&self, catalog: &Catalog) -> Subscribed {
        let giver = self.giver(catalog).map(|(_, standing)| standing);
        let plan = giver.and_then(|giver| giver.plan.clone());
        let plans = self.subscriptions.values().filter_map(|it| it.plan.clone());
        let newest_payment = self.subscriptions.values().filter_map(|it| it.payment).max().max(self.payment);
        Subscribed {
            outranked: plans.filter(|other| Some(other) != plan.as_ref()).collect(),
            plan,
            seats: giver.and_then(|giver| giver.seats),
            past_due: newest_payment.is_some_and(|payment| !payment.is_ok),
            ends_at: giver.and_then(|giver| giver.ends_at),
        }
    }

    /// Replaces or removes one subscription, and says what that means for the account.
    pub fn update(&mut self, name: &str, standing: Option<Standing>, catalog: &Catalog, cause: String) -> Assign {
        let before = match standing.clone() {
            Some(standing) => self.subscriptions.insert(name.into(), standing),
            None => self.subscriptions.remove(name),
        };
        self.forget_oldest_ended();
        let billed = |it: &Option<Standing>| it.as_ref().map(|it| (it.terms.clone(), it.finalized_through));
        let provider = standing.as_ref().or(before.as_ref()).map(|it| it.customer.provider);
        let retime = self.giver(catalog).and_then(|(giver, it)| {
            Some(Retime { schedule: it.schedule?, period_start: it.period_start, may_start_cycle: giver == name })
        });
        Assign {
            subscribed: self.subscribed(catalog),
            retime,
            billed_times_changed: provider.filter(|_| billed(&before) != billed(&standing)),
            customer: standing.map(|standing| standing.customer),
            cause,
        }
    }

    fn forget_oldest_ended(&mut self) {
        let ended = self.subscriptions.iter().filter(|(_, it)| it.is_over());
        if ended.clone().count() > MAX_ENDED_SUBSCRIPTIONS
            && let Some(name) = ended.min_by_key(|(_, it)| it.payment).map(|(name, _)| name.clone())
        {
            self.payment = self.payment.max(self.subscriptions.remove(&name).and_then(|it| it.payment));
        }
    }
}
