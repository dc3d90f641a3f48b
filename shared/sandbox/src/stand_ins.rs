//! The stand-in providers together.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use http::HeaderName;
use serde_json::Value;
use tallyhold_providers::SignatureScheme;
use tallyhold_rules::{Catalog, CustomerRef, ProviderName};
use tallyhold_runtime::{Clock, Error};

use crate::Trigger;
use crate::kinde::{self, FakeKinde};
use crate::paddle::{self, FakePaddle};
use crate::stripe::{self, FakeStripe};

#[derive(Clone)]
pub struct StandIns {
    pub stripe: FakeStripe,
    pub kinde: FakeKinde,
    pub paddle: FakePaddle,
}

/// In the order of [`StandIns::all`].
pub(crate) const ACCESS: [Access; 3] = [stripe::ACCESS, kinde::ACCESS, paddle::ACCESS];

/// How a catalog reaches one stand-in.
pub(crate) struct Access {
    pub provider: ProviderName,
    /// What its section must have. `{stand-ins}` stands for their address.
    pub section: &'static str,
    /// Names and values.
    pub secrets: &'static [(&'static str, &'static str)],
    /// Each account has one customer there, whose id starts with this.
    pub customer_prefix: &'static str,
}

/// What `tallyhold dev` needs of each.
pub trait StandIn {
    fn router(&self) -> Router;

    /// Lets it sell what the catalog does.
    fn add_prices(&self, catalog: &Catalog);

    /// Does what `customer` would, and gives the webhook that tells of it.
    fn trigger(&self, trigger: &Trigger, customer: &str, catalog: &Catalog) -> Result<Signed, Error>;

    /// Those that calls to its API have caused since the last time.
    fn take_webhooks(&self) -> Vec<Signed>;

    fn saved(&self) -> serde_json::Result<Value>;

    fn restore(&self, saved: Value) -> serde_json::Result<()>;
}

/// A webhook, as its provider would post it.
pub struct Signed {
    pub provider: ProviderName,
    pub headers: HeaderMap,
    pub body: String,
}

impl Signed {
    pub(crate) fn with_header(
        provider: ProviderName,
        scheme: &SignatureScheme,
        (body, signature): (String, String),
    ) -> Signed {
        let name: HeaderName = scheme.header.parse().expect("it is a header's name");
        Signed { provider, headers: HeaderMap::from_iter([(name, signature.parse().expect("it is ASCII"))]), body }
    }
}

/// The stand-ins' secrets under the names that catalogs use for them.
pub fn stand_in_secrets() -> BTreeMap<String, String> {
    ACCESS.iter().flat_map(|it| it.secrets).map(|(name, value)| ((*name).into(), (*value).into())).collect()
}

impl StandIns {
    pub fn new(clock: Arc<dyn Clock>) -> StandIns {
        StandIns {
            stripe: FakeStripe::new(clock.clone()),
            kinde: FakeKinde::new(clock.clone()),
            paddle: FakePaddle::new(clock),
        }
    }

    fn all(&self) -> impl Iterator<Item = (Access, &dyn StandIn)> {
        let all: [&dyn StandIn; ACCESS.len()] = [&self.stripe, &self.kinde, &self.paddle];
        ACCESS.into_iter().zip(all)
    }

    /// Each is served under `prefix` and its name.
    pub fn router(&self, prefix: &str) -> Router {
        self.all().fold(Router::new(), |router, (access, it)| {
            router.nest_service(&format!("{prefix}/{}", access.provider), it.router())
        })
    }

    /// Gives them the catalog's prices and meters.
    pub fn stock(&self, catalog: &Catalog) {
        self.add_prices(catalog);
        self.stripe.stock(catalog);
    }

    pub fn add_prices(&self, catalog: &Catalog) {
        self.all().for_each(|(_, it)| it.add_prices(catalog));
    }

    /// At the provider that it names, or else the first that the catalog sets up. Gives the customer too.
    pub fn trigger(&self, trigger: &Trigger, catalog: &Catalog) -> Result<(Signed, CustomerRef), Error> {
        let provider = trigger.provider.or(catalog.providers.first().map(|it| it.name)).unwrap_or(ACCESS[0].provider);
        let unknown = || Error::invalid(format!("provider: there is no stand-in for {provider}"));
        let (access, stand_in) = self.all().find(|(access, _)| access.provider == provider).ok_or_else(unknown)?;
        let id = format!("{}_{:.190}", access.customer_prefix, trigger.account.as_str());
        let customer = CustomerRef { provider, id: id.parse().expect("a word and an id are a key") };
        Ok((stand_in.trigger(trigger, &id, catalog)?, customer))
    }

    pub fn take_webhooks(&self) -> Vec<Signed> {
        self.all().flat_map(|(_, it)| it.take_webhooks()).collect()
    }

    pub fn saved(&self) -> serde_json::Result<String> {
        serde_json::to_string(&self.all().map(|(_, it)| it.saved()).collect::<Result<Vec<_>, _>>()?)
    }

    /// One that was added since the save starts empty.
    pub fn restore(&self, saved: &str) -> serde_json::Result<()> {
        self.all().zip(serde_json::from_str::<Vec<Value>>(saved)?).try_for_each(|((_, it), saved)| it.restore(saved))
    }
}
