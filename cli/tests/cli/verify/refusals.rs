use serde_json::json;

use super::bench::Bench;
use crate::scripted::{ok, scripted};

#[tokio::test]
async fn live_mode_and_bad_input_are_refused_before_anything_is_changed() {
    let mut bench = Bench::start().await;
    for (flags, cause) in [
        ("--only polar", "use stack or stripe or kinde or paddle"),
        ("--plan gold", "gold is not in the catalog"),
        ("--plan free", "its default plan"),
        ("--customer customer_1", "PROVIDER=ID"),
        ("--customer polar=1", "the provider is stripe, kinde or paddle"),
        ("--customer paddle=ctm_1", "makes its own"),
        ("--customer stripe=cus_1", "makes its own"),
    ] {
        bench.verify(flags).await.exits(2).complains(cause);
    }

    bench.dev.stand_ins.kinde.state().is_live = true;
    bench.verify("--only stack").await.exits(2).complains("the environment is live");
    bench.dev.stand_ins.kinde.state().withheld_scopes = vec!["read:environments".into()];
    bench.verify("").await.exits(2).complains("grant the scope read:environments");

    for (key, cause) in [("rk_live_made_up", "STRIPE_API_KEY is a live key"), ("made-up", "sk_test_ or rk_test_")] {
        bench.secrets.insert("STRIPE_API_KEY".into(), key.into());
        bench.verify("").await.exits(2).complains(cause);
    }
    bench.secrets.remove("STRIPE_API_KEY");
    bench.verify("").await.exits(2).complains("STRIPE_API_KEY is not set; export it");

    let catalog = bench.shell.run("catalog show").await.out.replace("livemode = false", "livemode = true");
    bench.shell.write("live.toml", catalog);
    bench.shell.run("catalog push live.toml").await.exits(0);
    bench.verify("--only stack --json").await.exits(2).complains("live_mode");

    assert_eq!(bench.get("/v1/admin/accounts").await["data"], json!([]));
    assert!(bench.dev.stand_ins.stripe.state().customers.is_empty());
}

#[tokio::test]
async fn a_stack_with_a_live_key_or_one_of_the_other_mode_is_refused() {
    let rows = [
        (json!({ "name": "stripe mode", "health": "failed" }), "the stack's Stripe key is not of its catalog's mode"),
        (json!({ "name": "paddle mode", "health": "ok", "detail": "live" }), "the stack's paddle mode is live"),
    ];
    for (check, cause) in rows {
        let catalog = axum::response::IntoResponse::into_response("default_plan = \"free\"\n[plans.free]\n");
        let (shell, requests) = scripted(vec![catalog, ok(json!({ "data": [check] }))]).await;
        shell.run("verify").await.exits(2).complains(cause);
        assert_eq!(requests.lock().unwrap().len(), 2);
    }
}
