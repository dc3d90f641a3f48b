//! A subscription's invoices: whether it is paid up, and which usage none of them will take.

use serde::{Deserialize, Serialize};
use tallyhold_rules::billing::{Gap, Invoicing, NoInvoice, PaymentFact, Priced};
use tallyhold_rules::time::{HOUR, MINUTE, Span};
use tallyhold_rules::{Catalog, Key, Time};

use crate::facts::{StoredPayment, is_default};
use crate::items::Item;
use crate::stripe::snapshot::Snapshot;

const MAX_INVOICES: usize = 12;
/// An invoice that a change causes is made with it, and finalized about an hour later.
const FOLLOWS_WITHIN_MS: i64 = 2 * HOUR;
/// A change this soon after a renewal was scheduled for it, and the renewal's invoice has taken everything.
const AT_BOUNDARY_MS: i64 = 5 * MINUTE;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invoice {
    pub id: Key,
    pub created: Time,
    /// For a renewal: the end of the period that it closes, if it says.
    pub period_end: Option<Time>,
    pub is_renewal: bool,
    pub payment: Option<StoredPayment>,
    /// Its first failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_at: Option<Time>,
    pub is_void: bool,
    /// `None` when the event does not list every line.
    pub prices: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Invoices(Vec<Invoice>);

impl Invoices {
    pub fn add(&mut self, told: &Invoice) {
        match self.0.iter_mut().find(|known| (&known.id, known.is_renewal) == (&told.id, told.is_renewal)) {
            Some(known) => {
                (known.created, known.payment) = (known.created.min(told.created), known.payment.max(told.payment));
                known.is_void |= told.is_void;
                known.failed_at = known.failed_at.into_iter().chain(told.failed_at).min();
                known.prices = known.prices.take().max(told.prices.clone());
            }
            None => self.0.push(told.clone()),
        }
        self.0.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        self.0.drain(..self.0.len().saturating_sub(MAX_INVOICES));
    }

    /// Of the latest renewal, since paying an old invoice does not settle a newer one.
    pub fn renewal_payment(&self) -> Option<StoredPayment> {
        let renewals = self.0.iter().filter(|invoice| invoice.is_renewal && !invoice.is_void);
        renewals.filter_map(|invoice| Some((invoice.period_end, invoice.payment?))).max().map(|(_, payment)| payment)
    }

    pub fn renewal_facts(&self) -> impl Iterator<Item = PaymentFact> {
        let renewals = self.0.iter().filter(|invoice| invoice.is_renewal && !invoice.is_void);
        renewals.flat_map(|it| {
            it.payment.map(StoredPayment::fact).into_iter().chain(it.failed_at.map(|at| PaymentFact::new(at, false)))
        })
    }

    /// Whether an invoice for this price came with a change made at `at`.
    fn follows(&self, at: Time, price: &str) -> bool {
        self.0.iter().any(|invoice| {
            Span { start: at - MINUTE, end: at + FOLLOWS_WITHIN_MS }.contains(invoice.created)
                && !invoice.is_void
                && invoice.prices.as_ref().is_none_or(|prices| prices.iter().any(|listed| listed == price))
        })
    }
}

fn metered(snapshot: &Snapshot) -> impl Iterator<Item = &Item> {
    snapshot.items.iter().filter(|item| item.is_metered)
}

/// `snapshots` are in order, and end with the first that is terminal. Also gives the time of a cancellation
/// whose last invoice is made.
pub(super) fn invoicing(snapshots: &[&Snapshot], invoices: &Invoices, catalog: &Catalog) -> (Invoicing, Option<Time>) {
    let (mut invoicing, mut last_invoice_at) = (Invoicing::default(), None);
    for (index, snapshot) in snapshots.iter().enumerate() {
        let before = index.checked_sub(1).map(|index| snapshots[index]);
        let at = snapshot.ended_at.filter(|_| snapshot.status.is_terminal()).unwrap_or(snapshot.at);
        let plan = snapshot.plan_item(catalog).and_then(|item| item.plan.clone());
        let meters = metered(snapshot).map(|item| item.meter.clone()).collect();
        invoicing.priced.push(Priced { from: if before.is_some() { at } else { Time::MIN }, plan, meters });
        let is_kept = |old: &&Item| snapshot.items.iter().any(|item| item.price == old.price);
        let swapped = before.into_iter().flat_map(metered).filter(|old| !snapshot.is_flexible && !is_kept(old));
        let cancelled = metered(snapshot).filter(|_| snapshot.status.is_terminal());
        let ended = swapped.map(|item| (item, NoInvoice::PriceSwapped));
        for (item, why) in ended.chain(cancelled.map(|item| (item, NoInvoice::Cancelled))) {
            // The old price's schedule: a swap may start a new period.
            let owner = before.filter(|_| why == NoInvoice::PriceSwapped).unwrap_or(snapshot);
            let Some(period) = owner.schedule(item).map(|schedule| schedule.span_at(at)) else { continue };
            if invoices.follows(at, &item.price) {
                last_invoice_at = last_invoice_at.or((why == NoInvoice::Cancelled).then_some(at));
            } else if at - period.start > AT_BOUNDARY_MS || owner.anchor == Some(period.start) {
                let span = Span { start: period.start, end: at + 1 };
                invoicing.dropped.push(Gap { span, why, meter: item.meter.clone(), plan: None });
            }
        }
        follow_pause(&mut invoicing.dropped, snapshot, catalog);
    }
    (Invoicing::new(invoicing.priced, invoicing.dropped), last_invoice_at)
}

/// Each period that ends during the pause has its invoice given up.
fn follow_pause(dropped: &mut Vec<Gap>, snapshot: &Snapshot, catalog: &Catalog) {
    let schedule = snapshot.billed_item(catalog).and_then(|item| snapshot.schedule(item));
    let Some(start) = schedule.map(|schedule| schedule.span_at(snapshot.at).start) else { return };
    let running = dropped.iter_mut().find(|gap| gap.span.end == Time::MAX);
    match (running, snapshot.pause.as_ref().is_some_and(|pause| pause.behavior != "keep_as_draft")) {
        (Some(gap), false) => gap.span.end = start,
        (None, true) => {
            let span = Span { start, end: Time::MAX };
            dropped.push(Gap { span, why: NoInvoice::CollectionPaused, meter: None, plan: None });
        }
        _ => {}
    }
    dropped.retain(|gap| !gap.span.is_empty());
}
