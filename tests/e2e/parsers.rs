//! No input panics a parser. Seeded, so that a failure repeats.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::HeaderMap;
use futures::executor::block_on;
use http::HeaderName;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tallyhold_providers::{CheckedCatalog, Fact, Providers, stripe};
use tallyhold_rules::Time;
use tallyhold_rules::billing::Subscription;
use tallyhold_rules::cycle::{Schedule, Step};
use tallyhold_runtime::{DeliveryError, Error};
use tallyhold_sandbox::stripe::pack_session;
use tallyhold_sandbox::{TestClock, paddle};
use tallyhold_tests::offline_providers;
use tallyhold_tests::stack::{START, Stack, time};

use crate::gate::CATALOG;

static PROVIDERS: LazyLock<Providers> = LazyLock::new(|| {
    let sold = CATALOG.replace("[plans.team]", "[plans.team]\nstripe = [\"price\"]\npaddle = [\"price\"]");
    let catalog = sold
        + "\n[providers.stripe]\nwebhook_secrets = [\"STRIPE_WEBHOOK_SECRET\"]"
        + "\n[providers.paddle]\nwebhook_secrets = [\"PADDLE_WEBHOOK_SECRET\"]";
    offline_providers(&catalog, Arc::new(TestClock::new(time(START))), Router::new())
});

fn odd_value() -> impl Strategy<Value = Value> {
    let fixed = prop::sample::select(vec![
        json!(null),
        json!([]),
        json!({}),
        json!(i64::MAX),
        json!(i64::MIN),
        json!(1e300),
        json!(0),
        json!(""),
    ]);
    prop_oneof![fixed, (0..8_000_000_000_i64).prop_map(Value::from), ".{0,12}".prop_map(Value::from)]
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, it)| pointers(it, format!("{at}/{name}"), all)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, it)| pointers(it, format!("{at}/{index}"), all))
        }
        _ => {}
    }
    all.push(at);
}

fn payloads() -> Vec<Value> {
    let subscription =
        tallyhold_sandbox::stripe::Subscription::new("sub_1", "cus_1", Some("acme"), "price", time(START));
    let money = json!({"id": "x", "payment_intent": "pi", "amount": 5, "amount_refunded": 5, "status": "lost"});
    let event = |(kind, object)| json!({"id": "evt", "type": kind, "created": 1_800_000_000, "data": {"object": object, "previous_attributes": object}});
    let objects = [
        ("customer.subscription.updated", subscription.object(time(START))),
        ("invoice.paid", subscription.invoice(time(START))),
        ("checkout.session.completed", pack_session("cs", "acme", "pack")),
        ("charge.refunded", money.clone()),
        ("charge.dispute.closed", money),
    ];
    let from_kinde = json!({"type": "customer.plan_changed", "timestamp": START, "data": {"customer_id": "c", "user_id": "u", "plan": {"key": "k"}}});
    let (mut paddle, now) = (paddle::PaddleState::default(), time(START));
    let sold = paddle.sell("ctm", Some("acme"), &[paddle::Line::once("price", 1)], now);
    let from_paddle = [
        paddle.change(&paddle::Subscription::new("sub", "ctm", Some("acme"), "price", now), now),
        paddle.adjust(&sold["data"], "refund", "approved", &[5], now),
        sold,
    ];
    objects.map(event).into_iter().chain([from_kinde]).chain(from_paddle).collect()
}

proptest! {
    #![proptest_config(Config { cases: 1_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_made_up_signature_header_is_refused(header in "((t|v1|v0|x)?=?(-?[0-9]{0,20}|[0-9a-f]{64}|.{0,3}),?){0,5}") {
        let headers = HeaderMap::from_iter(header.parse().map(|value| (HeaderName::from_static("stripe-signature"), value)));
        let verified = block_on(PROVIDERS.get(stripe::NAME).unwrap().verify(&headers, b"{}"));
        prop_assert!(matches!(verified, Err(Error::Delivery(DeliveryError::BadSignature(_)))));
    }

    #[test]
    fn a_damaged_payload_gives_a_fact_or_a_reason(
        mut payload in prop::sample::select(payloads()),
        damage in prop::collection::vec((any::<prop::sample::Index>(), odd_value()), 1..4),
    ) {
        for (place, value) in damage {
            let mut all = Vec::new();
            pointers(&payload, String::new(), &mut all);
            *payload.pointer_mut(place.get::<String>(&all)).unwrap() = value;
        }
        for provider in PROVIDERS.all() {
            let sale = block_on(provider.sale(&payload, &PROVIDERS.catalog)).unwrap_or_default();
            prop_assert!(sale.purchases.iter().all(|it| it.order.as_ref().is_ok_and(|order| order.quantity > 0)));
            if let Ok(Fact::Subscription(update)) = provider.parse(&"event".parse().unwrap(), &payload).fact {
                let mut subscription = Subscription::new(update.id.clone(), update.customer.clone());
                provider.learn(&mut subscription.history, &update, &PROVIDERS.catalog).unwrap();
                let state = provider.fold(&subscription, &update, &PROVIDERS.catalog).unwrap().state;
                let cycle = state.schedule.unwrap_or_default().cycles().span_at(time(START));
                prop_assert!(cycle.contains(time(START)));
            }
        }
    }

    #[test]
    fn a_time_that_parses_survives_printing(text in "[0-9]{4}-[01][0-9]-[0-3][0-9][T ][0-2][0-9]:[0-6][0-9]:[0-5][0-9](\\.[0-9]{1,12})?(Z|[+-][01][0-9]:[0-5]0|.)") {
        if let Ok(parsed) = text.parse::<Time>() {
            prop_assert_eq!(parsed.to_string().parse::<Time>(), Ok(parsed));
        }
    }

    #[test]
    fn periods_tile_time(anchor in 0..4_000_000_000_000_i64, at in 0..4_000_000_000_000_i64, size in 1..13_u16, is_monthly: bool) {
        let step = if is_monthly { Step::Months(size) } else { Step::Days(size) };
        let (schedule, at) = (Schedule { anchor: Time::from_millis(anchor), step, day: None }, Time::from_millis(at));
        let span = schedule.span_at(at);
        prop_assert!(span.contains(at));
        prop_assert_eq!((schedule.span_at(span.end).start, schedule.span_at(span.start - 1).end), (span.end, span.start));
    }

    #[test]
    fn a_damaged_catalog_parses_or_names_a_line_that_exists(at in 0..CATALOG.len(), cut in 0..9_usize, added in ".{0,4}") {
        let text = format!("{}{added}{}", &CATALOG[..at], &CATALOG[(at + cut).min(CATALOG.len())..]);
        if let Err(error) = CheckedCatalog::read("test", &text) {
            prop_assert!(error.mistakes.iter().all(|mistake| (1..=text.lines().count() + 1).contains(&mistake.line)));
        }
    }
}

#[tokio::test]
async fn a_damaged_cursor_gives_a_page_or_a_400() {
    let (stack, mut random) = (Stack::start(CATALOG).await, fastrand::Rng::with_seed(1));
    for key in ["a", "b"] {
        stack.put(&format!("/v1/accounts/acme/spends/{key}"), json!({"feature": "tokens", "amount": 1})).await.is(201);
    }
    let sound = stack.get("/v1/accounts/acme/ledger?limit=1").await.is(200)["next_cursor"].as_str().unwrap().to_owned();
    for _ in 0..150 {
        let mut cursor = sound.clone();
        let at = random.usize(..cursor.len());
        cursor.replace_range(
            at..random.usize(at..=cursor.len()),
            &random.alphanumeric().to_string().repeat(random.usize(..5)),
        );
        let answer = stack.get(&format!("/v1/accounts/acme/ledger?cursor={cursor}")).await;
        assert!([200, 400].contains(&answer.status), "{cursor}: {}", answer.text);
    }
}
