//! Marks on the account item, and what a report costs.

use serde_json::json;
use tallyhold_runtime::Metric;
use tallyhold_sandbox::dynamo::{Effect, Faults, Mishap};

use super::rig::*;

async fn spend(rig: &Rig, key: impl ToString, amount: i64) {
    put(rig, &format!("spends/{}", key.to_string()), json!({"feature": "tokens", "amount": amount})).await;
}

fn tokens_sent(rig: &Rig) -> i64 {
    rig.total("acme", "tokens", rig.now())
}

#[tokio::test]
async fn a_metered_job_costs_one_more_unit_when_it_sets_the_mark() {
    let rig = Rig::start(Stripe, "").await;
    spend(&rig, "first", 1).await;
    rig.report().await;
    rig.dynamo.set_faults(Faults::modelled());
    for (key, units) in [("a", 13.0), ("b", 12.0)] {
        rig.dynamo.take_stats();
        put(&rig, &format!("holds/{key}"), json!({"feature": "tokens", "amount": 5})).await;
        rig.post(&format!("/v1/accounts/acme/holds/{key}/settle"), json!({"used": 5})).await.is(200);
        assert_eq!(rig.dynamo.take_stats().write_units, units);
    }
}

#[tokio::test]
async fn usage_during_a_visit_or_at_its_end_keeps_the_mark() {
    // Before the provider is told, and between the last read of the mark and its clearing.
    for item in ["meters#acme", "account#acme"] {
        let rig = Rig::start(Stripe, "").await;
        spend(&rig, "a", 1).await;
        let mut stop = rig.dynamo.trap("PutItem", item, Effect::Wait);
        let meanwhile = async {
            stop.sprung().await;
            spend(&rig, "b", 10).await;
            drop(stop);
        };
        futures::join!(rig.report(), meanwhile);
        assert_eq!((rig.report().await.done, tokens_sent(&rig)), (1, 11), "{item}");
        assert_eq!((rig.report().await.done, &balance(&rig, "tokens").await["used"]), (0, &json!(11)));
    }
}

#[tokio::test]
async fn a_mishap_at_the_clearing_loses_nothing_and_leaves_the_account_as_it_was() {
    for mishap in [Mishap::Conflict, Mishap::LostReply, Mishap::Death] {
        let rig = Rig::start(Stripe, "").await;
        spend(&rig, "a", 7).await;
        let before = rig.account("acme").await;
        let mut clearing = rig.dynamo.trap("PutItem", "account#acme", Effect::Suffer(mishap));
        tokio::select! { _ = rig.report() => {}, () = rig.dynamo.death() => {} }
        rig.report().await;
        assert_eq!((clearing.has_sprung(), rig.report().await.done, tokens_sent(&rig)), (true, 0, 7), "{mishap:?}");
        assert_eq!((rig.account("acme").await, rig.list("/v1/admin/accounts").await.len()), (before, 1));
    }
}

#[tokio::test]
async fn each_feature_and_cycle_keeps_a_mark_through_other_writes() {
    let rig = Rig::start(Stripe, "").await;
    rig.clock.set(time(RENEWAL) + MINUTE);
    spend(&rig, "new", 3).await;
    let late = with(event("acme", "tokens", "late", 20), "at", (time(RENEWAL) - HOUR).to_string());
    send(&rig, &[late, event("acme", "extras", "over", 105)]).await;
    // It grows past one item.
    for lot in 0..60 {
        let expires_at = (rig.now() + (lot + 1) * DAY).to_string();
        put(&rig, &format!("grants/{lot}"), json!({"feature": "tokens", "amount": 1, "expires_at": expires_at})).await;
    }
    assert_eq!((rig.report().await.done, rig.report().await.done), (2, 0));
    let sent = [("tokens", time(START)), ("tokens", rig.now()), ("extras", rig.now())];
    assert_eq!(sent.map(|(feature, at)| rig.total("acme", feature, at)), [20, 3, 5]);
}

#[tokio::test]
async fn a_meter_with_more_marks_than_a_page_is_visited_once() {
    let rig = Rig::start(Stripe, "").await;
    // A part of 40 marks its shard in each cycle that it has usage in.
    let click = |key: i64| {
        with(event("acme", "clicks", &key.to_string(), 1), "at", (rig.now() - key % 5 * 31 * DAY).to_string())
    };
    send(&rig, &Vec::from_iter((0..1_000).map(click))).await;
    let marks = || rig.items().iter().filter(|it| it["pk"]["S"].as_str().unwrap().starts_with("marks#")).count();
    assert!(marks() > 100, "{}", marks());
    assert_eq!((rig.report().await.done, marks(), rig.meter()), (1, 0, 200));
}

#[tokio::test]
async fn a_counter_that_never_rests_is_no_backlog() {
    for feature in ["tokens", "clicks"] {
        let rig = Rig::start(Stripe, "").await;
        send(&rig, &[event("acme", feature, "first", 1)]).await;
        for minute in 0..10 {
            rig.advance(MINUTE);
            let (before, mut stop) =
                (rig.metrics.sum(Metric::ReportBacklogSeconds), rig.dynamo.trap("PutItem", "meters#", Effect::Wait));
            let meanwhile = async {
                stop.sprung().await;
                send(&rig, &[event("acme", feature, &minute.to_string(), 1)]).await;
                drop(stop);
            };
            futures::join!(rig.report(), meanwhile);
            assert!(
                (60..=180).contains(&(rig.metrics.sum(Metric::ReportBacklogSeconds) - before)),
                "{feature} {minute}"
            );
        }
        rig.report().await;
        assert_eq!(rig.total("acme", feature, rig.now()), 11);
    }
}

#[tokio::test]
async fn a_mishap_as_a_busy_mark_is_dated_anew_loses_nothing() {
    for (feature, item) in [("tokens", "account#acme"), ("clicks", "marks#acme")] {
        for mishap in [Mishap::Conflict, Mishap::LostReply, Mishap::Death] {
            let rig = Rig::start(Stripe, "").await;
            send(&rig, &[event("acme", feature, "first", 1)]).await;
            rig.advance(3 * MINUTE);
            let mut stop = rig.dynamo.trap("PutItem", "meters#", Effect::Wait);
            let meanwhile = async {
                stop.sprung().await;
                send(&rig, &[event("acme", feature, "second", 10)]).await;
                let dating = rig.dynamo.trap("PutItem", item, Effect::Suffer(mishap));
                drop(stop);
                dating
            };
            let visit = async {
                tokio::select! { _ = rig.report() => {}, () = rig.dynamo.death() => {} }
            };
            let ((), mut dating) = futures::join!(visit, meanwhile);
            assert!(dating.has_sprung(), "{feature} {mishap:?}");
            let done = [rig.report().await.done, rig.report().await.done];
            assert_eq!((done, rig.total("acme", feature, rig.now())), ([1, 0], 11), "{feature} {mishap:?}");
        }
    }
}
