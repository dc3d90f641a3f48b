//! Applies one stored event under a lease. Its effects and its final status commit together.

use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use serde_json::Value;
use tallyhold_accounts::{Catalogs, Finding, Reviews, review_id};
use tallyhold_providers::{Fact, Parsed, Providers, Refetch, Skip};
use tallyhold_rules::billing::causes;
use tallyhold_rules::event::{Event, EventId, EventStatus};
use tallyhold_rules::remarks::Origin;
use tallyhold_rules::review::{NO_CATALOG, NewReview, Retry, ReviewKind};
use tallyhold_rules::{Catalog, Key, RequestId};
use tallyhold_runtime::{Deadline, Error, Metric, Run, RunSummary, Runtime, with_origin};
use tallyhold_store::items::{AccountEvent, PayloadPart, Tombstone, WaitingEvent};
use tallyhold_store::{Commit, Doorbell, Loaded, Store, WorkQueue, Write};

use crate::facts::Effect;
use crate::intake::ring;
use crate::{Facts, Links};

#[derive(Clone, new)]
pub struct Applier {
    store: Store,
    runtime: Runtime,
    catalogs: Catalogs,
    reviews: Reviews,
    doorbell: Arc<dyn Doorbell>,
    facts: Facts,
    links: Links,
}

impl Applier {
    /// Does nothing unless the event is due. An error means that not even a failure could be recorded.
    pub async fn apply_event(&self, id: &EventId) -> Result<(), Error> {
        let request_id = self.runtime.new_request_id();
        let claim =
            |event: &mut Event| event.is_due(self.runtime.now()).then(|| event.claim(request_id, self.runtime.now()));
        let Some(event) = self.advance(id, claim).await?.filter(|event| event.is_claimed_by(request_id)) else {
            return Ok(());
        };
        let origin = Origin { actor: Some(id.to_string()), on_behalf_of: None };
        let Err(error) = with_origin(origin, Box::pin(self.apply_claimed(&event, request_id))).await else {
            return Ok(());
        };
        tracing::warn!(%error, event = %id, "an event failed");
        let fail = |event: &mut Event| {
            event.is_claimed_by(request_id).then(|| event.fail(&error.to_string(), self.runtime.now()))
        };
        let failed = self.advance(id, fail).await?.filter(|event| event.status == EventStatus::Failed);
        if let Some(due) = failed.and_then(|event| event.next_attempt_at) {
            // The extra second keeps the message from arriving just before the event is due.
            ring(&*self.doorbell, id, Duration::from_millis((due - self.runtime.now()).max(0) as u64 + 1_000)).await;
        }
        Ok(())
    }

    /// Applies an event that has had its turn, now and here.
    pub(crate) async fn apply_again(&self, id: &EventId) -> Result<(), Error> {
        let requeue = |event: Option<Event>| {
            let mut event = event.filter(|event| event.next_attempt_at.is_none() && event.payload_parts > 0)?;
            event.requeue(self.runtime.now());
            Some(event)
        };
        self.store.update(id, requeue).await?;
        Box::pin(self.apply_event(id)).await
    }

    /// Applies what is due without the queue, as `dev` does on request.
    pub async fn apply_due(&self, deadline: Deadline) -> RunSummary {
        let run = Run::until(deadline);
        let apply_page = |page: Vec<Loaded<Event>>| {
            let due = page.into_iter().filter_map(|it| it.value).filter(|event| event.next_attempt_at.is_some());
            run.each(due.collect(), 1, |event| async move { self.apply_event(&event.id).await })
        };
        self.store.due_pages(WorkQueue::Sweep, &run, apply_page).await;
        run.summary()
    }

    /// Commits a change of status, with its review if the event dies of it. `change` gives `None` to leave it.
    async fn advance(&self, id: &EventId, change: impl Fn(&mut Event) -> Option<()>) -> Result<Option<Event>, Error> {
        let mut attempts = self.store.attempts();
        loop {
            let loaded = self.store.get::<Event>(id).await?;
            let Some(mut event) = loaded.value.clone() else { return Ok(None) };
            if change(&mut event).is_none() {
                return Ok(Some(event));
            }
            let mut writes = Vec::new();
            if event.status == EventStatus::Dead {
                let cause = event.result.as_deref().unwrap_or_default();
                let cause = format!("it failed six times; mend the cause and replay it. Last: {cause}");
                let new_review = causes::unreadable(ReviewKind::DeadEvent, &id.case(), &cause, event.account.as_ref());
                let mut findings = vec![Finding::new(id.case(), Some(new_review))];
                if let Some(old) = own_findings(&mut event, &mut findings) {
                    writes.extend(self.reviews.mend(&old).await?);
                }
                // It may have died because no catalog can be read.
                let judged_under = self.catalogs.current().await.map_or(NO_CATALOG, |catalog| catalog.fingerprint);
                writes.extend(self.reviews.file(&findings, judged_under).await?);
            }
            writes.insert(0, loaded.put(&event));
            if self.store.commit(&writes, &mut attempts).await? == Commit::Applied {
                if event.status == EventStatus::Dead {
                    tracing::error!(event = %id, "an event is dead");
                    self.runtime.metric(Metric::DeadEvents, 1);
                }
                return Ok(Some(event));
            }
        }
    }

    async fn apply_claimed(&self, claimed: &Event, request_id: RequestId) -> Result<(), Error> {
        let providers = &*self.catalogs.providers().await?;
        let (catalog, id) = (&*providers.catalog, &claimed.id);
        let payload = self.store.payload(claimed).await?.and_then(|text| serde_json::from_str::<Value>(&text).ok());
        let payload = payload.ok_or_else(|| Error::Internal("its payload is missing".into()))?;
        let Parsed { mut fact, stray_pack } = providers.get(id.provider)?.parse(&id.key, &payload);
        let (packs, doubt) = Box::pin(self.apply_lines(providers, id, &payload, &mut fact)).await?;
        let mut attempts = self.store.attempts();
        loop {
            let mut effect = match &fact {
                Ok(fact) => self.facts.effect(fact, Refetch::NotNeeded, providers).await?,
                Err(skip) => skipped(id, skip),
            };
            packs.iter().for_each(|pack| effect.after_pack(pack));
            let doubt = doubt.clone().map(|doubt| NewReview { account: effect.account.clone(), ..doubt });
            effect.new_review = effect.new_review.or(doubt);
            if effect.status == EventStatus::Ignored
                && effect.account.is_none()
                && !effect.is_erased
                && let Some(named) = providers.get(id.provider)?.account_named_in(&payload)
            {
                effect.is_erased = self.store.has_tombstone(&Tombstone::of_account(&named)).await?;
            }
            if let Some(stray) = stray_pack.as_ref().filter(|_| !effect.is_preliminary) {
                self.facts.add_stray_pack(&mut effect, stray, catalog).await?;
            }
            let loaded = self.store.get::<Event>(id).await?;
            // Another worker has taken over, or a commit in doubt went through.
            let Some(mut event) = loaded.value.clone().filter(|event| event.is_claimed_by(request_id)) else {
                return Ok(());
            };
            let mut writes = Vec::new();
            if !effect.is_preliminary {
                writes = self.conclude(&mut event, &mut effect, catalog);
                writes.insert(0, loaded.put(&event));
            }
            if self.facts.commit_effect(&effect, writes, catalog, &mut attempts).await? == Commit::Applied {
                tracing::info!(event = %id, status = event.status.name(), "event concluded");
                self.links.follow_effect(&effect).await;
                return Ok(());
            }
        }
    }

    /// Gives what each line of the event's payment did, and why any gave nothing. A pack that has to wait for
    /// its account takes the place of `fact`, and so the event waits.
    async fn apply_lines(
        &self,
        providers: &Providers,
        id: &EventId,
        payload: &Value,
        fact: &mut Result<Fact, Skip>,
    ) -> Result<(Vec<Effect>, Option<NewReview>), Error> {
        let sale = match providers.get(id.provider)?.sale(payload, &providers.catalog).await {
            Ok(sale) => sale,
            // The event is tried again, but a link or a payment need not wait for that.
            Err(error) => {
                if let Some(rest) =
                    fact.as_ref().ok().filter(|it| !matches!(it, Fact::Checkout(it) if it.order.is_ok()))
                {
                    self.links.follow_effect(&self.facts.apply_fact(rest, Refetch::NotNeeded).await?).await;
                }
                return Err(error);
            }
        };
        let (mut effects, doubt) = (Vec::new(), sale.doubt.clone());
        for (pack, effect) in self.facts.apply_sale(sale, fact.as_mut().ok()).await? {
            self.links.follow_effect(&effect).await;
            if effect.status == EventStatus::Waiting {
                *fact = Ok(pack);
            } else {
                effects.push(effect);
            }
        }
        Ok((effects, doubt))
    }

    /// Gives the event its final status, and returns the writes that go with it.
    fn conclude(&self, event: &mut Event, effect: &mut Effect, catalog: &Catalog) -> Vec<Write> {
        event.conclude(effect.status, &effect.result, catalog.payload_retention_days, self.runtime.now());
        event.account = effect.account.clone().or(event.account.take());
        let is_patient = effect.status == EventStatus::Waiting && self.runtime.now() < event.overdue_at();
        let new_review = effect.new_review.take().filter(|_| !is_patient);
        if new_review.is_some() || event.review.is_some() {
            effect.findings.insert(0, Finding::new(event.id.case(), new_review));
        }
        // A transaction may write an item only once.
        let old = own_findings(event, &mut effect.findings).filter(|old| !effect.mends.contains(old));
        effect.mends.extend(old);
        let mut writes = Vec::new();
        if effect.is_erased {
            writes = PayloadPart::removal(event);
            event.erase(self.runtime.now());
        }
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
        writes
    }
}

/// Ties the findings to the event that led to them, and returns the review that it had before.
fn own_findings(event: &mut Event, findings: &mut [Finding]) -> Option<Key> {
    for finding in findings.iter_mut() {
        finding.retry.get_or_insert(Retry::Event(event.id.clone()));
        finding.new_review.iter_mut().for_each(|new_review| new_review.event = Some(event.id.clone()));
    }
    let review = findings.iter().find_map(|finding| finding.new_review.as_ref()).map(|it| review_id(&it.subject));
    std::mem::replace(&mut event.review, review)
}

/// An event that cannot be used may be a paying customer's, so a person hears of it.
fn skipped(id: &EventId, skip: &Skip) -> Effect {
    let (kind, why) = match skip {
        Skip::Irrelevant(why) => return Effect::ignored(why),
        Skip::Unreadable(why) => (ReviewKind::UnreadableEvent, why),
        Skip::WrongStack(why) => (ReviewKind::WrongStack, why),
    };
    Effect { new_review: Some(causes::unreadable(kind, &id.case(), why, None)), ..Effect::ignored(why) }
}
