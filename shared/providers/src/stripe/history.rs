//! One Stripe subscription, folded from its snapshots.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tallyhold_rules::billing::{Pause, PaymentFact, Subscription, SubscriptionState, Term};
use tallyhold_rules::review::{NewReview, ReviewKind};
use tallyhold_rules::time::MINUTE;
use tallyhold_rules::{AccountId, Catalog, CustomerRef, Key, Time};

use super::{NAME, invoices, same_second};
use crate::facts::{StoredPayment, is_default};
use crate::items;
use crate::stripe::invoices::{Invoice, Invoices};
use crate::stripe::settings::PausedCollection;
use crate::stripe::snapshot::{PauseCollection, Snapshot, Status};

/// Older snapshots are kept only where they changed something.
const RECENT_SNAPSHOTS: usize = 30;
const MAX_SNAPSHOTS: usize = 80;
/// A fetch is stamped by our clock and an event by Stripe's, so their order is in doubt within this.
const CLOCK_DOUBT_MS: i64 = MINUTE;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshots {
    /// By time, then id.
    pub snapshots: Vec<Snapshot>,
    invoice_named: Option<AccountId>,
    /// Stored by format 1, which kept no `invoices`.
    invoice_payment: Option<StoredPayment>,
    finalized_through: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    invoices: Invoices,
}

impl Snapshots {
    pub fn add(&mut self, snapshot: Snapshot, catalog: &Catalog) {
        // A fetch replaces an earlier one of the same second.
        if snapshot.is_fetched() {
            self.snapshots.retain(|known| !(known.is_fetched() && known.at == snapshot.at));
        }
        if !self.snapshots.iter().any(|known| known.id == snapshot.id) {
            self.snapshots.push(snapshot);
        }
        self.snapshots.sort_by(|a, b| (a.at, &a.id).cmp(&(b.at, &b.id)));
        self.find_plans(catalog);
        self.prune();
    }

    pub(super) fn find_plans(&mut self, catalog: &Catalog) {
        items::find_plans(NAME, self.snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.items), catalog);
    }

    pub(super) fn add_invoice(&mut self, named: Option<&AccountId>, invoice: &Invoice) {
        self.invoice_named = self.invoice_named.take().max(named.cloned());
        self.finalized_through = self.finalized_through.max(invoice.period_end);
        self.invoices.add(invoice);
    }

    fn prune(&mut self) {
        let old = self.snapshots.len().saturating_sub(RECENT_SNAPSHOTS);
        let repeats = |index: &usize| self.snapshots[*index].has_same_state(&self.snapshots[index - 1]);
        if let Some(index) = (1..old).find(repeats).or((self.snapshots.len() > MAX_SNAPSHOTS).then_some(1)) {
            self.snapshots.remove(index);
        }
    }

    pub fn newest_at(&self) -> Option<Time> {
        self.snapshots.last().map(|snapshot| snapshot.at)
    }

    /// In the order they happened.
    fn ordered(&self, catalog: &Catalog) -> (Vec<&Snapshot>, bool) {
        let (mut ordered, mut is_tied) = (Vec::new(), false);
        for second in self.snapshots.chunk_by(|a, b| a.at == b.at) {
            let (sequence, tied) = same_second::order(ordered.last().copied(), second, catalog);
            ordered.extend(sequence);
            is_tied = tied;
        }
        (ordered, is_tied)
    }

    pub fn is_latest(&self, id: &Key, catalog: &Catalog) -> bool {
        self.ordered(catalog).0.last().is_some_and(|latest| latest.id == *id)
    }

    /// Whether only Stripe can say how things stand now that `added` is known.
    pub fn is_in_doubt(&self, added: &Snapshot, catalog: &Catalog) -> bool {
        if self.snapshots.iter().any(|snapshot| snapshot.status.is_terminal()) {
            return false;
        }
        let (ordered, is_tied) = self.ordered(catalog);
        let Some(latest) = ordered.last() else { return false };
        let straddles = |other: &&Snapshot| {
            other.is_fetched() != latest.is_fetched()
                && latest.at - other.at <= CLOCK_DOUBT_MS
                && !other.has_same_state(latest)
                && other.id == added.id
        };
        is_tied || ordered.iter().any(straddles)
    }

    pub(super) fn named(&self, catalog: &Catalog) -> Option<AccountId> {
        self.ordered(catalog).0.iter().rev().find_map(|it| it.named.clone()).or(self.invoice_named.clone())
    }

    /// In the order they happened, up to the subscription's end.
    fn life(&self, catalog: &Catalog) -> Vec<&Snapshot> {
        let mut life = self.ordered(catalog).0;
        life.truncate(life.iter().position(|it| it.status.is_terminal()).map_or(life.len(), |end| end + 1));
        life
    }

    /// `subscription` is the one that this is the history of.
    pub(super) fn doubt(&self, subscription: &Subscription, catalog: &Catalog) -> Option<NewReview> {
        let life = self.life(catalog);
        let paid = life.iter().rfind(|it| it.gives_plan());
        if let Some(unknown) = paid.and_then(|it| it.priced(catalog).unknown_price(subscription)) {
            return Some(unknown);
        }
        life.last().filter(|last| last.has_test_clock && !last.status.is_terminal())?;
        let detail = format!(
            "{} runs on a Stripe test clock, and test clocks are not followed: once it is advanced, allowances stall \
             and usage turns late. Test on a subscription without one",
            subscription.name()
        );
        Some(NewReview::new(ReviewKind::TestClock, "test clock".into(), None, detail))
    }

    pub(super) fn lacks_plan(&self, catalog: &Catalog) -> bool {
        self.life(catalog).iter().rfind(|it| it.gives_plan()).is_some_and(|it| it.priced(catalog).lacks_plan())
    }

    pub(super) fn unknown_prices(&self, catalog: &Catalog) -> BTreeSet<String> {
        let unknown = self.snapshots.iter().filter(|it| it.gives_plan() && it.priced(catalog).lacks_plan());
        unknown.map(|snapshot| items::listed(snapshot.items.iter().map(|item| item.price.as_str()))).collect()
    }

    pub(super) fn state(
        &self,
        customer: &CustomerRef,
        paused: PausedCollection,
        catalog: &Catalog,
    ) -> SubscriptionState {
        let mut state = SubscriptionState::blank(customer.clone());
        let (life, mut payments, mut before) = (self.life(catalog), Vec::new(), None);
        for snapshot in life.iter().copied() {
            if snapshot.ends_plan() {
                (state.plan, state.seats, state.addons) = (None, None, BTreeMap::new());
            } else if snapshot.gives_plan()
                && let Some(item) = snapshot.priced(catalog).give(&mut state)
            {
                // A fetch may come long after the subscription began.
                let period_start = item.period.map(|period| period.start).filter(|_| snapshot.is_fetched());
                state.since.get_or_insert(period_start.unwrap_or(snapshot.at));
            }
            if let Some(item) = snapshot.plan_item(catalog).or(snapshot.items.first()) {
                state.schedule = snapshot.schedule(item).or(state.schedule);
                state.period_start = item.period.map(|period| period.start);
            }
            let is_ok = match snapshot.status {
                Status::Active | Status::Trialing => Some(true),
                Status::PastDue | Status::Unpaid => Some(false),
                _ => None,
            };
            payments.extend(is_ok.map(|is_ok| PaymentFact::new(snapshot.at, is_ok).after(payments.last())));
            state.ends_at = snapshot.ends_at;
            state.has_metered_price |= snapshot.items.iter().any(|item| item.is_metered);
            follow_terms(&mut state.terms, before, snapshot, catalog);
            before = Some(snapshot);
        }
        state.awaits_payment = before
            .is_some_and(|last| last.status == Status::Unpaid && !last.priced(catalog).is_meant_to_give_no_plan());
        let pause = before.filter(|_| state.plan.is_some()).and_then(|last| last.pause.clone());
        state.pause = pause.map(|PauseCollection { behavior, resumes_at }| Pause { behavior, resumes_at });
        if before.is_some_and(|last| last.pause.is_some()) && paused == PausedCollection::EndPlan {
            (state.plan, state.seats, state.addons) = (None, None, BTreeMap::new());
        }
        let (invoicing, last_invoice_at) = invoices::invoicing(&life, &self.invoices, catalog);
        state.payment = payments
            .last()
            .copied()
            .max(self.invoice_payment.max(self.invoices.renewal_payment()).map(StoredPayment::fact));
        payments.extend(self.invoices.renewal_facts());
        state.behind_since = PaymentFact::behind_since(&payments, state.payment);
        (state.invoicing, state.finalized_through) = (invoicing, self.finalized_through.max(last_invoice_at));
        state
    }
}

/// Opens, cuts or closes the running term as `snapshot` requires.
fn follow_terms(terms: &mut Vec<Term>, before: Option<&Snapshot>, snapshot: &Snapshot, catalog: &Catalog) {
    let item = snapshot.billed_item(catalog);
    let period_start = item.and_then(|item| item.period).map(|period| period.start);
    let running = terms.last().copied().filter(|term| term.span.end == Time::MAX);
    let mut close = |end: Time| {
        if let Some(term) = running.and(terms.last_mut()) {
            term.span.end = end.max(term.span.start);
        }
    };
    match snapshot.status {
        Status::Incomplete | Status::Unknown => {}
        Status::Active | Status::PastDue => {
            let Some(schedule) = item.and_then(|item| snapshot.schedule(item)) else { return };
            let start = match (running, before) {
                (Some(term), _) if term.schedule == schedule => return,
                (Some(term), _) => period_start.unwrap_or(snapshot.at).max(term.span.start),
                (None, Some(before)) if before.ends_plan() => snapshot.at,
                (None, before) => {
                    let start = period_start.max(snapshot.trial_end.filter(|end| *end <= snapshot.at + MINUTE));
                    let trial_seen_at = before.filter(|it| it.status == Status::Trialing).map(|it| it.at);
                    start.filter(|start| Some(*start) > trial_seen_at).unwrap_or(snapshot.at)
                }
            };
            close(start);
            terms.push(Term::running(start, schedule));
        }
        _ => close(snapshot.ended_at.unwrap_or(snapshot.at)),
    }
    terms.retain(|term| !term.span.is_empty());
}
