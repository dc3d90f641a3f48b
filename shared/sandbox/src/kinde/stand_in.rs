//! Kinde as `tallyhold dev` uses it.

use axum::Router;
use axum::http::HeaderMap;
use serde_json::{Value, json};
use tallyhold_providers::kinde::NAME;
use tallyhold_rules::Catalog;
use tallyhold_rules::cycle::Schedule;
use tallyhold_runtime::Error;

use super::{CLIENT_SECRET, FakeKinde};
use crate::stand_ins::Access;
use crate::triggers::Kind;
use crate::{Signed, StandIn, Trigger};

pub(crate) const ACCESS: Access = Access {
    provider: NAME,
    section: r#"
        url = "{stand-ins}/kinde"
        client_id = "stand-in"
        client_secret = "KINDE_CLIENT_SECRET"
    "#,
    secrets: &[("KINDE_CLIENT_SECRET", CLIENT_SECRET)],
    customer_prefix: "customer",
};

impl Signed {
    pub fn by_kinde(body: String) -> Signed {
        Signed { provider: NAME, headers: HeaderMap::new(), body }
    }
}

impl StandIn for FakeKinde {
    fn router(&self) -> Router {
        self.router()
    }

    fn add_prices(&self, catalog: &Catalog) {
        self.offer_plans(catalog);
    }

    fn trigger(&self, trigger: &Trigger, customer: &str, catalog: &Catalog) -> Result<Signed, Error> {
        Ok(Signed::by_kinde(self.sign(&self.event_for(trigger, customer, catalog)?)))
    }

    fn take_webhooks(&self) -> Vec<Signed> {
        self.take_unsent().into_iter().map(Signed::by_kinde).collect()
    }

    fn saved(&self) -> serde_json::Result<Value> {
        serde_json::to_value(&*self.state())
    }

    fn restore(&self, saved: Value) -> serde_json::Result<()> {
        serde_json::from_value(saved).map(|state| *self.state() = state)
    }
}

impl FakeKinde {
    fn event_for(&self, trigger: &Trigger, customer: &str, catalog: &Catalog) -> Result<Value, Error> {
        let now = self.clock.now();
        let event = |kind, data| self.event(kind, customer, trigger.account.as_str(), data, now);
        match trigger.event {
            Kind::Subscription => {
                let (plan, key) = trigger.plan_at(NAME, catalog)?;
                let codes = catalog.limit_source().into_iter().flat_map(|terms| &terms.limits);
                let limits = codes.map(|(feature, code)| {
                    (code.clone(), catalog.plans[plan].limits.get(feature).copied().unwrap_or_default().finite())
                });
                let metered = catalog.meters().into_iter().filter(|it| it.provider == NAME).map(|it| (it.name, None));
                self.state().plans.insert(key.clone(), metered.chain(limits).collect());
                let known = self
                    .state()
                    .agreements
                    .iter()
                    .find(|it| it.customer == customer && it.ended_at.is_none())
                    .map(|it| it.schedule);
                self.agree(customer, key, known.unwrap_or(Schedule::monthly(now.floor(1_000))));
                Ok(event("plan_changed", json!({"plan": {"key": key}})))
            }
            Kind::Cancel => {
                self.cancel(customer);
                Ok(event("agreement_cancelled", Value::Null))
            }
            Kind::PaymentFailed => Ok(event("payment_failed", Value::Null)),
            Kind::Payment => Ok(event("payment_succeeded", Value::Null)),
            Kind::Addon | Kind::Pack | Kind::Refund => Err(Error::invalid("provider: Kinde sells only plans")),
        }
    }
}
