//! Packs are deltas: the purchase's record makes each happen once, whatever its time.

use tallyhold_rules::billing::{Checkout, Customer, Order, Payment, Purchase, ReturnFact};
use tallyhold_rules::commands::{Command, PackChange, Patch};
use tallyhold_rules::ids::quoted;
use tallyhold_rules::review::ReviewKind;
use tallyhold_rules::{AccountId, Amount, Catalog, CustomerRef, Key};

use super::effect::Effect;
use crate::reviews::{Concern, review_id};
use crate::{App, Error};

impl App {
    pub(super) async fn checkout_effect(&self, checkout: &Checkout, catalog: &Catalog) -> Result<Effect, Error> {
        let Some(id) = &checkout.customer else {
            return self.order_effect(checkout, checkout.named.as_ref(), None, catalog).await;
        };
        let stored = self.store().get::<Customer>(id).await?;
        let mut customer = stored.value.clone().unwrap_or_else(|| Customer::new(id.clone()));
        let new_link = checkout.named.as_ref().filter(|_| customer.account.is_none());
        new_link.iter().for_each(|account| customer.link_if_free(account, self.now()));
        let account = checkout.named.as_ref().or(customer.account.as_ref());
        if account.is_none() && checkout.order.is_ok() {
            return Ok(Effect::waiting(id, &stored));
        }
        let mut effect = self.order_effect(checkout, account, new_link.map(|_| id), catalog).await?;
        let Some(account) = new_link else { return Ok(effect) };
        if effect.command.is_none() {
            let link = Command::Patch(Patch { link: vec![id.clone()], ..Patch::default() });
            let linked = Effect::applied(format!("linked customer {id}; {}", effect.result), account, link, Vec::new());
            effect = Effect { concern: effect.concern, ..linked };
        }
        Ok(effect.with_customer(&stored, &customer))
    }

    async fn order_effect(
        &self,
        checkout: &Checkout,
        account: Option<&AccountId>,
        linked: Option<&CustomerRef>,
        catalog: &Catalog,
    ) -> Result<Effect, Error> {
        let session = &checkout.session;
        let ignored = |why: &str| Effect { account: account.cloned(), ..Effect::ignored(why) };
        let subject = format!("pack {session}");
        let stuck = |kind, why: String| {
            let concern =
                Concern::new(kind, subject.clone(), account, format!("paid session {session} granted nothing: {why}"));
            Ok(Effect { concern: Some(concern), ..ignored(&why) })
        };
        let Order { pack: name, quantity, paid, intent } = match &checkout.order {
            Ok(order) => order,
            Err(why) => return Ok(ignored(why)),
        };
        let stored = self.store().get::<Purchase>(session).await?;
        if let Some(purchase) = &stored.value {
            return Ok(Effect {
                account: Some(purchase.account.clone()),
                ..Effect::ignored("this session's pack is already granted")
            });
        }
        let Some(account) = account else {
            return stuck(
                ReviewKind::UnreadableEvent,
                "it names no account and has no customer; grant the credits by hand".into(),
            );
        };
        let Some(pack) = catalog.packs.get(name) else {
            return stuck(
                ReviewKind::UnknownPack,
                format!("the catalog has no pack {}; add it and replay the event", quoted(name)),
            );
        };
        let Some(credits) = pack.amount.get().checked_mul(*quantity).and_then(Amount::new).map(Amount::get) else {
            return stuck(ReviewKind::UnreadableEvent, "its quantity gives more than 10^15 credits".into());
        };
        let (pack, feature) = (name.clone(), pack.feature.clone());
        let mut purchase = Purchase {
            session: session.clone(),
            account: account.clone(),
            pack,
            feature,
            credits,
            paid: *paid,
            taken_back: 0,
        };
        let mut writes = Vec::new();
        if let Some(intent) = intent {
            let stored = self.store().get::<Payment>(intent).await?;
            let mut payment = stored.value.clone().unwrap_or_else(|| Payment::new(intent.clone()));
            payment.session = Some(session.clone());
            purchase.taken_back = payment.to_take_back(&purchase);
            writes.push(stored.put(&payment));
        }
        writes.insert(0, stored.put(&purchase));
        let change = PackChange { customer: linked.cloned(), ..change(&purchase, credits, purchase.taken_back) };
        let result = format!("granted {credits} {}{}", purchase.feature, taken_back(&purchase));
        Ok(Effect {
            mends: vec![review_id(&subject)],
            ..Effect::applied(result, account, Command::Pack(change), writes)
        })
    }

    pub(super) async fn return_effect(&self, intent: &Key, fact: &ReturnFact) -> Result<Effect, Error> {
        let stored_payment = self.store().get::<Payment>(intent).await?;
        let mut payment = stored_payment.value.clone().unwrap_or_else(|| Payment::new(intent.clone()));
        payment.learn(fact);
        let mut writes = vec![stored_payment.put_or_check(&payment)];
        let Some(session) = &payment.session else {
            return Ok(Effect {
                writes,
                ..Effect::ignored("the payment bought no known pack; this counts if the purchase arrives")
            });
        };
        let stored = self.store().get::<Purchase>(session).await?;
        let before = stored.value.clone().ok_or_else(|| Error::Internal(format!("purchase {session} is missing")))?;
        let purchase = Purchase { taken_back: payment.to_take_back(&before), ..before.clone() };
        let difference = purchase.taken_back - before.taken_back;
        if difference == 0 {
            let result = format!("the credits stay as they are{}", taken_back(&purchase));
            return Ok(Effect { account: Some(purchase.account), writes, ..Effect::ignored(result) });
        }
        writes.push(stored.put(&purchase));
        let verb = if difference > 0 { "took back" } else { "gave back" };
        let result = format!("{verb} {} {}{}", difference.abs(), purchase.feature, taken_back(&purchase));
        Ok(Effect::applied(result, &purchase.account, Command::Pack(change(&purchase, 0, difference)), writes))
    }
}

fn change(purchase: &Purchase, granted: i64, taken_back: i64) -> PackChange {
    let Purchase { session, pack, feature, .. } = purchase.clone();
    PackChange { session, pack, feature, granted, taken_back, customer: None }
}

fn taken_back(purchase: &Purchase) -> String {
    if purchase.taken_back == 0 {
        String::new()
    } else {
        format!("; {} of {} are taken back", purchase.taken_back, purchase.credits)
    }
}
