//! Reads from Stripe's API.

use std::sync::Arc;

use secrecy::SecretString;
use serde_json::Value;
use tallyhold_rules::{Key, RequestId, Time};
use tallyhold_runtime::{ProviderError, Transport};

use super::events::HANDLED_TYPES;
use crate::Listing;
use crate::call::{Body, Call, segment};

pub(super) const API_VERSION: (&str, &str) = ("stripe-version", "2025-09-30.clover");

#[derive(Clone)]
pub struct StripeApi {
    pub transport: Arc<dyn Transport>,
    pub url: String,
    pub key: SecretString,
}

#[derive(Default)]
pub(super) struct Form(Vec<(String, String)>);

impl Form {
    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) -> &mut Form {
        self.0.push((name.into(), value.to_string()));
        self
    }
}

impl StripeApi {
    pub(super) async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, ProviderError> {
        let url = format!("{}{path}", self.url);
        Call { url, query, bearer: Some(&self.key), headers: &[API_VERSION], body: Body::None }
            .send(&*self.transport)
            .await
    }

    pub(super) async fn post(
        &self,
        path: &str,
        form: &[(&str, &str)],
        idempotency_key: &str,
    ) -> Result<Value, ProviderError> {
        let (url, headers) = (format!("{}{path}", self.url), &[API_VERSION, ("idempotency-key", idempotency_key)]);
        Call { url, query: &[], bearer: Some(&self.key), headers, body: Body::Form(form) }.send(&*self.transport).await
    }

    /// For a call that may be made twice. Stripe would answer a repeated key with the first failure, so each has its own.
    pub(super) async fn create(&self, path: &str, form: &Form, attempt: RequestId) -> Result<Value, ProviderError> {
        let form = Vec::from_iter(form.0.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        self.post(path, &form, &format!("tallyhold-{:x}", attempt.0)).await
    }

    pub(super) async fn delete(&self, path: &str) -> Result<Value, ProviderError> {
        let url = format!("{}{path}", self.url);
        Call { url, query: &[], bearer: Some(&self.key), headers: &[API_VERSION], body: Body::Delete }
            .send(&*self.transport)
            .await
    }

    pub(super) async fn list(
        &self,
        path: &str,
        query: &[(&str, &str)],
        after: Option<&str>,
    ) -> Result<Listing<Value>, ProviderError> {
        let mut query = query.to_vec();
        query.push(("limit", "100"));
        query.extend(after.map(|id| ("starting_after", id)));
        let mut page = self.get(path, &query).await?;
        let Some(Value::Array(objects)) = page.get_mut("data").map(Value::take) else {
            return Err(ProviderError::unexpected("a list has no data"));
        };
        let last = objects.last().and_then(|last| last["id"].as_str());
        let next = last.filter(|_| page["has_more"] == true && last != after).map(str::to_owned);
        Ok(Listing { objects, next })
    }

    /// With all of its items.
    pub async fn subscription(&self, id: &Key) -> Result<Value, ProviderError> {
        let mut subscription = self.get(&format!("/v1/subscriptions/{}", segment(id)), &[]).await?;
        self.complete_items(&mut subscription).await?;
        Ok(subscription)
    }

    async fn complete_items(&self, subscription: &mut Value) -> Result<(), ProviderError> {
        if subscription["items"]["has_more"] == true {
            let id = subscription["id"].as_str().unwrap_or_default().to_owned();
            let items = self.list("/v1/subscription_items", &[("subscription", &id)], None).await?;
            subscription["items"] = serde_json::json!({ "data": items.objects });
        }
        Ok(())
    }

    /// One customer's subscriptions, ended ones too; or everybody's that have not ended, with their customers.
    pub async fn subscriptions(
        &self,
        customer: Option<&Key>,
        after: Option<&str>,
    ) -> Result<Listing<Value>, ProviderError> {
        let query = match customer {
            Some(customer) => vec![("customer", customer.as_str()), ("status", "all")],
            None => vec![("expand[]", "data.customer")],
        };
        let mut listing = self.list("/v1/subscriptions", &query, after).await?;
        for subscription in &mut listing.objects {
            self.complete_items(subscription).await?;
        }
        Ok(listing)
    }

    pub async fn customer(&self, id: &Key) -> Result<Value, ProviderError> {
        self.get(&format!("/v1/customers/{}", segment(id)), &[]).await
    }

    pub async fn checkout_session(&self, id: &Key) -> Result<Value, ProviderError> {
        self.get(&format!("/v1/checkout/sessions/{}", segment(id)), &[]).await
    }

    /// Events of the handled types from `since` on.
    pub async fn events(&self, since: Time, after: Option<&str>) -> Result<Listing<Value>, ProviderError> {
        let since = since.seconds().to_string();
        let mut query = HANDLED_TYPES.map(|kind| ("types[]", kind)).to_vec();
        query.push(("created[gte]", &since));
        self.list("/v1/events", &query, after).await
    }

    /// Whether the key may list `resource`, such as `subscriptions`.
    pub async fn probe(&self, resource: &str) -> Result<(), ProviderError> {
        self.get(&format!("/v1/{resource}"), &[("limit", "1")]).await.map(drop)
    }
}
