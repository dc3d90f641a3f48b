//! Paddle as `tallyhold dev` uses it.

use axum::Router;
use serde_json::Value;
use tallyhold_providers::paddle::NAME;
use tallyhold_rules::catalog::Role;
use tallyhold_rules::{Catalog, Time};
use tallyhold_runtime::Error;

use super::objects::{amount, line_totals};
use super::{API_KEY, FakePaddle, Line, PaddleState, Subscription, WEBHOOK_SECRET};
use crate::stand_ins::Access;
use crate::triggers::Kind;
use crate::{Signed, StandIn, Trigger};

pub(crate) const ACCESS: Access = Access {
    provider: NAME,
    section: r#"
        webhook_secrets = ["PADDLE_WEBHOOK_SECRET"]
        api_key = "PADDLE_API_KEY"
        api_url = "{stand-ins}/paddle"
    "#,
    secrets: &[("PADDLE_WEBHOOK_SECRET", WEBHOOK_SECRET), ("PADDLE_API_KEY", API_KEY)],
    customer_prefix: "ctm",
};

impl StandIn for FakePaddle {
    fn router(&self) -> Router {
        self.router()
    }

    fn add_prices(&self, catalog: &Catalog) {
        let subscribed =
            catalog.plans.values().map(|it| &it.sold_as).chain(catalog.addons.values().map(|it| &it.sold_as));
        let seats = catalog.plans.values().flat_map(|it| &it.seat_prices);
        let recurring =
            subscribed.filter_map(|it| it.get(&NAME)).flatten().chain(seats).map(|name| Line::monthly(name, 1));
        let packs = catalog.packs.values().filter_map(|it| it.sold_as.get(&NAME)).flatten();
        for line in recurring.chain(packs.map(|name| Line::once(name, 1))) {
            self.state().put("prices", line.price());
        }
    }

    fn trigger(&self, trigger: &Trigger, customer: &str, catalog: &Catalog) -> Result<Signed, Error> {
        let event = self.state().event_for(trigger, customer, catalog, self.clock.now())?;
        Ok(self.delivery(&event))
    }

    fn take_webhooks(&self) -> Vec<Signed> {
        let mut events = std::mem::take(&mut self.state().unsent);
        events.retain(|event| self.state().faults.delivers(event));
        events.iter().map(|event| self.delivery(event)).collect()
    }

    fn saved(&self) -> serde_json::Result<Value> {
        serde_json::to_value(&*self.state())
    }

    fn restore(&self, saved: Value) -> serde_json::Result<()> {
        serde_json::from_value(saved).map(|state| *self.state() = state)
    }
}

impl PaddleState {
    /// A customer has one live subscription, with its plan and its add-ons.
    fn event_for(&mut self, trigger: &Trigger, customer: &str, catalog: &Catalog, now: Time) -> Result<Value, Error> {
        let (account, quantity) = (Some(trigger.account.as_str()), trigger.quantity());
        let mut all = self.subscriptions.values().map(|(subscription, _)| subscription);
        let live = all.rfind(|it| it.customer == customer && it.status != "canceled").cloned();
        let mut items = live.as_ref().map(|it| it.items.clone()).unwrap_or_default();
        let role = |line: &Line| catalog.role_of(NAME, [line.name.as_str()]);
        let status = match trigger.event {
            Kind::Pack => {
                return Ok(self.sell(
                    customer,
                    account,
                    &[Line::once(trigger.pack_at(NAME, catalog)?.1, quantity)],
                    now,
                ));
            }
            Kind::Refund => return self.refund(trigger, customer, now),
            Kind::Subscription => {
                let (plan, price) = trigger.plan_at(NAME, catalog)?;
                items.retain(|line| matches!(role(line), Some(Role::Addon(_))));
                match catalog.plans[plan].seat_prices.first().filter(|seat| *seat != price) {
                    Some(seat) => items.extend([Line::monthly(price, 1), Line::monthly(seat, quantity)]),
                    None => items.push(Line::monthly(price, quantity)),
                }
                "active"
            }
            Kind::Addon => {
                let (addon, price) = trigger.addon_at(NAME, catalog)?;
                items.retain(|line| role(line) != Some(Role::Addon(addon)));
                // Paddle has no subscription without items.
                let is_all_there_was = quantity == 0 && items.is_empty();
                items.extend((quantity > 0 || is_all_there_was).then(|| Line::monthly(price, quantity.max(1))));
                if is_all_there_was { "canceled" } else { live.as_ref().map_or("active", |it| &it.status) }
            }
            _ if live.is_none() => return Err(trigger.lacks_subscription(NAME)),
            Kind::Cancel => "canceled",
            Kind::PaymentFailed => "past_due",
            Kind::Payment => "active",
        };
        let before = live.clone().unwrap_or_else(|| Subscription::new(&self.new_id("sub"), customer, account, "", now));
        Ok(self.change(&Subscription { items, ..before.with_status(status) }, now))
    }

    /// An adjustment has its own amount, and the trigger says how much is refunded in all.
    fn refund(&mut self, trigger: &Trigger, customer: &str, now: Time) -> Result<Value, Error> {
        let paid = self.all("transactions").rfind(|it| it["customer_id"] == customer).cloned();
        let paid = paid.ok_or_else(|| trigger.lacks_pack())?;
        let earlier = self.all("adjustments").filter(|it| it["transaction_id"] == paid["id"]);
        let refunded: i64 = earlier.map(|it| amount(&it["totals"])).sum();
        match line_totals(&paid)[0] / 100 * trigger.percent()? - refunded {
            ..=0 => Err(Error::invalid("percent: that much of the pack is refunded already")),
            more => Ok(self.adjust(&paid, "refund", "approved", &[more], now)),
        }
    }
}
