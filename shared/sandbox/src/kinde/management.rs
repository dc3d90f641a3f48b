//! The calls that only `tallyhold verify` makes, and the webhooks of a plan change.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tallyhold_providers::kinde::NAME;
use tallyhold_rules::{Catalog, Time};

use super::server::{Answer, error};
use super::{Agreement, FakeKinde, KindeState};
use crate::provider_faults::Departure;

const EVENT_TYPES: [&str; 7] = [
    "plan_assigned",
    "plan_changed",
    "agreement_created",
    "agreement_cancelled",
    "payment_succeeded",
    "payment_failed",
    "invoice_overdue",
];

/// An event that a call has caused: its kind, its customer and its own data.
pub(super) type Unsent = (&'static str, String, Value);

impl FakeKinde {
    /// Lets a customer be moved to any of the catalog's plans, each with its limits and meters.
    pub fn offer_plans(&self, catalog: &Catalog) {
        for plan in catalog.plans.values() {
            let codes = catalog.limit_source().into_iter().flat_map(|terms| &terms.limits);
            let limits = codes
                .map(|(feature, code)| (code.clone(), plan.limits.get(feature).copied().unwrap_or_default().finite()));
            let metered = catalog.meters().into_iter().filter(|it| it.provider == NAME).map(|it| (it.name, None));
            let features = BTreeMap::from_iter(metered.chain(limits));
            let keys = plan.sold_as.get(&NAME).into_iter().flatten();
            self.state().offered.extend(keys.map(|key| (key.clone(), features.clone())));
        }
    }

    /// The bodies of the webhooks that calls have caused since the last time.
    pub(super) fn take_unsent(&self) -> Vec<String> {
        let (unsent, faults) = {
            let mut state = self.state();
            (std::mem::take(&mut state.unsent), state.faults.clone())
        };
        let sign = |(kind, customer, data): Unsent| {
            let user = customer.trim_start_matches("customer_");
            let mut claims = self.event(kind, &customer, user, data, self.clock.now());
            let fields = std::mem::take(claims["data"].as_object_mut()?);
            claims["data"] = fields.into_iter().map(|(name, value)| (faults.name_of(&name), value)).collect();
            faults.delivers(&claims).then(|| self.sign(&claims))
        };
        unsent.into_iter().filter_map(sign).collect()
    }
}

impl KindeState {
    pub(super) fn environment(&self) -> Answer {
        (200, json!({"code": "OK", "environment": {"is_live": self.is_live, "is_default": false}}))
    }

    pub(super) fn event_types(&self) -> Answer {
        let data = json!({"properties": {self.faults.name_of("customer_id"): {"type": "string"}}});
        let listed = EVENT_TYPES
            .map(|kind| json!({"code": format!("customer.{kind}"), "schema": {"properties": {"data": data}}}));
        (200, json!({"code": "OK", "event_types": listed}))
    }

    /// Ends the customer's agreement and makes another. The reply does not name it.
    pub(super) fn change_plan(&mut self, body: &Value, now: Time) -> Answer {
        let (customer, plan) = (body["customer_id"].as_str(), body["plan_code"].as_str().unwrap_or_default());
        let id = format!("agreement_{}", self.agreements.len() + 1);
        let old = self.agreements.iter_mut().rfind(|it| Some(it.customer.as_str()) == customer);
        let Some((old, features)) = old.zip(self.offered.get(plan)) else { return error(400, "INVALID_REQUEST") };
        if !self.faults.has(Departure::KeepsOldAgreements) {
            old.ended_at.get_or_insert(now);
        }
        let totals = if self.faults.has(Departure::CarriesTotalsOver) { old.totals.clone() } else { BTreeMap::new() };
        let new = Agreement { id: id.clone(), plan: plan.into(), ended_at: None, totals, ..old.clone() };
        let events = [
            ("plan_changed", json!({"plan": {"key": plan}})),
            ("agreement_created", json!({"agreement_id": id, "plan": {"key": plan}})),
            ("agreement_cancelled", json!({"agreement_id": old.id})),
        ];
        self.unsent.extend(events.map(|(kind, data)| (kind, new.customer.clone(), data)));
        self.plans.entry(plan.into()).or_insert_with(|| features.clone());
        self.agreements.push(new);
        (200, json!({"code": "OK", "message": "Success"}))
    }
}
