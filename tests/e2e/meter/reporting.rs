//! What the reporter sends, and how it takes a provider's failures.

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tallyhold_rules::cycle::{Schedule, Step};
use tallyhold_sandbox::provider_faults::ProviderMishap;
use tallyhold_sandbox::stripe::Subscription;

use super::rig::*;

/// 50 requests of 100 events, every fifth sent twice at once, with the reporter running among them.
async fn five_thousand_events(provider: Provider) {
    let rig = &Rig::start(provider, "").await;
    let requests = (0..50).flat_map(|batch| vec![batch; if batch % 5 == 0 { 2 } else { 1 }]);
    let post = |batch: i32| async move {
        let events: Vec<Value> = (0..100).map(|at| event("acme", "clicks", &format!("{batch}-{at}"), 1)).collect();
        let outcomes = send(rig, &events).await;
        if batch % 16 == 1 {
            rig.report().await;
        }
        outcomes
    };
    let outcomes: Vec<String> = stream::iter(requests).map(post).buffer_unordered(3).concat().await;
    let count = |status: &str| outcomes.iter().filter(|it| *it == status).count();
    assert_eq!((count("recorded"), count("duplicate")), (5_000, 1_000));
    rig.report().await;
    let entries = rig.list("/v1/accounts/acme/ledger?feature=clicks&limit=1000").await;
    assert_eq!((entries.len(), sum(&entries, "used"), rig.meter()), (5_000, 5_000, 5_000));
    assert_eq!(balance(rig, "clicks").await["used"], 5_000);
    assert_has(&rig.prove().await, json!({"verdict": "match", "ledger": 5_000, "counters_rebuilt": false}));
}

#[tokio::test]
async fn five_thousand_events_count_once_at_stripe() {
    five_thousand_events(Stripe).await;
}

#[tokio::test]
async fn five_thousand_events_count_once_at_kinde() {
    five_thousand_events(Kinde).await;
}

#[tokio::test]
async fn credits_holds_and_uncovered_usage_never_reach_a_meter() {
    for provider in BOTH {
        let rig = Rig::start(provider, "").await;
        let totals = || ["tokens", "extras"].map(|feature| rig.total("acme", feature, rig.now()));
        for feature in ["tokens", "extras"] {
            put(&rig, &format!("grants/{feature}"), json!({"feature": feature, "amount": 50})).await;
            put(&rig, &format!("spends/{feature}"), json!({"feature": feature, "amount": 170})).await;
            assert_has(&balance(&rig, feature).await, json!({"credits": 0, "used_overage": 20, "available": 10}));
            put(&rig, &format!("holds/{feature}"), json!({"feature": feature, "amount": 10})).await;
        }
        rig.report().await;
        assert_eq!(totals(), [120, 20]);
        send(&rig, &[event("acme", "tokens", "t", 500), event("acme", "extras", "e", 500)]).await;
        rig.report().await;
        rig.nightly().await;
        assert_eq!(totals(), [130, 30], "nobody is billed past their caps");
    }
}

#[tokio::test]
async fn usage_before_the_subscription_is_not_billed() {
    for provider in BOTH {
        let rig = Rig::unsubscribed(provider, CARRY).await;
        rig.bill(700).await;
        rig.advance(HOUR + 20 * SECOND);
        rig.subscribe("acme").await;
        rig.bill(5).await;
        rig.click_at(40, time(START)).await;
        rig.report().await;
        assert_has(&rig.prove().await, json!({"verdict": "match", "ledger": 5}));
        assert_eq!(rig.meter(), 5);
        rig.assert_no_review().await;
    }
}

#[tokio::test]
async fn an_idle_run_calls_no_provider_and_a_correction_lowers_the_meter() {
    for provider in BOTH {
        let rig = Rig::start(provider, "").await;
        let entry = rig.bill(40).await;
        let calls = rig.calls();
        assert_eq!((rig.report().await.done, rig.calls()), (0, calls));
        rig.correct(&entry, 15).await;
        rig.report().await;
        assert_eq!(rig.meter(), 25);
    }
}

#[tokio::test]
async fn a_lost_reply_counts_once_and_stops_no_other_account() {
    for provider in BOTH {
        let rig = Rig::start(provider, "").await;
        rig.subscribe("other").await;
        rig.click(40).await;
        rig.next_write(ProviderMishap::LostReply);
        assert_eq!((rig.report().await.failed, rig.meter()), (1, 40));
        send(&rig, &[event("other", "clicks", "k", 7)]).await;
        rig.advance(MINUTE);
        assert_eq!(rig.report().await.failed, 0);
        assert_eq!((rig.meter(), rig.total("other", "clicks", rig.now()), rig.writes()), (40, 7, 3));
        assert_has(&rig.prove().await, json!({"verdict": "match", "sent": 40}));
    }
}

#[tokio::test]
async fn a_429_is_honoured_even_when_more_usage_comes() {
    for (provider, wait_seconds) in [(Stripe, 30), (Kinde, 90)] {
        let rig = Rig::start(provider, "").await;
        rig.click(10).await;
        rig.next_write(ProviderMishap::RateLimit { reset_seconds: 90 });
        assert_eq!(rig.report().await.failed, 1);
        let calls = rig.calls();
        rig.advance((wait_seconds - 1) * SECOND);
        rig.bill(5).await;
        assert_eq!((rig.calls(), rig.meter()), (calls, 0));
        rig.advance(SECOND);
        rig.report().await;
        assert_eq!(rig.meter(), 15);
    }
}

#[tokio::test]
async fn a_failing_account_backs_off_and_delays_no_other() {
    for provider in BOTH {
        let rig = Rig::start(provider, "").await;
        rig.subscribe("other").await;
        rig.faults(|faults| faults.failing_customer = Some("cus_acme".into()));
        rig.click(10).await;
        let mut failures = 0;
        for minute in 1..=8 {
            send(&rig, &[event("other", "clicks", &format!("k{minute}"), 1)]).await;
            failures += rig.report().await.failed;
            assert_eq!(rig.total("other", "clicks", rig.now()), minute);
            rig.advance(MINUTE);
        }
        assert_eq!(failures, 4, "at minutes 0, 1, 2 and 4");
        rig.faults(|faults| faults.failing_customer = None);
        rig.report().await;
        assert_eq!(rig.meter(), 10);
    }
}

#[tokio::test]
async fn back_off_ends_in_time_to_flush_before_the_period_closes() {
    let rig = Rig::start(Kinde, "").await;
    rig.bill(1).await;
    rig.clock.set(time(RENEWAL) - 20 * MINUTE);
    rig.click(9).await;
    for minutes_left in (1..=20).rev() {
        rig.faults(|faults| faults.is_down = minutes_left > 3);
        rig.report().await;
        rig.advance(MINUTE);
    }
    assert_eq!(rig.meters(), [10, 0]);
}

#[tokio::test]
async fn a_yearly_period_sums_its_monthly_cycles() {
    for provider in BOTH {
        let (rig, start) = (Rig::unsubscribed(provider, "").await, time(START));
        match provider {
            Stripe => rig.tell(&Subscription { interval: "year", ..rig.subscription("acme", start) }, start).await,
            Kinde => drop(rig.agree("acme", Schedule { step: Step::Months(12), ..Schedule::monthly(start) }).await),
        }
        let first = rig.bill(10).await;
        rig.advance(100 * DAY);
        rig.bill(20).await;
        rig.click_at(4, start + 40 * DAY).await;
        rig.correct(&first, 1).await;
        rig.report().await;
        assert_has(&rig.prove().await, json!({"verdict": "match", "provider": 33, "cycle_start": START}));
        assert_eq!(balance(&rig, "clicks").await["used"], 20);
        rig.advance(270 * DAY);
        rig.bill(2).await;
        assert_has(&rig.prove().await, json!({"verdict": "match", "provider": 2}));
        rig.assert_no_review().await;
    }
}

#[tokio::test]
async fn usage_dated_in_the_next_period_waits_for_it() {
    for provider in BOTH {
        let rig = Rig::start(provider, "").await;
        rig.clock.set(time(RENEWAL) - 3 * MINUTE);
        rig.click_at(5, time(RENEWAL) + MINUTE).await;
        rig.bill(10).await;
        assert_eq!(rig.meters(), [10, 0]);
        rig.advance(4 * MINUTE);
        rig.report().await;
        assert_eq!(rig.meters(), [10, 5]);
    }
}
