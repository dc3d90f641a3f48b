//! Batches, lag, trials and boundaries that move.

use serde_json::json;
use tallyhold_rules::Time;
use tallyhold_sandbox::provider_faults::ProviderMishap;
use tallyhold_sandbox::stripe::Subscription;

use super::rig::*;

#[tokio::test]
async fn a_doubt_too_old_to_resend_is_settled_by_totals() {
    for (mishap, writes) in [(ProviderMishap::LostReply, 1), (ProviderMishap::Failure, 2)] {
        let rig = Rig::start(Stripe, "").await;
        rig.click(40).await;
        rig.next_write(mishap);
        rig.report().await;
        rig.advance(30 * HOUR);
        assert_eq!((rig.report().await.failed, rig.meter(), rig.writes()), (0, 40, writes));
    }
}

#[tokio::test]
async fn an_earlier_loss_does_not_make_a_doubted_batch_count_twice() {
    let rig = Rig::start(Stripe, "").await;
    rig.next_write(ProviderMishap::SilentDrop);
    rig.bill(30).await;
    rig.click(40).await;
    rig.next_write(ProviderMishap::LostReply);
    rig.report().await;
    rig.advance(30 * HOUR);
    rig.report().await;
    assert_eq!(rig.meter(), 40);
    for _ in 0..2 {
        rig.recheck().await;
        rig.advance(10 * MINUTE);
    }
    assert_eq!(rig.meter(), 70);
}

#[tokio::test]
async fn lag_is_waited_out_and_a_loss_is_sent_once() {
    let rig = Rig::start(Stripe, "").await;
    rig.faults(|faults| faults.lag_ms = 20 * MINUTE);
    rig.bill(70).await;
    rig.next_write(ProviderMishap::SilentDrop);
    rig.bill(30).await;
    for shown in [0, 0, 70] {
        rig.advance(9 * MINUTE);
        assert_has(&rig.prove().await, json!({"verdict": "pending", "provider": shown, "repaired": false}));
    }
    rig.advance(9 * MINUTE);
    assert_has(&rig.prove().await, json!({"verdict": "under_billed", "repaired": false}));
    assert_eq!(rig.writes(), 2);
    for _ in 0..6 {
        rig.advance(10 * MINUTE);
        rig.recheck().await;
    }
    assert_eq!((rig.meter(), rig.writes()), (100, 3));
    assert_has(&rig.evidence().await[0], json!({"verdict": "match", "provider": 100}));
}

#[tokio::test]
async fn a_loss_is_repaired_on_an_account_that_never_goes_quiet() {
    let rig = Rig::start(Stripe, "").await;
    rig.faults(|faults| faults.lag_ms = 12 * MINUTE);
    rig.next_write(ProviderMishap::SilentDrop);
    rig.bill(3).await;
    for round in 1..=12 {
        rig.advance(10 * MINUTE);
        rig.bill(100).await;
        rig.prove().await;
        let lacking = round * 100 + 3 - rig.meter();
        assert_eq!(lacking, if round < 5 { 3 } else { 0 }, "round {round}");
    }
}

#[tokio::test]
async fn batches_are_stamped_in_their_own_period() {
    let rig = Rig::start(Stripe, "").await;
    rig.clock.set(time(RENEWAL) - 10 * MINUTE);
    rig.click(10).await;
    rig.advance(15 * MINUTE);
    rig.click(5).await;
    rig.advance(5 * MINUTE);
    rig.report().await;
    assert_eq!((rig.meters(), rig.writes()), ([10, 5], 2));
    rig.assert_no_review().await;
}

#[tokio::test]
async fn a_finalized_invoice_closes_its_period_before_the_grace_ends() {
    let rig = Rig::start(Stripe, "").await;
    rig.bill(20).await;
    rig.clock.set(time(RENEWAL) + 5 * MINUTE);
    let invoice = rig.subscription("acme", time(START)).invoice(time(RENEWAL));
    rig.receive(&rig.stripe.event("invoice.finalized", invoice, rig.now())).await;
    rig.click_at(10, time(RENEWAL) - MINUTE).await;
    rig.bill(5).await;
    assert_eq!(rig.meters(), [20, 5]);
    rig.review("late_usage", "10 were not billed").await;
}

#[tokio::test]
async fn usage_in_a_trial_is_never_billed() {
    let (rig, converts) = (Rig::unsubscribed(Stripe, CARRY).await, time(START) + 7 * DAY);
    let paid = Subscription { anchor: converts, trial_end: Some(converts), ..rig.subscription("acme", rig.now()) };
    rig.tell(&paid.clone().with_status("trialing"), rig.now()).await;
    rig.bill(900).await;
    rig.clock.set(converts + 5 * SECOND);
    rig.tell(&paid, converts).await;
    rig.advance(2 * HOUR);
    rig.bill(30).await;
    assert_has(&rig.prove().await, json!({"verdict": "match", "ledger": 30}));
    assert_eq!(rig.stripe_between(Time::MIN, Time::MAX), 30);
    rig.assert_no_review().await;
}

/// Bills 100, records 7 just before the moment that it returns, and bills 10 four times after it.
async fn bill_across(rig: &Rig, offset: i64, gap: i64) -> Time {
    rig.bill(100).await;
    rig.advance(DAY + offset);
    let moment = rig.now();
    rig.click_at(7, moment - SECOND).await;
    for wait in [MINUTE, MINUTE, gap, gap] {
        rig.advance(wait);
        rig.bill(10).await;
    }
    moment
}

/// On a whole minute or inside one, and heard of within the remembered batches or after them.
const LATE_NEWS: [(i64, i64); 4] = [(0, MINUTE), (20 * SECOND, MINUTE), (0, 20 * MINUTE), (20 * SECOND, 20 * MINUTE)];

#[tokio::test]
async fn a_cancellation_heard_of_late_bills_exactly_the_usage_before_it() {
    for (offset, gap) in LATE_NEWS {
        let rig = Rig::start(Stripe, "").await;
        let ended = bill_across(&rig, offset, gap).await;
        rig.tell(&rig.subscription("acme", time(START)).with_status("canceled"), ended).await;
        rig.bill(1).await;
        assert_eq!(rig.stripe_between(time(START), ended), 107, "{offset} {gap}");
        rig.advance(2 * HOUR);
        rig.invoice_cancellation(ended).await;
        assert_has(&rig.prove().await, json!({"verdict": "match", "provider": 107}));
        rig.assert_no_review().await;
    }
}

#[tokio::test]
async fn a_batch_that_is_dropped_in_the_minute_of_a_cancellation_is_missed() {
    let rig = Rig::start(Stripe, "").await;
    rig.bill(100).await;
    rig.advance(HOUR + 90 * SECOND);
    let ended = time(START) + HOUR + 20 * SECOND;
    rig.click_at(7, ended - SECOND).await;
    rig.next_write(ProviderMishap::SilentDrop);
    rig.report().await;
    rig.tell(&rig.subscription("acme", time(START)).with_status("canceled"), ended).await;
    rig.report().await;
    rig.advance(2 * HOUR);
    rig.invoice_cancellation(ended).await;
    assert_has(&rig.prove().await, json!({"verdict": "closed_cycle_drift", "ledger": 107, "provider": 100}));
    rig.review("late_usage", "7 were not billed").await;
}

#[tokio::test]
async fn a_period_that_missed_its_proof_gets_it_two_cycles_later_and_then_rests() {
    let rig = Rig::start(Stripe, "").await;
    rig.bill(100).await;
    rig.next_write(ProviderMishap::SilentDrop);
    rig.bill(7).await;
    assert_has(&rig.prove().await, json!({"verdict": "pending"}));
    rig.clock.set(time(RENEWAL) + 29 * DAY);
    rig.nightly().await;
    rig.review("late_usage", "7 were not billed").await;
    assert!(rig.proofs().await.iter().all(|it| it["cycle_start"] != START));
}

#[tokio::test]
async fn a_new_period_heard_of_late_bills_nothing_twice() {
    for (offset, gap) in LATE_NEWS {
        let rig = Rig::start(Stripe, "").await;
        let anchor = bill_across(&rig, offset, gap).await;
        rig.click(2).await;
        rig.next_write(ProviderMishap::LostReply);
        rig.report().await;
        rig.tell(&Subscription { anchor, ..rig.subscription("acme", time(START)) }, anchor).await;
        rig.bill(1).await;
        let totals = [rig.stripe_between(time(START), anchor), rig.stripe_between(anchor, Time::MAX)];
        assert_eq!(totals, [107, 43], "{offset} {gap}");
        rig.advance(2 * HOUR);
        let verdicts: Vec<_> = rig.proofs().await.iter().map(|it| it["verdict"].clone()).collect();
        assert_eq!(verdicts, ["match", "match"]);
        rig.assert_no_review().await;
    }
}

#[tokio::test]
async fn an_unusable_meter_gets_nothing_until_it_is_replaced() {
    let flaws = [
        ("default_aggregation", json!({"formula": "count"}), "formula sum"),
        ("event_time_window", json!("hour"), "pre-aggregated"),
        ("status", json!("inactive"), "no active meter"),
    ];
    let rig = Rig::start(Stripe, "").await;
    let sound = rig.stripe.state().meters[0].clone();
    for (round, (field, value, says)) in (0..).zip(flaws) {
        rig.stripe.state().meters[0][field] = value;
        rig.advance(HOUR);
        rig.click(10).await;
        assert_eq!((rig.report().await.failed, rig.meter()), (1, 10 * round));
        let review = rig.review("meter_refused", says).await;
        if round == 0 {
            rig.resolve(&review, "dismiss").await;
        }
        rig.stripe.state().meters[0] = sound.clone();
        rig.report().await;
        assert_eq!(rig.meter(), 10 * round + 10);
        rig.assert_no_review().await;
    }
}
