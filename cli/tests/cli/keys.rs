use crate::shell::{ADMIN_KEY, Shell};

#[tokio::test]
async fn a_key_is_shown_once_and_has_its_role() {
    let mut shell = Shell::with_dev().await;
    let secret = shell.run("keys create backend").await.exits(0).out.trim().to_owned();
    assert!(!shell.run("keys list").await.exits(0).prints("backend").out.contains(&secret));

    shell.key = secret;
    shell.run("account acme").await.exits(0);
    shell.run("keys list").await.exits(3).complains("TALLYHOLD_KEY");
    shell.key = "not-a-key".into();
    shell.run("account acme").await.exits(3);

    shell.key = ADMIN_KEY.into();
    let keys = shell.json("keys list").await;
    shell.run(&format!("keys delete {}", keys["data"][0]["id"].as_str().unwrap())).await.exits(0);
    shell.run("keys list").await.exits(0).prints("No keys.");
}
