//! Plans are assignments: each fact joins its subscription's history, and the account follows the result.

use tallyhold_providers::{ProviderError, stripe};
use tallyhold_rules::account::Subscribed;
use tallyhold_rules::billing::{Billing, Customer, History, KindeChange, News, Origin, PaymentFact, Subscription};
use tallyhold_rules::commands::{Assign, Command};
use tallyhold_rules::event::EventStatus;
use tallyhold_rules::ids::quoted;
use tallyhold_rules::provider_limits::ProviderLimits;
use tallyhold_rules::review::ReviewKind;
use tallyhold_rules::time::{MINUTE, SECOND};
use tallyhold_rules::{AccountId, Catalog, CustomerRef, Key, Provider};
use tallyhold_store::{Loaded, Write};

use super::effect::Effect;
use crate::credentials::kinde_with_credentials;
use crate::reviews::Concern;
use crate::{App, Error};

/// Kinde's API may trail its webhooks, so each event is followed by a second read after this.
const SECOND_READ_MS: i64 = 2 * MINUTE;
const RETRY_READ_MS: i64 = 5 * MINUTE;

/// When to ask the provider how the subscription stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ask {
    Never,
    /// Stripe on a tie; Kinde after every event.
    IfInDoubt,
    /// A failure leaves it for the sweeper.
    IfPossible,
    /// A failure is an error.
    Now,
}

impl App {
    pub(super) async fn subscription_effect(
        &self,
        id: &Key,
        customer_id: &CustomerRef,
        news: &News,
        ask: Ask,
        catalog: &Catalog,
    ) -> Result<Effect, Error> {
        let key = (customer_id.provider, id.clone());
        let (stored, stored_customer) =
            futures::try_join!(self.store().get::<Subscription>(&key), self.store().get::<Customer>(customer_id))?;
        let mut customer = stored_customer.value.clone().unwrap_or_else(|| Customer::new(customer_id.clone()));
        let mut subscription =
            stored.value.clone().unwrap_or_else(|| Subscription::new(id.clone(), customer_id.clone()));
        subscription.customer = customer_id.clone();
        subscription.learn(news, catalog);
        if subscription.owner(news, customer.account.as_ref(), catalog).is_some() {
            self.ask_provider(&mut subscription, news, ask, catalog).await?;
        }
        let owner = subscription.owner(news, customer.account.as_ref(), catalog);
        if let Some(former) = subscription.account.as_ref().filter(|former| owner.as_ref() != Some(former)) {
            return self.detach(&stored, former, catalog).await;
        }
        let Some(account) = owner else { return Ok(Effect::waiting(customer_id, &stored_customer)) };
        if *news != News::Nothing {
            customer.link_if_free(&account, self.now());
        }
        let standing = subscription.standing(catalog);
        customer.add_subscription(id, Some(&account).filter(|_| !standing.terms.is_empty()));
        subscription.account = Some(account.clone());

        let stored_billing = self.store().get::<Billing>(&account).await?;
        let mut billing = stored_billing.value.clone().unwrap_or_else(|| Billing::new(account.clone()));
        let before = billing.subscribed(catalog);
        let assign =
            billing.update(&subscription.name(), Some(standing), catalog, format!("by {}", subscription.name()));
        let concern = unknown_plan(&subscription, news, &account, catalog);
        let (status, result) = outcome(&subscription, news, (&before, &assign.subscribed), concern.as_ref(), catalog);
        let mut writes = vec![stored.put_or_check(&subscription), stored_billing.put_or_check(&billing)];
        if matches!(news, News::Kinde { fact: Some(_), .. })
            || (before.plan != assign.subscribed.plan)
            || ask == Ask::Now
        {
            writes.extend(self.make_limits_stale(&account, customer_id.provider).await?);
        }
        let effect = Effect::applied(result, &account, Command::Assign(assign), writes);
        Ok(Effect { status, concern, ..effect }.with_customer(&stored_customer, &customer))
    }

    /// Takes the subscription from the account that no longer owns it.
    async fn detach(
        &self,
        stored: &Loaded<Subscription>,
        former: &AccountId,
        catalog: &Catalog,
    ) -> Result<Effect, Error> {
        let subscription = Subscription { account: None, ..stored.value.clone().expect("it has an account") };
        let stored_billing = self.store().get::<Billing>(former).await?;
        let mut billing = stored_billing.value.clone().unwrap_or_else(|| Billing::new(former.clone()));
        let assign = billing.update(&subscription.name(), None, catalog, format!("{} moved away", subscription.name()));
        let writes = vec![stored.put(&subscription), stored_billing.put_or_check(&billing)];
        Ok(Effect { is_preliminary: true, ..Effect::applied("", former, Command::Assign(assign), writes) })
    }

    pub(super) async fn payment_effect(
        &self,
        customer: &CustomerRef,
        payment: PaymentFact,
        catalog: &Catalog,
    ) -> Result<Effect, Error> {
        let stored_customer = self.store().get::<Customer>(customer).await?;
        let Some(account) = stored_customer.value.as_ref().and_then(|customer| customer.account.as_ref()) else {
            return Ok(Effect::waiting(customer, &stored_customer));
        };
        let stored = self.store().get::<Billing>(account).await?;
        let mut billing = stored.value.clone().unwrap_or_else(|| Billing::new(account.clone()));
        let before = billing.subscribed(catalog);
        billing.payment = billing.payment.max(Some(payment));
        let subscribed = billing.subscribed(catalog);
        let (status, result) = payment_outcome(payment, &before, &subscribed, catalog);
        let assign = Assign {
            subscribed,
            retime: None,
            customer: None,
            billed_times_changed: None,
            cause: "by an invoice".into(),
        };
        Ok(Effect {
            status,
            ..Effect::applied(result, account, Command::Assign(assign), vec![stored.put_or_check(&billing)])
        })
    }

    async fn make_limits_stale(&self, account: &AccountId, provider: Provider) -> Result<Option<Write>, Error> {
        if provider != Provider::Kinde {
            return Ok(None);
        }
        let stored = self.store().get::<ProviderLimits>(account).await?;
        Ok(stored.value.clone().and_then(|limits| stored.put_if_changed(&ProviderLimits { asked_at: None, ..limits })))
    }

    /// The subscription was loaded before this read and is committed on that version, so two racing reads cannot
    /// store the older answer last.
    async fn ask_provider(
        &self,
        subscription: &mut Subscription,
        news: &News,
        ask: Ask,
        catalog: &Catalog,
    ) -> Result<(), Error> {
        let is_wanted = match (&subscription.history, news) {
            _ if ask != Ask::IfInDoubt => ask != Ask::Never,
            (History::Stripe(history), News::Snapshot(snapshot)) => history.is_in_doubt(snapshot, catalog),
            (history, _) => matches!(history, History::Kinde(_)),
        };
        if !is_wanted {
            return Ok(());
        }
        let read = match subscription.customer.provider {
            Provider::Stripe => self.ask_stripe(subscription, news, catalog).await,
            Provider::Kinde => self.ask_kinde(subscription, news, catalog).await,
        };
        match read {
            Err(error) if ask != Ask::Now => {
                tracing::warn!(%error, subscription = subscription.name(), "the provider cannot be asked");
                let is_final = matches!(error, Error::Provider(ProviderError::Rejected { .. }));
                subscription.reread_at = (!is_final).then(|| self.now() + RETRY_READ_MS);
                Ok(())
            }
            read => read,
        }
    }

    async fn ask_stripe(&self, subscription: &mut Subscription, news: &News, catalog: &Catalog) -> Result<(), Error> {
        subscription.reread_at = None;
        let (Some(api), Some(settings)) = (self.stripe(catalog).await?, &catalog.providers.stripe) else {
            return Ok(());
        };
        let History::Stripe(history) = &mut subscription.history else { return Ok(()) };
        let is_sync = matches!(news, News::Snapshot(snapshot) if snapshot.origin == Origin::Synced)
            || history.snapshots.last().is_some_and(|last| last.origin == Origin::Synced);
        // Stamped with the newest known time, it settles that second and leaves later events their say.
        let at = history.newest_at().unwrap_or_else(|| self.now().floor(SECOND));
        let object = api.subscription(&subscription.id).await?;
        let fetched = stripe::fetched(&object, if is_sync { Origin::Synced } else { Origin::Asked }, at, settings);
        if let Ok((_, _, snapshot)) = fetched {
            history.add(snapshot, catalog);
        }
        Ok(())
    }

    async fn ask_kinde(&self, subscription: &mut Subscription, news: &News, catalog: &Catalog) -> Result<(), Error> {
        subscription.reread_at = None;
        if kinde_with_credentials(catalog).is_none() {
            return Ok(());
        }
        let (customer, now) = (&subscription.customer.id, self.now());
        let agreements = self.kinde(catalog, |api| async move { api.agreements(customer, now).await }).await?;
        let mut read = subscription.clone();
        if let History::Kinde(history) = &mut read.history {
            history.add_read(
                &agreements,
                format!("read-{}", self.ticket()).parse().expect("hex digits are a key"),
                now,
                catalog,
            );
        }
        let rank = |it: &Subscription| it.standing(catalog).plan.map(|plan| catalog.rank(&plan));
        let was_just_given = matches!(news, News::Kinde { fact: Some(fact), .. }
            if fact.change == KindeChange::Given && now.millis() - fact.at_ns / 1_000_000 < SECOND_READ_MS);
        // A list that has not caught up with an upgrade must not take it from someone who has just paid.
        if !(was_just_given && rank(&read) < rank(subscription)) {
            *subscription = read;
        }
        subscription.reread_at = (*news != News::Nothing).then(|| now + SECOND_READ_MS);
        Ok(())
    }
}

fn unknown_plan(subscription: &Subscription, news: &News, account: &AccountId, catalog: &Catalog) -> Option<Concern> {
    let (what, names) = match (&subscription.history, news) {
        (History::Stripe(history), News::Snapshot(added)) => {
            // A fetch of the same second may list the items that the event left out.
            let mut snapshot =
                history.snapshots.iter().filter(|it| it.at == added.at).find(|it| it.origin == Origin::Asked);
            snapshot = snapshot.or(history.snapshots.iter().find(|it| it.id == added.id));
            let items = snapshot.filter(|snapshot| snapshot.has_unknown_price())?.items.iter();
            ("price", items.map(|item| quoted(&item.price)).collect::<Vec<_>>().join(", "))
        }
        (History::Kinde(history), news) => {
            let named = match news {
                News::Kinde { fact: Some(fact), .. } => fact.plan_key.as_deref(),
                News::Nothing => None,
                _ => return None,
            };
            let unknown = named.filter(|key| catalog.plan_for_kinde(key).is_none());
            ("plan key", quoted(unknown.or(history.unknown_plan_key())?))
        }
        _ => return None,
    };
    let names = if names.is_empty() { "(none is listed)".into() } else { names };
    let detail =
        format!("the catalog has no plan for {what} {names} of {}; add it and replay the event", subscription.name());
    Some(Concern::new(
        ReviewKind::UnknownPrice,
        format!("unknown {} {names}", subscription.name()),
        Some(account),
        detail,
    ))
}

fn outcome(
    subscription: &Subscription,
    news: &News,
    (before, after): (&Subscribed, &Subscribed),
    concern: Option<&Concern>,
    catalog: &Catalog,
) -> (EventStatus, String) {
    let is_latest = match (&subscription.history, news) {
        (_, News::Invoice { payment: Some(payment), .. } | News::Kinde { payment: Some(payment), .. }) => {
            return payment_outcome(*payment, before, after, catalog);
        }
        (_, News::Invoice { .. }) => return (EventStatus::Applied, "the invoice is finalized".into()),
        (History::Stripe(history), News::Snapshot(snapshot)) => history.is_latest(&snapshot.id, catalog),
        (History::Kinde(history), News::Kinde { fact: Some(fact), .. }) => history.is_latest(&fact.id),
        _ => true,
    };
    match concern {
        Some(concern) if before.plan == after.plan => (EventStatus::Ignored, concern.detail.clone()),
        _ if is_latest || before != after => (EventStatus::Applied, describe(before, after, catalog)),
        _ => (EventStatus::Ignored, "a newer plan change is already stored".into()),
    }
}

fn payment_outcome(
    payment: PaymentFact,
    before: &Subscribed,
    after: &Subscribed,
    catalog: &Catalog,
) -> (EventStatus, String) {
    if after.past_due == payment.is_ok && before == after {
        return (EventStatus::Ignored, "a newer payment fact is already stored".into());
    }
    (EventStatus::Applied, describe(before, after, catalog))
}

fn describe(before: &Subscribed, after: &Subscribed, catalog: &Catalog) -> String {
    let [from, to] = [before, after].map(|it| it.plan.as_deref().unwrap_or(&catalog.default_plan));
    let plan = if from == to { format!("plan stays {to}") } else { format!("plan {from} to {to}") };
    let ending = after.ends_at.map(|at| format!(", ends at {at}")).unwrap_or_default();
    format!("{plan}, payment {}{ending}", if after.past_due { "past_due" } else { "ok" })
}
