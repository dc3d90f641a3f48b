//! Stripe.

mod api;
mod catalog_fit;
mod checkout;
mod doctor;
mod events;
mod history;
mod hosted_pages;
mod invoices;
mod meters;
mod payments;
mod prices;
mod reading;
mod sales;
mod same_second;
mod settings;
mod setup;
mod snapshot;
mod subscription;
mod trial;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use serde_json::Value;
use tallyhold_rules::billing::{History, Sale, Subscription, Told};
use tallyhold_rules::catalog::Section;
use tallyhold_rules::event::Envelope;
use tallyhold_rules::{AccountId, Catalog, Key, ProviderName};
use tallyhold_runtime::{Cache, DeliveryError, Error};

use self::events::Change;
use crate::facts::{read_history, write_history};
use crate::registry::Unconnected;
use crate::settings::SecretName;
use crate::stripe::api::StripeApi;
use crate::stripe::history::Snapshots;
use crate::stripe::meters::StripeMeter;
use crate::stripe::settings::StripeSettings;
use crate::stripe::snapshot::Origin;
use crate::trial::TestMode;
use crate::{
    BatchMeter, Check, Directory, Folded, Follows, Outside, Parsed, Payments, Provider, Refetch, Registration,
    SignatureScheme, Skip, SubscriptionReader, SubscriptionUpdate, Webhook,
};

pub const NAME: ProviderName = ProviderName::new("stripe");

pub const SIGNATURE: SignatureScheme =
    SignatureScheme { header: "Stripe-Signature", time: "t=", digest: "v1=", separator: ',', joiner: "." };

const METER_MAX_AGE: Duration = Duration::from_secs(300);

pub(crate) const REGISTRATION: Registration = Registration {
    name: NAME,
    webhook: Webhook { signature_header: Some(SIGNATURE.header), content_type: "application/json" },
    read: |section| {
        let settings: Option<StripeSettings> = section.map(Section::read).transpose()?;
        Ok(Unconnected {
            terms: settings.as_ref().map(StripeSettings::terms),
            connect: Box::new(|outside| {
                let meters = Cache::new(METER_MAX_AGE, outside.runtime.clock.clone());
                Box::new(Stripe {
                    is_set_up: settings.is_some(),
                    settings: settings.unwrap_or_default(),
                    outside: outside.clone(),
                    meters,
                })
            }),
        })
    },
};

struct Stripe {
    is_set_up: bool,
    settings: StripeSettings,
    outside: Outside,
    meters: Cache<String, StripeMeter>,
}

impl Stripe {
    fn api_key(&self) -> Result<&SecretName, Error> {
        self.settings
            .api_key
            .as_ref()
            .ok_or_else(|| Error::invalid("this needs providers.stripe.api_key in the catalog"))
    }

    async fn api(&self) -> Result<StripeApi, Error> {
        let (transport, url) = (self.outside.transport.clone(), self.settings.api_url.as_str().into());
        Ok(StripeApi { transport, url, key: self.outside.secret(self.api_key()?).await? })
    }
}

#[async_trait]
impl Provider for Stripe {
    fn name(&self) -> ProviderName {
        NAME
    }

    fn follows(&self) -> Follows {
        Follows::Subscriptions
    }

    async fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Result<Envelope, Error> {
        if !self.is_set_up {
            return Err(DeliveryError::BadSignature(
                "the catalog has no [providers.stripe], so nothing can be verified",
            )
            .into());
        }
        SIGNATURE.verify_delivery(headers, body, &self.settings.webhook_secrets, &self.outside).await?;
        Ok(events::envelope(body)?)
    }

    fn account_named_in(&self, payload: &Value) -> Option<AccountId> {
        subscription::named_account(&payload["data"]["object"], &self.settings).ok()?
    }

    fn parse(&self, _: &Key, payload: &Value) -> Parsed {
        if !self.is_set_up {
            let skip = Skip::WrongStack("the catalog no longer has [providers.stripe]; put it back".into());
            return Parsed { fact: Err(skip), stray_pack: None };
        }
        Parsed {
            fact: events::fact(payload, &self.settings),
            stray_pack: checkout::stray_pack(payload, &self.settings),
        }
    }

    async fn sale(&self, payload: &Value, catalog: &Catalog) -> Result<Sale, Error> {
        if self.is_set_up { self.sale_in_event(payload, catalog).await } else { Ok(Sale::default()) }
    }

    fn learn(&self, stored: &mut History, update: &SubscriptionUpdate, catalog: &Catalog) -> Result<Refetch, Error> {
        let (mut history, mut refetch): (Snapshots, _) = (read_history(NAME, stored)?, Refetch::NotNeeded);
        match update.change() {
            Some(Change::Snapshot { snapshot, is_partial }) => {
                // Something as new as this read is stored, so only a read made after loading it can say which is right.
                let is_overtaken = snapshot.origin == Origin::Synced && history.newest_at() >= Some(snapshot.at);
                history.add(snapshot.clone(), catalog);
                if is_overtaken {
                    refetch = Refetch::Now;
                } else if *is_partial || history.is_in_doubt(snapshot, catalog) {
                    refetch = Refetch::IfPossible;
                }
            }
            Some(Change::Invoice { named, invoice }) => history.add_invoice(named.as_ref(), invoice),
            None => history.find_plans(catalog),
        }
        *stored = write_history(NAME, &history);
        Ok(refetch)
    }

    fn fold(
        &self,
        subscription: &Subscription,
        update: &SubscriptionUpdate,
        catalog: &Catalog,
    ) -> Result<Folded, Error> {
        let history: Snapshots = read_history(NAME, &subscription.history)?;
        let told = match update.change() {
            Some(Change::Snapshot { snapshot, .. }) => {
                Told::Plan { is_latest: history.is_latest(&snapshot.id, catalog), names_plan: snapshot.gives_plan() }
            }
            Some(Change::Invoice { invoice, .. }) => match invoice.payment {
                _ if invoice.is_void => Told::Aside("the invoice is void"),
                None => Told::Aside("the invoice is finalized"),
                Some(_) if !invoice.is_renewal => Told::Aside("only a renewal's invoice moves the payment state"),
                Some(payment) => Told::Payment(payment.fact()),
            },
            None => Told::Nothing,
        };
        let state = history.state(&subscription.customer, self.settings.paused_collection, catalog);
        Ok(Folded {
            state,
            named: history.named(catalog),
            doubt: history.doubt(subscription, catalog),
            lacks_plan: history.lacks_plan(catalog),
            told,
        })
    }

    fn unknown_to_format_1(&self, stored: &History, catalog: &Catalog) -> Result<BTreeSet<String>, Error> {
        Ok(read_history::<Snapshots>(NAME, stored)?.unknown_prices(catalog))
    }

    async fn checks(&self, _: &[Key], catalog: &Catalog) -> Vec<Check> {
        self.check_set_up(catalog).await
    }

    fn test_mode(&self) -> Result<&dyn TestMode, Error> {
        Ok(self)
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
        self.api_key().map(|_| self as _)
    }

    async fn batch_meter(&self, name: &str) -> Result<Arc<dyn BatchMeter>, Error> {
        let api = self.api().await?;
        let meter = self.meters.fresh_or(&name.into(), api.meter(name)).await?;
        // With today's key, which may have been rotated since.
        Ok(Arc::new(meter.through(api)))
    }
}
