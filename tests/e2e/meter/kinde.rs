//! Rollovers, changes of agreement and totals that Kinde refuses.

use serde_json::json;
use tallyhold_rules::cycle::Schedule;
use tallyhold_sandbox::provider_faults::ProviderMishap;

use super::rig::*;

#[tokio::test]
async fn usage_that_missed_the_rollover_is_reviewed_or_carried() {
    for (settings, billed) in [("", 5), (CARRY, 15)] {
        let rig = Rig::start(Kinde, settings).await;
        rig.clock.set(time(RENEWAL) - 10 * MINUTE);
        rig.click(10).await;
        rig.advance(15 * MINUTE);
        rig.click(5).await;
        rig.advance(5 * MINUTE);
        rig.report().await;
        assert_eq!(rig.meters(), [0, billed]);
        match settings {
            CARRY => rig.assert_no_review().await,
            _ => drop(rig.review("late_usage", "10 were not billed").await),
        }
    }
}

#[tokio::test]
async fn nothing_is_written_just_before_the_rollover() {
    let rig = Rig::start(Kinde, CARRY).await;
    rig.bill(500).await;
    rig.clock.set(time(RENEWAL) - 10 * SECOND);
    rig.bill(3).await;
    rig.prove().await;
    assert_eq!(rig.writes(), 1);
    rig.advance(MINUTE);
    rig.report().await;
    assert_eq!(rig.meters(), [500, 3]);
}

#[tokio::test]
async fn a_late_rollover_overwrites_neither_period() {
    let rig = Rig::start(Kinde, CARRY).await;
    rig.bill(500).await;
    rig.faults(|faults| faults.lag_ms = 20 * MINUTE);
    rig.clock.set(time(RENEWAL) + 5 * MINUTE);
    rig.click_at(2, time(RENEWAL) - SECOND).await;
    rig.bill(5).await;
    rig.nightly().await;
    assert_eq!((rig.meters(), rig.writes()), ([500, 0], 1));
    rig.advance(20 * MINUTE);
    rig.report().await;
    assert_eq!(rig.meters(), [500, 7]);
    rig.assert_no_review().await;
}

#[tokio::test]
async fn a_write_in_doubt_at_the_rollover_is_reviewed_and_not_sent_again() {
    let rig = Rig::start(Kinde, CARRY).await;
    rig.clock.set(time(RENEWAL) - MINUTE);
    rig.click(40).await;
    rig.next_write(ProviderMishap::LostReply);
    rig.report().await;
    rig.advance(2 * MINUTE);
    rig.bill(5).await;
    assert_eq!(rig.meters(), [40, 5]);
    rig.review("unconfirmed_report", "a total of 40").await;
}

#[tokio::test]
async fn a_new_agreement_is_not_sent_what_the_old_one_was() {
    for keeps_its_period in [true, false] {
        let rig = Rig::start(Kinde, "").await;
        rig.bill(60).await;
        rig.advance(DAY);
        rig.agree("acme", Schedule::monthly(if keeps_its_period { time(START) } else { rig.now() })).await;
        rig.bill(5).await;
        assert_has(&rig.prove().await, json!({"verdict": "match", "ledger": 5, "agreement": "agreement_2"}));
        assert_eq!((rig.kinde.meter_total("agreement_1", "clicks", time(START)), rig.meter()), (60, 5));
        rig.assert_no_review().await;
    }
}

#[tokio::test]
async fn usage_after_a_cancellation_is_not_billed_or_reviewed() {
    let rig = Rig::start(Kinde, "").await;
    rig.bill(60).await;
    rig.advance(DAY);
    rig.kinde.cancel("cus_acme");
    let cancelled = rig.kinde.event("agreement_cancelled", "cus_acme", "acme", json!({}), rig.now());
    // The reporter finds the agreement gone before the webhook says when it ended.
    rig.advance(MINUTE);
    rig.bill(5).await;
    rig.receive(&cancelled).await;
    rig.bill(5).await;
    rig.nightly().await;
    assert_eq!((rig.meter(), rig.writes()), (60, 1));
    rig.assert_no_review().await;
}

#[tokio::test]
async fn a_total_of_zero_opens_a_review_and_is_not_retried() {
    let rig = Rig::start(Kinde, "").await;
    let entry = rig.bill(40).await;
    rig.correct(&entry, 40).await;
    rig.report().await;
    rig.review("meter_refused", "refuses a total of 0").await;
    rig.advance(HOUR);
    assert_eq!(rig.report().await.done, 0);
    assert_has(&rig.prove().await, json!({"verdict": "over_billed", "repaired": false}));
    assert_eq!(rig.writes(), 1);
    rig.move_meter(-40);
    assert_has(&rig.prove().await, json!({"verdict": "match"}));
    rig.assert_no_review().await;
}

#[tokio::test]
async fn a_new_agreement_during_a_late_rollover_has_late_usage_carried_once() {
    let rig = Rig::start(Kinde, CARRY).await;
    rig.bill(500).await;
    rig.faults(|faults| faults.lag_ms = 20 * MINUTE);
    rig.clock.set(time(RENEWAL) + MINUTE);
    rig.click_at(2, time(RENEWAL) - SECOND).await;
    rig.report().await;
    rig.agree("acme", Schedule::monthly(time(START))).await;
    for _ in 0..2 {
        rig.report().await;
        rig.assert_no_review().await;
        rig.advance(20 * MINUTE);
    }
    assert_eq!(rig.meter(), 2);
}

#[tokio::test]
async fn a_total_read_at_the_rollover_is_not_taken_for_a_loss() {
    let rig = Rig::start(Kinde, CARRY).await;
    rig.bill(500).await;
    rig.clock.set(time(RENEWAL) - SECOND);
    // What a read that reaches Kinde a second later would show.
    rig.move_meter(-500);
    assert_has(&rig.prove().await, json!({"verdict": "pending", "provider": null}));
    rig.advance(HOUR);
    rig.recheck().await;
    rig.bill(5).await;
    assert_eq!(rig.meter(), 5);
    rig.assert_no_review().await;
}
