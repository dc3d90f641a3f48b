//! Feeds the events that never arrived through the inbox.

use tallyhold_providers::Directory;
use tallyhold_rules::ProviderName;
use tallyhold_rules::event::{Event, EventId, Source};
use tallyhold_rules::time::{DAY, HOUR};
use tallyhold_runtime::{Deadline, Error, ProviderError, Walk};
use tallyhold_store::items::Backfill;

use crate::Recovery;

/// Events can show up in a provider's list late.
const OVERLAP_MS: i64 = HOUR;
/// Every provider lists its events for at least this long.
const RETENTION_MS: i64 = 30 * DAY;

impl Recovery {
    /// One provider's failure does not keep the others' events back.
    pub async fn backfill(&self, deadline: Deadline) -> Result<Walk, Error> {
        let mut outcome = Ok(Walk::Finished);
        for provider in self.catalogs.providers().await?.all() {
            let Ok(directory) = provider.directory() else { continue };
            match self.backfill_from(provider.name(), directory, deadline).await {
                Ok(Walk::Unfinished) => return Ok(Walk::Unfinished),
                walked => outcome = outcome.and(walked),
            }
        }
        outcome
    }

    /// The cursor in time moves only after the last page.
    async fn backfill_from(
        &self,
        provider: ProviderName,
        directory: &dyn Directory,
        deadline: Deadline,
    ) -> Result<Walk, Error> {
        let mut place = self.store.get::<Backfill>(&provider).await?.value.unwrap_or_default();
        let began_at = place.walk.as_ref().map_or_else(|| self.runtime.now(), |(began_at, _)| *began_at);
        let since = (began_at - RETENTION_MS).max(place.complete_through.map(|at| at - OVERLAP_MS).unwrap_or_default());
        while !deadline.has_passed() {
            let page = match directory.events(since, place.walk.as_ref().map(|(_, after)| after.as_str())).await {
                // The event that the walk had reached is past the provider's retention.
                Err(Error::Provider(ProviderError::Rejected { .. })) if place.walk.take().is_some() => continue,
                page => page?,
            };

            let ids: Vec<EventId> = page.objects.iter().map(|envelope| envelope.id.clone()).collect();
            for (envelope, known) in page.objects.iter().zip(self.store.get_many::<Event>(&ids).await?) {
                if known.value.is_none() {
                    self.intake.store_delivery(envelope, Source::Backfill).await?;
                }
            }
            place = match page.next {
                Some(after) => Backfill { walk: Some((began_at, after)), ..place },
                None => Backfill { complete_through: Some(began_at), walk: None },
            };
            self.store.update(&provider, |_| Some(place.clone())).await?;
            if place.walk.is_none() {
                return Ok(Walk::Finished);
            }
        }
        Ok(Walk::Unfinished)
    }
}
