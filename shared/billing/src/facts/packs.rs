//! Packs are deltas: the purchase's record makes each happen once, whatever its time.

use tallyhold_accounts::{Finding, review_id};
use tallyhold_providers::{Fact, Refetch};
use tallyhold_rules::billing::{Checkout, Customer, Order, Payment, Purchase, ReturnFact, Sale, StrayPack, causes};
use tallyhold_rules::commands::{Command, PackChange, Patch};
use tallyhold_rules::review::NewReview;
use tallyhold_rules::{AccountId, Catalog, CustomerRef, Key};
use tallyhold_runtime::Error;

use crate::Facts;
use crate::facts::Effect;

fn pack_case(payment: &Key) -> String {
    format!("pack of {payment}")
}

impl Facts {
    pub(super) async fn checkout_effect(&self, checkout: &Checkout, catalog: &Catalog) -> Result<Effect, Error> {
        let Some(id) = &checkout.customer else {
            return self.order_effect(checkout, checkout.named.as_ref(), None, catalog).await;
        };
        let stored = self.store.get::<Customer>(id).await?;
        let mut customer = stored.value.clone().unwrap_or_else(|| Customer::new(id.clone()));
        let Some(account) = checkout.named.clone().or(customer.account.clone()) else {
            let may_give_plan = checkout.subscription.is_some() && checkout.unused_field.is_some();
            if checkout.order.is_err() && !may_give_plan {
                return self.order_effect(checkout, None, None, catalog).await;
            }
            customer.unused_field = checkout.unused_field.clone().or(customer.unused_field);
            return self.answer_for_payments(Effect::waiting(&stored, &customer), checkout, None).await;
        };
        if customer.account.is_some() {
            return self.order_effect(checkout, Some(&account), None, catalog).await;
        }
        if let Some(why) = self.no_room_for(id, &account).await? {
            let effect = self.order_effect(checkout, Some(&account), None, catalog).await?;
            return Ok(Effect { result: format!("{}; {why}", effect.result), ..effect });
        }
        customer.link_if_free(&account, self.runtime.now());
        let mut effect = self.order_effect(checkout, Some(&account), Some(id), catalog).await?;
        if effect.command.is_none() {
            let link = Command::Patch(Patch { link: vec![id.clone()], ..Patch::default() });
            let linked =
                Effect::applied(format!("linked customer {id}; {}", effect.result), &account, link, effect.writes);
            effect = Effect { findings: effect.findings, mends: effect.mends, ..linked };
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
        let order = match &checkout.order {
            Ok(order) => order,
            Err(why) => return Ok(Effect { account: account.cloned(), ..Effect::ignored(why) }),
        };
        let concluded = |effect: Effect, new_review: Option<NewReview>| Effect {
            findings: vec![Finding::new(pack_case(session), new_review)],
            mends: vec![review_id(&format!("pack {session}"))],
            ..effect
        };
        let stored = self.store.get::<Purchase>(session).await?;
        if let Some(purchase) = &stored.value {
            let effect = Effect::ignored("this session's pack is already granted");
            let elsewhere = checkout
                .named
                .as_ref()
                .filter(|named| **named != purchase.account)
                .map(|named| causes::granted_elsewhere(purchase, named));
            // An event that names no account says nothing about that.
            let findings =
                Vec::from_iter(elsewhere.map(|review| Finding::new(format!("account of {session}"), Some(review))));
            let mut effect = concluded(Effect { account: Some(purchase.account.clone()), ..effect }, None);
            effect.findings.extend(findings);
            return Ok(effect);
        }
        let mut purchase = match checkout.purchase(order, account, catalog) {
            Ok(purchase) => Purchase { granted_at: Some(self.runtime.now()), ..purchase },
            Err(new_review) => {
                let effect = Effect { account: account.cloned(), ..Effect::ignored(&new_review.detail) };
                return self.answer_for_payments(concluded(effect, Some(*new_review)), checkout, None).await;
            }
        };
        let mut paid =
            self.answer_for_payments(concluded(Effect::ignored(""), None), checkout, Some(&mut purchase)).await?;
        paid.writes.insert(0, stored.put(&purchase));
        let change = PackChange { customer: linked.cloned(), ..purchase.change_since(None) };
        let result = purchase.describe_since(None);
        let granted = Effect::applied(result, &purchase.account, Command::Pack(change), paid.writes);
        Ok(Effect { findings: paid.findings, mends: paid.mends, ..granted })
    }

    /// The session's payment intent and invoice may name its pack too, and are then no stray packs. A `purchase`
    /// loses what was already returned of its payment.
    async fn answer_for_payments(
        &self,
        mut effect: Effect,
        checkout: &Checkout,
        mut purchase: Option<&mut Purchase>,
    ) -> Result<Effect, Error> {
        let Ok(Order { intent, also_known_as, .. }) = &checkout.order else { return Ok(effect) };
        for id in intent.iter().chain(also_known_as.iter().filter(|id| Some(*id) != intent.as_ref())) {
            let stored = self.store.get::<Payment>(id).await?;
            let mut payment = stored.value.clone().unwrap_or_else(|| Payment::new(id.clone()));
            payment.is_from_checkout = true;
            if let Some(purchase) = purchase.as_mut().filter(|_| Some(id) == intent.as_ref()) {
                payment.add_purchase(&checkout.session);
                purchase.taken_back = payment.to_take_back(purchase);
            }
            effect.writes.push(stored.put_or_check(&payment));
            effect.findings.extend((*id != checkout.session).then(|| Finding::new(pack_case(id), None)));
        }
        Ok(effect)
    }

    pub(crate) async fn add_stray_pack(
        &self,
        effect: &mut Effect,
        stray: &StrayPack,
        catalog: &Catalog,
    ) -> Result<(), Error> {
        let on = &stray.on;
        let stored = self.store.get::<Payment>(on).await?;
        let payment = stored.value.clone().unwrap_or_else(|| Payment::new(on.clone()));
        if payment.is_from_checkout || payment.session.is_some() {
            return Ok(());
        }
        let new_review = causes::stray_pack(stray, effect.account.as_ref(), catalog);
        effect.findings.push(Finding::new(pack_case(on), Some(new_review)));
        // Written though unchanged, so that a session which is being applied now sees this case.
        effect.writes.push(stored.put(&payment));
        Ok(())
    }

    pub(super) async fn return_effect(&self, intent: &Key, fact: &ReturnFact) -> Result<Effect, Error> {
        let stored_payment = self.store.get::<Payment>(intent).await?;
        let mut payment = stored_payment.value.clone().unwrap_or_else(|| Payment::new(intent.clone()));
        payment.learn(fact);
        let mut writes = vec![stored_payment.put_or_check(&payment)];
        let (ids, mut changes) = (Vec::from_iter(payment.purchases().cloned()), Vec::new());
        for (id, stored) in ids.iter().zip(self.store.get_many::<Purchase>(&ids).await?) {
            if stored.value.is_none() && self.was_erased(&payment).await? {
                return Ok(super::erased::erased());
            }
            let before = stored.value.clone().ok_or_else(|| Error::Internal(format!("purchase {id} is missing")))?;
            changes.push((stored, Purchase { taken_back: payment.to_take_back(&before), ..before.clone() }, before));
        }
        changes.sort_by_key(|(_, after, before)| after == before);
        let Some((stored, purchase, before)) = changes.first() else {
            return Ok(Effect {
                writes,
                ..Effect::ignored("the payment bought no known pack; this counts if the purchase arrives")
            });
        };
        let result = purchase.describe_since(Some(before));
        if purchase == before {
            return Ok(Effect { account: Some(purchase.account.clone()), writes, ..Effect::ignored(result) });
        }
        writes.push(stored.put(purchase));
        // One purchase to a transaction.
        let is_preliminary = changes.get(1).is_some_and(|(_, after, before)| after != before);
        Ok(Effect {
            is_preliminary,
            ..Effect::applied(result, &purchase.account, Command::Pack(purchase.change_since(Some(before))), writes)
        })
    }

    /// For a payment that Tallyhold made itself. Whatever keeps its pack from being granted opens a review.
    pub async fn grant_purchase(&self, purchase: Checkout) -> Result<(), Error> {
        self.apply_fact(&Fact::Checkout(purchase), Refetch::NotNeeded).await.map(drop)
    }

    /// Takes in each of the sale's lines in a transaction of its own, before the rest of what `fact` says.
    pub(crate) async fn apply_sale(
        &self,
        mut sale: Sale,
        fact: Option<&mut Fact>,
    ) -> Result<Vec<(Fact, Effect)>, Error> {
        if let Some(Fact::Checkout(checkout)) = fact.filter(|_| sale.replaces_named_pack)
            && checkout.order.is_ok()
        {
            // It may have been granted by its name before the catalog had its price.
            match self.store.get::<Purchase>(&checkout.session).await?.value {
                Some(earlier) => {
                    sale.purchases.retain(|it| !it.order.as_ref().is_ok_and(|order| order.pack == earlier.pack))
                }
                None => checkout.order = Err("its pack is granted by its price".into()),
            }
        }
        let mut effects = Vec::new();
        let returns = sale.returns.into_iter().map(|(intent, fact)| Fact::Return { intent, fact });
        for fact in sale.purchases.into_iter().map(Fact::Checkout).chain(returns) {
            let effect = self.apply_fact(&fact, Refetch::NotNeeded).await?;
            effects.push((fact, effect));
        }
        Ok(effects)
    }
}
