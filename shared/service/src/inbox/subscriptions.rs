//! Plans are assignments: each fact joins its subscription's history, and the account follows the result.

use tallyhold_rules::account::Subscribed;
use tallyhold_rules::billing::{Billing, Customer, History, News, PaymentFact, Subscription};
use tallyhold_rules::commands::{Assign, Command};
use tallyhold_rules::event::EventStatus;
use tallyhold_rules::provider_limits::ProviderLimits;
use tallyhold_rules::{AccountId, Catalog, CustomerRef, Key, Provider};
use tallyhold_store::{Loaded, Write};

use super::effect::Effect;
use super::{Ask, unknown_plans};
use crate::reviews::Concern;
use crate::{App, Error};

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
        let concern = unknown_plans::concern(&subscription, news, &account, catalog);
        let mends = unknown_plans::mended(stored.value.as_ref(), &subscription, concern.as_ref());
        let (status, result) = outcome(&subscription, news, (&before, &assign.subscribed), concern.as_ref(), catalog);
        let mut writes = vec![stored.put_or_check(&subscription), stored_billing.put_or_check(&billing)];
        if matches!(news, News::Kinde { fact: Some(_), .. })
            || (before.plan != assign.subscribed.plan)
            || ask == Ask::Now
        {
            writes.extend(self.make_limits_stale(&account, customer_id.provider).await?);
        }
        let effect = Effect::applied(result, &account, Command::Assign(assign), writes);
        Ok(Effect { status, concern, mends, ..effect }.with_customer(&stored_customer, &customer))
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
