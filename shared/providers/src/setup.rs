//! What `tallyhold setup` asks of a provider.

use std::collections::BTreeSet;

use async_trait::async_trait;
use secrecy::SecretString;
use tallyhold_rules::{Catalog, Key};
use tallyhold_runtime::Error;

use crate::settings::SecretName;
use crate::{Check, Providers};

/// The secrets that a catalog names, by who needs them.
#[derive(Clone, Debug, Default)]
pub struct SecretNames {
    /// Those that verify deliveries, in the catalog's order.
    pub webhook: Vec<String>,
    /// Those that Tallyhold calls others with.
    pub outgoing: BTreeSet<String>,
}

impl SecretNames {
    pub(crate) fn of(webhook: &[SecretName], api_key: Option<&SecretName>) -> SecretNames {
        let text = |name: &SecretName| name.as_str().to_owned();
        SecretNames { webhook: webhook.iter().map(text).collect(), outgoing: api_key.into_iter().map(text).collect() }
    }
}

/// Where a provider sends its events.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub id: Key,
    /// Tallyhold made it, and so may replace it.
    pub is_ours: bool,
    pub is_enabled: bool,
    /// The types that it sends.
    pub events: Vec<String>,
    /// The types that Tallyhold needs, and it does not send.
    pub lacks: Vec<&'static str>,
}

#[async_trait]
pub trait Setup: Send + Sync {
    fn secret_names(&self) -> SecretNames;

    /// The types that its webhook must send.
    fn event_types(&self) -> Vec<&'static str>;

    /// Fails for credentials that must not be stored. Too few permissions are no failure.
    async fn check_credentials(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Whether it has what the catalog sells and meters.
    async fn check_catalog(&self, _: &Catalog) -> Vec<Check> {
        Vec::new()
    }

    /// `None` when only a person can add an endpoint.
    fn endpoints(&self) -> Option<&dyn Endpoints> {
        None
    }
}

#[async_trait]
pub trait Endpoints: Send + Sync {
    /// The best of those that send to `url`.
    async fn find(&self, url: &str) -> Result<Option<Endpoint>, Error>;

    /// Gives its signing secret, which the provider never shows again.
    async fn create(&self, url: &str) -> Result<SecretString, Error>;

    /// Enables it, and adds the types that it lacks.
    async fn mend(&self, endpoint: &Endpoint) -> Result<(), Error>;

    async fn delete(&self, id: &Key) -> Result<(), Error>;
}

impl Providers {
    pub fn secret_names(&self) -> SecretNames {
        let for_notices = self.catalog.endpoints.values().flat_map(|endpoint| endpoint.secrets.clone());
        let mut all = SecretNames { webhook: Vec::new(), outgoing: for_notices.collect() };
        for own in self.all().filter_map(|provider| provider.setup()).map(Setup::secret_names) {
            all.webhook.extend(own.webhook);
            all.outgoing.extend(own.outgoing);
        }
        all
    }
}
