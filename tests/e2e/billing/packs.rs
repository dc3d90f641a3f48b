//! Packs, refunds and disputes, in every order of delivery.

use serde_json::{Value, json};
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::{Stack, time};

use super::case::{CATALOG, Case, Row, credits, in_every_order, replay, t, with};

fn completed(case: &Case, fields: Value) -> Vec<Value> {
    vec![case.event("checkout.session.completed", with(case.session("small"), fields), 0)]
}

fn delayed(case: &Case, outcome: &str, payment_status: &str) -> Vec<Value> {
    let session = with(case.session("small"), json!({"payment_status": payment_status}));
    let later = case.event(&format!("checkout.session.async_payment_{outcome}"), session, 60);
    [completed(case, json!({"payment_status": "unpaid"})), vec![later]].concat()
}

fn refunded(case: &Case, total: i64, at: i64) -> Value {
    case.returned("charge.refunded", "small", json!({"amount_refunded": total}), at)
}

fn refund(case: &Case, kind: &str, amount: i64, at: i64) -> Value {
    let fields = json!({"amount": amount, "created": t(10).seconds()});
    case.returned(&format!("refund.{kind}"), "small", fields, at)
}

fn dispute(case: &Case, status: &str, at: i64) -> Value {
    case.returned("charge.dispute.updated", "small", json!({"status": status}), at)
}

/// Fails if packs are guarded by time, since the older purchase would be dropped.
#[tokio::test]
async fn a_pack_is_granted_however_late_it_arrives() {
    let upgraded = |c: &Case| vec![c.bought("small", 0), c.change(&c.subscription(1, "pro"), 60)];
    let rows: [Row; 2] = [
        ("before a plan change", upgraded, with(credits(500), json!({"plan": "pro"}))),
        ("before another pack", |c| vec![c.bought("small", 0), c.bought("large", 60)], credits(1_500)),
    ];
    in_every_order(CATALOG, &rows).await;
}

#[tokio::test]
async fn a_session_grants_once_and_only_when_paid() {
    let three = |c: &Case| {
        let metadata = with(c.session("small")["metadata"].take(), json!({"tallyhold_quantity": "3"}));
        completed(c, json!({"metadata": metadata}))
    };
    let free = json!({"features": {"tokens": {"credits": 500}}});
    let rows: [Row; 7] = [
        ("under two ids", |c| vec![c.bought("small", 0), c.bought("small", 1)], credits(500)),
        ("paid later", |c| delayed(c, "succeeded", "paid"), credits(500)),
        ("never paid", |c| delayed(c, "failed", "unpaid"), credits(0)),
        (
            "discounted",
            |c| completed(c, json!({"payment_status": "no_payment_required", "payment_intent": null})),
            free,
        ),
        ("a setup", |c| completed(c, json!({"mode": "setup", "payment_status": "no_payment_required"})), credits(0)),
        ("a subscription", |c| completed(c, json!({"mode": "subscription"})), credits(0)),
        ("three", three, credits(1_500)),
    ];
    in_every_order(CATALOG, &rows).await;
}

#[tokio::test]
async fn refunds_take_back_their_share() {
    let partly = |c: &Case| {
        let refunded = |total, at| c.returned("charge.refunded", "large", json!({"amount_refunded": total}), at);
        vec![c.bought("large", 0), refunded(2_000, 10), refunded(5_000, 20)]
    };
    let rows: [Row; 4] = [
        ("totals of 20.00 and 50.00", partly, credits(500)),
        ("rounded down", |c| vec![c.bought("small", 0), refunded(c, 39, 10)], credits(499)),
        (
            "told twice",
            |c| vec![c.bought("small", 0), refunded(c, 2_000, 10), refund(c, "created", 2_000, 10)],
            credits(400),
        ),
        (
            "failed",
            |c| vec![c.bought("small", 0), refunded(c, 2_000, 10), refund(c, "failed", 2_000, 20)],
            credits(500),
        ),
    ];
    in_every_order(CATALOG, &rows).await;
}

#[tokio::test]
async fn disputes_take_back_until_they_are_won() {
    let rows: [Row; 4] = [
        ("an inquiry", |c| vec![c.bought("small", 0), dispute(c, "warning_needs_response", 10)], credits(500)),
        ("won", |c| vec![c.bought("small", 0), dispute(c, "needs_response", 10), dispute(c, "won", 10)], credits(500)),
        ("won late", |c| vec![c.bought("small", 0), dispute(c, "lost", 10), dispute(c, "won", 20)], credits(500)),
        ("and refunded", |c| vec![c.bought("small", 0), dispute(c, "lost", 10), refunded(c, 10_000, 20)], credits(0)),
    ];
    in_every_order(CATALOG, &rows).await;
}

#[tokio::test]
async fn each_step_of_a_dispute_is_in_the_ledger_once() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    let steps = [
        (case.bought("small", 0), 500),
        (dispute(&case, "needs_response", 10), 0),
        (dispute(&case, "won", 20), 500),
        (refunded(&case, 10_000, 30), 0),
    ];
    for (event, left) in &steps {
        assert_has(&stack.receive(event).await, json!({"status": "applied", "account": case.account}));
        replay(&stack, event).await;
        assert_has(&case.view().await, credits(*left));
    }
    let entries = stack.list(&case.path("/ledger")).await;
    let mut changes: Vec<_> = entries.iter().map(|entry| entry["credits"].as_i64().unwrap()).collect();
    changes.sort();
    assert_eq!(changes, [-500, -500, 500, 500]);
}

#[tokio::test]
async fn a_debt_blocks_no_allowance_and_is_netted_against_the_next_pack() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    stack.receive(&case.bought("small", 0)).await;
    case.spend("job", 310).await;
    stack.receive(&refunded(&case, 10_000, 10)).await;
    stack.receive(&case.change(&case.subscription(1, "basic"), 20)).await;
    assert_has(&case.tokens().await, json!({"credits": -300, "available": 100}));
    stack.receive(&case.bought("large", 30)).await;
    assert_has(&case.tokens().await, json!({"credits": 700, "available": 800}));
}

const GIFT_EXPIRY: &str = "2027-01-20T00:00:00Z";

async fn spent_pack_and_gift(stack: &Stack) -> Case<'_> {
    let case = Case::new(stack);
    stack.receive(&case.bought("small", 0)).await;
    case.spend("job", 510).await;
    let gift = json!({"feature": "tokens", "amount": 600, "expires_at": GIFT_EXPIRY});
    stack.put(&case.path("/grants/gift"), gift).await.is(201);
    case
}

#[tokio::test]
async fn a_debt_is_collected_once_though_the_credits_that_paid_it_would_have_expired() {
    let stack = Stack::start(CATALOG).await;
    let case = spent_pack_and_gift(&stack).await;
    stack.receive(&refunded(&case, 10_000, 10)).await;
    assert_has(&case.view().await, credits(100));
    stack.clock.set(time(GIFT_EXPIRY));
    assert_has(&case.view().await, credits(0));
    let entries = stack.list(&case.path("/ledger")).await;
    assert_eq!(entries.iter().map(|entry| entry["credits"].as_i64().unwrap()).sum::<i64>(), 0);
}

#[tokio::test]
async fn a_dispute_that_is_won_leaves_a_gift_to_expire_in_either_order() {
    for statuses in [[("needs_response", 10), ("won", 20)], [("won", 20), ("needs_response", 10)]] {
        let stack = Stack::start(CATALOG).await;
        let case = spent_pack_and_gift(&stack).await;
        for (status, seconds) in statuses {
            stack.receive(&dispute(&case, status, seconds)).await;
        }
        assert_has(&case.view().await, credits(600));
        stack.clock.set(time(GIFT_EXPIRY));
        assert_has(&case.view().await, credits(0));
    }
}
