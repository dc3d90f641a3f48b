use crate::shell::Shell;

#[tokio::test]
async fn init_writes_a_catalog_whose_commented_settings_are_valid_too() {
    let shell = Shell::offline();
    shell.run("init").await.exits(0);
    shell.run("catalog check").await.exits(0).prints("3 features, 2 plans, 1 pack");

    let is_setting = |text: &&str| text.starts_with('[') || text.split(' ').nth(1) == Some("=");
    let starter = shell.read("tallyhold.toml").unwrap();
    let uncommented: Vec<_> =
        starter.lines().map(|it| it.strip_prefix("# ").filter(is_setting).unwrap_or(it)).collect();
    assert!(uncommented.contains(&"[providers.kinde]"));
    shell.write("tallyhold.toml", uncommented.join("\r\n"));
    shell.run("catalog check").await.exits(0);

    shell.run("init").await.exits(2).complains("--force");
    assert_eq!(shell.read("tallyhold.toml").unwrap(), uncommented.join("\r\n"));
}

#[tokio::test]
async fn check_names_the_line_and_never_a_secret() {
    let shell = Shell::offline();
    shell.write("a.toml", "default_plan = \"free\"\n[plans.free]\nlimits = { tokens = 5 }\n");
    shell.run("catalog check a.toml").await.exits(2).complains("a.toml:3: ").complains("tokens");
    shell.write("b.toml", "default_plan = \"free\"\n[plans.free]\n[providers.stripe]\napi_key = \"sk_test_oops\"\n");
    assert!(!shell.run("catalog check b.toml").await.exits(2).complains("b.toml:4: ").err.contains("oops"));
    shell.write("rank.toml", "default_plan = \"free\"\n[plans.free]\nrank = \"1\"\n");
    shell.run("catalog check rank.toml").await.exits(2).complains("rank.toml:3: ").complains("expected a whole number");
    shell.write("pasted.toml", "default_plan\u{a0}= \"free\"\n");
    shell.run("catalog check pasted.toml").await.exits(2).complains("no-break");
    shell.run("catalog check c.toml").await.exits(2).complains("c.toml: No such file");
}

#[tokio::test]
async fn dev_starts_on_a_catalog_that_powershell_saved() {
    let (shell, text) = (Shell::offline(), "\u{feff}default_plan = \"solo\"\r\n[plans.solo]\r\n");
    shell.write("tallyhold.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(shell.start_dev().await.json("account acme").await["plan"], "solo");
}

#[tokio::test]
async fn push_shows_what_changes() {
    let shell = Shell::with_dev().await;
    let stored = shell.run("catalog show").await.exits(0).out;
    let limit = async || shell.json("account acme").await["features"]["tokens"]["limit"].clone();
    shell.write("new.toml", stored.replace("tokens = 10_000", "tokens = 25_000"));

    let dry_run = shell.run("catalog push new.toml --dry-run").await.exits(0);
    dry_run.prints("\n-limits = { tokens = 10_000").prints("\n+limits = { tokens = 25_000");
    assert_eq!(limit().await, 10_000);
    shell.run("catalog push new.toml").await.exits(0).prints("Stored.");
    assert_eq!(limit().await, 25_000);
    assert_eq!(shell.json("catalog push new.toml").await["changed"], false);

    shell.write("kind.toml", stored.replace("\"counted\"", "\"gated\""));
    shell.run("catalog push kind.toml").await.exits(2).complains("kind.toml:").complains("stored as counted");
}
