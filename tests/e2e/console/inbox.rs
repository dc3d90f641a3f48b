//! Events and customers: no dead ends, and nothing told otherwise than it was.

use tallyhold_rules::time::MINUTE;
use tallyhold_sandbox::kinde::sign_with;

use super::*;
use crate::billing::case::{CATALOG, Case, id_of, plan, replay, with_credentials};

#[tokio::test]
async fn a_customer_that_pays_for_two_accounts_finds_both() {
    let stack = Stack::start(CATALOG).await;
    let first = Case::new(&stack);
    let second = Case { customer: first.customer.clone(), ..Case::new(&stack) };
    first.change_now(&first.subscription(1, "pro")).await;
    second.change_now(&second.subscription(2, "basic")).await;
    let page = admin(&stack).await.get(&format!("/console/accounts?q={}", first.customer)).await;
    for row in [format!("{} pro", first.account), format!("{} basic", second.account)] {
        says(&page, &[&row]);
    }
}

#[tokio::test]
async fn a_waiting_event_is_linked_from_its_page_or_its_review() {
    let stack = Stack::start(CATALOG).await;
    for is_overdue in [false, true] {
        let (case, browser) = (Case::new(&stack), admin(&stack).await);
        let event = case.change(&case.unnamed(1, "pro"), 0);
        stack.receive(&event).await;
        let mut address = link(&browser.get("/console/inbox?status=waiting").await, "Link");
        if is_overdue {
            stack.advance(15 * MINUTE);
            stack.sweep().await;
            address = link(&browser.get("/console/reviews").await, "Open");
        }
        let (page, action) = (browser.get(&address).await, format!("/console/inbox/{}/link", id_of(&event)));
        let refused = browser.submit(&page, &action, &[("account", &case.account)]).await;
        says(&refused, &["Check the id, or tick that it is a new one"]);
        for _ in 0..2 {
            says(&browser.press(&refused, &action, &[("account", &case.account), ("is_new", "on")]).await, &["Linked"]);
            stack.apply().await;
        }
        assert_has(&case.view().await, plan("pro"));
        stack.assert_no_review().await;
        let elsewhere = browser.submit(&page, &action, &[("account", "other"), ("is_new", "on")]).await;
        says(&elsewhere, &["is linked to another account"]);
    }
}

#[tokio::test]
async fn an_account_is_linked_synced_and_unlinked() {
    let stack = Stack::start(CATALOG).await;
    let (case, browser) = (Case::new(&stack), admin(&stack).await);
    let at = |rest: &str| format!("/console/accounts/{}/{rest}", case.account);
    case.change(&case.unnamed(1, "pro"), 0);
    let page = browser.get(&at("settings")).await;
    let refused = browser.submit(&page, &at("link"), &[("provider", "stripe"), ("customer", "a b")]).await;
    assert_eq!((refused.status, field(&refused, "customer")), (400, "a b".into()));
    let page = browser.press(&page, &at("link"), &[("provider", "stripe"), ("customer", &case.customer)]).await;
    says(&browser.press(&page, &at("sync"), &[]).await, &["Nothing was read", "Plan free"]);
    stack.set_catalog(&with_credentials()).await;
    says(&browser.press(&page, &at("sync"), &[]).await, &["Synced.", "Plan pro"]);
    says(&browser.press(&page, &at("unlink"), &[]).await, &["Unlinked", "Plan free", "No customer is linked"]);
}

#[tokio::test]
async fn a_replay_does_not_hide_what_the_event_first_did() {
    let stack = Stack::start(CATALOG).await;
    let (case, browser) = (Case::new(&stack), admin(&stack).await);
    let event = case.bought("small", 0);
    stack.receive(&event).await;
    for _ in 0..6 {
        replay(&stack, &event).await;
    }
    let page = browser.get(&format!("/console/inbox/{}", id_of(&event))).await;
    says(&page, &["At first Applied granted 500 tokens", "Latest result this session's pack is already granted"]);
    for list in ["/console/inbox".into(), format!("/console/accounts/{}/timeline", case.account)] {
        says(&browser.get(&list).await, &["Applied granted 500 tokens"]);
    }
}

#[tokio::test]
async fn a_payload_keeps_its_numbers_and_its_order() {
    let stack = Stack::start(CATALOG).await;
    let data = r#"{"z":12345678901234567890123,"a":[0.10,1e2,{}],"text":"a \" , { \\"}"#;
    let body = format!(
        r#"{{"id":"evt_1","object":"event","type":"x.y","created":1800000000,"livemode":false,"data":{data}}}"#
    );
    let signature = tallyhold_providers::stripe::SIGNATURE.sign(
        tallyhold_sandbox::stripe::WEBHOOK_SECRET,
        body.as_bytes(),
        stack.now(),
    );
    Answer::of(stack.request("POST", "/webhooks/stripe").header("stripe-signature", signature).body(body))
        .await
        .is(200);
    let token = sign_with(0, &format!(r#"{{"event_id":"event_1","type":"x.y","data":{data}}}"#));
    Answer::of(stack.request("POST", "/webhooks/kinde").body(token)).await.is(200);
    for id in ["stripe:evt_1", "kinde:event_1"] {
        let page = admin(&stack).await.get(&format!("/console/inbox/{id}")).await;
        says(&page, &[r#""z": 12345678901234567890123, "a": [ 0.10, 1e2, {} ], "text": "a \", { \\" }"#]);
    }
}
