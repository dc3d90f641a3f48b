//! Events, billing state and reviews.

use std::collections::{BTreeMap, BTreeSet};

use tallyhold_rules::billing::{
    Billing, Customer, DisputeStatus, Gap, History, Invoicing, NoInvoice, Pause, Payment, PaymentFact, Priced,
    Purchase, Refund, Subscription, SubscriptionState, Term,
};
use tallyhold_rules::cycle::Schedule;
use tallyhold_rules::event::{Event, EventId, EventStatus, Receipt, Source};
use tallyhold_rules::meter::PeriodId;
use tallyhold_rules::review::{Case, Resolution, Retry, Review, ReviewKind};
use tallyhold_rules::time::Span;
use tallyhold_rules::{AccountId, CustomerRef, Key, RequestId, Time};

use super::{enum_shape, shape};
use crate::shapes::Shape;

shape! {
    Event {
        id: EventId,
        kind: String,
        account: Option<AccountId>,
        status: EventStatus,
        result: Option<String>,
        seen_count: u32,
        attempts: u32,
        failures: u32,
        occurred_at: Option<Time>,
        received_at: Time,
        next_attempt_at: Option<Time>,
        purge_at: Option<Time>,
        payload_parts: u8,
        first_delivery: RequestId,
        claimed_by: Option<RequestId>,
        review: Option<Key>,
    }
    since 1 { is_erased: bool, earlier: Vec<(EventStatus, String)> }
}

shape! {
    Receipt {
        event: EventId,
        #[serde(rename = "ticket")]
        request_id: RequestId,
        received_at: Time,
        source: Source,
        bytes: usize,
    }
}

shape! {
    Customer {
        id: CustomerRef,
        account: Option<AccountId>,
        subscriptions: BTreeSet<Key>,
        pays_for: BTreeSet<AccountId>,
        follow_up_at: Option<Time>,
    }
    since 1 { unused_field: Option<String> }
    since 2 { share_erased_at: Option<Time> }
}

shape! {
    Billing { account: AccountId, subscriptions: BTreeMap<String, SubscriptionState>, payment: Option<PaymentFact> }
}

shape! {
    SubscriptionState {
        customer: CustomerRef,
        plan: Option<String>,
        seats: Option<i64>,
        schedule: Option<Schedule>,
        period_start: Option<Time>,
        ends_at: Option<Time>,
        payment: Option<PaymentFact>,
        terms: Vec<Term>,
        has_metered_price: bool,
        finalized_through: Option<Time>,
    }
    since 1 {
        since: Option<Time>,
        awaits_payment: bool,
        is_plan_switch: bool,
        pause: Option<Pause>,
        invoicing: Invoicing,
        revision: u8,
    }
    since 2 { stays: Vec<Span> }
    since 1 { behind_since: Option<Time> }
    since 2 { addons: BTreeMap<String, i64> }
}

shape! { Term { span: Span, schedule: Schedule } since 1 { whole: Option<Span> } }
shape! { Pause { behavior: String, resumes_at: Option<Time> } }
shape! { PaymentFact { at_ns: i64, is_ok: bool } }
shape! { Invoicing { #[serde(default)] priced: Vec<Priced> } since 1 { dropped: Vec<Gap> } }
shape! { Priced { from: Time, plan: Option<String>, meters: Vec<Option<String>> } }
shape! { Gap { span: Span, why: NoInvoice } since 1 { meter: Option<String>, plan: Option<String> } }

shape! {
    Purchase {
        session: Key,
        account: AccountId,
        pack: String,
        feature: String,
        credits: i64,
        paid: i64,
        taken_back: i64,
    }
    since 1 { currency: Option<String>, granted_at: Option<Time> }
    since 2 { expires_at: Option<Time> }
}

shape! {
    Payment {
        intent: Key,
        session: Option<Key>,
        charged: Option<i64>,
        refunded: Option<(Time, i64)>,
        refunds: BTreeMap<Key, Refund>,
        disputes: BTreeMap<Key, (Time, DisputeStatus, i64)>,
    }
    since 1 { is_from_checkout: bool }
    since 2 { more: BTreeSet<Key>, reversals: BTreeMap<Key, i64>, tax_refunds: BTreeMap<Key, i64> }
}

shape! { Refund { created: Time, amount: i64, failed_at: Option<Time> } }

shape! {
    Review {
        id: Key,
        kind: ReviewKind,
        account: Option<AccountId>,
        detail: String,
        event: Option<EventId>,
        difference: Option<(PeriodId, i64)>,
        opened_at: Time,
        resolved: Option<(Resolution, Time)>,
    }
    since 2 { opening: u32, cases: BTreeMap<u32, u32>, usage: Option<(String, i64)> }
}

shape! {
    Case {
        name: String,
        review: Key,
        opening: u32,
        account: Option<AccountId>,
        amount: Option<i64>,
        retry: Option<Retry>,
        judged_under: u32,
    }
}

shape! {
    Subscription { id: Key, customer: CustomerRef, account: Option<AccountId>, history: History, reread_at: Option<Time> }
    since 1 { is_moving: bool }
}

/// Its adapter gives it a shape, and says which format that needs.
impl Shape for History {
    type Stored = serde_json::Value;

    fn to_stored(&self) -> serde_json::Value {
        self.0.clone()
    }

    fn from_stored(stored: serde_json::Value) -> History {
        History(stored)
    }

    fn format(&self) -> u32 {
        super::highest(self.0["format"].as_u64().and_then(|it| it.try_into().ok()))
    }
}

enum_shape! { EventStatus { Received, Processing, Applied, Ignored, Waiting, Failed, Dead } }
enum_shape! { Source { Webhook, Backfill } }
enum_shape! { NoInvoice { NoPrice, Cancelled, PriceSwapped, CollectionPaused } }
enum_shape! { DisputeStatus { Inquiry, Open, Lost, Won, Refunded since 2 } }
enum_shape! { Resolution { Dismiss, CarryForward, Mended } }
enum_shape! { Retry { Event(id: EventId), Subscription(customer: CustomerRef, id: Key) } }

enum_shape! {
    ReviewKind {
        DeadEvent,
        UnreadableEvent,
        UnknownPrice,
        UnknownPack,
        LateUsage,
        ClosedCycleDrift,
        MeterRefused,
        UnconfirmedReport,
        SharedMeterDrift,
        UnlinkedCustomer since 2,
        UndeliveredNotice since 2,
        StuckTopUp since 2,
        WrongStack since 2,
        UngrantedPack since 2,
        UncertainPlan since 2,
        UnknownLimit since 2,
        TestClock since 2,
        ProviderRefused since 2,
        UninvoicedUsage since 2,
        UncertainBaseline since 2,
        FutureCycle since 2,
        AccountFull since 2,
        ErasedAccount since 2,
        TornRestore since 2,
    }
}
