//! Applies one stored event under a lease. Its effects and its final status commit together.

use std::time::Duration;

use serde_json::Value;
use tallyhold_providers::{kinde, stripe};
use tallyhold_rules::billing::{Fact, Skip};
use tallyhold_rules::event::{Event, EventId, EventStatus};
use tallyhold_rules::review::ReviewKind;
use tallyhold_rules::{Catalog, Provider, Ticket};
use tallyhold_store::items::{AccountEvent, WaitingEvent};
use tallyhold_store::{Work, WorkQueue, Write};

use super::Ask;
use super::effect::Effect;
use crate::attempts::Attempts;
use crate::credentials::kinde_with_credentials;
use crate::reviews::Concern;
use crate::work::Progress;
use crate::{App, Deadline, Error, Metric, RunSummary};

impl App {
    /// Does nothing unless the event is due. An error means that not even a failure could be recorded.
    pub async fn apply_event(&self, id: &EventId) -> Result<(), Error> {
        let ticket = self.ticket();
        let claim = |event: &mut Event| event.is_due(self.now()).then(|| event.claim(ticket, self.now()));
        let Some(event) = self.advance(id, claim).await?.filter(|event| event.is_claimed_by(ticket)) else {
            return Ok(());
        };
        let Err(error) = Box::pin(self.apply_claimed(&event, ticket)).await else { return Ok(()) };
        tracing::warn!(%error, event = %id, "an event failed");
        let fail = |event: &mut Event| event.is_claimed_by(ticket).then(|| event.fail(&error.to_string(), self.now()));
        let failed = self.advance(id, fail).await?.filter(|event| event.status == EventStatus::Failed);
        if let Some(due) = failed.and_then(|event| event.next_attempt_at) {
            // The extra second keeps the message from arriving just before the event is due.
            self.ring(id, Duration::from_millis((due - self.now()).max(0) as u64 + 1_000)).await;
        }
        Ok(())
    }

    /// Applies what is due without the queue, as `dev` does on request.
    pub async fn apply_due(&self, deadline: Deadline) -> RunSummary {
        let progress = Progress::default();
        let apply_page = |page: Vec<Work>| {
            let due = page.into_iter().filter_map(|work| match work {
                Work::Event(event) if event.next_attempt_at.is_some() => Some(event.id),
                _ => None,
            });
            progress.each(due.collect(), 1, deadline, |id| async move { self.apply_event(&id).await })
        };
        self.walk_due(WorkQueue::Sweep, deadline, &progress, apply_page).await;
        progress.summary(deadline)
    }

    /// Commits a change of status, with its review if the event dies of it. `change` gives `None` to leave it.
    async fn advance(&self, id: &EventId, change: impl Fn(&mut Event) -> Option<()>) -> Result<Option<Event>, Error> {
        let mut attempts = Attempts::new();
        loop {
            let loaded = self.store().get::<Event>(id).await?;
            let Some(mut event) = loaded.value.clone() else { return Ok(None) };
            if change(&mut event).is_none() {
                return Ok(Some(event));
            }
            let mut writes = Vec::new();
            if event.status == EventStatus::Dead {
                let cause = event.result.as_deref().unwrap_or_default();
                let detail = format!("event {id} failed six times; mend the cause and replay it. Last: {cause}");
                let concern = Concern::new(
                    ReviewKind::DeadEvent,
                    format!("dead {id} {}", event.attempts),
                    event.account.as_ref(),
                    detail,
                );
                writes.extend(self.swap_review(&mut event, Some(&concern)).await?);
                writes.extend(self.raise(&Concern { event: Some(id.clone()), ..concern }).await?);
            }
            writes.insert(0, loaded.put(&event));
            if self.commit(&writes, &mut attempts).await? {
                if event.status == EventStatus::Dead {
                    tracing::error!(event = %id, "an event is dead");
                    self.metric(Metric::DeadEvents, 1);
                }
                return Ok(Some(event));
            }
        }
    }

    /// Makes `concern` the event's review, and gives the write that closes the one it had before.
    async fn swap_review(&self, event: &mut Event, concern: Option<&Concern>) -> Result<Option<Write>, Error> {
        let before = std::mem::replace(&mut event.review, concern.map(Concern::id));
        match before.filter(|before| event.review.as_ref() != Some(before)) {
            Some(before) => self.mend(&before).await,
            None => Ok(None),
        }
    }

    async fn apply_claimed(&self, claimed: &Event, ticket: Ticket) -> Result<(), Error> {
        let (catalog, id) = (&*self.catalog().await?, &claimed.id);
        let payload = self.store().payload(claimed).await?.and_then(|text| serde_json::from_str::<Value>(&text).ok());
        let payload = payload.ok_or_else(|| Error::Internal("its payload is missing".into()))?;
        let fact = read_fact(id, &payload, catalog);
        let ask = if stripe::lists_only_some_items(&payload) { Ask::IfPossible } else { Ask::IfInDoubt };
        let mut attempts = Attempts::new();
        loop {
            let mut effect = match &fact {
                Ok(fact) => self.effect(fact, ask, catalog).await?,
                Err(skip) => skipped(id, skip),
            };
            let loaded = self.store().get::<Event>(id).await?;
            // Another worker has taken over, or a commit in doubt went through.
            let Some(mut event) = loaded.value.clone().filter(|event| event.is_claimed_by(ticket)) else {
                return Ok(());
            };
            let mut writes = Vec::new();
            if !effect.is_preliminary {
                effect.concern.iter_mut().for_each(|concern| concern.event = Some(id.clone()));
                writes = self.conclude(&mut event, &effect, catalog).await?;
                writes.insert(0, loaded.put(&event));
            }
            if self.commit_effect(&effect, writes, &mut attempts).await? {
                tracing::info!(event = %id, status = event.status.name(), "event concluded");
                self.follow_effect(&effect).await;
                return Ok(());
            }
        }
    }

    /// Gives the event its final status, and returns the writes that go with it.
    async fn conclude(&self, event: &mut Event, effect: &Effect, catalog: &Catalog) -> Result<Vec<Write>, Error> {
        event.conclude(effect.status, &effect.result, catalog.payload_retention_days, self.now());
        event.account = effect.account.clone().or(event.account.take());
        // The effect closes these itself, and a transaction may write an item only once.
        event.review.take_if(|review| effect.mends.contains(review));
        let mut writes: Vec<Write> = self.swap_review(event, effect.concern.as_ref()).await?.into_iter().collect();
        if let Some(account) = event.account.clone() {
            writes.push(Write::overwrite(&AccountEvent {
                account,
                event: event.id.clone(),
                received_at: event.received_at,
            }));
        }
        if let Some(customer) = effect.customer.clone().filter(|_| effect.status == EventStatus::Waiting) {
            writes.push(Write::overwrite(&WaitingEvent { customer, event: event.id.clone() }));
        }
        Ok(writes)
    }
}

fn read_fact(id: &EventId, payload: &Value, catalog: &Catalog) -> Result<Fact, Skip> {
    match (id.provider, &catalog.providers.stripe) {
        (Provider::Kinde, _) if kinde::lacks_its_plan(payload) && kinde_with_credentials(catalog).is_none() => {
            Err(Skip::Unreadable("data.plan.key is missing, and without client_id Kinde cannot be asked".into()))
        }
        (Provider::Kinde, _) => kinde::fact(payload, &id.key),
        (Provider::Stripe, Some(settings)) => stripe::fact(payload, settings),
        (Provider::Stripe, None) => Err(Skip::Irrelevant("the catalog no longer has [providers.stripe]".into())),
    }
}

/// An unreadable event may be a paying customer's, so a person hears of it.
fn skipped(id: &EventId, skip: &Skip) -> Effect {
    match skip {
        Skip::Irrelevant(why) => Effect::ignored(why),
        Skip::Unreadable(why) => {
            let detail = format!("event {id} was not applied: {why}");
            let concern = Concern::new(ReviewKind::UnreadableEvent, format!("unreadable {id}"), None, detail);
            Effect { concern: Some(concern), ..Effect::ignored(why) }
        }
    }
}
