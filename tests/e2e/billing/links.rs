//! Whose event it is.

use serde_json::json;
use tallyhold_sandbox::stripe::Subscription;
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::Stack;

use super::case::{CATALOG, Case, Row, credits, in_every_order, plan, record, with};

#[tokio::test]
async fn whatever_names_the_account_wakes_the_customers_other_events() {
    let by_session = |c: &Case| {
        let pro = c.unnamed(1, "pro");
        vec![c.change(&pro.clone().with_status("incomplete"), 0), c.change(&pro, 0), c.checked_out(&pro, 1)]
    };
    let by_subscription = |c: &Case| {
        let session =
            with(c.session("small"), json!({"customer": c.customer, "metadata": {"tallyhold_pack": "small"}}));
        vec![c.event("checkout.session.completed", session, 0), c.change(&c.subscription(1, "pro"), 1)]
    };
    let by_kinde_user = |c: &Case| {
        let nameless = c.kinde("plan_changed", json!({"user_id": null, "plan": {"key": "pro"}}), 0);
        vec![nameless, c.kinde("payment_succeeded", json!({}), 1)]
    };
    let by_organization = |c: &Case| {
        let data =
            json!({"customer_type": "organization", "org_code": c.account, "user_id": "kp_1", "plan": {"key": "pro"}});
        vec![c.kinde("plan_changed", data, 0)]
    };
    let rows: [Row; 4] = [
        ("a session", by_session, plan("pro")),
        ("a subscription", by_subscription, credits(500)),
        ("a Kinde user", by_kinde_user, plan("pro")),
        ("a Kinde organization", by_organization, plan("pro")),
    ];
    in_every_order(CATALOG, &rows).await;
}

#[tokio::test]
async fn account_from_is_read_in_order() {
    fn bought(c: &Case, org: &str, reference: &str) -> Vec<serde_json::Value> {
        let fields = json!({"client_reference_id": reference, "metadata": {"org": org, "tallyhold_pack": "small"}});
        vec![c.event("checkout.session.completed", with(c.session("small"), fields), 0)]
    }
    let catalog = CATALOG.replace("api_url", "account_from = [\"metadata.org\", \"client_reference_id\"]\napi_url");
    let rows: [Row; 2] = [
        ("the first", |c| bought(c, &c.account, "other"), credits(500)),
        ("the second", |c| bought(c, "", &c.account), credits(500)),
    ];
    in_every_order(&catalog, &rows).await;
}

#[tokio::test]
async fn a_link_made_by_hand_wakes_events_and_takes_the_plan_with_it() {
    let stack = Stack::start(CATALOG).await;
    let (first, second) = (Case::new(&stack), Case::new(&stack));
    let (event, link) = (first.change(&first.unnamed(1, "pro"), 0), json!({"stripe_customer": first.customer}));
    assert_has(&stack.receive(&event).await, json!({"status": "waiting", "account": null}));
    stack.patch(&first.path(""), link.clone()).await.is(200);
    stack.apply().await;
    assert_has(&record(&stack, &event).await, json!({"status": "applied", "account": first.account}));
    stack.patch(&second.path(""), link.clone()).await.is_problem(409, "customer_taken");
    assert_has(
        &first.view().await,
        json!({"plan": "pro", "customers": [{"provider": "stripe", "id": first.customer}]}),
    );
    let freed = stack.patch(&first.path(""), json!({"stripe_customer": null})).await.is(200);
    assert_has(&freed, json!({"plan": "free", "customers": []}));
    assert_has(&stack.patch(&second.path(""), link).await.is(200), plan("pro"));
}

#[tokio::test]
async fn one_customer_pays_for_several_accounts_and_keeps_its_first_link() {
    let stack = Stack::start(CATALOG).await;
    let (first, second) = (Case::new(&stack), Case::new(&stack));
    let for_second = Subscription { account: Some(second.account.clone()), ..first.subscription(2, "pro") };
    stack.receive(&first.change(&first.subscription(1, "basic"), 0)).await;
    stack.receive(&first.change(&for_second, 1)).await;
    assert_eq!([&first.view().await["plan"], &second.view().await["plan"]], ["basic", "pro"]);
    stack.receive(&first.change(&first.unnamed(3, "max"), 2)).await;
    assert_eq!([&first.view().await["plan"], &second.view().await["plan"]], ["max", "pro"]);
}

#[tokio::test]
async fn an_existing_link_decides_for_kinde() {
    let stack = Stack::start(CATALOG).await;
    let (user, team) = (Case::new(&stack), Case::new(&stack));
    stack.patch(&team.path(""), json!({"kinde_customer": user.customer})).await.is(200);
    stack.receive(&user.kinde_plan("pro", 0)).await;
    assert_eq!([&user.view().await["plan"], &team.view().await["plan"]], ["free", "pro"]);
}
