use serde_json::json;
use tallyhold_sandbox::kinde::KindeState;
use tallyhold_sandbox::stripe::{StripeState, Subscription};

use crate::scripted::{ok, problem, scripted};
use crate::shell::{NOW, Shell};

#[tokio::test]
async fn subscriptions_are_placed_by_metadata_or_the_map_and_the_rest_are_listed() {
    let (shell, mut stripe, now) = (Shell::offline(), StripeState::default(), NOW.parse().unwrap());
    for (id, customer, account) in [("sub_1", "cus_1", Some("named")), ("sub_2", "cus_2", None)] {
        stripe.subscriptions.insert(id.into(), Subscription::new(id, customer, account, "price_pro", now).object(now));
    }
    shell.write("data/stand-ins.json", serde_json::to_string(&(stripe, KindeState::default())).unwrap());
    let shell = shell.start_dev().await;

    shell.run("import stripe").await.exits(1).prints("Imported 1 subscription.").prints("sub_2 cus_2 neither");
    assert_eq!(shell.json("account named").await["plan"], "pro");

    shell.write("map.csv", "\u{feff}Account ID;Customer ID\r\nmapped;cus_2\r\n");
    shell.run("import stripe --map map.csv").await.exits(0).prints("Linked 1 customer.").prints("Imported 2");
    assert_eq!(shell.json("account mapped").await["plan"], "pro");

    shell.write("taken.csv", "customer,account\ncus_1,somebody\n");
    shell.run("import stripe --map taken.csv").await.exits(1).prints("taken.csv:2: ");
    shell.write("twice.csv", "customer,account\ncus_3,one\ncus_3,other\n");
    shell.run("import stripe --map twice.csv").await.exits(2).complains("twice.csv:3: line 2 gives cus_3 to one");
}

#[tokio::test]
async fn an_import_that_stopped_goes_on_from_its_checkpoint() {
    let unplaced = json!([{ "subscription": "sub_7", "customer": "cus_7", "reason": "no account" }]);
    let first = ok(json!({ "imported": 99, "unplaced": unplaced, "next_cursor": "sub_100" }));
    let last = ok(json!({ "imported": 5, "unplaced": [], "next_cursor": null }));
    let (shell, requests) = scripted(vec![first, problem(503, "unavailable", 600), last]).await;

    shell.run("import stripe").await.exits(5).complains("run the import again");
    let result = shell.run("import stripe --json").await.exits(1).json();
    assert_eq!((&result["imported"], &result["unplaced"]), (&json!(104), &unplaced));
    assert_eq!(requests.lock().unwrap()[2].1, r#"{"cursor":"sub_100"}"#);
    assert_eq!(shell.read("tallyhold-import.json"), None);
}
