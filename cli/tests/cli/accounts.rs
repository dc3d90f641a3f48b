use reqwest::Method;
use serde_json::json;

use crate::shell::Shell;

#[tokio::test]
async fn account_says_why_work_is_refused_and_a_label_stays_text() {
    let (shell, label) = (Shell::with_dev().await, "\u{1b}[2J\u{9b}\nforged");
    let hold = json!({ "feature": "tokens", "amount": 10_000, "member": "ada", "label": label });
    shell.api(Method::PUT, "/v1/accounts/org|a+b/holds/job-1", hold).await;

    let account = shell.run("account org|a+b").await.exits(0).prints("Plan free");
    account.prints("tokens gated 10,000 0 10,000 0 0 0 0").prints("refused: running jobs hold 10,000");
    shell.run("account org|a+b --member ada").await.exits(0).prints("tokens gated unlimited 0 10,000 0");

    let holds = shell.run("holds org|a+b").await.exits(0).prints(r"\u{1b}[2J\u{9b}\nforged");
    assert_eq!(holds.out.lines().count(), 2);
    let as_json = shell.run("holds org|a+b --json").await.exits(0);
    assert!(as_json.out.is_ascii());
    assert_eq!(as_json.json()["data"][0]["label"], label);

    shell.api(Method::POST, "/v1/accounts/org|a+b/holds/job-1/settle", json!({ "used": 10_000 })).await;
    shell.run("holds org|a+b").await.exits(0).prints("No running holds.");
    shell.run("holds org|a+b --status any").await.exits(0).prints("job-1 tokens succeeded 10,000 10,000 ada");
    shell.run("account org|a+b").await.exits(0).prints("renews at 2026-11-01T00:00:00Z");
    shell.run("account a/b").await.exits(2).complains("1 to 200 characters");
}
