//! Checks the API key and the prices before they are stored, and manages the notification destination.

use async_trait::async_trait;
use secrecy::SecretString;
use serde_json::{Value, json};
use tallyhold_rules::{Catalog, Key};
use tallyhold_runtime::{Error, ProviderError};

use super::api::{PaddleApi, is_forbidden};
use super::events::HANDLED_TYPES;
use super::{NAME, Paddle};
use crate::call::{Body, segment};
use crate::catalog_fit::{Found, wanted};
use crate::{Check, Endpoint, Endpoints, SecretNames, Setup, fields};

const PATH: &str = "/notification-settings";
/// A destination has no custom data, so its description shows who made it.
const DESCRIPTION: &str = "Tallyhold (made by tallyhold setup)";

impl PaddleApi {
    /// A price, or a product's first fifty. Archived ones too, since subscribers stay on them.
    pub(super) async fn prices_named(&self, name: &str) -> Result<Vec<Value>, ProviderError> {
        let filter = if name.starts_with("pro_") { "product_id" } else { "id" };
        match self.list("/prices", &[(filter, name), ("status", "active,archived")], None).await {
            // It is not in the form of an id.
            Err(ProviderError::Rejected { status: 400 | 404, .. }) => Ok(Vec::new()),
            listed => Ok(listed?.objects),
        }
    }
}

pub fn found(price: &Value) -> Found {
    Found { recurs: !price["billing_cycle"].is_null(), is_metered: false, is_active: price["status"] != "archived" }
}

#[async_trait]
impl Setup for Paddle {
    fn secret_names(&self) -> SecretNames {
        SecretNames::of(&self.settings.webhook_secrets, self.settings.api_key.as_ref())
    }

    fn event_types(&self) -> Vec<&'static str> {
        HANDLED_TYPES.into()
    }

    async fn check_credentials(&self) -> Result<(), Error> {
        let Some(name) = &self.settings.api_key else { return Ok(()) };
        let (api, name) = (self.api().await?, name.as_str());
        api.environment().map_err(|cause| Error::invalid(format!("{name}: {cause}")))?;
        match api.probe("subscriptions").await {
            Err(error) if is_forbidden(&error) => Ok(()),
            Err(error) if error.is_lasting() => Err(Error::invalid(format!("{name}: {error}"))),
            probed => Ok(probed?),
        }
    }

    async fn check_catalog(&self, catalog: &Catalog) -> Vec<Check> {
        let api = match self.api().await {
            Ok(api) => api,
            Err(error) => return vec![Check::of("paddle prices", Err(error), "Check them at Paddle.").or_warning()],
        };
        let mut checks = Vec::new();
        for wanted in wanted(catalog, NAME) {
            checks.push(match api.prices_named(wanted.price).await {
                Ok(prices) => wanted.judge(&Vec::from_iter(prices.iter().map(found)), "id or product"),
                // A key that may not look proves nothing wrong.
                Err(error) if is_forbidden(&error) => {
                    Check::of(wanted.title, Err(error), "Give the key the permission price.read.").or_warning()
                }
                Err(error) => Check::of(wanted.title, Err(error), "Try again later."),
            });
        }
        checks
    }

    fn endpoints(&self) -> Option<&dyn Endpoints> {
        self.settings.api_key.as_ref().map(|_| self as _)
    }
}

fn read_endpoint(object: &Value) -> Option<Endpoint> {
    let events = object["subscribed_events"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
    let events = Vec::from_iter(events.map(String::from));
    Some(Endpoint {
        id: fields::id(&object["id"])?,
        is_ours: object["description"] == DESCRIPTION,
        is_enabled: object["active"] == true,
        lacks: HANDLED_TYPES.into_iter().filter(|kind| !events.iter().any(|sent| sent == kind)).collect(),
        events,
    })
}

#[async_trait]
impl Endpoints for Paddle {
    /// Among the newest fifty. One for simulations sends no real event.
    async fn find(&self, url: &str) -> Result<Option<Endpoint>, Error> {
        let listed = self.api().await?.list(PATH, &[], None).await?.objects;
        let own = listed.iter().filter(|it| it["destination"] == url && it["traffic_source"] != "simulation");
        Ok(own.filter_map(read_endpoint).min_by_key(|it| (!it.is_enabled, it.lacks.len())))
    }

    async fn create(&self, url: &str) -> Result<SecretString, Error> {
        let destination = json!({
            "description": DESCRIPTION, "type": "url", "destination": url, "subscribed_events": HANDLED_TYPES,
            "api_version": 1, "include_sensitive_fields": false, "traffic_source": "platform",
        });
        let made = self.api().await?.send(PATH, Body::Json(destination)).await?;
        let secret = made["endpoint_secret_key"].as_str();
        Ok(secret.ok_or_else(|| ProviderError::unexpected("the destination has no secret"))?.into())
    }

    async fn mend(&self, endpoint: &Endpoint) -> Result<(), Error> {
        let events = Vec::from_iter(endpoint.events.iter().map(String::as_str).chain(endpoint.lacks.clone()));
        let change = Body::Patch(json!({"active": true, "subscribed_events": events}));
        Ok(self.api().await?.send(&format!("{PATH}/{}", segment(&endpoint.id)), change).await.map(drop)?)
    }

    async fn delete(&self, id: &Key) -> Result<(), Error> {
        Ok(self.api().await?.send(&format!("{PATH}/{}", segment(id)), Body::Delete).await.map(drop)?)
    }
}
