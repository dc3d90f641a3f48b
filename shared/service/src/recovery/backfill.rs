//! Feeds the Stripe events that never arrived through the inbox.

use tallyhold_providers::{ProviderError, stripe};
use tallyhold_rules::event::{Envelope, Event, EventId, Source};
use tallyhold_rules::time::{DAY, HOUR};
use tallyhold_store::items::Backfill;

use crate::{App, Deadline, Error};

/// Events can show up in Stripe's list late.
const OVERLAP_MS: i64 = HOUR;
const RETENTION_MS: i64 = 30 * DAY;

impl App {
    /// Returns whether it got through. The cursor in time moves only after the last page.
    pub(crate) async fn backfill(&self, deadline: Deadline) -> Result<bool, Error> {
        let Some(api) = self.stripe(&*self.catalog().await?).await? else { return Ok(true) };
        let mut place = self.store().get::<Backfill>(&()).await?.value.unwrap_or_default();
        let began_at = place.walk.as_ref().map_or_else(|| self.now(), |(began_at, _)| *began_at);
        let since = (began_at - RETENTION_MS).max(place.complete_through.map(|at| at - OVERLAP_MS).unwrap_or_default());
        while !deadline.has_passed() {
            let page = match api.events(since, place.walk.as_ref().map(|(_, after)| after.as_str())).await {
                // The event that the walk had reached is past Stripe's retention.
                Err(ProviderError::Rejected { .. }) if place.walk.take().is_some() => continue,
                page => page?,
            };
            let envelopes: Vec<Envelope> =
                page.objects.iter().filter_map(|it| stripe::envelope(it.to_string().as_bytes()).ok()).collect();
            let ids: Vec<EventId> = envelopes.iter().map(|envelope| envelope.id.clone()).collect();
            for (envelope, known) in envelopes.iter().zip(self.store().get_many::<Event>(&ids).await?) {
                if known.value.is_none() {
                    self.store_delivery(envelope, Source::Backfill).await?;
                }
            }
            place = match page.next {
                Some(after) => Backfill { walk: Some((began_at, after)), ..place },
                None => Backfill { complete_through: Some(began_at), walk: None },
            };
            self.update(&(), |_| Some(place.clone())).await?;
            if place.walk.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
