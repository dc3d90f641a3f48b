//! One Paddle subscription, folded from its snapshots.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tallyhold_rules::billing::{PaymentFact, SubscriptionState};
use tallyhold_rules::{AccountId, Catalog, CustomerRef};

use super::NAME;
use super::snapshot::{Origin, Snapshot, Status};
use crate::items::{self, Item, Priced};

/// The newest are kept. Each is whole, so older ones say only since when a payment is late.
const MAX_SNAPSHOTS: usize = 50;
const MAX_ITEMS_IN_ALL: usize = 500;

#[derive(Default, Serialize, Deserialize)]
pub struct Snapshots {
    /// In the order they happened.
    snapshots: Vec<Snapshot>,
}

impl Snapshots {
    /// With `None`, only the catalog may have changed.
    pub fn add(&mut self, snapshot: Option<Snapshot>, catalog: &Catalog) {
        let snapshots = &mut self.snapshots;
        if let Some(read) = snapshot.as_ref().filter(|it| it.origin == Origin::Read) {
            snapshots.retain(|known| (known.at_ns, known.origin) != (read.at_ns, Origin::Read));
        }
        snapshots.extend(snapshot);
        items::find_plans(NAME, snapshots.iter_mut().flat_map(|it| &mut it.items), catalog);
        snapshots.sort_by_cached_key(|it| {
            let item = it.priced(catalog).plan_item();
            let favour = item.map(|item| (item.plan.as_deref().map(|plan| catalog.rank(plan)), item.quantity));
            (it.at_ns, it.origin, it.status, favour, serde_json::to_string(it).unwrap_or_default())
        });
        snapshots.dedup();
        while snapshots.len() > MAX_SNAPSHOTS
            || snapshots.iter().map(|it| it.items.len()).sum::<usize>() > MAX_ITEMS_IN_ALL
        {
            snapshots.remove(0);
        }
    }

    pub fn is_latest(&self, snapshot: &Snapshot) -> bool {
        self.snapshots.last().is_some_and(|last| last.at_ns == snapshot.at_ns)
    }

    /// Whether only Paddle can say if this event or another of the same instant is right.
    pub fn is_tied(&self, event: &Snapshot) -> bool {
        let bare = |it: &Snapshot| {
            let items = it.items.iter().map(|item| Item { plan: None, addon: None, ..item.clone() });
            Snapshot { origin: Origin::Event, items: items.collect(), ..it.clone() }
        };
        let differs = |other: &Snapshot| other.at_ns == event.at_ns && bare(other) != *event;
        event.origin == Origin::Event && self.is_latest(event) && self.snapshots.iter().any(differs)
    }

    pub fn named(&self) -> Option<AccountId> {
        self.snapshots.iter().rev().find_map(|it| it.named.clone())
    }

    pub fn last_paid_for<'c>(&self, catalog: &'c Catalog) -> Option<Priced<'_, 'c>> {
        self.snapshots.iter().rfind(|it| it.gives_plan()).map(|it| it.priced(catalog))
    }

    /// It has no terms, since Paddle bills no usage.
    pub fn state(&self, customer: &CustomerRef, catalog: &Catalog) -> SubscriptionState {
        let (mut state, mut payments) = (SubscriptionState::blank(customer.clone()), Vec::new());
        let mut put_off_until = None;
        for snapshot in &self.snapshots {
            if snapshot.gives_plan() {
                let payment = PaymentFact { at_ns: snapshot.at_ns, is_ok: snapshot.status != Status::PastDue };
                payments.push(payment.after(payments.last()));
                if snapshot.priced(catalog).give(&mut state).is_some() {
                    state.since.get_or_insert(snapshot.started_at.unwrap_or(payment.at()));
                }
            } else {
                (state.plan, state.seats, state.addons) = (None, None, BTreeMap::new());
            }
            let schedule = snapshot.schedule(state.schedule);
            if schedule != state.schedule {
                // After a billing date that was put off, the cycle has renewed by itself already.
                state.is_plan_switch = put_off_until.is_some() && put_off_until == snapshot.period.map(|it| it.start);
            }
            put_off_until =
                snapshot.period.filter(|_| schedule.is_some_and(|it| snapshot.is_extended(it))).map(|it| it.end);
            state.schedule = schedule;
            state.period_start = snapshot.period.map(|period| period.start).or(state.period_start);
            state.ends_at = snapshot.ends_at;
        }
        state.payment = payments.last().copied();
        state.behind_since = PaymentFact::behind_since(&payments, state.payment);
        state
    }
}
