//! What the catalog lacks, and the reviews that tell of it.

use serde_json::{Value, json};
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::Stack;

use super::case::{CATALOG, Case, credits, plan, replay, twin, with_credentials};

/// Adds the price, plan key and pack `new`.
fn mended(catalog: &str) -> String {
    let plans =
        catalog.replace(r#"["price_max"]"#, r#"["price_max", "price_new"]"#).replace(r#"["max"]"#, r#"["max", "new"]"#);
    plans.replace("packs.large", "packs.new")
}

#[tokio::test]
async fn what_the_catalog_lacks_changes_nothing_until_it_is_added_and_comes_again() {
    type Events = fn(&Case) -> [Value; 2];
    let rows: [(Events, &str, Value); 3] = [
        (
            |c| [("pro", 0), ("new", 9)].map(|(plan, at)| c.change(&c.subscription(1, plan), at)),
            "unknown_price",
            plan("max"),
        ),
        (|c| [c.kinde_plan("pro", 0), c.kinde_plan("new", 9)], "unknown_price", plan("max")),
        (|c| [c.bought("small", 0), c.bought("new", 9)], "unknown_pack", credits(1_500)),
    ];
    let stack = Stack::start(CATALOG).await;
    for ((events, kind, expected), is_replayed) in rows.iter().flat_map(|row| [(row, true), (row, false)]) {
        stack.set_catalog(CATALOG).await;
        let case = Case::new(&stack);
        let [known, unknown] = events(&case);
        stack.receive(&known).await;
        let before = case.view().await;
        assert_eq!(stack.receive(&unknown).await["status"], "ignored");
        replay(&stack, &unknown).await;
        assert_eq!(case.view().await, before);
        let reviews = stack.reviews().await;
        assert_eq!(reviews.len(), 1);
        assert_has(&reviews[0], json!({"kind": kind, "account": case.account}));
        stack.set_catalog(&mended(CATALOG)).await;
        let record = if is_replayed { replay(&stack, &unknown).await } else { stack.receive(&twin(&unknown)).await };
        assert_eq!(record["status"], "applied");
        assert_has(&case.view().await, expected.clone());
        assert_eq!(stack.reviews().await, Vec::<Value>::new());
    }
}

#[tokio::test]
async fn a_sync_closes_the_review_that_a_sync_opened() {
    let stack = Stack::start(&with_credentials()).await;
    let case = Case::new(&stack);
    case.change(&case.unnamed(1, "new"), 0);
    stack.patch(&case.path(""), json!({"stripe_customer": case.customer})).await.is(200);
    assert_has(&case.sync().await, plan("free"));
    assert_eq!(stack.reviews().await.len(), 1);
    stack.set_catalog(&mended(&with_credentials())).await;
    assert_has(&case.sync().await, plan("max"));
    assert_eq!(stack.reviews().await, Vec::<Value>::new());
}

#[tokio::test]
async fn a_replay_follows_a_price_that_moved_to_another_plan_but_not_one_that_was_retired() {
    let stack = Stack::start(CATALOG).await;
    let (stripe, kinde) = (Case::new(&stack), Case::new(&stack));
    let events = [(&stripe, stripe.change(&stripe.subscription(1, "new"), 0)), (&kinde, kinde.kinde_plan("new", 0))];
    let mistaken = CATALOG.replace("price_basic", "price_new").replace(r#"["basic"]"#, r#"["new"]"#);
    for (catalog, expected) in [(mistaken, "basic"), (mended(CATALOG), "max"), (CATALOG.into(), "max")] {
        stack.set_catalog(&catalog).await;
        for (case, event) in &events {
            stack.receive(event).await;
            replay(&stack, event).await;
            assert_has(&case.view().await, plan(expected));
        }
    }
}

#[tokio::test]
async fn a_dismissed_review_stays_dismissed() {
    let stack = Stack::start(CATALOG).await;
    let event = Case::new(&stack).bought("new", 0);
    stack.receive(&event).await;
    let path = format!("/v1/admin/reviews/{}/resolve", stack.reviews().await[0]["id"].as_str().unwrap());
    stack.post(&path, json!({"action": "carry_forward"})).await.is_problem(400, "invalid_request");
    for _ in 0..2 {
        assert_eq!(stack.post(&path, json!({"action": "dismiss"})).await.is(200)["resolution"], "dismiss");
        replay(&stack, &event).await;
        assert_eq!(stack.reviews().await, Vec::<Value>::new());
    }
    stack.post("/v1/admin/reviews/rev_0/resolve", json!({"action": "dismiss"})).await.is_problem(404, "not_found");
}
