//! A `PATCH` has no key, and still happens once and in order.

use futures::future::join_all;
use serde_json::{Value, json};
use tallyhold_sandbox::dynamo::{Faults, Mishap};
use tallyhold_tests::instance::Instance;

use super::Acme;

async fn plan_changes(acme: &Acme) -> usize {
    acme.0.list("/v1/accounts/acme/ledger").await.iter().filter(|entry| entry["kind"] == "plan").count()
}

#[tokio::test]
async fn racing_patches_each_happen_once() {
    let acme = Acme::with_limit(10).await;
    acme.0.dynamo.set_faults(Faults::modelled());
    for round in 0..5 {
        acme.patch(json!({"plan": "free"})).await.is(200);
        let before = plan_changes(&acme).await;
        for answer in join_all(["team", "slow"].map(|plan| acme.patch(json!({"plan": plan})))).await {
            answer.is(200);
        }
        assert_eq!(plan_changes(&acme).await - before, 2, "round {round}");
    }
}

#[tokio::test]
async fn a_patch_left_in_the_line_does_not_undo_a_later_one() {
    let acme = Acme::with_limit(10).await;
    // The first write meets a conflict, and the instance dies once the second has put it in the line.
    acme.0.dynamo.set_faults(Faults { conflict: 1.0, ..Faults::default() });
    acme.0.dynamo.plan(Some((1, Mishap::Death)));
    let doomed = Instance::new(acme.0.instance());
    tokio::select! {
        _ = doomed.send("PATCH", "/v1/accounts/acme", "", json!({"plan": "slow"}).to_string()) => panic!("it lived"),
        () = acme.0.dynamo.death() => {}
    }
    acme.0.dynamo.set_faults(Faults::default());
    let is_waiter = |item: &Value| item["pk"]["S"].as_str().unwrap().starts_with("line#acme#");
    assert!(acme.0.items().iter().any(is_waiter));
    acme.patch(json!({"plan": "team"})).await.is(200);
    acme.0.dynamo.plan(Some((0, Mishap::Conflict)));
    acme.reserve("through-the-line", 1).await.is(201);
    assert!(!acme.0.items().iter().any(is_waiter));
    assert_eq!(acme.0.account("acme").await["plan"], "team");
}

#[tokio::test]
async fn racing_links_leave_every_losing_customer_free() {
    let acme = Acme::with_limit(10).await;
    acme.0.dynamo.set_faults(Faults::modelled());
    let customers = ["cus_a", "cus_b", "cus_c", "cus_d"];
    for answer in join_all(customers.map(|customer| acme.patch(json!({"stripe_customer": customer})))).await {
        answer.is(200);
    }
    let link = async |id: &str| acme.0.patch(&format!("/v1/accounts/of-{id}"), json!({"stripe_customer": id})).await;
    let answers = join_all(customers.map(link)).await;
    assert_eq!((super::count(&answers, 200), super::count(&answers, 409)), (3, 1));
}
