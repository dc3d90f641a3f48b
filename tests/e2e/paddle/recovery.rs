use serde_json::{Value, json};
use tallyhold_rules::time::DAY;
use tallyhold_sandbox::paddle::{Line, Subscription};
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::Stack;

use super::{change, edited, sell, subscription, with_key};
use crate::billing::case::{Case, credits, plan, t, with};

fn beside_stripe() -> String {
    with_key()
        + "[providers.stripe]\nwebhook_secrets = [\"STRIPE_WEBHOOK_SECRET\"]\napi_key = \"STRIPE_API_KEY\"\napi_url = \"{stripe}\""
}

#[tokio::test]
async fn a_sync_of_a_transaction_gives_its_plan_and_packs_to_its_own_account_only() {
    let stack = Stack::start(&beside_stripe()).await;
    let (case, other) = (Case::new(&stack), Case::new(&stack));
    let created = change(&case, &subscription(&case, "pri_pro"), 0);
    let sold = edited(sell(&case, &[("pri_small", 1)]), "/subscription_id", created["data"]["id"].clone());
    let sync =
        async |case: &Case<'_>, id: &Value| stack.post(&case.path("/sync"), json!({"checkout_session": id})).await;
    let id = &sold["data"]["id"];
    sync(&other, id).await.is_problem(404, "not_found");
    sync(&case, &json!("txn_unknown")).await.is_problem(404, "not_found");

    stack.stripe.state().faults.is_down = true;
    stack.paddle.state().put("transactions", with(sold["data"].clone(), json!({"status": "ready"})));
    assert_has(&sync(&case, id).await.is(200), credits(0));
    stack.paddle.state().put("transactions", sold["data"].clone());
    assert_has(&sync(&case, id).await.is(200), with(credits(500), plan("pro")));
    assert_eq!(stack.receive(&sold).await["status"], "ignored");

    change(&case, &subscription(&case, "pri_pro").with_status("canceled"), 9);
    assert_has(&case.sync().await, with(credits(500), plan("free")));
    stack.receive(&created).await;
    assert_has(&case.view().await, plan("free"));
}

#[tokio::test]
async fn an_import_places_every_page_with_two_calls_each() {
    let stack = Stack::start(&with_key()).await;
    for number in 0..60 {
        let (account, customer) = (format!("account{number}"), format!("ctm_{number}"));
        let status = ["active", "trialing", "past_due", "paused", "canceled"][number % 5];
        let named = (number < 10).then_some(account.as_str());
        let subscription = Subscription::new(&format!("sub_{number:02}"), &customer, named, "pri_pro", t(0));
        let mut paddle = stack.paddle.state();
        paddle.change(&subscription.with_status(if number < 5 { status } else { "active" }), t(0));
        let custom_data = (number != 20).then(|| json!({"tallyhold_account": account}));
        paddle.put("customers", json!({"id": customer, "status": "archived", "custom_data": custom_data}));
    }
    let import = async |cursor: &Value| stack.post("/v1/admin/import/paddle", json!({"cursor": cursor})).await.is(200);
    let first = import(&Value::Null).await;
    assert_eq!((&first["imported"], &first["unplaced"][0]["subscription"]), (&json!(49), &json!("sub_20")));
    assert_eq!(import(&first["next_cursor"]).await, json!({"imported": 9, "unplaced": [], "next_cursor": null}));
    assert_eq!(stack.paddle.state().calls, ["/subscriptions", "/customers", "/subscriptions"]);
    for (number, expected) in [(0, "pro"), (1, "pro"), (2, "pro"), (3, "free"), (4, "free"), (20, "free"), (59, "pro")]
    {
        assert_eq!(stack.account(&format!("account{number}")).await["plan"], expected, "{number}");
    }
    for (provider, says) in [("kinde", "cannot list"), ("polar", "must be stripe, kinde or paddle")] {
        let refusal = stack.post(&format!("/v1/admin/import/{provider}"), json!({})).await;
        assert!(refusal.status == 400 && refusal.text.contains(says), "{}", refusal.text);
    }
}

#[tokio::test]
async fn the_back_fill_brings_thirty_days_though_another_provider_is_down() {
    let stack = Stack::start(&beside_stripe()).await;
    let case = Case::new(&stack);
    for _ in 0..160 {
        stack.paddle.state().sell(&case.customer, Some(&case.account), &[Line::once("pro_large", 1)], t(0) - 31 * DAY);
    }
    let sold = sell(&case, &[("pri_small", 2)]);
    stack.receive(&sold).await;
    stack.paddle.state().adjust(&sold["data"], "refund", "approved", &[5_000], t(1));
    for second in 0..55 {
        change(&case, &subscription(&case, "pri_pro"), second);
    }
    stack.stripe.state().faults.is_down = true;
    assert_eq!(stack.nightly().await.failed, 1);
    stack.apply().await;
    assert_has(&case.view().await, with(credits(750), plan("pro")));
    assert_eq!(stack.list("/v1/admin/events").await.len(), 57);
    assert_eq!(stack.paddle.state().calls, ["/events"; 3], "it stops at the first page with nothing recent");
}

#[tokio::test]
async fn an_erasure_takes_its_payloads_and_later_money_reaches_a_person() {
    let stack = Stack::start(&with_key()).await;
    let case = Case::new(&stack);
    let sold = sell(&case, &[("pri_small", 1)]);
    let refund = stack.paddle.state().adjust(&sold["data"], "refund", "approved", &[5_000], t(1));
    for event in [&sold, &refund, &change(&case, &subscription(&case, "pri_pro").with_status("canceled"), 0)] {
        stack.receive(event).await;
    }
    let erase = stack.request("DELETE", &format!("/v1/admin/accounts/{}", case.account));
    assert_eq!(erase.send().await.unwrap().status(), 202);
    for _ in 0..4 {
        stack.advance(DAY);
        stack.sweep().await;
    }
    stack.receive(&sell(&case, &[("pro_large", 1)])).await;
    stack.review("erased_account", "pri_of_pro_large").await;
    let left =
        Vec::from_iter(stack.items().into_iter().filter(|it| it["pk"]["S"].as_str().unwrap().starts_with("payload#")));
    assert_eq!(left, [] as [Value; 0]);
}
