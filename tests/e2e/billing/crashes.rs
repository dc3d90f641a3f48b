//! A conflict, a lost reply or a death at each write of intake and apply.

use serde_json::{Value, json};
use tallyhold_rules::time::SECOND;
use tallyhold_sandbox::Signed;
use tallyhold_sandbox::dynamo::Mishap;
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::Stack;

use super::case::{CATALOG, Case, apply, assert_all_finished, credits, deliver, plan, record, with};

/// Runs `work` until it ends or a planned death stops it.
async fn unless_it_dies<T>(stack: &Stack, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        done = work => Some(done),
        () = stack.dynamo.death() => None,
    }
}

pub async fn die_after_claiming(stack: &Stack, event: &Value) {
    stack.dynamo.plan(Some((0, Mishap::Death)));
    assert!(unless_it_dies(stack, apply(&stack.instance(), event)).await.is_none());
}

/// `events` gives those that come first and, last, the one that is struck.
async fn strike_each_write(events: fn(&Case) -> Vec<Value>, expected: Value, entries: usize) {
    strike_each_write_under(CATALOG, events, expected, entries, &["applied"]).await;
}

pub async fn strike_each_write_under(
    catalog: &str,
    events: fn(&Case) -> Vec<Value>,
    expected: Value,
    entries: usize,
    statuses: &[&str],
) {
    let stack = Stack::start(catalog).await;
    for mishap in [Mishap::Conflict, Mishap::LostReply, Mishap::Death] {
        for write in 0.. {
            println!("{mishap:?} at write {write}");
            let (case, instance) = (Case::new(&stack), stack.instance());
            let mut earlier = events(&case);
            let event = earlier.pop().unwrap();
            for event in &earlier {
                deliver(&stack, event).await;
                apply(&instance, event).await;
            }
            let Signed { provider, headers, body } = stack.signed(&event);
            stack.dynamo.plan(Some((write, mishap)));
            let work = async {
                assert!(!instance.intake.receive(provider, &headers, body.as_bytes()).await.unwrap().duplicate);
                apply(&instance, &event).await;
            };
            unless_it_dies(&stack, work).await;
            if stack.dynamo.plan(None) {
                assert!(write >= 3, "the delivery, the claim and the effect are writes");
                stack.apply().await;
                break;
            }
            // Nothing is delivered again: the sweeper and the lease must be enough.
            stack.advance(30 * SECOND);
            stack.sweep().await;
            stack.apply().await;
            assert_has(&case.view().await, expected.clone());
            let record = record(&stack, &event).await;
            assert!(statuses.iter().any(|status| record["status"] == *status) && record["seen_count"] == 1, "{record}");
            assert_eq!(stack.list(&case.path("/ledger")).await.len(), entries);
        }
    }
    assert_all_finished(&stack).await;
}

#[tokio::test]
async fn a_pack_is_granted_once() {
    strike_each_write(|c| vec![c.bought("small", 0)], credits(500), 1).await;
}

#[tokio::test]
async fn a_refund_is_taken_back_once() {
    let events =
        |c: &Case| vec![c.bought("small", 0), c.returned("refund.created", "small", json!({"amount": 2_000}), 9)];
    strike_each_write(events, credits(400), 2).await;
}

#[tokio::test]
async fn a_link_wakes_what_waited_for_it() {
    let events = |c: &Case| vec![c.change(&c.unnamed(1, "pro"), 0), c.checked_out(&c.unnamed(1, "pro"), 1)];
    strike_each_write(events, plan("pro"), 1).await;
}

#[tokio::test]
async fn a_subscription_moves_to_the_account_it_names() {
    let events = |c: &Case| {
        let mut elsewhere = c.subscription(1, "pro");
        elsewhere.account = Some(format!("not-{}", c.account));
        vec![c.change(&elsewhere, 0), c.change(&c.subscription(1, "pro"), 9)]
    };
    strike_each_write(events, with(credits(0), plan("pro")), 1).await;
}
