use serde_json::{Value, json};
use tallyhold_rules::time::DAY;
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::Stack;

use super::{CATALOG, edited, sell};
use crate::billing::case::{Case, Row, credits, in_every_order, replay, t, with};
use crate::billing::crashes::strike_each_write_under;

fn small(case: &Case, pointer: &str, value: Value) -> Vec<Value> {
    vec![edited(sell(case, &[("pri_small", 1)]), pointer, value)]
}

#[tokio::test]
async fn each_line_that_is_paid_for_grants_its_pack_once() {
    const LINE: &str = "/details/line_items/0";
    let rows: [Row; 11] = [
        ("by price and by product", |c| vec![sell(c, &[("pri_small", 3), ("pro_large", 1)])], credits(2_500)),
        ("one price on two lines", |c| vec![sell(c, &[("pri_small", 1), ("pri_small", 2)])], credits(1_500)),
        (
            "custom data buys nothing",
            |c| {
                small(
                    c,
                    "/custom_data",
                    json!({"tallyhold_account": c.account, "tallyhold_pack": "large", "tallyhold_quantity": 9}),
                )
            },
            credits(500),
        ),
        (
            "not completed",
            |c| vec![with(sell(c, &[("pri_small", 1)]), json!({"event_type": "transaction.paid"}))],
            credits(0),
        ),
        ("a change of card", |c| small(c, "/origin", json!("subscription_payment_method_change")), credits(0)),
        ("a renewal", |c| small(c, &format!("{LINE}/proration"), json!({"rate": "1"})), credits(500)),
        ("part of a period", |c| small(c, &format!("{LINE}/proration"), json!({"rate": "0.5"})), credits(0)),
        ("a whole discount", |c| small(c, &format!("{LINE}/totals/total"), json!("0")), credits(500)),
        (
            "a free trial",
            |c| {
                let recurring = small(c, "/items/0/price/billing_cycle", json!({"interval": "month"})).remove(0);
                vec![edited(recurring, &format!("{LINE}/totals"), json!({"subtotal": "0", "total": "0"}))]
            },
            credits(0),
        ),
        ("a credit", |c| small(c, &format!("{LINE}/totals/total"), json!("-10000")), credits(0)),
        (
            "a link that comes later",
            |c| [small(c, "/custom_data", Value::Null), vec![sell(c, &[("pro_large", 1)])]].concat(),
            credits(1_500),
        ),
    ];
    in_every_order(CATALOG, &rows).await;
}

/// A sale of 500 and 1,000 credits, then each adjustment: its action, its statuses in turn, and its amount on each line.
fn adjusted(case: &Case, adjustments: &[(&str, &[&str], [i64; 2])]) -> Vec<Value> {
    let mut events = vec![sell(case, &[("pri_small", 1), ("pro_large", 1)])];
    for (action, statuses, amounts) in adjustments {
        let mut paddle = case.stack.paddle.state();
        let made = paddle.adjust(&events[0]["data"], action, statuses[0], amounts, t(10));
        let later = Vec::from_iter(statuses[1..].iter().map(|status| paddle.decide(&made["data"], status, t(20))));
        events.extend([made].into_iter().chain(later));
    }
    events
}

const ALL: [i64; 2] = [10_000, 10_000];
const PENDING: &str = "pending_approval";

#[tokio::test]
async fn a_refund_takes_from_its_own_line_once_it_is_approved() {
    let rows: [Row; 7] = [
        ("pending", |c| adjusted(c, &[("refund", &[PENDING], ALL)]), credits(1_500)),
        ("rejected", |c| adjusted(c, &[("refund", &[PENDING, "rejected"], ALL)]), credits(1_500)),
        ("approved", |c| adjusted(c, &[("refund", &[PENDING, "approved"], [0, 2_500])]), credits(1_250)),
        ("reversed", |c| adjusted(c, &[("refund", &["approved", "reversed"], ALL)]), credits(1_500)),
        (
            "two",
            |c| adjusted(c, &[("refund", &["approved"], [2_000, 0]), ("refund", &["approved"], [3_000, 10_000])]),
            credits(250),
        ),
        (
            "tax alone",
            |c| {
                let events = adjusted(c, &[("refund", &["approved"], [900, 0])]);
                vec![events[0].clone(), edited(events[1].clone(), "/items/0/type", json!("tax"))]
            },
            credits(1_500),
        ),
        (
            "the rest, after its tax",
            |c| {
                let mut events =
                    adjusted(c, &[("refund", &["approved"], [900, 0]), ("chargeback", &["approved"], [9_100, 0])]);
                events[1] = edited(events[1].clone(), "/items/0/type", json!("tax"));
                events
            },
            credits(1_000),
        ),
    ];
    in_every_order(CATALOG, &rows).await;
}

#[tokio::test]
async fn a_chargeback_comes_back_once_however_its_reversal_is_told() {
    const HALF: [i64; 2] = [5_000, 5_000];
    const OK: &[&str] = &["approved"];
    let rows: [Row; 6] = [
        ("with its warning", |c| adjusted(c, &[("chargeback_warning", OK, ALL), ("chargeback", OK, ALL)]), credits(0)),
        (
            "by the reversal",
            |c| adjusted(c, &[("chargeback", OK, ALL), ("chargeback_reverse", OK, ALL)]),
            credits(1_500),
        ),
        ("by its status", |c| adjusted(c, &[("chargeback", &["approved", "reversed"], ALL)]), credits(1_500)),
        (
            "by both, and then another",
            |c| {
                adjusted(
                    c,
                    &[("chargeback", &["reversed"], HALF), ("chargeback_reverse", OK, HALF), ("chargeback", OK, HALF)],
                )
            },
            credits(750),
        ),
        ("beside a refund", |c| adjusted(c, &[("refund", OK, HALF), ("chargeback_reverse", OK, HALF)]), credits(750)),
        ("a credit", |c| adjusted(c, &[("credit", OK, HALF), ("credit_reverse", OK, [5_000, 0])]), credits(1_000)),
    ];
    in_every_order(CATALOG, &rows).await;
}

/// An event that is taken up again after its lines were committed finds nothing left to do.
#[tokio::test]
async fn each_line_counts_once_whatever_strikes_a_write() {
    let ends = ["applied", "ignored"];
    strike_each_write_under(CATALOG, |c| adjusted(c, &[]), credits(1_500), 2, &ends).await;
    let refunded = |c: &Case| adjusted(c, &[("refund", &["approved"], [5_000, 5_000])]);
    strike_each_write_under(CATALOG, refunded, credits(750), 4, &ends).await;
    let reversed =
        |c: &Case| adjusted(c, &[("chargeback", &["approved"], ALL), ("chargeback_reverse", &["approved"], ALL)]);
    strike_each_write_under(CATALOG, reversed, credits(1_500), 6, &ends).await;
}

#[tokio::test]
async fn a_one_time_price_that_gives_nothing_opens_a_review_until_it_is_placed() {
    let rows = [
        ("pri_new", CATALOG.replace("\"pro_large\"", "\"pri_new\""), 1_500),
        ("pri_new", format!("{CATALOG}ignore_prices = [\"pro_of_pri_new\"]"), 500),
        // A plan's price, and nothing that recurs.
        ("pro_legacy", format!("{CATALOG}ignore_prices = [\"pri_of_pro_legacy\"]"), 500),
    ];
    for (price, mended, in_the_end) in rows {
        let stack = Stack::start(CATALOG).await;
        let case = Case::new(&stack);
        stack.receive(&sell(&case, &[("pri_small", 1), (price, 1)])).await;
        assert_eq!(stack.review("unknown_pack", price).await["account"], case.account);
        stack.set_catalog(&mended).await;
        stack.advance(DAY);
        stack.sweep().await;
        stack.assert_no_review().await;
        assert_has(&case.view().await, credits(in_the_end));
    }
}

#[tokio::test]
async fn lines_that_are_not_meant_to_give_credits_open_no_review() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    let rows = [
        ("pri_new", "/details/line_items/0/product/type", json!("custom")),
        ("pri_new", "/items/0/price/billing_cycle", json!({"interval": "month"})),
        ("pri_new", "/details/line_items/0/totals/total", json!("0")),
        // A set-up fee beside its plan.
        ("pro_legacy", "/items", json!([{"price": {"id": "pri_pro", "billing_cycle": {"interval": "month"}}}])),
    ];
    for (price, pointer, value) in rows {
        stack.receive(&edited(sell(&case, &[(price, 1)]), pointer, value)).await;
        stack.assert_no_review().await;
    }
}

#[tokio::test]
async fn a_price_that_moves_to_another_pack_is_not_granted_again() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    let sold = sell(&case, &[("pri_small", 1)]);
    stack.receive(&sold).await;
    stack.set_catalog(&CATALOG.replace("packs.small", "packs.renamed")).await;
    assert_eq!(replay(&stack, &sold).await["status"], "ignored");
    assert_has(&case.view().await, credits(500));
}

#[tokio::test]
async fn part_of_a_pack_reaches_a_person() {
    let stack = Stack::start(CATALOG).await;
    stack.receive(&small(&Case::new(&stack), "/details/line_items/0/proration", json!({"rate": "0.5"}))[0]).await;
    stack.review("ungranted_pack", "pack small was paid for part of a period").await;
}

#[tokio::test]
async fn money_that_cannot_be_read_reaches_a_person() {
    for (event, pointer, value, says) in [
        (0, "/details/line_items/0/quantity", json!("many"), "quantity"),
        (1, "/items", json!([]), "items"),
        (1, "/action", json!("clawback"), "action"),
        (1, "/status", json!("settled"), "status"),
    ] {
        let stack = Stack::start(CATALOG).await;
        let events = adjusted(&Case::new(&stack), &[("refund", &["approved"], ALL)]);
        stack.receive(&edited(events[event].clone(), pointer, value)).await;
        stack.review("unreadable_event", says).await;
    }
}
