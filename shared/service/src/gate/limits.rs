//! Limits read from Kinde: at most one read a minute per account, across all instances.

use std::time::Duration;

use tallyhold_providers::ProviderError;
use tallyhold_rules::books::Need;
use tallyhold_rules::provider_limits::ProviderLimits;
use tallyhold_rules::{AccountId, Catalog, CustomerRef, Ticket};
use tallyhold_store::LoadedBooks;

use crate::attempts::Attempts;
use crate::{App, Error, Metric};

const READ_TIME: Duration = Duration::from_secs(5);

impl App {
    /// Brings the limits in `loaded` up to date, as far as Kinde allows.
    pub(crate) async fn freshen_limits(&self, loaded: &mut LoadedBooks, catalog: &Catalog) -> Result<(), Error> {
        let Some(customer) = loaded.books.account.limits_customer(catalog).cloned() else { return Ok(()) };
        self.store().load_more(loaded, &[Need::ProviderLimits]).await?;
        let known = loaded.books.provider_limits.iter().flatten().find(|limits| limits.customer == customer);
        let now = self.now();
        if !known.is_some_and(|limits| !limits.may_ask(now) && (limits.is_usable(now) || !limits.is_being_read(now))) {
            let limits = self.refresh_limits(&loaded.books.account.id, &customer, catalog).await?;
            loaded.books.provider_limits = Some(Some(limits));
        }
        Ok(())
    }

    async fn refresh_limits(
        &self,
        account: &AccountId,
        customer: &CustomerRef,
        catalog: &Catalog,
    ) -> Result<ProviderLimits, Error> {
        let (ticket, mut attempts, mut has_asked) = (self.ticket(), Attempts::new(), false);
        loop {
            let loaded = self.store().get::<ProviderLimits>(account).await?;
            let known = loaded.value.clone().filter(|limits| limits.customer == *customer);
            let limits = known.unwrap_or_else(|| ProviderLimits::unread(account.clone(), customer.clone()));
            let now = self.now();
            if limits.may_ask(now) && !has_asked {
                let turn = ProviderLimits { asked_at: Some(now), reader: Some(ticket), ..limits };
                if self.commit(&[loaded.put(&turn)], &mut attempts).await? {
                    has_asked = true;
                    self.read_limits(&turn, ticket, catalog).await?;
                }
            } else if limits.is_usable(now) || !limits.is_being_read(now) || attempts.pause(self).await.is_err() {
                return Ok(limits);
            }
        }
    }

    async fn read_limits(&self, turn: &ProviderLimits, ticket: Ticket, catalog: &Catalog) -> Result<(), Error> {
        let customer = &turn.customer.id;
        let read = self.kinde(catalog, |api| async move { api.limits(customer).await });
        let too_slow = |_| Err(ProviderError::Unavailable("no answer in time".into()).into());
        let read = tokio::time::timeout(READ_TIME, read).await.unwrap_or_else(too_slow);
        if let Err(error) = &read {
            tracing::error!(%error, account = %turn.account, "limits cannot be read from Kinde");
            self.metric(Metric::UnreadableLimits, 1);
        }
        let finish = |stored: Option<ProviderLimits>| {
            let mut stored = stored.filter(|stored| stored.reader == Some(ticket))?;
            stored.reader = None;
            if let Ok(limits) = &read {
                (stored.limits, stored.read_at) = (limits.clone(), turn.asked_at);
            }
            Some(stored)
        };
        self.update(&turn.account, finish).await.map(drop)
    }
}
