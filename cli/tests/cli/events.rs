use serde_json::json;

use crate::shell::Shell;

#[tokio::test]
async fn triggered_events_change_the_account_and_replay_harmlessly() {
    let shell = Shell::with_dev().await;
    let standing = async || {
        let view = shell.json("account acme").await;
        json!([view["plan"], view["features"]["tokens"]["credits"]])
    };
    shell.run("trigger subscription acme --plan pro").await.exits(0).prints("applied");
    let pack = shell.json("trigger pack acme --quantity 2").await["events"][0].as_str().unwrap().to_owned();
    shell.run("trigger refund acme --percent 25").await.exits(0);
    assert_eq!(standing().await, json!(["pro", 750_000]));

    shell.run(&format!("events show {pack}")).await.exits(0).prints("Status applied").prints("tallyhold_pack");
    shell.run(&format!("events replay {pack}")).await.exits(0).prints("Queued");
    shell.run_function("apply").await;
    shell.run("trigger cancel acme").await.exits(0);
    assert_eq!(standing().await, json!(["free", 750_000]));

    shell.run("trigger subscription other --provider kinde").await.exits(0).prints("kinde:");
    for (filter, events) in
        [("--all", 5), ("--limit 2", 2), ("--account acme", 4), ("--account other --status dead", 0)]
    {
        assert_eq!(shell.json(&format!("events list {filter}")).await["data"].as_array().unwrap().len(), events);
    }
    shell.run("events list --status dead").await.exits(0).prints("No events.");
    shell.run("events show stripe:evt_none").await.exits(4);
    shell.run("events show evt_none").await.exits(2).complains("starts with its provider");
    shell.run("trigger subscription acme --plan gold").await.exits(2).complains("gold");
}
