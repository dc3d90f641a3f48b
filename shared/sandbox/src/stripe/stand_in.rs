//! Stripe as `tallyhold dev` uses it.

use axum::Router;
use serde_json::{Value, json};
use tallyhold_providers::stripe::{NAME, SIGNATURE};
use tallyhold_rules::{Catalog, Time};
use tallyhold_runtime::Error;

use super::{API_KEY, Card, Charge, FakeStripe, Price, Subscription, WEBHOOK_SECRET, pack_session};
use crate::stand_ins::Access;
use crate::triggers::Kind;
use crate::{Signed, StandIn, Trigger};

pub(crate) const ACCESS: Access = Access {
    provider: NAME,
    section: r#"
        livemode = false
        webhook_secrets = ["STRIPE_WEBHOOK_SECRET"]
        api_key = "STRIPE_API_KEY"
        api_url = "{stand-ins}/stripe"
    "#,
    secrets: &[("STRIPE_WEBHOOK_SECRET", WEBHOOK_SECRET), ("STRIPE_API_KEY", API_KEY)],
    customer_prefix: "cus",
};

impl Signed {
    pub fn by_stripe(delivery: (String, String)) -> Signed {
        Signed::with_header(NAME, &SIGNATURE, delivery)
    }
}

impl StandIn for FakeStripe {
    fn router(&self) -> Router {
        self.router()
    }

    fn add_prices(&self, catalog: &Catalog) {
        self.add_prices(catalog);
    }

    fn trigger(&self, trigger: &Trigger, customer: &str, catalog: &Catalog) -> Result<Signed, Error> {
        Ok(Signed::by_stripe(self.sign(&self.event_for(trigger, customer.into(), catalog)?)))
    }

    fn take_webhooks(&self) -> Vec<Signed> {
        let mut events = std::mem::take(&mut self.state().unsent);
        events.retain(|event| self.state().faults.delivers(event));
        events.iter().map(|event| Signed::by_stripe(self.sign(event))).collect()
    }

    fn saved(&self) -> serde_json::Result<Value> {
        serde_json::to_value(&*self.state())
    }

    fn restore(&self, saved: Value) -> serde_json::Result<()> {
        serde_json::from_value(saved).map(|state| *self.state() = state)
    }
}

impl FakeStripe {
    /// The live subscription that has the account's plan, or the one that has this add-on.
    fn live_subscription(&self, trigger: &Trigger, addon: Option<&String>) -> Option<Value> {
        let is_it = |it: &&Value| {
            it["metadata"]["tallyhold_account"] == trigger.account.as_str()
                && it["status"] != "canceled"
                && it["metadata"]["addon"].as_str() == addon.map(String::as_str)
        };
        self.state().subscriptions.values().find(is_it).cloned()
    }

    fn event_for(&self, trigger: &Trigger, customer: String, catalog: &Catalog) -> Result<Value, Error> {
        let (account, serial, now) = (trigger.account.as_str(), self.state().events.len(), self.clock.now());
        let subscription = |live: &Option<Value>, price: &str| {
            let id = live.as_ref().and_then(|it| it["id"].as_str()).map_or(format!("sub_{serial}"), str::to_owned);
            let anchor =
                live.as_ref().and_then(|it| Time::from_seconds(it["billing_cycle_anchor"].as_i64()?)).unwrap_or(now);
            Subscription::new(&id, &customer, Some(account), price, anchor)
        };
        self.state().cards.entry(customer.clone()).or_insert(Card::Pays);
        match trigger.event {
            Kind::Subscription => {
                let ((plan, price), routes) = (trigger.plan_at(NAME, catalog)?, catalog.meters());
                let meters = routes.iter().filter(|it| it.provider == NAME).map(|it| it.name.as_str());
                let mut subscription = subscription(&self.live_subscription(trigger, None), price).with_meters(meters);
                match catalog.plans[plan].seat_prices.first().filter(|seat| *seat != price) {
                    Some(seat) => subscription.prices.push(Price::licensed(seat, trigger.quantity())),
                    None => subscription.prices[0].quantity = Some(trigger.quantity()),
                }
                Ok(self.change(&subscription, now))
            }
            Kind::Addon => {
                let (addon, price) = trigger.addon_at(NAME, catalog)?;
                let mut subscription = subscription(&self.live_subscription(trigger, Some(addon)), price)
                    .with_status(if trigger.quantity() == 0 { "canceled" } else { "active" });
                subscription.prices[0].quantity = Some(trigger.quantity());
                let mut object = subscription.object(now);
                object["metadata"]["addon"] = addon.as_str().into();
                Ok(self.replace(object, now))
            }
            Kind::Cancel | Kind::PaymentFailed | Kind::Payment => {
                let mut live = self.live_subscription(trigger, None).ok_or_else(|| trigger.lacks_subscription(NAME))?;
                live["status"] = match trigger.event {
                    Kind::Cancel => "canceled",
                    Kind::PaymentFailed => "past_due",
                    _ => "active",
                }
                .into();
                live["ended_at"] = json!((trigger.event == Kind::Cancel).then(|| now.seconds()));
                Ok(self.replace(live, now))
            }
            Kind::Pack => {
                let pack =
                    catalog.packs.iter().find(|(name, _)| trigger.pack.as_ref().is_none_or(|wanted| wanted == *name));
                let (name, pack) = pack.ok_or_else(|| Error::invalid("pack: the catalog has no such pack"))?;
                let mut session = pack_session(&format!("cs_{serial:06}"), account, name);
                session["customer"] = customer.as_str().into();
                match pack.sold_as.get(&NAME).and_then(|prices| prices.first()) {
                    Some(price) => {
                        session["metadata"]["tallyhold_pack"] = Value::Null;
                        session = self.with_lines(session, &[(price, trigger.quantity())]);
                    }
                    None => session["metadata"]["tallyhold_quantity"] = trigger.quantity().to_string().into(),
                }
                let charge = Charge {
                    of: format!("cs_{serial:06}"),
                    customer: customer.clone(),
                    top_up: None,
                    quantity: trigger.quantity(),
                    at: now,
                };
                self.state().charges.push(charge);
                Ok(self.event("checkout.session.completed", session, now))
            }
            Kind::Refund => {
                let state = self.state();
                let is_own = |paid: &Value| paid["metadata"]["tallyhold_account"] == account;
                let charge = state
                    .charges
                    .iter()
                    .rfind(|it| state.sessions.get(&it.of).or(state.invoices.get(&it.of)).is_some_and(is_own));
                let paid = charge.ok_or_else(|| trigger.lacks_pack())?.of.clone();
                drop(state);
                let refunded = 100 * trigger.percent()?;
                let charge = json!({"id": "ch_1", "payment_intent": format!("pi_{paid}"), "amount": 10_000, "amount_refunded": refunded});
                Ok(self.event("charge.refunded", charge, now))
            }
        }
    }
}
