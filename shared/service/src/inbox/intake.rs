//! Verifies a delivery and stores it before answering.

use std::time::Duration;

use tallyhold_providers::{DeliveryError, stripe};
use tallyhold_rules::event::{Envelope, Event, EventId, Receipt, Source};
use tallyhold_store::items::PayloadPart;
use tallyhold_store::{Record, Write};

use crate::attempts::Attempts;
use crate::{App, Error};

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: EventId,
    pub duplicate: bool,
}

impl App {
    pub async fn receive_stripe(&self, signature: &str, body: &[u8]) -> Result<Delivery, Error> {
        let catalog = self.catalog().await?;
        let unset = DeliveryError::BadSignature("the catalog has no [providers.stripe], so nothing can be verified");
        let mut secrets = Vec::new();
        for name in &catalog.providers.stripe.as_ref().ok_or(unset)?.webhook_secrets {
            secrets.extend(self.ports.secrets.get(name.as_str()).await?);
        }
        stripe::verify(signature, body, &secrets, self.now())?;
        self.store_delivery(&stripe::envelope(body)?, Source::Webhook).await
    }

    pub async fn receive_kinde(&self, delivery_id: Option<&str>, body: &[u8]) -> Result<Delivery, Error> {
        let catalog = self.catalog().await?;
        let unset = DeliveryError::BadSignature("the catalog has no [providers.kinde], so nothing can be verified");
        let url = catalog.providers.kinde.as_ref().ok_or(unset)?.url.as_str();
        let envelope = self.memory.kinde_keys.verify(&*self.ports.transport, url, body, delivery_id).await?;
        self.store_delivery(&envelope, Source::Webhook).await
    }

    pub(crate) async fn store_delivery(&self, envelope: &Envelope, source: Source) -> Result<Delivery, Error> {
        let retention_days = self.catalog().await?.payload_retention_days;
        let (id, now, mut attempts) = (&envelope.id, self.now(), Attempts::new());
        let receipt = Receipt {
            event: id.clone(),
            ticket: self.ticket(),
            received_at: now,
            source,
            bytes: envelope.payload.len(),
        };
        let event = loop {
            let loaded = self.store().get::<Event>(id).await?;
            let mut event = loaded.value.clone().unwrap_or_else(|| Event::new(envelope, receipt.ticket, now));
            // The receipt is this delivery's alone, so it shows whether a commit in doubt went through.
            if loaded.value.is_some() && self.store().get::<Receipt>(&receipt.id()).await?.value.is_some() {
                break event;
            }
            let mut writes = vec![Write::create(&receipt)];
            if event.payload_parts == 0 {
                let parts = PayloadPart::split(id, &envelope.payload);
                event.payload_parts = parts.len() as u8;
                writes.extend(parts.iter().map(Write::overwrite));
            }
            event.seen_count = event.seen_count.saturating_add(1);
            event.keep_for(retention_days, now);
            writes.push(loaded.put(&event));
            if self.commit(&writes, &mut attempts).await? {
                break event;
            }
        };
        if event.is_due(self.now()) {
            self.ring(id, Duration::ZERO).await;
        }
        Ok(Delivery { id: id.clone(), duplicate: event.first_delivery != receipt.ticket })
    }

    /// The event is stored, so a failure only costs time: the sweeper rings again.
    pub(super) async fn ring(&self, event: &EventId, delay: Duration) {
        if let Err(error) = self.ports.doorbell.ring(event, delay).await {
            tracing::warn!(%error, %event, "the event could not be queued");
        }
    }
}
