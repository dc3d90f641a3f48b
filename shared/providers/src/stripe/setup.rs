//! Checks the API key before it is stored, and manages the webhook endpoint.

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tallyhold_rules::{Catalog, Key};
use tallyhold_runtime::{Error, ProviderError};

use super::Stripe;
use super::api::{API_VERSION, Form};
use super::events::HANDLED_TYPES;
use crate::call::segment;
use crate::{Check, Endpoint, Endpoints, SecretNames, Setup, fields};

const PATH: &str = "/v1/webhook_endpoints";
const MARK: &str = "tallyhold_setup";

/// The key is good, and restricted.
pub(super) fn is_forbidden(error: &ProviderError) -> bool {
    matches!(error, ProviderError::Unauthorized(cause) if cause.starts_with("403"))
}

#[async_trait]
impl Setup for Stripe {
    fn secret_names(&self) -> SecretNames {
        SecretNames::of(&self.settings.webhook_secrets, self.settings.api_key.as_ref())
    }

    fn event_types(&self) -> Vec<&'static str> {
        // The back-fill's list has no room for this one.
        HANDLED_TYPES.into_iter().chain(["invoice.voided"]).collect()
    }

    async fn check_credentials(&self) -> Result<(), Error> {
        let Some(name) = &self.settings.api_key else { return Ok(()) };
        let (api, name, livemode) = (self.api().await?, name.as_str(), self.settings.livemode);
        let other_mode = if livemode { "test" } else { "live" };
        if api.key.expose_secret().contains(&format!("_{other_mode}_")) {
            let cause = format!("{name} is a {other_mode} key, and providers.stripe.livemode is {livemode}");
            return Err(Error::invalid(cause));
        }
        match api.probe("subscriptions").await {
            Err(error) if is_forbidden(&error) => Ok(()),
            Err(error) if error.is_lasting() => Err(Error::invalid(format!("{name}: {error}"))),
            probed => Ok(probed?),
        }
    }

    async fn check_catalog(&self, catalog: &Catalog) -> Vec<Check> {
        match self.api().await {
            Ok(api) => api.check_catalog(catalog).await,
            Err(error) => vec![Check::of("stripe prices", Err(error), "Check them at Stripe.").or_warning()],
        }
    }

    fn endpoints(&self) -> Option<&dyn Endpoints> {
        self.settings.api_key.as_ref().map(|_| self as _)
    }
}

fn id_in(endpoint: &Value) -> Result<Key, ProviderError> {
    fields::id(&endpoint["id"]).ok_or_else(|| ProviderError::unexpected("a webhook endpoint has no id"))
}

fn sending<'a>(events: impl IntoIterator<Item = &'a str>) -> Form {
    let mut form = Form::default();
    for (place, kind) in events.into_iter().enumerate() {
        form.set(format!("enabled_events[{place}]"), kind);
    }
    form
}

impl Stripe {
    fn read_endpoint(&self, object: &Value) -> Result<Endpoint, ProviderError> {
        let events = object["enabled_events"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let (events, mut lacks) = (Vec::from_iter(events.map(String::from)), self.event_types());
        lacks.retain(|kind| !events.iter().any(|sent| sent == kind || sent == "*"));
        let (is_ours, is_enabled) = (!object["metadata"][MARK].is_null(), object["status"] != "disabled");
        Ok(Endpoint { id: id_in(object)?, is_ours, is_enabled, events, lacks })
    }
}

#[async_trait]
impl Endpoints for Stripe {
    async fn find(&self, url: &str) -> Result<Option<Endpoint>, Error> {
        // One with an application is Connect's, and sends other accounts' events.
        let listed = self.api().await?.list_all(PATH, &[]).await?;
        let own = listed.iter().filter(|it| it["url"] == url && it["application"].is_null());
        let found = own.map(|it| self.read_endpoint(it)).collect::<Result<Vec<_>, _>>()?;
        Ok(found.into_iter().min_by_key(|it| (!it.is_enabled, it.lacks.len())))
    }

    async fn create(&self, url: &str) -> Result<SecretString, Error> {
        let mut form = sending(self.event_types());
        form.set("url", url).set("api_version", API_VERSION.1).set("description", "Tallyhold");
        form.set(format!("metadata[{MARK}]"), true);
        let made = self.api().await?.create(PATH, &form, self.outside.runtime.new_request_id()).await?;
        let secret = made["secret"].as_str().ok_or_else(|| ProviderError::unexpected("the endpoint has no secret"))?;
        Ok(secret.into())
    }

    async fn mend(&self, endpoint: &Endpoint) -> Result<(), Error> {
        let mut form = sending(endpoint.events.iter().map(String::as_str).chain(endpoint.lacks.clone()));
        form.set("disabled", false);
        let path = format!("{PATH}/{}", segment(&endpoint.id));
        self.api().await?.create(&path, &form, self.outside.runtime.new_request_id()).await?;
        Ok(())
    }

    async fn delete(&self, id: &Key) -> Result<(), Error> {
        self.api().await?.delete(&format!("{PATH}/{}", segment(id))).await?;
        Ok(())
    }
}
