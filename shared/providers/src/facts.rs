//! What a provider's payloads and histories come to, in neutral terms.
use std::any::Any;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tallyhold_rules::billing::{Checkout, History, PaymentFact, ReturnFact, StrayPack, SubscriptionState, Told};
use tallyhold_rules::review::NewReview;
use tallyhold_rules::{AccountId, CustomerRef, Key, ProviderName};
use tallyhold_runtime::Error;

#[derive(Clone)]
pub enum Fact {
    Subscription(SubscriptionUpdate),
    Checkout(Checkout),
    Return { intent: Key, fact: ReturnFact },
}

pub struct Parsed {
    pub fact: Result<Fact, Skip>,
    pub stray_pack: Option<StrayPack>,
}

/// Why a verified event gives no fact.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    /// It is not meant for Tallyhold.
    Irrelevant(String),
    /// It should have counted, but a field is missing or odd.
    Unreadable(String),
    /// It may carry money, and this stack is not set up to take it. The text says what to do.
    WrongStack(String),
}

impl Skip {
    pub fn why(&self) -> &str {
        let (Skip::Irrelevant(why) | Skip::Unreadable(why) | Skip::WrongStack(why)) = self;
        why
    }
}

/// For an object that was read from the provider, where no event's record can say why.
impl From<Skip> for Error {
    fn from(skip: Skip) -> Error {
        Error::invalid(skip.why())
    }
}

#[derive(Clone)]
pub struct SubscriptionUpdate {
    pub id: Key,
    pub customer: CustomerRef,
    /// Of a type that only its adapter knows.
    change: Option<Arc<dyn Any + Send + Sync>>,
}

impl SubscriptionUpdate {
    /// Its owner or the catalog may have changed, or it is time to ask the provider.
    pub fn nothing_new(customer: &CustomerRef, id: &Key) -> SubscriptionUpdate {
        SubscriptionUpdate { id: id.clone(), customer: customer.clone(), change: None }
    }

    pub fn has_change(&self) -> bool {
        self.change.is_some()
    }

    pub(crate) fn new(id: Key, customer: CustomerRef, change: impl Any + Send + Sync) -> SubscriptionUpdate {
        SubscriptionUpdate { id, customer, change: Some(Arc::new(change)) }
    }

    pub(crate) fn change<T: Any>(&self) -> Option<&T> {
        self.change.as_deref()?.downcast_ref()
    }
}

/// Whether to ask the provider how a subscription stands. Of two wishes, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refetch {
    NotNeeded,
    /// A failure leaves it for the sweeper.
    IfPossible,
    /// A failure is an error.
    Now,
}

pub struct Folded {
    pub state: SubscriptionState,
    /// The account that the provider's own data names.
    pub named: Option<AccountId>,
    /// Why it may not give what was paid for.
    pub doubt: Option<NewReview>,
    /// Whether that is because the catalog has no plan for it at all.
    pub lacks_plan: bool,
    pub told: Told,
}

/// A [`PaymentFact`] in a stored history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct StoredPayment {
    pub at_ns: i64,
    pub is_ok: bool,
}

impl StoredPayment {
    pub fn fact(self) -> PaymentFact {
        PaymentFact { at_ns: self.at_ns, is_ok: self.is_ok }
    }
}

/// A history is stored under its provider's name.
pub(crate) fn read_history<T: DeserializeOwned + Default>(
    provider: ProviderName,
    history: &History,
) -> Result<T, Error> {
    match &history.0 {
        Value::Null => Ok(T::default()),
        stored => T::deserialize(&stored[provider.as_str()])
            .map_err(|cause| Error::Internal(format!("a stored {provider} history cannot be read: {cause}"))),
    }
}

pub(crate) fn write_history(provider: ProviderName, history: &impl Serialize) -> History {
    History(json!({ provider.as_str(): history }))
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
