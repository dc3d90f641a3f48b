use serde_json::json;

use crate::scripted::{ok, scripted};
use crate::shell::Shell;

#[tokio::test]
async fn of_120_jobs_exactly_100_are_admitted() {
    let report = Shell::with_dev().await.json("load").await;
    let figures = ["admitted", "refused", "failed", "overspend", "used", "held"].map(|name| report[name].as_i64());
    assert_eq!(figures, [100, 20, 0, 0, 100_000, 0].map(Some));
    assert!(report["reserve_ms"]["p50"].as_f64().unwrap() <= report["reserve_ms"]["p99"].as_f64().unwrap());
}

#[tokio::test]
async fn a_gate_that_admits_too_much_fails_the_test() {
    let view = json!({ "features": { "tokens": { "kind": "gated", "used": 2_000, "held": 0 } } });
    let (shell, _) = scripted((0..7).map(|_| ok(view.clone())).collect()).await;
    shell.run("load --jobs 2 --room 1").await.exits(1).prints("Overspend 1,000").prints("FAILED");
}
