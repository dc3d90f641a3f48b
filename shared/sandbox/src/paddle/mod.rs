//! A stand-in Paddle: it makes signed events, and serves the API that the adapter uses.

mod objects;
mod server;
mod stand_in;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

pub use objects::{Line, Subscription};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub(crate) use stand_in::ACCESS;
use tallyhold_providers::paddle::{NAME, SIGNATURE};
use tallyhold_rules::Time;
use tallyhold_runtime::Clock;

use self::objects::stamp;
use crate::provider_faults::{Departure, ProviderFaults};
use crate::{Signed, lock};

pub const WEBHOOK_SECRET: &str = "pdl_ntfset_stand_in";
pub const API_KEY: &str = "pdl_sdbx_apikey_stand_in";

const DELIVERIES_KEPT: usize = 50;

#[derive(Default, Serialize, Deserialize)]
pub struct PaddleState {
    /// Everything that the API lists, by the first part of its path and then by id.
    objects: BTreeMap<String, BTreeMap<String, Value>>,
    /// What each subscription's object is made from, and the microsecond of its last change.
    subscriptions: BTreeMap<String, (Subscription, i64)>,
    serial: u64,
    /// Each kind of request that it has had: the method, the path and the name of a field.
    requests: BTreeSet<(String, String, String)>,
    /// The body and the signature of the latest webhooks.
    deliveries: Vec<(String, String)>,
    /// The events that requests have caused, until `dev` delivers them.
    #[serde(skip)]
    unsent: Vec<Value>,
    /// The lists that the key has no permission for.
    #[serde(skip)]
    pub forbidden: Vec<&'static str>,
    #[serde(skip)]
    pub faults: ProviderFaults,
    /// The path of each API call.
    #[serde(skip)]
    pub calls: Vec<String>,
}

#[derive(Clone)]
pub struct FakePaddle {
    state: Arc<Mutex<PaddleState>>,
    clock: Arc<dyn Clock>,
}

impl FakePaddle {
    pub fn new(clock: Arc<dyn Clock>) -> FakePaddle {
        FakePaddle { state: Arc::default(), clock }
    }

    pub fn state(&self) -> MutexGuard<'_, PaddleState> {
        lock(&self.state)
    }

    /// The body and the `Paddle-Signature` of one delivery.
    pub fn sign(&self, event: &Value) -> (String, String) {
        let (mut state, mut notification) = (self.state(), event.clone());
        notification["notification_id"] = state.new_id("ntf").into();
        let body = notification.to_string();
        let signature = SIGNATURE.sign(WEBHOOK_SECRET, body.as_bytes(), self.clock.now());
        state.deliveries.insert(0, (body.clone(), signature.clone()));
        state.deliveries.truncate(DELIVERIES_KEPT);
        (body, signature)
    }

    pub fn delivery(&self, event: &Value) -> Signed {
        Signed::with_header(NAME, &SIGNATURE, self.sign(event))
    }
}

/// Each change gives the event that tells of it. Nothing delivers that but the caller.
impl PaddleState {
    /// Later ones sort later, as Paddle's do.
    fn new_id(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}_{:026}", self.serial)
    }

    /// Oldest first.
    pub fn all(&self, list: &str) -> impl DoubleEndedIterator<Item = &Value> {
        self.objects.get(list).into_iter().flat_map(BTreeMap::values)
    }

    pub fn put(&mut self, list: &str, object: Value) {
        let id = object["id"].as_str().or(object["event_id"].as_str()).unwrap_or_default().to_owned();
        self.objects.entry(list.into()).or_default().insert(id, object);
    }

    /// Makes `object` the API's state. Its list follows from the event's type.
    pub fn event(&mut self, kind: &str, object: Value, at: Time) -> Value {
        self.put(&format!("{}s", kind.split('.').next().unwrap_or_default()), object.clone());
        let event =
            json!({"event_id": self.new_id("evt"), "event_type": kind, "occurred_at": stamp(at), "data": object});
        self.put("events", event.clone());
        event
    }

    /// Two changes never have the same `updated_at`, even on a clock that stands still.
    pub fn change(&mut self, subscription: &Subscription, at: Time) -> Value {
        let before = self.subscriptions.get(&subscription.id);
        let micros = before.map_or(0, |(_, last)| last + 1).max(at.millis() * 1_000);
        let kind = match (before.map(|(before, _)| before.status.as_str()), subscription.status.as_str()) {
            (None, _) => "created",
            (Some(before), status) if before == status => "updated",
            (Some("paused"), "active") => "resumed",
            (_, "active") => "activated",
            (_, status) => status,
        };
        self.subscriptions.insert(subscription.id.clone(), (subscription.clone(), micros));
        self.event(&format!("subscription.{kind}"), subscription.object(micros), at)
    }

    /// A transaction that was paid at `at`.
    pub fn sell(&mut self, customer: &str, account: Option<&str>, lines: &[Line], at: Time) -> Value {
        let transaction = self.transaction(customer, account, lines, at);
        self.event("transaction.completed", transaction, at)
    }

    fn transaction(&mut self, customer: &str, account: Option<&str>, lines: &[Line], at: Time) -> Value {
        let lines = Vec::from_iter(lines.iter().map(|line| (self.new_id("txnitm"), line)));
        objects::transaction(&self.new_id("txn"), customer, account, &lines, at)
    }

    /// `amounts` has one for each of the transaction's first lines, and 0 leaves a line out.
    pub fn adjust(&mut self, transaction: &Value, action: &str, status: &str, amounts: &[i64], at: Time) -> Value {
        let mut adjustment = objects::adjustment(&self.new_id("adj"), transaction, amounts, at);
        (adjustment["action"], adjustment["status"]) = (action.into(), status.into());
        for item in adjustment["items"].as_array_mut().into_iter().flatten() {
            if self.faults.has(Departure::RenamesLines) {
                item["item_id"] = self.new_id("txnitm").into();
            }
        }
        self.event("adjustment.created", adjustment, at)
    }

    /// Approves, rejects or reverses one.
    pub fn decide(&mut self, adjustment: &Value, status: &str, at: Time) -> Value {
        let mut adjustment = adjustment.clone();
        (adjustment["status"], adjustment["updated_at"]) = (status.into(), stamp(at).into());
        self.event("adjustment.updated", adjustment, at)
    }
}
