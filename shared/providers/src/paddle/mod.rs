//! Paddle Billing.

mod adjustments;
mod api;
mod doctor;
mod events;
mod history;
mod reading;
mod settings;
mod setup;
mod snapshot;
mod transactions;
mod trial;

use async_trait::async_trait;
use http::HeaderMap;
use serde_json::Value;
use tallyhold_rules::billing::{History, Sale, Subscription, Told};
use tallyhold_rules::catalog::Section;
use tallyhold_rules::event::Envelope;
use tallyhold_rules::{AccountId, Catalog, Key, ProviderName};
use tallyhold_runtime::{DeliveryError, Error};

use self::api::PaddleApi;
use self::history::Snapshots;
use self::settings::PaddleSettings;
use self::snapshot::Snapshot;
use crate::facts::{read_history, write_history};
use crate::registry::Unconnected;
use crate::settings::SecretName;
use crate::trial::TestMode;
use crate::{
    Check, Directory, Folded, Follows, Outside, Parsed, Payments, Provider, Refetch, Registration, SignatureScheme,
    Skip, SubscriptionReader, SubscriptionUpdate, Webhook,
};

pub const NAME: ProviderName = ProviderName::new("paddle");

pub const SIGNATURE: SignatureScheme =
    SignatureScheme { header: "Paddle-Signature", time: "ts=", digest: "h1=", separator: ';', joiner: ":" };

pub(crate) const REGISTRATION: Registration = Registration {
    name: NAME,
    webhook: Webhook { signature_header: Some(SIGNATURE.header), content_type: "application/json" },
    read: |section| {
        let settings: Option<PaddleSettings> = section.map(Section::read).transpose()?;
        Ok(Unconnected {
            terms: settings.as_ref().map(PaddleSettings::terms),
            connect: Box::new(|outside| {
                let (is_set_up, outside) = (settings.is_some(), outside.clone());
                Box::new(Paddle { is_set_up, settings: settings.unwrap_or_default(), outside })
            }),
        })
    },
};

struct Paddle {
    is_set_up: bool,
    settings: PaddleSettings,
    outside: Outside,
}

impl Paddle {
    fn api_key(&self) -> Result<&SecretName, Error> {
        let unset = || Error::invalid("this needs providers.paddle.api_key in the catalog");
        self.settings.api_key.as_ref().ok_or_else(unset)
    }

    async fn api(&self) -> Result<PaddleApi, Error> {
        let key = self.outside.secret(self.api_key()?).await?;
        Ok(PaddleApi::new(self.outside.transport.clone(), self.settings.api_url.as_ref(), key))
    }
}

#[async_trait]
impl Provider for Paddle {
    fn name(&self) -> ProviderName {
        NAME
    }

    fn follows(&self) -> Follows {
        Follows::Subscriptions
    }

    async fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Result<Envelope, Error> {
        if !self.is_set_up {
            let unset = "the catalog has no [providers.paddle], so nothing can be verified";
            return Err(DeliveryError::BadSignature(unset).into());
        }
        SIGNATURE.verify_delivery(headers, body, &self.settings.webhook_secrets, &self.outside).await?;
        Ok(events::envelope(body)?)
    }

    fn parse(&self, _: &Key, payload: &Value) -> Parsed {
        let fact = match self.is_set_up {
            true => events::fact(payload, &self.settings),
            false => Err(Skip::WrongStack("the catalog no longer has [providers.paddle]; put it back".into())),
        };
        // Custom data comes from a browser, so a pack that it names is not worth a person's time.
        Parsed { fact, stray_pack: None }
    }

    fn account_named_in(&self, payload: &Value) -> Option<AccountId> {
        self.settings.account_named_by(&payload["data"])
    }

    async fn sale(&self, payload: &Value, catalog: &Catalog) -> Result<Sale, Error> {
        // `parse` says why one cannot be read.
        Ok(events::sale(payload, &self.settings, catalog).ok().filter(|_| self.is_set_up).unwrap_or_default())
    }

    fn learn(&self, stored: &mut History, update: &SubscriptionUpdate, catalog: &Catalog) -> Result<Refetch, Error> {
        let (mut history, snapshot): (Snapshots, Option<&Snapshot>) = (read_history(NAME, stored)?, update.change());
        history.add(snapshot.cloned(), catalog);
        *stored = write_history(NAME, &history);
        Ok(if snapshot.is_some_and(|it| history.is_tied(it)) { Refetch::IfPossible } else { Refetch::NotNeeded })
    }

    fn fold(
        &self,
        subscription: &Subscription,
        update: &SubscriptionUpdate,
        catalog: &Catalog,
    ) -> Result<Folded, Error> {
        let history: Snapshots = read_history(NAME, &subscription.history)?;
        let told = update.change().map_or(Told::Nothing, |snapshot: &Snapshot| Told::Plan {
            is_latest: history.is_latest(snapshot),
            names_plan: snapshot.gives_plan(),
        });
        let (state, paid_for) = (history.state(&subscription.customer, catalog), history.last_paid_for(catalog));
        let unbilled = || self.settings.unbilled_overage(state.plan.as_deref()?, catalog);
        Ok(Folded {
            named: history.named(),
            doubt: paid_for.and_then(|it| it.unknown_price(subscription)).or_else(unbilled),
            lacks_plan: paid_for.is_some_and(|it| it.lacks_plan()),
            state,
            told,
        })
    }

    async fn checks(&self, _: &[Key], _: &Catalog) -> Vec<Check> {
        self.check_set_up().await
    }

    fn setup(&self) -> Option<&dyn crate::Setup> {
        self.is_set_up.then_some(self as _)
    }

    fn reader(&self) -> Result<&dyn SubscriptionReader, Error> {
        self.api_key().map(|_| self as _)
    }

    fn directory(&self) -> Result<&dyn Directory, Error> {
        self.api_key().map(|_| self as _)
    }

    fn payments(&self) -> Result<&dyn Payments, Error> {
        let pages = "Open its checkout with Paddle.js, and its portal with its own API";
        Err(Error::invalid(format!("Paddle cannot take payments for Tallyhold. {pages}. {}", settings::NO_TOP_UPS)))
    }

    fn test_mode(&self) -> Result<&dyn TestMode, Error> {
        Ok(self)
    }
}
