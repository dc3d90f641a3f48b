use reqwest::Method;
use serde_json::json;
use tallyhold_sandbox::stripe::API_KEY;

use crate::shell::Shell;

/// Stripe's meter holds acme's 8,457 clicks, and it is a day later.
async fn billed_account() -> Shell {
    let shell = Shell::with_dev().await;
    shell.run("trigger subscription acme").await.exits(0);
    move_clock(&shell, "2026-10-25T13:00:00Z").await;
    shell.write("usage.csv", "account,feature,key,amount\nacme,clicks,c1,8457\n");
    shell.run("usage import usage.csv").await.exits(0);
    shell.run_function("reporter").await;
    move_clock(&shell, "2026-10-26T12:00:00Z").await;
    shell
}

async fn move_clock(shell: &Shell, now: &str) {
    shell.api(Method::POST, "/dev/clock", json!({ "now": now })).await;
}

#[tokio::test]
async fn reconcile_fails_until_a_drifted_meter_is_repaired() {
    let shell = billed_account().await;
    shell.run("reconcile acme").await.exits(0).prints("8,457 8,457 8,457 match");

    let stray = [
        ("identifier", "x"),
        ("event_name", "link_clicks"),
        ("payload[stripe_customer_id]", "cus_acme"),
        ("payload[value]", "-426"),
    ];
    let request = shell.request(Method::POST, "/dev/stripe/v1/billing/meter_events");
    request.bearer_auth(API_KEY).form(&stray).send().await.unwrap().error_for_status().unwrap();
    move_clock(&shell, "2026-10-26T13:00:00Z").await;
    shell.run("reconcile acme").await.exits(1).prints("8,031 under_billed").prints("second run");
    move_clock(&shell, "2026-10-26T14:00:00Z").await;
    shell.run("reconcile acme").await.exits(0).prints("under_billed 8,457 yes");
}

#[tokio::test]
async fn late_usage_is_reviewed_and_carried_forward() {
    let shell = billed_account().await;
    move_clock(&shell, "2026-11-27T12:00:00Z").await;
    shell.write("late.csv", "account,feature,key,amount,at\nacme,clicks,c2,43,2026-11-01T00:00:00Z\n");
    shell.run("usage import late.csv").await.exits(0);
    shell.run_function("reporter").await;

    shell.run("reviews list").await.exits(0).prints("late_usage acme");
    let id = shell.json("reviews list").await["data"][0]["id"].as_str().unwrap().to_owned();
    shell.run(&format!("reviews resolve {id} carry-forward")).await.exits(0).prints("carry_forward");
    shell.run("reviews list").await.exits(0).prints("No open reviews.");
    shell.run("reviews resolve nothing dismiss").await.exits(4);
}

#[tokio::test]
async fn doctor_fails_on_a_missing_meter_and_says_what_to_do() {
    let shell = Shell::with_dev().await;
    shell.run("doctor").await.exits(0).prints("ok stripe meter link_clicks").prints("0 failed");
    shell.write("typo.toml", shell.run("catalog show").await.out.replace("link_clicks", "link_clocks"));
    shell.run("catalog push typo.toml").await.exits(0);
    shell.run("doctor").await.exits(1).prints("failed stripe meter link_clocks").prints("Create an active meter");
}
