//! Reads one account's state from its providers now.

use tallyhold_providers::{Directory, Fact, Follows, Providers, ReadCheckout, Refetch};
use tallyhold_rules::billing::causes;
use tallyhold_rules::ids::quoted;
use tallyhold_rules::review::ReviewKind;
use tallyhold_rules::{AccountId, Key, Refusal};
use tallyhold_runtime::{Error, ProviderError};

use crate::Recovery;

/// A provider may allow a customer 500 live subscriptions.
const MAX_PAGES: usize = 10;

impl Recovery {
    /// Does nothing for a provider that the catalog gives no credentials for.
    pub async fn sync(&self, id: &AccountId, checkout_session: Option<&Key>) -> Result<(), Error> {
        let providers = self.catalogs.providers().await?;
        if let Some(session) = checkout_session {
            self.sync_checkout(id, session, &providers).await?;
        }
        let mut unknown = Vec::new();
        for customer in self.accounts.all_customers(id).await? {
            let provider = providers.get(customer.provider)?;
            let synced = match provider.directory() {
                Ok(directory) => self.sync_customer(id, &customer.id, directory).await,
                Err(_) if provider.follows() == Follows::Customers && provider.reader().is_ok() => {
                    self.facts.look_again(&customer, &customer.id, Refetch::Now).await
                }
                Err(_) => Ok(()),
            };
            match synced {
                // It must not hide the account's other customers.
                Err(Error::Provider(ProviderError::Rejected { status: 400 | 404, message })) => {
                    unknown.push(format!("{} does not know customer {} ({message})", customer.provider, customer.id));
                }
                synced => synced?,
            }
        }
        match unknown.is_empty() {
            true => Ok(()),
            false => {
                Err(Error::not_found(format!("{}; link the right customer, or clear the link", unknown.join("; "))))
            }
        }
    }

    /// The id comes from a browser, so it counts only if the session itself belongs to this account.
    async fn sync_checkout(&self, id: &AccountId, session: &Key, providers: &Providers) -> Result<(), Error> {
        let not_ours = || Error::not_found(format!("checkout_session: account {id} has no session {session}"));
        let ReadCheckout { checkout, sale, is_complete, subscription } =
            find_checkout(session, providers).await?.ok_or_else(not_ours)?;
        let mut owner = checkout.named.clone();
        if let Some(subscription) = subscription.as_ref().filter(|_| owner.is_none()) {
            owner = subscription.named.clone()?;
        }
        if let Some(customer) = checkout.customer.as_ref().filter(|_| owner.is_none()) {
            owner = self.accounts.account_of_customer(customer).await?;
        }
        if owner.as_ref() != Some(id) {
            return Err(not_ours());
        }
        if is_complete {
            let mut fact = Fact::Checkout(checkout);
            for (_, effect) in self.facts.apply_sale(sale, Some(&mut fact)).await? {
                self.links.follow_effect(&effect).await;
            }
            self.apply(&fact).await?;
        }
        match subscription {
            Some(subscription) => self.take_in(&subscription).await.map(drop),
            None => Ok(()),
        }
    }

    async fn sync_customer(&self, id: &AccountId, customer: &Key, directory: &dyn Directory) -> Result<(), Error> {
        let mut after = None;
        for _ in 0..MAX_PAGES {
            let page = directory.subscriptions(Some(customer), after.as_deref()).await?;
            for subscription in &page.objects {
                let name = format!("subscription {}", quoted(&subscription.id));
                let new_review = match self.take_in(subscription).await {
                    // One odd subscription must not hide the customer's others.
                    Err(Error::Refused(Refusal::Invalid(why))) => {
                        Some(causes::unreadable(ReviewKind::UnreadableEvent, &name, &why, Some(id)))
                    }
                    // The customer also paid for an account that is erased.
                    Err(Error::Refused(Refusal::AccountErased)) => None,
                    taken => taken.map(|_| None)?,
                };
                self.reviews.file_now(format!("sync of {name}"), new_review).await?;
            }
            let Some(next) = page.next else { break };
            after = Some(next);
        }
        Ok(())
    }
}

/// From whichever provider knows it. One that fails does not keep the others from being asked.
async fn find_checkout(session: &Key, providers: &Providers) -> Result<Option<ReadCheckout>, Error> {
    let mut unfound = Ok(None);
    for directory in providers.directories()? {
        match directory.checkout(session, &providers.catalog).await {
            Ok(Some(found)) => return Ok(Some(found)),
            other => unfound = unfound.and(other),
        }
    }
    unfound
}
