//! A transaction becomes visible item by item, and no answer may depend on which came first.

use std::slice;

use serde_json::{Value, json};
use tallyhold_rules::books::Need;
use tallyhold_rules::time::DAY;
use tallyhold_sandbox::dynamo::{Effect, Trap};
use tallyhold_tests::client::assert_has;

use super::scene::*;

/// Shows the rest of the transaction well after a caller has had time for all its reads.
async fn reveal_later(mut trap: Trap) {
    trap.sprung().await;
    sleep_ms(300).await;
}

/// Leaves a request in the line, with the combiner's turn going to another that commits it.
async fn combined_by_another(scene: &Scene, send: impl FnOnce() -> Sent) -> (Sent, Sent) {
    scene.make_busy();
    let mut turn = scene.dynamo.trap("PutItem", "combiner", Effect::Wait);
    let waiting = send();
    turn.sprung().await;
    let other = scene.send("PUT", "/grants/other", json!({"feature": "extra", "amount": 1}));
    sleep_ms(100).await;
    (waiting, other)
}

async fn with_two_features(limit: i64) -> Scene {
    let scene = Scene::with_limit(limit).await;
    let catalog = super::CATALOG.replace("[features]", "[features]\nextra = { kind = \"gated\" }");
    scene.instance().app.catalogs.put("test", &catalog).await.unwrap();
    scene
}

#[tokio::test(start_paused = true)]
async fn what_a_combiner_admitted_is_not_refused_while_its_key_is_out_of_sight() {
    for path in ["/spends/last", "/holds/last"] {
        let scene = with_two_features(10).await;
        let hidden = scene.dynamo.trap(TRANSACT, ":last", Effect::Hide(&["keys#"]));
        let (admitted, other) = combined_by_another(&scene, || scene.send("PUT", path, tokens(10))).await;
        reveal_later(hidden).await;
        expect(201, admitted).await;
        expect(201, other).await;
        assert_eq!(scene.balance("tokens").await["available"], 0);
    }
}

#[tokio::test(start_paused = true)]
async fn credits_that_were_acknowledged_pay_at_once() {
    let scene = with_two_features(0).await;
    let hidden = scene.dynamo.trap(TRANSACT, "grant:gift", Effect::Hide(&["account#"]));
    let (gift, _other) = combined_by_another(&scene, || scene.send("PUT", "/grants/gift", tokens(10))).await;
    expect(201, gift).await;
    let spend = scene.spend("job", 10);
    reveal_later(hidden).await;
    expect(201, spend).await;
}

#[tokio::test(start_paused = true)]
async fn a_patch_answers_with_what_it_did() {
    let scene = with_two_features(10).await;
    let hidden = scene.dynamo.trap(TRANSACT, "edits", Effect::Hide(&["acme/account"]));
    let (patch, _other) = combined_by_another(&scene, || scene.patch(json!({"plan": "team"}))).await;
    reveal_later(hidden).await;
    assert_eq!(expect(200, patch).await["plan"], "team");
}

#[tokio::test(start_paused = true)]
async fn a_patch_is_not_taken_for_needless_on_an_account_that_trails_its_edits() {
    let scene = Scene::with_limit(10).await;
    expect(200, scene.patch(json!({"plan": "team"}))).await;
    let mut hidden = scene.dynamo.trap(TRANSACT, "slow", Effect::Hide(&["acme/account"]));
    let first = scene.patch(json!({"plan": "slow"}));
    hidden.sprung().await;
    let second = scene.patch(json!({"plan": "team"}));
    sleep_ms(300).await;
    drop(hidden);
    expect(200, first).await;
    expect(200, second).await;
    assert_eq!(scene.get("").await["plan"], "team");
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_the_balance_shows_is_found() {
    let scene = Scene::with_limit(10).await;
    let mut hidden = scene.dynamo.trap(TRANSACT, "hold:job", Effect::Hide(&["keys#"]));
    let _reserve = scene.reserve("job", 6);
    hidden.sprung().await;
    assert_eq!(scene.balance("tokens").await["held"], 6);
    let askers = [
        scene.send("GET", "/holds/job", Value::Null),
        scene.act("job", "charge", json!({"used": 1})),
        scene.act("job", "extend", json!({"amount": 7})),
    ];
    sleep_ms(300).await;
    drop(hidden);
    for asker in askers {
        assert_eq!(expect(200, asker).await["status"], "running");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_cycle_takes_up_early_usage_that_is_still_out_of_sight() {
    let scene = Scene::with_limit(100).await;
    sleep_ms((16 * DAY + DAY / 2) as u64 - 100).await;
    let mut early = event("tokens", "early", 7);
    early["at"] = "2027-02-01T00:01:00Z".into();
    let mut hidden = scene.dynamo.trap(TRANSACT, "usage:early", Effect::Hide(&["/cycle#"]));
    let _recorded = record(scene.instance(), vec![early]);
    hidden.sprung().await;
    sleep_ms(200).await;
    let spend = scene.spend("february", 1);
    sleep_ms(300).await;
    drop(hidden);
    expect(201, spend).await;
    assert_has(&scene.balance("tokens").await, json!({"used": 8}));
}

async fn with_projects(sizes: &[(&str, i64)]) -> Scene {
    let scene = Scene::with_limit(10).await;
    let catalog = super::CATALOG.replace("[features]", "[features]\nprojects = { kind = \"gauge\" }");
    scene.instance().app.catalogs.put("test", &catalog).await.unwrap();
    expect(200, scene.patch(json!({"limits": {"projects": 100}}))).await;
    for (key, size) in sizes {
        expect(201, scene.send("PUT", &format!("/gauges/projects/{key}"), json!({"amount": size}))).await;
    }
    scene
}

#[tokio::test(start_paused = true)]
async fn a_thing_is_freed_once_while_it_is_still_in_sight() {
    let scene = with_projects(&[("kept", 5), ("gone", 2)]).await;
    let free = || scene.send("DELETE", "/gauges/projects/gone", Value::Null);
    let mut hidden = scene.dynamo.trap(TRANSACT, "gone", Effect::Hide(&["gauges#"]));
    let first = free();
    hidden.sprung().await;
    let mut commit = scene.dynamo.trap(TRANSACT, "gone", Effect::Wait);
    let second = free();
    commit.sprung().await;
    drop(hidden);
    expect(204, first).await;
    drop(commit);
    expect(204, second).await;
    assert_eq!(scene.balance("projects").await["used"], 5);
}

#[tokio::test(start_paused = true)]
async fn a_thing_that_is_freed_and_set_again_does_not_pass_for_the_earlier_one() {
    let scene = with_projects(&[("site", 2)]).await;
    let need = Need::Thing("projects".into(), "site".parse().unwrap());
    let version = async || {
        let loaded = scene.dynamo.store().load_books(&"acme".parse().unwrap(), slice::from_ref(&need)).await;
        loaded.unwrap().version_of(&need).unwrap()
    };
    let earlier = version().await;
    expect(204, scene.send("DELETE", "/gauges/projects/site", Value::Null)).await;
    expect(201, scene.send("PUT", "/gauges/projects/site", json!({"amount": 5}))).await;
    assert!(version().await > earlier);
}
