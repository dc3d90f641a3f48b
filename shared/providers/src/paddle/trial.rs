//! A customer in a Paddle sandbox, for `tallyhold verify`. Only a browser can pay there, so it is sent an invoice,
//! which starts the subscription, and which Paddle completes once it is credited in full.

use async_trait::async_trait;
use serde_json::{Value, json};
use tallyhold_rules::Key;
use tallyhold_rules::billing::{Checkout, Sale};
use tallyhold_rules::catalog::{MeterRoute, SoldAs};
use tallyhold_rules::time::HOUR;
use tallyhold_runtime::{Error, ProviderError};

use super::api::Environment;
use super::setup::found;
use super::{NAME, Paddle, events};
use crate::call::{Body, segment};
use crate::catalog_fit::{Kind, sold};
use crate::trial::{Finding, Findings, Mode, Shopper, Stop, TestMode, Trial, Verdict, require};
use crate::{Directory, Listed, fields};

#[async_trait]
impl TestMode for Paddle {
    fn secret_names(&self) -> Vec<&str> {
        self.settings.api_key.iter().map(|name| name.as_str()).collect()
    }

    async fn mode(&self) -> Result<Mode, Error> {
        let Ok(name) = self.api_key() else {
            return Ok(Mode::Unknown("add providers.paddle.api_key to the catalog, or buy and refund by hand"));
        };
        Ok(match self.api().await?.environment().map_err(Error::invalid)? {
            Environment::Sandbox => Mode::Test,
            Environment::Live => Mode::Live(format!("{} is not a sandbox key", name.as_str())),
        })
    }

    fn shopper(&self, trial: Trial) -> Result<Box<dyn Shopper + '_>, Error> {
        if trial.customer.is_some() {
            return Err(Error::invalid("--customer: Paddle needs none, since verify makes its own"));
        }
        Ok(Box::new(PaddleShopper { paddle: self, trial, customer: None, invoice: None, has_pack: false }))
    }
}

struct PaddleShopper<'a> {
    paddle: &'a Paddle,
    trial: Trial,
    customer: Option<Key>,
    invoice: Option<Key>,
    /// Whether the invoice buys a pack.
    has_pack: bool,
}

impl PaddleShopper<'_> {
    fn customer(&self) -> &Key {
        self.customer.as_ref().expect("it signs up first")
    }

    async fn post(&self, path: &str, body: Value) -> Result<Key, Stop> {
        let made = self.paddle.api().await?.send(path, Body::Json(body)).await?;
        Ok(fields::id(&made["id"]).ok_or_else(|| ProviderError::unexpected("it has no id"))?)
    }

    /// The least that can be bought of the first price that fits.
    async fn item(&self, sold_as: &SoldAs, kind: Kind) -> Result<Option<Value>, Stop> {
        for name in sold(sold_as, NAME) {
            let prices = self.paddle.api().await?.prices_named(name).await?;
            if let Some(price) = prices.iter().find(|price| found(price).is_active && kind.fits(&found(price))) {
                let quantity = fields::whole(&price["quantity"]["minimum"]).unwrap_or(1);
                return Ok(Some(json!({"price_id": price["id"], "quantity": quantity})));
            }
        }
        Ok(None)
    }

    async fn invoice(&self) -> Result<Value, Stop> {
        let id = self.invoice.as_ref().expect("it subscribes first");
        Ok(self.paddle.api().await?.get(&format!("/transactions/{}", segment(id))).await?)
    }

    async fn credit_invoice(&self) -> Finding {
        let credit =
            json!({"action": "credit", "type": "full", "transaction_id": self.invoice, "reason": "tallyhold verify"});
        self.post("/adjustments", credit).await?;
        let completed = self.trial.patience.until(|| async {
            let status = self.invoice().await?["status"].take();
            require(status == "completed", Stop::NotYet, format!("the credited invoice is {status}"))
        });
        // Only this trial rests on that.
        completed.await.map(|()| "Paddle completes it".into()).map_err(|stop| Stop::Skipped(stop.why()))
    }

    async fn probe_event_list(&self) -> Finding {
        let listed = self.trial.patience.until(|| async {
            let page = self.paddle.events(self.paddle.outside.runtime.now() - HOUR, None).await?.objects;
            let has_own = page.iter().any(|it| it.payload.contains(self.customer().as_str()));
            require(
                has_own,
                Stop::NotYet,
                "the newest events have none of the customer's, so a back-fill would miss them",
            )
        });
        listed.await.map(|()| "the back-fill finds the customer's events".into())
    }

    /// A refund finds its pack only by the id of its line.
    fn probe_lines(&self, payloads: &[Value]) -> Finding {
        require(
            self.has_pack,
            Stop::Skipped,
            "it takes a pack with a one-time price, and the credited invoice; buy one by hand",
        )?;
        let sale = |payload| events::sale(payload, &self.paddle.settings, &self.trial.catalog).ok();
        let sales: Vec<Sale> = payloads.iter().filter_map(sale).collect();
        let line_of = |purchase: &Checkout| purchase.order.as_ref().ok()?.intent.clone();
        let line = sales.iter().flat_map(|it| &it.purchases).find_map(line_of);
        let no_pack = "no transaction.completed with the pack has reached the stack; check the webhook's events";
        let line = line.ok_or_else(|| Stop::Failed(no_pack.into()))?;
        let is_named = sales.iter().flat_map(|it| &it.returns).any(|(named, _)| *named == line);
        require(is_named, Stop::Failed, "no adjustment names the pack's line, so a refund would leave its credits")?;
        Ok("the invoice buys a pack, and the credit names its line".into())
    }
}

#[async_trait]
impl Shopper for PaddleShopper<'_> {
    async fn sign_up(&mut self) -> Result<Key, Stop> {
        let account = &self.trial.account;
        let id = self.post("/customers", json!({"email": format!("{account}@example.com"), "name": account})).await?;
        Ok(self.customer.insert(id).clone())
    }

    async fn subscribe(&mut self) -> Result<(), Stop> {
        let (catalog, plan) = (self.trial.catalog.clone(), &self.trial.plan);
        let item = self.item(&catalog.plans[plan].sold_as, Kind::Recurring).await?;
        let mut items =
            vec![item.ok_or_else(|| Stop::Failed(format!("Paddle has no active recurring price of {plan}")))?];
        if let Some(pack) = catalog.packs.values().find(|it| !sold(&it.sold_as, NAME).is_empty()) {
            items.extend(self.item(&pack.sold_as, Kind::OneTime).await?);
        }
        // An invoice needs a whole address.
        let address = json!({
            "country_code": "US", "region": "CA", "city": "San Francisco", "postal_code": "94103", "first_line": "1 Test St",
        });
        let address = self.post(&format!("/customers/{}/addresses", segment(self.customer())), address).await?;
        let mut invoice = json!({
            "customer_id": self.customer(), "address_id": address, "items": items, "collection_mode": "manual",
            "status": "billed", "billing_details": {"payment_terms": {"interval": "day", "frequency": 1}},
        });
        self.paddle.settings.name_account(&mut invoice, &self.trial.account);
        (self.invoice, self.has_pack) = (Some(self.post("/transactions", invoice).await?), items.len() > 1);
        Ok(())
    }

    async fn meter_total(&self, _: &MeterRoute) -> Result<i64, Stop> {
        Err(Stop::Skipped("Paddle has no meter".into()))
    }

    async fn probe(&mut self, findings: &mut Findings) {
        self.has_pack &= findings.note("credited invoice", self.credit_invoice().await) == Verdict::Ok;
        findings.note("event list", self.probe_event_list().await);
    }

    async fn cancel(&mut self) -> Result<(), Stop> {
        let Some(customer) = &self.customer else { return Ok(()) };
        for Listed { id, object, .. } in self.paddle.subscriptions(Some(customer), None).await?.objects {
            if object["status"] != "canceled" {
                self.post(&format!("/subscriptions/{}/cancel", segment(id)), json!({"effective_from": "immediately"}))
                    .await?;
            }
        }
        Ok(())
    }

    fn probe_payloads(&self, payloads: &[Value], findings: &mut Findings) {
        if self.invoice.is_some() {
            findings.note("pack", self.probe_lines(payloads));
        }
    }

    fn by_hand(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("paying in a checkout", "it takes a browser: pay for a plan and a pack there, and look at the account"),
            ("refund", "refund that pack; its credits should go once the sandbox approves it, within 10 minutes"),
            ("renewal", "use a daily price for a day; the account's cycle should end when Paddle's period does"),
        ]
    }

    /// Paddle deletes nothing.
    async fn clean_up(&mut self) -> Result<Option<String>, Stop> {
        let Some(customer) = &self.customer else { return Ok(None) };
        let api = self.paddle.api().await?;
        if let Some(id) = &self.invoice
            && self.invoice().await?["status"] == "billed"
        {
            api.send(&format!("/transactions/{}", segment(id)), Body::Patch(json!({"status": "canceled"}))).await?;
        }
        api.send(&format!("/customers/{}", segment(customer)), Body::Patch(json!({"status": "archived"}))).await?;
        Ok(Some("its customer is archived".into()))
    }
}
