use serde_json::{Value, json};
use tallyhold_rules::time::{DAY, SECOND};
use tallyhold_sandbox::paddle::Subscription;
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::Stack;

use super::{CATALOG, change, edited, subscription, with_key};
use crate::billing::case::{Case, Row, in_every_order, plan, t, with};

/// A minute apart.
fn statuses(case: &Case, statuses: &[&str]) -> Vec<Value> {
    let pro = subscription(case, "pri_pro");
    statuses.iter().zip(0..).map(|(status, minute)| change(case, &pro.with_status(status), 60 * minute)).collect()
}

fn items(case: &Case, states: &[&[(&str, i64)]]) -> Vec<Value> {
    states.iter().zip(0..).map(|(items, at)| change(case, &subscription(case, "").with_items(items), at)).collect()
}

fn limit(plan: &str, limit: i64) -> Value {
    json!({"plan": plan, "features": {"tokens": {"limit": limit}}})
}

#[tokio::test]
async fn the_status_gives_and_ends_the_plan_in_any_order() {
    let late = |since| json!({"plan": "pro", "payment": "past_due", "past_due_since": t(since).to_string()});
    let paying = |name| json!({"plan": name, "payment": "ok", "past_due_since": null});
    let rows: [Row; 8] = [
        ("late", |c| statuses(c, &["active", "past_due", "past_due"]), late(60)),
        ("late from the first", |c| statuses(c, &["past_due"]), late(0)),
        ("late again", |c| statuses(c, &["past_due", "active", "past_due"]), late(120)),
        ("caught up", |c| statuses(c, &["active", "past_due", "active"]), paying("pro")),
        ("paused", |c| statuses(c, &["active", "past_due", "paused"]), paying("free")),
        ("resumed", |c| statuses(c, &["active", "paused", "active"]), paying("pro")),
        ("canceled", |c| statuses(c, &["active", "past_due", "canceled"]), paying("free")),
        (
            "an end needs no items",
            |c| {
                vec![
                    statuses(c, &["active"]).remove(0),
                    edited(statuses(c, &["canceled"]).remove(0), "/items", json!([])),
                ]
            },
            plan("free"),
        ),
    ];
    in_every_order(CATALOG, &rows).await;
}

#[tokio::test]
async fn the_items_give_the_plan_seats_and_add_ons_in_any_order() {
    let rows: [Row; 6] = [
        (
            "downgrade",
            |c| items(c, &[&[("pri_basic", 1)], &[("pri_pro", 1)], &[("pri_basic", 1)]]),
            limit("basic", 100),
        ),
        ("by product", |c| items(c, &[&[("pro_legacy", 1)]]), limit("pro", 500)),
        (
            "seats",
            |c| items(c, &[&[("pri_team", 1), ("pri_seat", 5)], &[("pri_seat", 3), ("pri_team", 1), ("pri_boost", 2)]]),
            limit("team", 3_014),
        ),
        ("add-on gone", |c| items(c, &[&[("pri_pro", 1), ("pri_boost", 2)], &[("pri_pro", 1)]]), limit("pro", 500)),
        (
            "inactive item",
            |c| {
                vec![edited(
                    items(c, &[&[("pri_pro", 1), ("pri_boost", 2)]]).remove(0),
                    "/items/1/status",
                    json!("inactive"),
                )]
            },
            limit("pro", 500),
        ),
        (
            "a microsecond apart",
            |c| ["pri_pro", "pri_basic"].map(|price| change(c, &subscription(c, price), 0)).into(),
            plan("basic"),
        ),
    ];
    in_every_order(CATALOG, &rows).await;
}

#[tokio::test]
async fn a_scheduled_end_shows_and_keeps_the_plan() {
    fn scheduled(case: &Case, actions: &[Option<&str>]) -> Vec<Value> {
        let with = |action: &Option<&str>| Subscription {
            scheduled_change: action.map(String::from),
            ..subscription(case, "pri_pro")
        };
        actions.iter().zip(0..).map(|(action, at)| change(case, &with(action), at)).collect()
    }
    let ending = json!({"plan": "pro", "ends_at": (t(0) + 31 * DAY).to_string()});
    let rows: [Row; 4] = [
        ("cancel", |c| scheduled(c, &[None, Some("cancel")]), ending.clone()),
        ("pause", |c| scheduled(c, &[None, Some("pause")]), ending),
        ("resume", |c| scheduled(c, &[Some("resume")]), json!({"ends_at": null})),
        ("called off", |c| scheduled(c, &[Some("cancel"), None]), json!({"plan": "pro", "ends_at": null})),
    ];
    in_every_order(CATALOG, &rows).await;
}

/// The second has the first's `updated_at`, and is what the API shows.
fn tie(case: &Case, second: Subscription) -> Vec<Value> {
    let first = change(case, &subscription(case, "pri_pro"), 0);
    let second = edited(change(case, &second, 0), "/updated_at", first["data"]["updated_at"].clone());
    case.stack.paddle.state().put("subscriptions", second["data"].clone());
    vec![first, second]
}

#[tokio::test]
async fn a_tie_is_asked_about_or_else_favours_the_customer() {
    let downgrade: fn(&Case) -> Vec<Value> = |c| tie(c, subscription(c, "pri_basic"));
    let rows: [Row; 3] = [
        ("rank", downgrade, plan("pro")),
        ("pause", |c| tie(c, subscription(c, "pri_pro").with_status("paused")), plan("pro")),
        ("end", |c| tie(c, subscription(c, "pri_pro").with_status("canceled")), plan("free")),
    ];
    in_every_order(CATALOG, &rows).await;
    in_every_order(&with_key(), &[("asked", downgrade, plan("basic"))]).await;
}

#[tokio::test]
async fn a_trial_a_renewal_and_a_resumption_each_give_one_allowance() {
    let stack = Stack::start(CATALOG).await;
    let (case, start) = (Case::new(&stack), stack.now());
    let tell = async |subscription: &Subscription| {
        let event = stack.paddle.state().change(subscription, stack.now());
        stack.receive(&event).await;
        let view = case.view().await;
        (view["features"]["tokens"]["used"].as_i64().unwrap(), view["cycle"]["end"].as_str().unwrap().to_owned())
    };
    let until = |days: i64| (start + days * DAY).to_string();
    case.spend("free", 9).await;
    let pro = Subscription { started_at: start, anchor: start + 14 * DAY, ..subscription(&case, "pri_pro") };
    assert_eq!(tell(&pro.with_status("trialing")).await, (0, until(14)));
    // Each period's event comes after the cycle has renewed by itself.
    for (key, days, end) in [("first", 14, 44), ("second", 31, 73)] {
        stack.advance(days * DAY + SECOND);
        case.spend(key, 30).await;
        assert_eq!(tell(&pro).await, (30, until(end)));
    }
    assert_eq!(tell(&pro.with_status("paused")).await.0, 30);
    assert_eq!(tell(&pro).await, (30, until(73)), "it goes on with the period that it had");
    tell(&pro.with_status("paused")).await;
    stack.advance(5 * DAY - 2 * SECOND);
    assert_eq!(tell(&Subscription { anchor: stack.now(), ..pro }).await, (0, until(81)));
}

#[tokio::test]
async fn a_billing_date_that_is_put_off_gives_no_extra_allowance() {
    let stack = Stack::start(CATALOG).await;
    let (case, start) = (Case::new(&stack), stack.now());
    let pro = Subscription { started_at: start, anchor: start, ..subscription(&case, "pri_pro") };
    let change_now = |subscription: &Subscription| stack.paddle.state().change(subscription, stack.now());
    stack.receive(&change_now(&pro)).await;
    case.spend("first", 400).await;
    let later = start + 34 * DAY;
    stack.receive(&edited(change_now(&pro), "/current_billing_period/ends_at", json!(later.to_string()))).await;
    stack.advance(10 * DAY);
    assert_eq!(case.tokens().await["used"], 400);
    stack.advance(22 * DAY);
    case.spend("second", 300).await;
    stack.clock.set(later + SECOND);
    stack.receive(&change_now(&Subscription { anchor: later, ..pro })).await;
    let cycle = json!({"end": (later + 28 * DAY).to_string()});
    assert_has(&case.view().await, json!({"cycle": cycle, "features": {"tokens": {"used": 300}}}));
}

#[tokio::test]
async fn a_late_payment_ends_the_plan_after_its_grace() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    stack.receive(&statuses(&case, &["past_due"])[0]).await;
    stack.advance(DAY);
    assert_has(&case.view().await, json!({"plan": "free", "payment": "past_due"}));
    stack.receive(&statuses(&case, &["active"])[0]).await;
    assert_has(&case.view().await, json!({"plan": "pro", "payment": "ok"}));
}

#[tokio::test]
async fn custom_data_names_the_account_and_never_moves_a_link() {
    let stack = Stack::start(&format!("{CATALOG}account_from = [\"custom_data.org.id\"]")).await;
    let case = Case::new(&stack);
    let named = |price, account: Value| {
        let subscription = Subscription { id: format!("sub_{price}"), ..subscription(&case, price) };
        edited(change(&case, &subscription, 0), "/custom_data", json!({"org": {"id": account}}))
    };
    assert_eq!(stack.receive(&named("pri_basic", Value::Null)).await["status"], "waiting");
    stack.patch(&case.path(""), json!({"paddle_customer": case.customer})).await.is(200);
    stack.apply().await;
    stack.receive(&named("pri_pro", json!(42))).await;
    assert_eq!(
        (case.view().await["plan"].take(), stack.account("42").await["plan"].take()),
        (json!("basic"), json!("pro"))
    );
    stack.patch("/v1/accounts/42", json!({"paddle_customer": case.customer})).await.is_problem(409, "customer_taken");
    stack.receive(&named("pri_team", json!("no spaces"))).await;
    assert_has(&case.view().await, plan("team"));
}

#[tokio::test]
async fn what_gives_nothing_or_is_never_billed_opens_a_review_until_it_is_mended() {
    let with_overage = CATALOG.replace("rank = 2,", "rank = 2, overage = { tokens = 50 },");
    let rows = [
        (CATALOG.replace("pri_pro", "pri_other"), CATALOG.to_owned(), "unknown_price", "pri_pro"),
        (with_overage.clone(), format!("{with_overage}unbilled_overage = true"), "uninvoiced_usage", "has no meter"),
    ];
    for (catalog, mended, kind, says) in rows {
        let stack = Stack::start(&catalog).await;
        let case = Case::new(&stack);
        stack.receive(&statuses(&case, &["active"])[0]).await;
        stack.review(kind, says).await;
        stack.set_catalog(&mended).await;
        stack.advance(DAY);
        stack.sweep().await;
        stack.assert_no_review().await;
        assert_has(&case.view().await, plan("pro"));
    }
}

#[tokio::test]
async fn a_long_history_stays_small_and_right() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    for boosts in (1..=70).rev() {
        let event = edited(
            items(&case, &[&[("pri_pro", 1), ("pri_boost", boosts)]]).remove(0),
            "/updated_at",
            json!(t(boosts).to_string()),
        );
        stack.receive(&event).await;
    }
    assert_has(&case.view().await, with(limit("pro", 990), json!({"payment": "ok"})));
    let stored = stack.items().into_iter().find(|it| it["pk"]["S"].as_str().unwrap().starts_with("subscription#"));
    assert_eq!(stored.unwrap()["body"]["S"].as_str().unwrap().matches("started_at").count(), 50);
}
