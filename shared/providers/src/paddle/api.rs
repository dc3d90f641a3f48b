//! Calls to Paddle's API.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tallyhold_runtime::{ProviderError, Transport};

use crate::Listing;
use crate::call::{Body, Call};
use crate::settings::ProviderUrl;

const LIVE_URL: &str = "https://api.paddle.com";
const SANDBOX_URL: &str = "https://sandbox-api.paddle.com";
/// The most that every list allows. Fifty events are about half a megabyte.
const PER_PAGE: &str = "50";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Environment {
    Live,
    Sandbox,
}

pub struct PaddleApi {
    transport: Arc<dyn Transport>,
    url: String,
    key: SecretString,
}

/// Keys made before May 2025 do not say.
fn environment_of(key: &SecretString) -> Option<Environment> {
    match key.expose_secret().split('_').nth(1)? {
        "live" => Some(Environment::Live),
        "sdbx" => Some(Environment::Sandbox),
        _ => None,
    }
}

/// The key is good, and lacks a permission.
pub fn is_forbidden(error: &ProviderError) -> bool {
    matches!(error, ProviderError::Unauthorized(cause) if cause.starts_with("403 forbidden"))
}

impl PaddleApi {
    pub fn new(transport: Arc<dyn Transport>, url: Option<&ProviderUrl>, key: SecretString) -> PaddleApi {
        let usual = if environment_of(&key) == Some(Environment::Sandbox) { SANDBOX_URL } else { LIVE_URL };
        PaddleApi { transport, url: url.map_or(usual, ProviderUrl::as_str).into(), key }
    }

    /// Live, unless the key or the address says otherwise.
    pub fn environment(&self) -> Result<Environment, &'static str> {
        let by_url = [(LIVE_URL, Environment::Live), (SANDBOX_URL, Environment::Sandbox)];
        match (environment_of(&self.key), by_url.into_iter().find(|it| it.0 == self.url).map(|it| it.1)) {
            (Some(key), Some(url)) if key != url => Err("the API key is not for the environment of api_url"),
            (key, url) => Ok(key.or(url).unwrap_or(Environment::Live)),
        }
    }

    async fn call(&self, path: &str, query: &[(&str, &str)], body: Body<'_>) -> Result<Value, ProviderError> {
        let (url, headers) = (format!("{}{path}", self.url), &[("paddle-version", "1")]);
        Call { url, query, bearer: Some(&self.key), headers, body }.send(&*self.transport).await
    }

    /// Gives the reply's object.
    pub async fn send(&self, path: &str, body: Body<'_>) -> Result<Value, ProviderError> {
        Ok(self.call(path, &[], body).await?.get_mut("data").map(Value::take).unwrap_or_default())
    }

    pub async fn get(&self, path: &str) -> Result<Value, ProviderError> {
        self.send(path, Body::None).await
    }

    /// Newest first. The reply's own `next` is always there, and would take the key to whatever host it names.
    pub async fn list(
        &self,
        path: &str,
        filters: &[(&str, &str)],
        after: Option<&str>,
    ) -> Result<Listing<Value>, ProviderError> {
        let mut query = [filters, &[("order_by", "id[DESC]"), ("per_page", PER_PAGE)]].concat();
        query.extend(after.map(|id| ("after", id)));
        let mut page = self.call(path, &query, Body::None).await?;
        let Some(Value::Array(objects)) = page.get_mut("data").map(Value::take) else {
            return Err(ProviderError::unexpected("a list has no data"));
        };
        let last = objects.last().and_then(|last| last["id"].as_str().or(last["event_id"].as_str()));
        let next = last.filter(|_| page["meta"]["pagination"]["has_more"] == true && last != after).map(str::to_owned);
        Ok(Listing { objects, next })
    }

    /// Whether the key may list `resource`, such as `subscriptions`.
    pub async fn probe(&self, resource: &str) -> Result<(), ProviderError> {
        self.call(&format!("/{resource}"), &[("per_page", "1")], Body::None).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use tallyhold_runtime::HttpTransport;

    use super::Environment::*;
    use super::*;

    #[test]
    fn the_key_chooses_the_environment_unless_the_catalog_does() {
        let rows = [
            ("pdl_sdbx_apikey_1", None, SANDBOX_URL, Some(Sandbox)),
            ("pdl_live_apikey_1", None, LIVE_URL, Some(Live)),
            ("older", None, LIVE_URL, Some(Live)),
            ("older", Some(SANDBOX_URL), SANDBOX_URL, Some(Sandbox)),
            ("older", Some("https://proxy.example"), "https://proxy.example", Some(Live)),
            ("pdl_live_apikey_1", Some(SANDBOX_URL), SANDBOX_URL, None),
        ];
        for (key, given, url, environment) in rows {
            let given = given.map(|url| ProviderUrl(url.into()));
            let api = PaddleApi::new(Arc::new(HttpTransport::default()), given.as_ref(), key.into());
            assert_eq!((api.url.as_str(), api.environment().ok()), (url, environment), "{key}");
        }
    }
}
