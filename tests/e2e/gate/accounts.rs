use serde_json::json;
use tallyhold_rules::time::SECOND;
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::{Stack, time};

use super::{Acme, CATALOG};

#[tokio::test]
async fn viewing_an_unused_account_writes_nothing() {
    let stack = Stack::start(CATALOG).await;
    let before = stack.items();
    let cycle = json!({"start": "2027-01-01T00:00:00Z", "end": "2027-02-01T00:00:00Z"});
    assert_has(
        &stack.account("a+b@c.d|e=~").await,
        json!({"plan": "free", "cycle": cycle, "features": {"sso": {"enabled": false}}}),
    );
    assert_eq!(stack.items(), before);
}

#[tokio::test]
async fn moving_a_limit_down_and_up_gains_nothing() {
    let acme = Acme::with_limit(1_000).await;
    acme.spend("a", 900).await.is(201);
    for (limit, available) in [(100, 0), (1_000, 100)].repeat(3) {
        assert_eq!(
            acme.patch(json!({"limits": {"tokens": limit}})).await.is(200)["features"]["tokens"]["available"],
            available
        );
    }
    assert_has(
        &acme.patch(json!({"plan": "team"})).await.is(200),
        json!({"features": {"tokens": {"limit": 100}, "sso": {"enabled": true}}}),
    );
    assert_has(
        &acme.patch(json!({"plan": null})).await.is(200),
        json!({"features": {"tokens": {"limit": 1_000, "used": 900}}}),
    );
    assert_has(
        &acme.patch(json!({"limits": {"tokens": null}})).await.is(200),
        json!({"features": {"tokens": {"limit": 100_000}}}),
    );
}

#[tokio::test]
async fn cycles_follow_the_anchor_and_holds_carry_over() {
    let acme = Acme::with(json!({"cycle_anchor": "2026-12-31T10:00:00+01:00", "limits": {"tokens": 100}})).await;
    acme.spend("a", 50).await.is(201);
    acme.put("holds/job", 30, json!({"lease_seconds": 86_400})).await.is(201);
    acme.patch(json!({"cycle_anchor": "2027-01-02T00:00:00Z"})).await.is_problem(409, "anchor_locked");
    for (start, end) in
        [("2027-01-31T09:00:00Z", "2027-02-28T09:00:00Z"), ("2027-02-28T09:00:00Z", "2027-03-31T09:00:00Z")]
    {
        acme.0.clock.set(time(start));
        assert_has(
            &acme.0.account("acme").await,
            json!({"cycle": {"start": start, "end": end}, "features": {"tokens": {"used": 0, "available": 70}}}),
        );
    }
    acme.act("job", "settle", json!({"used": 30})).await.is(200);
    assert_has(&acme.tokens().await, json!({"used": 30, "held": 0}));
}

#[tokio::test]
async fn the_rate_limit_counts_admissions_only() {
    let acme = Acme::with(json!({"plan": "slow"})).await;
    acme.reserve("a", 1).await.is(201);
    acme.spend("b", 1).await.is(201);
    acme.0.advance(45 * SECOND);
    let refusal = acme.reserve("c", 1).await;
    assert_eq!(refusal.headers["retry-after"], "15");
    refusal.is_problem(429, "rate_limited");
    acme.reserve("a", 1).await.is(200);
    acme.0.advance(15 * SECOND);
    assert_has(&acme.reserve("c", 1).await.is(201), json!({"available": null}));
}

#[tokio::test]
async fn a_members_cap_and_the_teams_pool_are_checked_together() {
    let acme = Acme::with(json!({"plan": "team"})).await;
    let [ann, bo] = ["ann", "bo"].map(|member| json!({"member": member}));
    acme.put("holds/a", 40, ann.clone()).await.is(201);
    let usage = json!({"account": "acme", "feature": "tokens", "key": "u", "amount": 15, "member": "ann"});
    acme.0.post("/v1/usage", json!({"events": [usage]})).await.is(200);
    let refusal = acme.put("spends/b", 6, ann.clone()).await.is_problem(402, "limit_exceeded");
    assert_has(
        &refusal,
        json!({"scope": "member", "member": "ann", "limit": 60, "used": 15, "held": 40, "available": 5}),
    );
    assert_has(&acme.act("a", "extend", json!({"amount": 46})).await.is(402), json!({"scope": "member"}));
    assert_has(&acme.put("holds/c", 46, bo).await.is(402), json!({"scope": "account", "available": 45}));
    acme.0
        .put("/v1/accounts/acme/corrections/x", json!({"of": "usage:u", "amount": 10, "reason": "a bot"}))
        .await
        .is(201);
    acme.put("spends/b", 15, ann).await.is(201);
    let member =
        acme.0.patch("/v1/accounts/acme/members/ann", json!({"limits": {"tokens": "unlimited"}})).await.is(200);
    assert_has(&member["features"]["tokens"], json!({"limit": null, "used": 20, "held": 40, "available": 40}));
}

#[tokio::test]
async fn late_usage_in_an_idle_cycle_meets_the_limits_of_its_time() {
    let acme = Acme::with(json!({"limits": {"tokens": 1_000}, "overage": {"tokens": "unlimited"}})).await;
    acme.0.clock.set(time("2027-04-02T00:00:00Z"));
    acme.patch(json!({"limits": {"tokens": 10}})).await.is(200);
    let late =
        json!({"account": "acme", "feature": "tokens", "key": "u", "amount": 1_200, "at": "2027-03-30T00:00:00Z"});
    acme.0.post("/v1/usage", json!({"events": [late]})).await.is(200);
    let march = acme.0.list("/v1/accounts/acme/ledger?feature=tokens&cycle=2027-03-01T00:00:00Z").await;
    assert_has(&march[0], json!({"used": 1_200, "limit": 1_000, "overage": 200}));
}
