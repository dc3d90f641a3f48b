//! What every adapter must do. A provider that is registered without a story here fails.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;
use tallyhold_providers::{Fact, Providers, kinde, paddle, stripe};
use tallyhold_rules::ProviderName;
use tallyhold_rules::billing::Subscription;
use tallyhold_runtime::{DeliveryError, Error};
use tallyhold_sandbox::paddle::Subscription as PaddleSubscription;
use tallyhold_sandbox::stripe::Subscription as StripeSubscription;
use tallyhold_sandbox::{Signed, StandIns, TestClock};
use tallyhold_store::{from_json, to_json};
use tallyhold_tests::offline_providers;

use crate::billing::case::CATALOG;
use crate::meter::rig::{DAY, START, time};

/// The plan, and whether payment is behind, after each chapter of a story.
const CHAPTERS: [(Option<&str>, bool); 6] = [
    (Some("basic"), false),
    (Some("pro"), false),
    (Some("pro"), true),
    (Some("pro"), false),
    (Some("basic"), false),
    (None, false),
];

/// A customer subscribes, upgrades, misses a payment, pays, downgrades and leaves, a day apart.
fn story(provider: ProviderName, stand_ins: &StandIns) -> [Signed; 6] {
    let day = |number: i64| time(START) - (6 - number) * DAY;
    match provider {
        stripe::NAME => {
            let (api, basic) =
                (&stand_ins.stripe, StripeSubscription::new("sub", "cus", Some("acme"), "price_basic", day(0)));
            let invoice = |kind, number| api.event(kind, basic.invoice(day(2)), day(number));
            [
                api.change(&basic, day(0)),
                api.change(&basic.clone().with_price("price_pro"), day(1)),
                invoice("invoice.payment_failed", 2),
                invoice("invoice.paid", 3),
                api.change(&basic, day(4)),
                api.change(&basic.clone().with_status("canceled"), day(5)),
            ]
            .map(|event| Signed::by_stripe(api.sign(&event)))
        }
        kinde::NAME => {
            let event = |kind, plan: Option<&str>, number| {
                let claims = stand_ins.kinde.event(kind, "cus", "acme", json!({"plan": {"key": plan}}), day(number));
                Signed::by_kinde(stand_ins.kinde.sign(&claims))
            };
            [
                event("plan_assigned", Some("basic"), 0),
                event("plan_changed", Some("pro"), 1),
                event("payment_failed", None, 2),
                event("payment_succeeded", None, 3),
                event("plan_changed", Some("basic"), 4),
                event("agreement_cancelled", None, 5),
            ]
        }
        paddle::NAME => {
            let basic = PaddleSubscription::new("sub", "ctm", Some("acme"), "pri_basic", day(0));
            let pro = basic.with_items(&[("pri_pro", 1)]);
            let states = [&basic, &pro, &pro.with_status("past_due"), &pro, &basic, &basic.with_status("canceled")];
            std::array::from_fn(|number| {
                let event = stand_ins.paddle.state().change(states[number], day(number as i64));
                stand_ins.paddle.delivery(&event)
            })
        }
        other => panic!("tell {other}'s story"),
    }
}

fn set_up() -> (StandIns, Providers) {
    let clock = Arc::new(TestClock::new(time(START)));
    let stand_ins = StandIns::new(clock.clone());
    let catalog = CATALOG.replace("{stripe}", "http://127.0.0.1/stripe").replace("{kinde}", "http://127.0.0.1/kinde");
    let sold = |catalog: String, plan| {
        let at_kinde = format!("kinde = [\"{plan}\"]");
        catalog.replace(&at_kinde, &format!("{at_kinde}\npaddle = [\"pri_{plan}\"]"))
    };
    let catalog = ["basic", "pro"].into_iter().fold(catalog, sold)
        + "[providers.paddle]\nwebhook_secrets = [\"PADDLE_WEBHOOK_SECRET\"]";
    let providers = offline_providers(&catalog, clock, stand_ins.router(""));
    (stand_ins, providers)
}

fn orders(count: usize) -> Vec<Vec<usize>> {
    let Some(last) = count.checked_sub(1) else { return vec![Vec::new()] };
    orders(last)
        .iter()
        .flat_map(|order| (0..count).map(move |at| [&order[..at], &[last], &order[at..]].concat()))
        .collect()
}

#[tokio::test]
async fn a_delivery_verifies_only_as_it_was_signed_and_keeps_its_id() {
    let (stand_ins, providers) = set_up();
    for provider in providers.all() {
        let mut ids = BTreeSet::new();
        for Signed { headers, body, .. } in story(provider.name(), &stand_ins) {
            let envelope = provider.verify(&headers, body.as_bytes()).await.unwrap();
            assert_eq!(provider.verify(&headers, body.as_bytes()).await.unwrap(), envelope);
            assert!(envelope.id.provider == provider.name() && ids.insert(envelope.id));
            let mut changed = body.into_bytes();
            let middle = changed.len() / 2;
            changed[middle] = if changed[middle] == b'A' { b'B' } else { b'A' };
            for body in [changed.as_slice(), b""] {
                assert!(matches!(
                    provider.verify(&headers, body).await,
                    Err(Error::Delivery(DeliveryError::BadSignature(_)))
                ));
            }
        }
        assert!(provider.parse(&"id".parse().unwrap(), &json!({"type": "unheard.of"})).fact.is_err());
    }
}

#[tokio::test]
async fn every_order_with_repeats_ends_in_the_same_state() {
    let ((stand_ins, providers), mut random) = (set_up(), fastrand::Rng::with_seed(1));
    for provider in providers.all() {
        let (catalog, mut updates) = (&*providers.catalog, Vec::new());
        for (Signed { headers, body, .. }, expected) in story(provider.name(), &stand_ins).into_iter().zip(CHAPTERS) {
            let envelope = provider.verify(&headers, body.as_bytes()).await.unwrap();
            let parsed = provider.parse(&envelope.id.key, &serde_json::from_str(&envelope.payload).unwrap());
            let Ok(Fact::Subscription(update)) = parsed.fact else {
                panic!("{} tells of no subscription", envelope.kind)
            };
            updates.push(update);
            let state_after = |order: &[usize]| {
                let mut subscription = Subscription::new(updates[0].id.clone(), updates[0].customer.clone());
                for at in order {
                    provider.learn(&mut subscription.history, &updates[*at], catalog).unwrap();
                    subscription = from_json(&to_json(&subscription)).unwrap();
                }
                let folded = provider.fold(&subscription, &updates[order[0]], catalog).unwrap();
                assert_eq!((folded.named, folded.doubt), ("acme".parse().ok(), None));
                folded.state
            };
            let in_order = state_after(&Vec::from_iter(0..updates.len()));
            assert_eq!((in_order.plan.as_deref(), in_order.payment.is_some_and(|it| !it.is_ok)), expected);
            for mut order in orders(updates.len()) {
                for _ in 0..2 {
                    order.insert(random.usize(..=order.len()), random.usize(..updates.len()));
                }
                assert_eq!(state_after(&order), in_order, "{} in the order {order:?}", provider.name());
            }
        }
    }
}
