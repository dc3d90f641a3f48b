//! What every provider does, and what it can be asked whether it does.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use http::HeaderMap;
use serde_json::Value;
use tallyhold_rules::billing::{History, Sale, Subscription};
use tallyhold_rules::event::Envelope;
use tallyhold_rules::{AccountId, Catalog, Key, ProviderName};
use tallyhold_runtime::Error;

use crate::trial::TestMode;
use crate::{
    BatchMeter, Check, Directory, Folded, LimitSource, Parsed, Payments, Refetch, SubscriptionReader,
    SubscriptionUpdate, TotalMeter,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Follows {
    /// Each subscription has its own history and may name its own account. Its events say how it stands.
    Subscriptions,
    /// A customer has one history, under its own id, and only its link says whose that is. Events say little, so
    /// the provider is read after each.
    Customers,
}

impl Follows {
    /// Whose a subscription is, given the account that the provider's data names and that of its customer's link.
    pub fn owner(self, named: Option<AccountId>, linked: Option<AccountId>) -> Option<AccountId> {
        match self {
            Follows::Subscriptions => named.or(linked),
            Follows::Customers => linked.or(named),
        }
    }
}

/// It exists without its section in the catalog too, since what is stored of it must still be read. A capability
/// that it lacks, or is not set up for, is an error that says why.
#[async_trait]
pub trait Provider: Send + Sync {
    fn name(&self) -> ProviderName;

    fn follows(&self) -> Follows;

    async fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Result<Envelope, Error>;

    fn parse(&self, event: &Key, payload: &Value) -> Parsed;

    /// The account that an event of any type names, handled or not. An erasure finds payloads by it.
    fn account_named_in(&self, payload: &Value) -> Option<AccountId>;

    /// What the event says of a payment's lines, which may take calls to find out.
    async fn sale(&self, _payload: &Value, _: &Catalog) -> Result<Sale, Error> {
        Ok(Sale::default())
    }

    /// Adds the update to the history, so that neither order nor repeats matter, and says whether to ask for more.
    fn learn(&self, history: &mut History, update: &SubscriptionUpdate, catalog: &Catalog) -> Result<Refetch, Error>;

    /// How the subscription stands, now that it has learned `update`.
    fn fold(
        &self,
        subscription: &Subscription,
        update: &SubscriptionUpdate,
        catalog: &Catalog,
    ) -> Result<Folded, Error>;

    /// What format 1 opened a review about, for each thing that it sold and the catalog lacked.
    fn unknown_to_format_1(&self, _stored: &History, _: &Catalog) -> Result<BTreeSet<String>, Error> {
        Ok(BTreeSet::new())
    }

    /// For the doctor. `customers` has one of each plan in use.
    async fn checks(&self, customers: &[Key], catalog: &Catalog) -> Vec<Check>;

    /// `None` without its section in the catalog.
    fn setup(&self) -> Option<&dyn crate::Setup> {
        None
    }

    fn reader(&self) -> Result<&dyn SubscriptionReader, Error> {
        Err(cannot(self.name(), "say how a subscription stands"))
    }

    fn directory(&self) -> Result<&dyn Directory, Error> {
        Err(cannot(self.name(), "list its subscriptions"))
    }

    fn limits(&self) -> Result<&dyn LimitSource, Error> {
        Err(cannot(self.name(), "set limits"))
    }

    async fn batch_meter(&self, _name: &str) -> Result<Arc<dyn BatchMeter>, Error> {
        Err(cannot(self.name(), "take batches of usage"))
    }

    fn payments(&self) -> Result<&dyn Payments, Error> {
        Err(cannot(self.name(), "take payments for Tallyhold"))
    }

    fn total_meter(&self) -> Result<&dyn TotalMeter, Error> {
        Err(cannot(self.name(), "take totals of usage"))
    }

    fn test_mode(&self) -> Result<&dyn TestMode, Error> {
        Err(cannot(self.name(), "be tried out by `tallyhold verify`"))
    }
}

fn cannot(provider: ProviderName, what: &str) -> Error {
    Error::invalid(format!("{} cannot {what}", provider.title()))
}
