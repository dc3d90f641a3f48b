//! A stand-in Kinde: it signs webhook tokens, and serves the API that the adapter uses.

mod management;
mod server;
mod signing;
mod stand_in;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use chrono::{FixedOffset, SecondsFormat};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use signing::{sign_with, sign_with_header};
pub(crate) use stand_in::ACCESS;
use tallyhold_rules::Time;
use tallyhold_rules::cycle::Schedule;
use tallyhold_rules::time::Span;
use tallyhold_runtime::Clock;

use crate::lock;
use crate::provider_faults::{Departure, ProviderFaults};

pub const CLIENT_ID: &str = "stand-in";
pub const CLIENT_SECRET: &str = "stand-in-client-secret";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agreement {
    pub id: String,
    pub customer: String,
    pub plan: String,
    pub schedule: Schedule,
    pub ended_at: Option<Time>,
    /// By period start, then feature code.
    pub totals: BTreeMap<Time, BTreeMap<String, i64>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct KindeState {
    /// Each kind of request that it has had: the route, and the name of a field.
    #[serde(default)]
    requests: std::collections::BTreeSet<(String, String)>,
    /// Each plan's limits by feature code; `None` is unlimited.
    pub plans: BTreeMap<String, BTreeMap<String, Option<i64>>>,
    pub agreements: Vec<Agreement>,
    pub tokens_issued: u32,
    /// Tokens up to this number are refused.
    pub tokens_revoked: u32,
    /// Scopes that the application has not been granted.
    pub withheld_scopes: Vec<String>,
    /// Whether the second signing key is published beside the first.
    pub has_second_key: bool,
    events: u32,
    /// Feature codes that say their total is for life.
    #[serde(skip)]
    pub never_expiring: Vec<String>,
    /// The plans that a customer can be moved to, like `plans`.
    #[serde(skip)]
    offered: BTreeMap<String, BTreeMap<String, Option<i64>>>,
    #[serde(skip)]
    unsent: Vec<management::Unsent>,
    #[serde(skip)]
    pub is_live: bool,
    #[serde(skip)]
    pub lacks_meter_reads: bool,
    #[serde(skip)]
    pub shows_no_periods: bool,
    #[serde(skip)]
    pub faults: ProviderFaults,
    /// The method and path of each call.
    #[serde(skip)]
    pub calls: Vec<String>,
}

#[derive(Clone)]
pub struct FakeKinde {
    state: Arc<Mutex<KindeState>>,
    clock: Arc<dyn Clock>,
}

impl FakeKinde {
    pub fn new(clock: Arc<dyn Clock>) -> FakeKinde {
        FakeKinde { state: Arc::default(), clock }
    }

    pub fn state(&self) -> MutexGuard<'_, KindeState> {
        lock(&self.state)
    }

    /// Ends the customer's agreements and makes a new one, whose id it returns.
    pub fn agree(&self, customer: &str, plan: &str, schedule: Schedule) -> String {
        self.cancel(customer);
        let agreements = &mut self.state().agreements;
        let id = format!("agreement_{}", agreements.len() + 1);
        agreements.push(Agreement {
            id: id.clone(),
            customer: customer.into(),
            plan: plan.into(),
            schedule,
            ended_at: None,
            totals: BTreeMap::new(),
        });
        id
    }

    pub fn cancel(&self, customer: &str) {
        for agreement in self.state().agreements.iter_mut().filter(|it| it.customer == customer) {
            agreement.ended_at.get_or_insert(self.clock.now());
        }
    }

    /// The claims of a `customer.<kind>` event about a user. `data` adds to its data.
    pub fn event(&self, kind: &str, customer: &str, user: &str, data: Value, at: Time) -> Value {
        let mut all = json!({"customer_id": customer, "customer_type": "user", "user_id": user});
        for (name, value) in data.as_object().into_iter().flatten() {
            all[name] = value.clone();
        }
        let sydney = |time: Time| {
            time.utc()
                .with_timezone(&FixedOffset::east_opt(11 * 3_600).expect("it is under a day"))
                .to_rfc3339_opts(SecondsFormat::Micros, false)
        };
        let mut state = self.state();
        state.events += 1;
        let id = format!("event_{:08x}", state.events.wrapping_mul(2_654_435_761));
        json!({"type": format!("customer.{kind}"), "event_id": id, "source": "admin", "timestamp": sydney(self.clock.now()), "event_timestamp": sydney(at), "data": all})
    }

    /// The body of one delivery.
    pub fn sign(&self, claims: &Value) -> String {
        sign_with(0, claims)
    }

    /// The total of the period that holds `at`.
    pub fn meter_total(&self, agreement: &str, feature_code: &str, at: Time) -> i64 {
        let state = self.state();
        let found = state.agreements.iter().find(|it| it.id == agreement);
        found.and_then(|it| it.totals.get(&it.schedule.span_at(at).start)?.get(feature_code).copied()).unwrap_or(0)
    }

    /// A write by something other than Tallyhold.
    pub fn write_meter(&self, agreement: &str, feature_code: &str, total: i64) {
        self.state().set_total(agreement, feature_code, total, self.clock.now());
    }
}

impl KindeState {
    fn period(&self, agreement: &Agreement, now: Time) -> Span {
        agreement.schedule.span_at((now - self.faults.lag_ms).max(agreement.schedule.anchor.min(now)))
    }

    /// It lands in whichever period is current on arrival.
    fn set_total(&mut self, agreement: &str, feature_code: &str, total: i64, now: Time) -> Option<()> {
        let index = self.agreements.iter().position(|it| it.id == agreement && it.ended_at.is_none())?;
        let start = self.period(&self.agreements[index], now).start;
        let held = self.agreements[index].totals.entry(start).or_default().entry(feature_code.into()).or_default();
        *held = match total {
            _ if self.faults.has(Departure::AddsTotals) => *held + total,
            _ if self.faults.has(Departure::NeverLowersTotals) => total.max(*held),
            _ => total,
        };
        Some(())
    }
}
