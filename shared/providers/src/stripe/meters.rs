//! Stripe Billing Meters.

use async_trait::async_trait;
use serde_json::Value;
use tallyhold_rules::ids::quoted;
use tallyhold_rules::meter::Batch;
use tallyhold_rules::time::Span;
use tallyhold_rules::{Key, RequestId};
use tallyhold_runtime::ProviderError;

use crate::call::segment;
use crate::stripe::StripeApi;
use crate::{BatchMeter, fields};

const MAX_PAGES: usize = 20;

/// A meter that Tallyhold can feed.
#[derive(Clone)]
pub struct StripeMeter {
    api: StripeApi,
    id: Key,
    event_name: String,
    customer_field: String,
    value_field: String,
}

impl StripeMeter {
    pub fn through(self, api: StripeApi) -> StripeMeter {
        StripeMeter { api, ..self }
    }

    /// `count` would count batches, and a windowed or `last` meter would overwrite them.
    fn check(api: &StripeApi, meter: &Value, event_name: &str) -> Result<StripeMeter, ProviderError> {
        let unusable =
            |why: &str| Err(ProviderError::Misconfigured(format!("Stripe meter {} {why}", quoted(event_name))));
        if meter["default_aggregation"]["formula"] != "sum" {
            return unusable("does not use the formula sum; create one that does");
        }
        if !meter["event_time_window"].is_null() {
            return unusable("is pre-aggregated; create one with raw events");
        }
        let field = |settings: &str, default: &str| {
            format!("payload[{}]", meter[settings]["event_payload_key"].as_str().unwrap_or(default))
        };
        Ok(StripeMeter {
            api: api.clone(),
            id: fields::id(&meter["id"]).ok_or_else(|| ProviderError::unexpected("a meter has no id"))?,
            event_name: event_name.into(),
            customer_field: field("customer_mapping", "stripe_customer_id"),
            value_field: field("value_settings", "value"),
        })
    }
}

impl StripeApi {
    pub async fn meter(&self, event_name: &str) -> Result<StripeMeter, ProviderError> {
        let mut after = None;
        for _ in 0..MAX_PAGES {
            let page = self.list("/v1/billing/meters", &[("status", "active")], after.as_deref()).await?;
            if let Some(meter) =
                page.objects.iter().find(|it| it["event_name"] == event_name && it["status"] == "active")
            {
                return StripeMeter::check(self, meter, event_name);
            }
            let Some(next) = page.next else { break };
            after = Some(next);
        }
        Err(ProviderError::Misconfigured(format!(
            "Stripe has no active meter with the event name {}",
            quoted(event_name)
        )))
    }
}

#[async_trait]
impl BatchMeter for StripeMeter {
    fn id(&self) -> &str {
        self.id.as_str()
    }

    /// Stripe would replay a 500 under an old idempotency key, so each attempt has its own.
    async fn send(&self, customer: &Key, batch: &Batch, attempt: RequestId) -> Result<(), ProviderError> {
        let (timestamp, value) = (batch.stamp.seconds().to_string(), batch.value.to_string());
        let form = [
            ("event_name", self.event_name.as_str()),
            ("identifier", &batch.identifier),
            ("timestamp", &timestamp),
            (&self.customer_field, customer.as_str()),
            (&self.value_field, &value),
        ];
        match self.api.post("/v1/billing/meter_events", &form, &format!("{}-{attempt}", batch.identifier)).await {
            Err(ProviderError::Rejected { status: 400, message }) if message.contains("already exists") => Ok(()),
            sent => sent.map(drop),
        }
    }

    async fn total(&self, customer: &Key, minutes: Span) -> Result<i64, ProviderError> {
        if minutes.is_empty() {
            return Ok(0);
        }
        let (start, end) = (minutes.start.seconds().to_string(), minutes.end.seconds().to_string());
        let query = [("customer", customer.as_str()), ("start_time", &start), ("end_time", &end)];
        let page =
            self.api.list(&format!("/v1/billing/meters/{}/event_summaries", segment(&self.id)), &query, None).await?;
        let values = page.objects.iter().map(|summary| {
            let value = &summary["aggregated_value"];
            let total = value.as_i64().or(value.as_f64().map(|total| total.round() as i64));
            total
                .filter(|total| total.unsigned_abs() < 1 << 60)
                .ok_or_else(|| ProviderError::unexpected("a summary has no value"))
        });
        values.into_iter().try_fold(0, |sum: i64, value| Ok(sum.saturating_add(value?)))
    }
}
