//! A stand-in Stripe: it makes signed events, and serves the API that the adapter uses.

mod checkout;
mod objects;
mod payments;
mod server;
mod shop;
mod stand_in;
mod webhook_endpoints;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

pub use objects::{Price, Subscription, pack_session, paid_invoice};
pub use payments::{Card, Charge};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub(crate) use stand_in::ACCESS;
use tallyhold_rules::Time;
use tallyhold_rules::time::Span;
use tallyhold_runtime::Clock;

use crate::lock;
use crate::provider_faults::ProviderFaults;

pub const WEBHOOK_SECRET: &str = "whsec_stand_in";
pub const API_KEY: &str = "sk_test_stand_in";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeterEvent {
    pub identifier: String,
    pub name: String,
    pub customer: String,
    pub value: i64,
    pub stamp: Time,
    pub received_at: Time,
    /// `Time::MAX` for one that was accepted and never counted.
    pub visible_at: Time,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StripeState {
    pub subscriptions: BTreeMap<String, Value>,
    pub customers: BTreeMap<String, Value>,
    pub sessions: BTreeMap<String, Value>,
    /// Of sessions and invoices, by their ids.
    #[serde(default)]
    pub lines: BTreeMap<String, Vec<Value>>,
    #[serde(default)]
    pub prices: BTreeMap<String, Value>,
    #[serde(default)]
    pub invoices: BTreeMap<String, Value>,
    /// By customer.
    #[serde(default)]
    pub cards: BTreeMap<String, Card>,
    #[serde(default)]
    pub charges: Vec<Charge>,
    /// By open session: the metadata of the subscription that it will make.
    #[serde(default)]
    made_metadata: BTreeMap<String, Value>,
    #[serde(default)]
    serial: u64,
    /// Each kind of request that it has had: the method, the path and the names of the fields.
    #[serde(default)]
    requests: BTreeSet<(String, String, String)>,
    #[serde(default)]
    pub webhook_endpoints: Vec<Value>,
    pub events: Vec<Value>,
    /// The events that requests have caused, until `dev` delivers them.
    #[serde(skip)]
    unsent: Vec<Value>,
    pub meters: Vec<Value>,
    pub meter_events: Vec<MeterEvent>,
    /// Customers that a list of subscriptions cannot be filtered by.
    #[serde(skip)]
    pub unknown_customers: Vec<String>,
    /// The key is a restricted one without that permission.
    #[serde(skip)]
    pub forbids_meter_events: bool,
    /// Stripe replays a 500 for a repeated idempotency key.
    failed_keys: Vec<String>,
    /// What each idempotency key of a payment's step was answered, which is forgotten after a day.
    #[serde(skip)]
    answered: BTreeMap<String, (Time, server::Answer)>,
    #[serde(skip)]
    pub faults: ProviderFaults,
    /// The path of each API call.
    #[serde(skip)]
    pub calls: Vec<String>,
}

#[derive(Clone)]
pub struct FakeStripe {
    state: Arc<Mutex<StripeState>>,
    clock: Arc<dyn Clock>,
}

impl FakeStripe {
    pub fn new(clock: Arc<dyn Clock>) -> FakeStripe {
        FakeStripe { state: Arc::default(), clock }
    }

    pub fn state(&self) -> MutexGuard<'_, StripeState> {
        lock(&self.state)
    }

    /// An active, raw `sum` meter, unless one has this event name already.
    pub fn add_meter(&self, event_name: &str) {
        let meters = &mut self.state().meters;
        if !meters.iter().any(|meter| meter["id"] == objects::meter_id(event_name)) {
            meters.retain(|meter| meter["event_name"] != event_name);
            meters.push(json!({
                "id": objects::meter_id(event_name), "object": "billing.meter", "event_name": event_name, "status": "active",
                "default_aggregation": {"formula": "sum"}, "event_time_window": null,
                "customer_mapping": {"type": "by_id", "event_payload_key": "stripe_customer_id"},
                "value_settings": {"event_payload_key": "value"},
            }));
        }
    }

    /// Records an event that happened at `at`. Nothing delivers it but the caller.
    pub fn event(&self, kind: &str, object: Value, at: Time) -> Value {
        self.record(kind, json!({"object": object}), at)
    }

    fn record(&self, kind: &str, data: Value, at: Time) -> Value {
        self.state().record(kind, data, at)
    }

    /// Makes `subscription` the API's state, and gives the event that tells of the change.
    pub fn change(&self, subscription: &Subscription, at: Time) -> Value {
        self.replace(subscription.object(at), at)
    }

    /// The same for a subscription as JSON.
    pub fn replace(&self, object: Value, at: Time) -> Value {
        let before =
            self.state().subscriptions.insert(object["id"].as_str().unwrap_or_default().into(), object.clone());
        let (object, before) = (objects::with_first_items(&object), before.as_ref().map(objects::with_first_items));
        match before {
            _ if object["status"] == "canceled" => self.event("customer.subscription.deleted", object, at),
            None => self.event("customer.subscription.created", object, at),
            Some(mut previous) => {
                previous.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, old| object[name] != *old));
                self.record(
                    "customer.subscription.updated",
                    json!({"object": object, "previous_attributes": previous}),
                    at,
                )
            }
        }
    }

    /// Gives a session or an invoice these lines, each a price and a quantity. An event shows none of a session's, and
    /// only the first of an invoice's.
    pub fn with_lines(&self, mut object: Value, lines: &[(&str, i64)]) -> Value {
        const EMBEDDED: usize = 10;
        let is_invoice = object["object"] == "invoice";
        let line = |(number, (price, quantity)): (usize, &(&str, i64))| match is_invoice {
            true => {
                json!({"id": format!("il_{number}"), "quantity": quantity, "pricing": {"price_details": {"price": price, "product": format!("prod_of_{price}")}}})
            }
            false => {
                json!({"id": format!("li_{number}"), "quantity": quantity, "price": {"id": price, "product": format!("prod_of_{price}")}})
            }
        };
        let lines: Vec<Value> = lines.iter().enumerate().map(line).collect();
        if is_invoice {
            object["lines"] = json!({"data": lines[..lines.len().min(EMBEDDED)], "has_more": lines.len() > EMBEDDED});
        }
        self.state().lines.insert(object["id"].as_str().unwrap_or_default().into(), lines);
        object
    }

    /// The body and the `Stripe-Signature` of one delivery.
    pub fn sign(&self, event: &Value) -> (String, String) {
        let body = serde_json::to_string_pretty(event).expect("a value is JSON");
        let signature = tallyhold_providers::stripe::SIGNATURE.sign(WEBHOOK_SECRET, body.as_bytes(), self.clock.now());
        (body, signature)
    }

    /// What the meter will show for `span` once it has caught up.
    pub fn meter_total(&self, name: &str, customer: &str, span: Span) -> i64 {
        self.state().total(name, customer, span, Time::MAX - 1)
    }

    /// A write by something other than Tallyhold.
    pub fn write_meter(&self, name: &str, customer: &str, value: i64, stamp: Time) {
        let (events, now) = (&mut self.state().meter_events, self.clock.now());
        let identifier = format!("outside-{}", events.len());
        events.push(MeterEvent {
            identifier,
            name: name.into(),
            customer: customer.into(),
            value,
            stamp,
            received_at: now,
            visible_at: Time::MIN,
        });
    }
}

impl StripeState {
    fn record(&mut self, kind: &str, data: Value, at: Time) -> Value {
        let object = &data["object"];
        if let Some(id) = object["id"].as_str().filter(|_| object["object"] == "checkout.session") {
            self.sessions.insert(id.into(), object.clone());
        }
        // Scrambled, since real ids say nothing about order.
        let id = format!("evt_{:08x}", (self.events.len() as u32 + 1).wrapping_mul(2_654_435_761));
        let event = json!({"id": id, "object": "event", "created": at.seconds(), "livemode": false, "type": kind, "data": data});
        self.events.push(event.clone());
        event
    }
    fn total(&self, name: &str, customer: &str, span: Span, now: Time) -> i64 {
        let counted =
            self.meter_events.iter().filter(|it| it.name == name && it.customer == customer && it.visible_at <= now);
        counted.filter(|event| span.contains(event.stamp)).map(|event| event.value).sum()
    }
}
