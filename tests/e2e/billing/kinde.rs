//! Kinde's plans: from events alone, and with its agreements.

use serde_json::{Value, json};
use tallyhold_rules::cycle::Schedule;
use tallyhold_rules::time::{DAY, MINUTE, SECOND};
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::Stack;

use super::case::{CATALOG, Case, Row, in_every_order, plan, t, with, with_credentials};

/// The second at which the clock starts.
const NOW: i64 = 3_600;

fn agreed(case: &Case, agreement: &str, plan: &str, at: i64) -> Value {
    case.kinde("agreement_created", json!({"agreement_id": agreement, "plan": {"key": plan}}), at)
}

fn cancelled(case: &Case, agreement: Option<&str>, at: i64) -> Value {
    case.kinde("agreement_cancelled", json!({"agreement_id": agreement}), at)
}

fn agree(case: &Case, plan: &str) {
    case.stack.kinde.agree(&case.customer, plan, Schedule::monthly(t(0)));
}

#[tokio::test]
async fn a_cancellation_ends_the_plan_before_it_unless_it_concerns_another_agreement() {
    let replaced = |c: &Case| vec![agreed(c, "a1", "pro", 0), agreed(c, "a2", "basic", 0), cancelled(c, Some("a1"), 0)];
    let rows: [Row; 6] = [
        ("after", |c| vec![c.kinde_plan("pro", 0), cancelled(c, Some("a1"), 9)], plan("free")),
        ("before", |c| vec![cancelled(c, None, 0), c.kinde_plan("pro", 9)], plan("pro")),
        ("a tie", |c| vec![cancelled(c, None, 0), c.kinde_plan("pro", 0)], plan("pro")),
        ("another agreement", |c| vec![agreed(c, "a2", "pro", 0), cancelled(c, Some("a1"), 9)], plan("pro")),
        ("its own, at once", |c| vec![agreed(c, "a1", "pro", 0), cancelled(c, Some("a1"), 0)], plan("free")),
        ("replaced at once", replaced, plan("basic")),
    ];
    in_every_order(CATALOG, &rows).await;
}

#[tokio::test]
async fn times_are_compared_as_instants_at_full_precision() {
    fn stamped(c: &Case, pro: Value, basic: Value) -> Vec<Value> {
        vec![with(c.kinde_plan("pro", 0), pro), with(c.kinde_plan("basic", 0), basic)]
    }
    fn at(text: &str) -> Value {
        json!({"event_timestamp": text})
    }
    let only_sent =
        |c: &Case| stamped(c, json!({}), json!({"event_timestamp": null, "timestamp": "2027-01-15T11:00:01Z"}));
    let paid = |c: &Case| vec![c.kinde("payment_succeeded", json!({}), 0), c.kinde("invoice_overdue", json!({}), 1)];
    let rows: [Row; 4] = [
        (
            "a microsecond",
            |c| stamped(c, at("2027-01-15T22:00:00.000001+11:00"), at("2027-01-15T11:00:00.000002Z")),
            plan("basic"),
        ),
        ("a short offset", |c| stamped(c, at("2027-01-15T22:00:00+11"), at("2027-01-15T11:00:01Z")), plan("basic")),
        ("no event_timestamp", only_sent, plan("basic")),
        ("payments", paid, json!({"plan": "free", "payment": "past_due"})),
    ];
    in_every_order(CATALOG, &rows).await;
}

#[tokio::test]
async fn an_event_prompts_a_read_of_the_plan_and_its_cycle() {
    let stack = Stack::start(&with_credentials()).await;
    let case = Case::new(&stack);
    // Ended agreements fill the first page.
    (0..100).for_each(|_| agree(&case, "basic"));
    agree(&case, "pro");
    stack.receive(&case.kinde("plan_assigned", json!({}), 0)).await;
    let cycle = json!({"start": "2027-01-15T11:00:00Z", "end": "2027-02-15T11:00:00Z"});
    assert_has(&case.view().await, json!({"plan": "pro", "cycle": cycle}));
    stack.receive(&cancelled(&case, None, 9)).await;
    assert_has(&case.view().await, plan("pro"));
    stack.kinde.cancel(&case.customer);
    stack.nightly().await;
    assert_has(&case.view().await, json!({"plan": "free", "cycle": cycle}));
}

#[tokio::test]
async fn a_list_that_trails_an_upgrade_does_not_take_it_back_before_the_second_read() {
    let stack = Stack::start(&with_credentials()).await;
    let case = Case::new(&stack);
    agree(&case, "basic");
    for event in [case.kinde_plan("pro", NOW - 2), case.kinde("payment_succeeded", json!({}), NOW - 1)] {
        stack.receive(&event).await;
        assert_has(&case.view().await, plan("pro"));
    }
    stack.advance(2 * MINUTE);
    stack.sweep().await;
    assert_has(&case.view().await, plan("basic"));
}

#[tokio::test]
async fn a_downgrade_that_kinde_confirms_applies_at_once() {
    let stack = Stack::start(&with_credentials()).await;
    let case = Case::new(&stack);
    for (name, at) in [("pro", NOW - 9), ("basic", NOW - 1)] {
        agree(&case, name);
        stack.receive(&case.kinde_plan(name, at)).await;
        assert_has(&case.view().await, plan(name));
    }
}

#[tokio::test]
async fn a_sync_does_not_call_off_the_second_read() {
    let stack = Stack::start(&with_credentials()).await;
    let case = Case::new(&stack);
    agree(&case, "basic");
    stack.receive(&case.kinde_plan("pro", NOW)).await;
    case.sync().await;
    agree(&case, "pro");
    stack.advance(2 * MINUTE);
    stack.sweep().await;
    assert_has(&case.view().await, plan("pro"));
}

#[tokio::test]
async fn an_event_applies_while_the_api_is_down_and_the_read_follows() {
    let stack = Stack::start(&with_credentials()).await;
    let case = Case::new(&stack);
    agree(&case, "max");
    stack.deliver_kinde(&case.kinde_plan("pro", 0)).await.is(200);
    stack.kinde.state().faults.is_down = true;
    stack.apply().await;
    assert_has(&case.view().await, plan("pro"));
    stack.kinde.state().faults.is_down = false;
    stack.advance(5 * MINUTE);
    stack.sweep().await;
    assert_has(&case.view().await, plan("max"));
}

#[tokio::test]
async fn a_renewal_stamped_a_moment_late_gives_no_second_allowance() {
    let stack = Stack::start(&with_credentials()).await;
    let case = Case::new(&stack);
    agree(&case, "pro");
    stack.receive(&case.kinde_plan("pro", 0)).await;
    stack.advance(31 * DAY);
    case.spend("job", 500).await;
    stack.kinde.state().agreements[0].schedule.anchor = t(0) + 3 * SECOND;
    let view = case.sync().await;
    assert_has(&view, json!({"cycle": {"end": "2027-03-15T11:00:03Z"}, "features": {"tokens": {"available": 0}}}));
}
