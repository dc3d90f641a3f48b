//! Charging and reading holds. Neither touches the account item.

use tallyhold_rules::hold::Hold;
use tallyhold_rules::{AccountId, Key, Refusal, Total};
use tallyhold_store::{Page, PageRequest};

use crate::attempts::Attempts;
use crate::{App, Error};

fn found(hold: Option<Hold>, account: &AccountId, key: &Key) -> Result<Hold, Error> {
    hold.ok_or_else(|| Error::not_found(format!("account {account} has no hold {key}; reserve it first")))
}

impl App {
    /// Records the job's running total and renews its lease.
    pub async fn charge(&self, account: &AccountId, key: &Key, used: Total) -> Result<Hold, Error> {
        let mut attempts = Attempts::new();
        let hold = loop {
            match self.store().charge(account, key, used.get(), self.now()).await {
                Ok(hold) => break found(hold, account, key)?,
                Err(error) => attempts.after(&error, self).await?,
            }
        };
        if hold.is_running() { Ok(hold) } else { Err(Refusal::HoldEnded(Box::new(hold)).into()) }
    }

    pub async fn hold(&self, account: &AccountId, key: &Key) -> Result<Hold, Error> {
        found(self.store().get::<Hold>(&(account.clone(), key.clone())).await?.value, account, key)
    }

    pub async fn running_holds(&self, account: &AccountId, page: &PageRequest) -> Result<Page<Hold>, Error> {
        Ok(self.store().running_holds(account, page).await?)
    }

    pub async fn holds(&self, account: &AccountId, page: &PageRequest) -> Result<Page<Hold>, Error> {
        Ok(self.store().holds(account, page).await?)
    }
}
