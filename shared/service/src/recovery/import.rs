//! Imports a team's existing Stripe subscriptions, a page per call.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tallyhold_providers::ProviderError;
use tallyhold_providers::stripe::{self, StripeApi};
use tallyhold_rules::catalog::StripeSettings;
use tallyhold_rules::commands::Patch;
use tallyhold_rules::{AccountId, CustomerRef, Key, Provider, Refusal, Time};

use crate::{App, Error};

const CUSTOMERS_AT_ONCE: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct ImportPage {
    pub imported: usize,
    pub unplaced: Vec<Unplaced>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Unplaced {
    pub subscription: String,
    pub customer: String,
    pub reason: String,
}

fn customer_of(subscription: &Value) -> &str {
    let customer = &subscription["customer"];
    customer.as_str().or(customer["id"].as_str()).unwrap_or_default()
}

impl App {
    /// Adds a link and keeps the account's others.
    pub async fn link_customer(&self, account: &AccountId, customer: CustomerRef) -> Result<(), Error> {
        self.patch_with_links(account, Patch { link: vec![customer], ..Patch::default() }, &[]).await
    }

    /// Safe to repeat, so an import that stopped goes on from its last cursor.
    pub async fn import_stripe(&self, cursor: Option<&Key>) -> Result<ImportPage, Error> {
        let catalog = &*self.catalog().await?;
        let api = self.required_stripe(catalog).await?;
        let settings = catalog.providers.stripe.as_ref().expect("there is an API key");
        let read_at = self.now();
        let listing = match api.subscriptions(None, cursor.map(Key::as_str)).await {
            Err(ProviderError::Rejected { .. }) if cursor.is_some() => {
                return Err(Error::invalid("cursor: Stripe does not know it"));
            }
            listing => listing?,
        };
        let mut by_customer: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
        for subscription in &listing.objects {
            by_customer.entry(customer_of(subscription)).or_default().push(subscription);
        }
        let imports: Vec<_> =
            by_customer.into_values().map(|it| self.import_customer(it, read_at, &api, settings)).collect();
        let unplaced: Vec<Unplaced> = stream::iter(imports).buffered(CUSTOMERS_AT_ONCE).try_concat().await?;
        Ok(ImportPage { imported: listing.objects.len() - unplaced.len(), unplaced, next_cursor: listing.next })
    }

    async fn import_customer(
        &self,
        mut subscriptions: Vec<&Value>,
        read_at: Time,
        api: &StripeApi,
        settings: &StripeSettings,
    ) -> Result<Vec<Unplaced>, Error> {
        // Those that name no account go first, so that the customer's own metadata decides its link.
        subscriptions.sort_by_key(|it| stripe::named_account(it, settings).is_ok_and(|named| named.is_some()));
        let (mut unplaced, mut unnamed) = (Vec::new(), Vec::new());
        for subscription in subscriptions {
            match self.import_one(subscription, read_at, api, settings).await {
                Ok(Some(_)) => {}
                Ok(None) => unnamed.push(subscription),
                Err(Error::Refused(Refusal::Invalid(reason))) => unplaced.push(unplaced_for(subscription, reason)),
                Err(error) => return Err(error),
            }
        }
        for subscription in unnamed {
            if self.take_in(subscription, read_at, settings).await?.is_none() {
                unplaced.push(unplaced_for(subscription, "neither it nor its customer names an account".into()));
            }
        }
        Ok(unplaced)
    }

    async fn import_one(
        &self,
        subscription: &Value,
        read_at: Time,
        api: &StripeApi,
        settings: &StripeSettings,
    ) -> Result<Option<AccountId>, Error> {
        if let Some(account) = self.take_in(subscription, read_at, settings).await? {
            return Ok(Some(account));
        }
        let Ok(id) = customer_of(subscription).parse::<Key>() else { return Ok(None) };
        let expanded = &subscription["customer"];
        let customer = if expanded.is_object() { expanded.clone() } else { api.customer(&id).await? };
        let named = stripe::named_account(&customer, settings)
            .map_err(|_| Error::invalid("its customer names an invalid account id"))?;
        let Some(account) = named else { return Ok(None) };
        match self.link_customer(&account, CustomerRef { provider: Provider::Stripe, id }).await {
            Ok(()) | Err(Error::Refused(Refusal::CustomerTaken(_))) => {
                self.take_in(subscription, read_at, settings).await
            }
            Err(error) => Err(error),
        }
    }
}

fn unplaced_for(subscription: &Value, reason: String) -> Unplaced {
    Unplaced {
        subscription: subscription["id"].as_str().unwrap_or_default().into(),
        customer: customer_of(subscription).into(),
        reason,
    }
}
