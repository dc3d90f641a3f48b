//! Reading the ledger.

use tallyhold_rules::entry::Entry;
use tallyhold_rules::time::Span;
use tallyhold_rules::{AccountId, Refusal, Time};
use tallyhold_store::{Page, PageRequest};

use crate::{App, Error};

/// A filtered page gives up after this many reads, and hands back its cursor.
const MAX_READS_PER_PAGE: usize = 20;

impl App {
    /// The cycle around `at`, or the running one. Expiries that are due are written first, so that it lists them.
    pub async fn ledger_cycle(&self, account: &AccountId, at: Option<Time>) -> Result<Span, Error> {
        loop {
            let now = self.now();
            let mut loaded = self.store().load_books(account, &[], now).await?;
            if loaded.books.account.gated.values().all(|balance| balance.credits.due(now).is_none()) {
                let at = at.unwrap_or(now.max(loaded.books.account.cycle.start));
                return self.consult(&mut loaded, |books| books.cycle_at(at)).await;
            }
            self.catch_up(account).await?;
        }
    }

    pub async fn ledger(
        &self,
        account: &AccountId,
        cycle: Span,
        feature: Option<&str>,
        newest_first: bool,
        page: &PageRequest,
    ) -> Result<Page<Entry>, Error> {
        let catalog = self.catalog().await?;
        if let Some(unknown) = feature.filter(|feature| catalog.kind(feature).is_none()) {
            return Err(Refusal::UnknownFeature(tallyhold_rules::ids::quoted(unknown)).into());
        }
        let (mut items, mut cursor) = (Vec::new(), page.cursor.clone());
        for _ in 0..MAX_READS_PER_PAGE {
            let rest = PageRequest { limit: page.limit - items.len(), cursor };
            let found = self.store().ledger(account, cycle, newest_first, &rest).await?;
            items.extend(
                found.items.into_iter().filter(|entry| feature.is_none() || entry.feature.as_deref() == feature),
            );
            cursor = found.next_cursor;
            if cursor.is_none() || items.len() == page.limit {
                break;
            }
        }
        Ok(Page { items, next_cursor: cursor })
    }
}
