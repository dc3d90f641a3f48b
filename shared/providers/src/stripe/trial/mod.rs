//! A customer in a Stripe sandbox, for `tallyhold verify`.

mod buying;
mod probes;

use async_trait::async_trait;
use secrecy::ExposeSecret;
use serde_json::Value;
use tallyhold_rules::catalog::MeterRoute;
use tallyhold_rules::time::{HOUR, MINUTE, Span};
use tallyhold_rules::{Key, Time};
use tallyhold_runtime::{Error, ProviderError};

use super::api::Form;
use super::{Stripe, hosted_pages, subscription};
use crate::call::segment;
use crate::trial::{Buyer, Findings, Mode, Shopper, Stop, TestCard, TestMode, Trial};
use crate::{Offer, Provider, Purchasing, fields};

#[async_trait]
impl TestMode for Stripe {
    fn secret_names(&self) -> Vec<&str> {
        self.settings.api_key.iter().map(|name| name.as_str()).collect()
    }

    async fn mode(&self) -> Result<Mode, Error> {
        if self.settings.livemode {
            return Ok(Mode::Live("the catalog has providers.stripe.livemode = true".into()));
        }
        let Ok(name) = self.api_key() else {
            return Ok(Mode::Unknown("add providers.stripe.api_key to the catalog, or buy and refund by hand"));
        };
        match self.outside.secret(name).await?.expose_secret().split('_').nth(1) {
            Some("test") => Ok(Mode::Test),
            Some("live") => Ok(Mode::Live(format!("{} is a live key", name.as_str()))),
            _ => Err(Error::invalid(format!("{} does not start with sk_test_ or rk_test_", name.as_str()))),
        }
    }

    fn shopper(&self, trial: Trial) -> Result<Box<dyn Shopper + '_>, Error> {
        if trial.customer.is_some() {
            return Err(Error::invalid("--customer: Stripe needs none, since verify makes its own"));
        }
        Ok(Box::new(StripeShopper { stripe: self, trial, customers: Vec::new(), card: None, invoice: None }))
    }
}

#[derive(Clone)]
struct Customer {
    id: Key,
    /// By Stripe's clock, which this machine's may differ from.
    created: Time,
}

struct StripeShopper<'a> {
    stripe: &'a Stripe,
    trial: Trial,
    /// All that it made. The first is the account's.
    customers: Vec<Customer>,
    card: Option<Key>,
    /// Of the latest purchase.
    invoice: Option<Key>,
}

fn id_in(object: &Value) -> Result<Key, Stop> {
    Ok(fields::id(&object["id"]).ok_or_else(|| ProviderError::unexpected("it has no id"))?)
}

impl StripeShopper<'_> {
    fn customer(&self) -> &Customer {
        self.customers.first().expect("it signs up first")
    }

    async fn post(&self, path: &str, form: &Form) -> Result<Value, Error> {
        Ok(self.stripe.api().await?.create(path, form, self.stripe.outside.runtime.new_request_id()).await?)
    }

    /// The first page of the account's customer's `resource`.
    async fn own(&self, resource: &str, status: Option<&str>) -> Result<Vec<Value>, Error> {
        let mut query = vec![("customer", self.customer().id.as_str())];
        query.extend(status.map(|status| ("status", status)));
        Ok(self.stripe.api().await?.list(&format!("/v1/{resource}"), &query, None).await?.objects)
    }

    /// For something of the account's, named as Checkout would name it.
    fn form(&self) -> Form {
        let mut form = Form::default();
        form.set("customer", &self.customer().id);
        for key in self.stripe.settings.account_keys() {
            form.set(format!("metadata[{key}]"), &self.trial.account);
        }
        form
    }

    async fn new_customer(&mut self) -> Result<Customer, Stop> {
        let mut form = Form::default();
        // Stripe Tax refuses a customer that it cannot place.
        form.set("description", &self.trial.account).set("address[country]", "US").set("address[postal_code]", "94103");
        let made = self.post("/v1/customers", &form).await?;
        let created = subscription::time(&made["created"]).unwrap_or(self.stripe.outside.runtime.now());
        let customer = Customer { id: id_in(&made)?, created };
        self.customers.push(customer.clone());
        Ok(customer)
    }

    async fn expire_sessions(&self) -> Result<(), Stop> {
        for session in self.own("checkout/sessions", Some("open")).await? {
            self.post(&format!("/v1/checkout/sessions/{}/expire", segment(&id_in(&session)?)), &Form::default())
                .await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Shopper for StripeShopper<'_> {
    async fn sign_up(&mut self) -> Result<Key, Stop> {
        let customer = self.new_customer().await?;
        self.save_card(TestCard::Pays).await.map(|()| customer.id)
    }

    /// With the lines that Checkout would have, since only a browser can finish a session.
    async fn subscribe(&mut self) -> Result<(), Stop> {
        let order = Purchasing {
            account: self.trial.account.clone(),
            offer: Offer::Plan(self.trial.plan.clone()),
            price: None,
            quantity: 1,
            success_url: String::new(),
            cancel_url: None,
        };
        let (lines, mut form) =
            (hosted_pages::lines(&self.stripe.api().await?, &order, &self.trial.catalog).await?, self.form());
        for (place, (price, quantity)) in lines.into_iter().enumerate() {
            form.set(format!("items[{place}][price]"), price);
            quantity.map(|quantity| form.set(format!("items[{place}][quantity]"), quantity));
        }
        self.post("/v1/subscriptions", form.set("payment_behavior", "error_if_incomplete")).await?;
        Ok(())
    }

    async fn meter_total(&self, route: &MeterRoute) -> Result<i64, Stop> {
        let (Customer { id, created }, meter) = (self.customer(), self.stripe.batch_meter(&route.name).await?);
        let start = created.floor(MINUTE);
        Ok(meter.total(id, Span { start, end: start + 12 * HOUR }).await?)
    }

    fn buyer(&mut self) -> Option<&mut dyn Buyer> {
        Some(self)
    }

    async fn probe(&mut self, findings: &mut Findings) {
        self.probe_meter(findings).await;
        findings.note("second payment", self.probe_second_payment().await);
        findings.note("event list", self.probe_event_list().await);
    }

    async fn cancel(&mut self) -> Result<(), Stop> {
        if self.customers.is_empty() {
            return Ok(());
        }
        for subscription in self.own("subscriptions", None).await? {
            self.stripe.api().await?.delete(&format!("/v1/subscriptions/{}", segment(&id_in(&subscription)?))).await?;
        }
        Ok(())
    }

    fn by_hand(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("paying in Checkout", "it takes a browser: pay for a plan and a pack there, and look at the account"),
            ("dispute", "pay for a pack with a test card that is disputed; its credits should go"),
            ("renewal", "use a daily price for a day; the invoice's quantity should be the evidence's `ledger`"),
            ("trial", "record usage in a trial; the first invoice should not bill it"),
        ]
    }

    async fn clean_up(&mut self) -> Result<Option<String>, Stop> {
        if self.customers.is_empty() {
            return Ok(None);
        }
        let (api, mut left) = (self.stripe.api().await?, Vec::new());
        let expired = self.expire_sessions().await;
        for Customer { id, .. } in &self.customers {
            if let Err(error) = api.delete(&format!("/v1/customers/{}", segment(id))).await {
                left.push(format!("delete {id} by hand, since {error}"));
            }
        }
        match left.is_empty() {
            true => expired.map(|()| Some("its customers are deleted".into())),
            false => Err(Stop::Failed(left.join("; "))),
        }
    }
}
