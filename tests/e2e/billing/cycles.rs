//! The cycles that a subscription gives its account.

use serde_json::json;
use tallyhold_rules::time::DAY;
use tallyhold_sandbox::stripe::Subscription;
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::{Stack, time};

use super::case::{CATALOG, Case};

fn noon(day: &str) -> String {
    format!("2027-{day}T12:00:00Z")
}

impl Case<'_> {
    fn go_to(&self, day: &str) {
        self.stack.clock.set(time(&noon(day)));
    }

    fn starting_now(&self, plan: &str, interval: &'static str) -> Subscription {
        let now = self.stack.now();
        Subscription { started_at: now, anchor: now, interval, ..self.subscription(1, plan) }
    }

    async fn assert_cycle(&self, start: &str, end: &str, available: i64) {
        let cycle = json!({"start": noon(start), "end": noon(end)});
        assert_has(&self.view().await, json!({"cycle": cycle, "features": {"tokens": {"available": available}}}));
    }
}

#[tokio::test]
async fn the_allowance_renews_at_each_boundary_without_any_event() {
    let rows = [
        ("month", ["01-31", "02-28", "03-31", "04-30"]),
        ("year", ["01-20", "02-20", "03-20", "04-20"]),
        ("week", ["01-20", "01-27", "02-03", "02-10"]),
        ("day", ["01-30", "01-31", "02-01", "02-02"]),
    ];
    for (interval, boundaries) in rows {
        let stack = Stack::start(CATALOG).await;
        let case = Case::new(&stack);
        case.go_to(boundaries[0]);
        case.change_now(&case.starting_now("basic", interval)).await;
        for pair in boundaries.windows(2) {
            case.assert_cycle(pair[0], pair[1], 100).await;
            case.spend(pair[0], 100).await;
            case.go_to(pair[1]);
            stack.advance(-1);
            case.assert_cycle(pair[0], pair[1], 0).await;
            stack.advance(1);
        }
        stack.advance(120 * DAY);
        assert_eq!(case.tokens().await["available"], 100);
    }
}

#[tokio::test]
async fn a_late_renewal_in_either_shape_grants_nothing_again() {
    for has_old_shape in [true, false] {
        let stack = Stack::start(CATALOG).await;
        let case = Case::new(&stack);
        let basic = Subscription { has_old_shape, ..case.starting_now("basic", "month") };
        case.change_now(&basic).await;
        case.go_to("02-16");
        case.spend("job", 60).await;
        case.change_now(&basic).await;
        case.assert_cycle("02-15", "03-15", 40).await;
    }
}

#[tokio::test]
async fn a_trial_runs_to_its_future_anchor() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    let end = time(&noon("01-29"));
    let trial = Subscription { anchor: end, trial_end: Some(end), ..case.starting_now("basic", "month") };
    case.spend("free", 10).await;
    case.change_now(&trial.clone().with_status("trialing")).await;
    case.spend("trial", 90).await;
    case.assert_cycle("01-15", "01-29", 10).await;
    case.go_to("01-29");
    case.spend("paid", 30).await;
    case.change_now(&trial).await;
    case.assert_cycle("01-29", "02-28", 70).await;
}

#[tokio::test]
async fn only_moved_boundaries_start_a_cycle_early() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    let monthly = case.starting_now("basic", "month");
    case.change_now(&monthly).await;
    case.spend("job", 100).await;
    case.go_to("01-18");
    // The anchor stays on a price change, and in flexible mode on an interval change too.
    for (price, interval, available) in [("price_pro", "month", 400), ("price_basic", "year", 0)] {
        stack.advance(1_000);
        case.change_now(&Subscription { interval, ..monthly.clone().with_price(price) }).await;
        case.assert_cycle("01-15", "02-15", available).await;
    }
    case.go_to("01-20");
    let reset = Subscription { anchor: stack.now(), ..monthly };
    case.change_now(&reset).await;
    case.spend("next", 30).await;
    case.go_to("01-21");
    case.change_now(&reset).await;
    case.assert_cycle("01-20", "02-20", 70).await;
    let earlier = stack.list(&case.path(&format!("/ledger?feature=tokens&cycle={}", noon("01-16")))).await;
    assert_eq!(earlier.iter().map(|entry| &entry["id"]).collect::<Vec<_>>(), ["spend:job"]);
}

#[tokio::test]
async fn the_end_of_a_subscription_starts_no_cycle_and_a_weekly_one_goes_back_to_months() {
    for interval in ["month", "week"] {
        let stack = Stack::start(CATALOG).await;
        let case = Case::new(&stack);
        let basic = case.starting_now("basic", interval);
        case.change_now(&basic).await;
        case.spend("job", 50).await;
        case.go_to("01-18");
        case.change_now(&basic.with_status("canceled")).await;
        case.assert_cycle("01-15", "02-15", 0).await;
        case.go_to("02-15");
        case.assert_cycle("02-15", "03-15", 10).await;
    }
}

#[tokio::test]
async fn a_subscription_that_takes_over_brings_its_boundary_but_no_fresh_allowance() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    let pro = case.starting_now("pro", "month");
    case.change_now(&pro).await;
    case.spend("job", 60).await;
    case.go_to("01-18");
    case.change_now(&Subscription { id: "sub_lesser".into(), ..case.starting_now("basic", "month") }).await;
    case.assert_cycle("01-15", "02-15", 440).await;
    case.go_to("01-20");
    case.change_now(&pro.with_status("canceled")).await;
    case.assert_cycle("01-15", "02-18", 40).await;
}

#[tokio::test]
async fn a_subscription_that_lapses_and_returns_within_a_period_gets_no_second_allowance() {
    for (interval, has_lesser, [start, end]) in
        [("week", false, ["02-12", "02-19"]), ("month", true, ["02-15", "03-15"])]
    {
        let stack = Stack::start(CATALOG).await;
        let case = Case::new(&stack);
        let pro = case.starting_now("pro", interval);
        case.change_now(&pro).await;
        if has_lesser {
            case.go_to("01-25");
            case.change_now(&Subscription { id: "sub_lesser".into(), ..case.starting_now("basic", "month") }).await;
        }
        case.go_to(start);
        case.spend("job", 500).await;
        for status in ["unpaid", "active"] {
            stack.advance(DAY);
            case.change_now(&pro.clone().with_status(status)).await;
        }
        case.assert_cycle(start, end, 0).await;
    }
}

#[tokio::test]
async fn a_first_subscription_stamped_a_moment_ahead_gets_one_allowance() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    case.go_to("01-20");
    let subscription = case.starting_now("basic", "month");
    stack.advance(-2_000);
    case.change_now(&subscription).await;
    case.spend("job", 100).await;
    stack.advance(5_000);
    let view = json!({"cycle": {"end": noon("02-20")}, "features": {"tokens": {"available": 0}}});
    assert_has(&case.view().await, view);
}

#[tokio::test]
async fn an_anchor_in_a_short_month_keeps_the_day_that_was_asked_for() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    case.go_to("02-28");
    let mut event = stack.stripe.change(&case.starting_now("basic", "month"), stack.now());
    let subscription = &mut event["data"]["object"];
    subscription["billing_cycle_anchor_config"] = json!({"day_of_month": 31});
    subscription["items"]["data"][0]["current_period_end"] = time(&noon("03-31")).seconds().into();
    stack.receive(&event).await;
    case.assert_cycle("02-28", "03-31", 100).await;
    case.go_to("04-01");
    case.assert_cycle("03-31", "04-30", 100).await;
}
