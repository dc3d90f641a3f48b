//! Gets from Paddle's API what its events did not bring.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde_json::Value;
use tallyhold_rules::billing::Subscription;
use tallyhold_rules::event::Envelope;
use tallyhold_rules::{AccountId, Catalog, CustomerRef, Key, Time};
use tallyhold_runtime::{Error, ProviderError};

use super::events::{self, HANDLED_TYPES};
use super::history::Snapshots;
use super::snapshot::{self, Origin, Snapshot};
use super::transactions::Transaction;
use super::{NAME, Paddle};
use crate::call::segment;
use crate::facts::{read_history, write_history};
use crate::{Directory, Listed, Listing, ReadCheckout, SubscriptionReader, SubscriptionUpdate};

impl Paddle {
    async fn subscription(&self, id: &Key) -> Result<Value, Error> {
        Ok(self.api().await?.get(&format!("/subscriptions/{}", segment(id))).await?)
    }

    fn listed(&self, object: Value) -> Listed {
        Listed {
            id: object["id"].as_str().unwrap_or_default().into(),
            customer: object["customer_id"].as_str().unwrap_or_default().into(),
            named: Ok(self.settings.account_named_by(&object)),
            update: snapshot::update(&object, Origin::Read, &self.settings).map_err(Error::from),
            object,
        }
    }

    /// For those that name no account. One call serves them all, since Paddle allows only 240 a minute.
    async fn add_customers(&self, subscriptions: &mut [Listed]) -> Result<(), Error> {
        let unnamed = subscriptions.iter().filter(|it| matches!(it.named, Ok(None))).map(|it| it.customer.as_str());
        let ids = Vec::from_iter(BTreeSet::from_iter(unnamed)).join(",");
        if !ids.is_empty() {
            let filters = [("id", ids.as_str()), ("status", "active,archived")];
            let customers = self.api().await?.list("/customers", &filters, None).await?.objects;
            for listed in subscriptions.iter_mut().filter(|it| it.object.is_object()) {
                let own = customers.iter().find(|it| it["id"] == listed.customer);
                listed.object["customer"] = own.cloned().unwrap_or_default();
            }
        }
        Ok(())
    }
}

#[async_trait]
impl SubscriptionReader for Paddle {
    async fn reread(&self, stored: &mut Subscription, _: &SubscriptionUpdate, catalog: &Catalog) -> Result<(), Error> {
        let read = Snapshot::read(&self.subscription(&stored.id).await?, Origin::Read, &self.settings)
            .map_err(|skip| ProviderError::Misconfigured(format!("its answer cannot be used: {}", skip.why())))?;
        let mut history: Snapshots = read_history(NAME, &stored.history)?;
        history.add(Some(read), catalog);
        (stored.history, stored.reread_at) = (write_history(NAME, &history), None);
        Ok(())
    }
}

#[async_trait]
impl Directory for Paddle {
    /// A checkout is known by its transaction.
    async fn checkout(&self, id: &Key, catalog: &Catalog) -> Result<Option<ReadCheckout>, Error> {
        if !id.as_str().starts_with("txn_") {
            return Ok(None);
        }
        let object = match self.api().await?.get(&format!("/transactions/{}", segment(id))).await {
            Err(ProviderError::Rejected { status: 400 | 404, .. }) => return Ok(None),
            read => read?,
        };
        let transaction = Transaction::read(&object, &self.settings)?;
        let subscription = match &transaction.buyer.subscription {
            Some(id) => Some(self.listed(self.subscription(id).await?)),
            None => None,
        };
        let (sale, is_complete) = (transaction.sale(catalog), object["status"] == "completed");
        Ok(Some(ReadCheckout { checkout: transaction.buyer, sale, is_complete, subscription }))
    }

    async fn subscriptions(&self, customer: Option<&Key>, after: Option<&str>) -> Result<Listing<Listed>, Error> {
        let filter = customer.map_or(("status", "active,trialing,past_due,paused"), |id| ("customer_id", id.as_str()));
        let Listing { objects, next } = self.api().await?.list("/subscriptions", &[filter], after).await?;
        let mut objects = Vec::from_iter(objects.into_iter().map(|object| self.listed(object)));
        if customer.is_none() {
            self.add_customers(&mut objects).await?;
        }
        Ok(Listing { objects, next })
    }

    async fn customers_account(&self, listed: &Listed) -> Result<Option<(CustomerRef, AccountId)>, Error> {
        Ok(events::customer(&listed.object).zip(self.settings.account_named_by(&listed.object["customer"])))
    }

    /// The list is walked back from the newest, since it cannot be relied on to filter by time.
    async fn events(&self, since: Time, after: Option<&str>) -> Result<Listing<Envelope>, Error> {
        let types = HANDLED_TYPES.join(",");
        let Listing { objects, next } = self.api().await?.list("/events", &[("event_type", &types)], after).await?;
        let envelopes = objects.iter().filter_map(|it| events::envelope(it.to_string().as_bytes()).ok());
        let (recent, older): (Vec<_>, Vec<_>) = envelopes.partition(|it| it.occurred_at.is_none_or(|at| at >= since));
        // Ids and times need not agree exactly, so only a page with nothing recent ends the walk.
        let next = next.filter(|_| older.is_empty() || !recent.is_empty());
        Ok(Listing { objects: recent, next })
    }
}
