//! What the adapter assumes of Stripe, tried through the adapter's own calls.

use tallyhold_rules::meter::Batch;
use tallyhold_rules::time::{MINUTE, Span};
use tallyhold_runtime::{Error, ProviderError};

use super::{Customer, StripeShopper};
use crate::Provider;
use crate::call::segment;
use crate::stripe::NAME;
use crate::stripe::api::Form;
use crate::trial::{Finding, Findings, Stop, require};

/// Every selection of these has its own sum, so one total tells which were counted.
const FIRST: i64 = 1_000;
const DUPLICATE: i64 = 200;
const NEGATIVE: i64 = -30;

fn counts(total: i64, value: i64) -> bool {
    let sums = [FIRST, DUPLICATE, NEGATIVE].into_iter().filter(|other| *other != value);
    let sums = sums.fold(vec![value], |sums, other| sums.iter().flat_map(|sum| [*sum, sum + other]).collect());
    sums.contains(&total)
}

impl StripeShopper<'_> {
    pub(super) async fn probe_meter(&mut self, findings: &mut Findings) {
        let Some(route) = self.trial.meters(NAME).into_iter().next() else {
            return findings.skip("meter events", "the plan has no meter that may be written to");
        };
        if let Err(stop) = self.probe_meter_events(&route.name, findings).await {
            findings.note("meter events", Err(stop));
        }
    }

    /// On a customer with no subscription, so that no invoice and no proof sees them.
    async fn probe_meter_events(&mut self, name: &str, findings: &mut Findings) -> Result<(), Stop> {
        let (meter, Customer { id, created }) = (self.stripe.batch_meter(name).await?, self.new_customer().await?);
        let stamp = created.ceil(MINUTE);
        let total_from = |start| meter.total(&id, Span { start, end: start + MINUTE });
        let is_zero = |total: Result<i64, ProviderError>, seen: &str| -> Finding {
            let total = total?;
            require(total == 0, Stop::Failed, format!("it reads as {total}, not 0")).map(|()| seen.into())
        };
        findings.note("empty summary", is_zero(total_from(stamp).await, "a minute with no usage reads as 0"));

        let batch = |name: &str, value| {
            let identifier = format!("{}-{name}", self.trial.account);
            Batch { identifier, value, stamp, first_tried_at: stamp, last_tried_at: stamp }
        };
        let attempt = || self.stripe.outside.runtime.new_request_id();
        meter.send(&id, &batch("first", FIRST), attempt()).await?;
        let duplicate = meter.send(&id, &batch("first", DUPLICATE), attempt()).await;
        let negative = meter.send(&id, &batch("negative", NEGATIVE), attempt()).await;
        let shown = self.trial.patience.until(|| async {
            let total = total_from(stamp).await?;
            let is_shown = counts(total, FIRST) && (negative.is_err() || counts(total, NEGATIVE));
            require(is_shown, Stop::NotYet, format!("the total is {total}, not {}", FIRST + NEGATIVE)).map(|()| total)
        });
        let shown = shown.await;
        let total = total_from(stamp).await?;
        if !counts(total, FIRST) {
            return Err(shown.err().unwrap_or(Stop::Failed(format!("the total fell back to {total}"))));
        }
        findings.note("meter events", Ok("an event shows in the minute of its stamp".into()));
        let bounds = is_zero(total_from(stamp - MINUTE).await, "a summary leaves out its end time");
        findings.note("summary bounds", bounds);

        let duplicate = duplicate
            .map_err(|error| Stop::Failed(format!("a resent batch would not count as delivered: {error}")))
            .and_then(|()| require(!counts(total, DUPLICATE), Stop::Failed, "a repeated identifier was counted again"));
        findings.note("duplicate meter event", duplicate.map(|()| "it is taken as delivered, and counts once".into()));
        let negative =
            negative.map_err(|error| Stop::Failed(format!("a correction could not lower a meter: {error}"))).and(shown);
        findings.note("negative meter event", negative.map(|_| "it lowers the total".into()));
        Ok(())
    }

    /// This is all that keeps a top-up from charging twice.
    pub(super) async fn probe_second_payment(&self) -> Finding {
        let invoice = self.invoice.as_ref().ok_or(Stop::Skipped("no pack was bought".into()))?;
        match self.post(&format!("/v1/invoices/{}/pay", segment(invoice)), &Form::default()).await {
            Err(Error::Provider(ProviderError::Rejected { status: 400, .. })) => {
                Ok("a paid invoice cannot be paid again".into())
            }
            Err(error) => Err(error.into()),
            Ok(_) => Err(Stop::Failed("a paid invoice took another payment, so a top-up might charge twice".into())),
        }
    }

    pub(super) async fn probe_event_list(&self) -> Finding {
        let (api, Customer { id, created }) = (self.stripe.api().await?, self.customer());
        let listed = self.trial.patience.until(|| async {
            let events = api.events(*created, None).await?.objects;
            let is_listed = events.iter().any(|event| event["data"]["object"]["customer"] == id.as_str());
            require(is_listed, Stop::NotYet, "none of the customer's events is listed, so a lost webhook stays lost")
        });
        listed.await.map(|()| "the back-fill's query finds the customer's events".into())
    }
}
