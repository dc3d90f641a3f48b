use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tallyhold_providers::paddle::{NAME, SIGNATURE};
use tallyhold_providers::{CheckedCatalog, Health};
use tallyhold_rules::Time;
use tallyhold_rules::time::SECOND;
use tallyhold_sandbox::StandIn;
use tallyhold_sandbox::paddle::{API_KEY, WEBHOOK_SECRET};
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::Stack;

use super::{CATALOG, with_key};

#[test]
fn any_digest_may_match_any_secret_for_five_minutes() {
    let (at, body) = (Time::from_seconds(1_800_000_000).unwrap(), b"{}");
    let (secrets, signed) = (["old", "new"].map(SecretString::from), SIGNATURE.sign("new", body, at));
    // By `printf '1800000000:{}' | openssl dgst -sha256 -hmac new`.
    let digest = "5e824a162bebcf7f267214d3b294b6f4e500ecf5b632b769102c76c4bf5e048c";
    assert_eq!(signed, format!("ts=1800000000;h1={digest}"));
    let rows = [
        (format!("{signed};h1=00"), 0, true),
        (format!("h1=00;{signed}"), 300, true),
        (signed.clone(), 301, false),
        (signed.replace("ts=18", "ts=19"), 0, false),
        (SIGNATURE.sign("other", body, at), 0, false),
        (format!("h1={digest}"), 0, false),
    ];
    for (header, age, is_good) in rows {
        assert_eq!(SIGNATURE.verify(&header, body, &secrets, at + age * SECOND).is_ok(), is_good, "{header} at {age}");
    }
}

#[test]
fn a_catalog_that_asks_for_what_paddle_cannot_do_is_refused_at_its_line() {
    let catalog = CATALOG.replace("{paddle}", "http://127.0.0.1");
    let rows = [
        ("meters.tokens = { name = \"tokens\" }", "Paddle has no meter"),
        ("top_up = true", "could charge a card twice"),
        ("limits = { tokens = \"tokens\" }", "no limits to read"),
        ("account_from = [\"metadata.org\"]", "custom_data.<key>"),
        ("api_key = \"pdl_live_apikey_1\"", "never its value"),
    ];
    for (added, says) in rows {
        let error = CheckedCatalog::read("t.toml", &format!("{catalog}{added}")).err().unwrap().to_string();
        assert!(error.starts_with("t.toml:15: ") && error.contains(says) && !error.contains("apikey"), "{error}");
    }
}

#[tokio::test]
async fn checkout_top_ups_and_odd_links_are_refused_with_the_reason() {
    let stack = Stack::start(&with_key()).await;
    let top_up = json!({"top_up": {"pack": "small", "below": 1, "max_per_cycle": 1}});
    let answers = [
        (stack.patch("/v1/accounts/acme", top_up).await, "could charge a card twice"),
        (
            stack.post("/v1/accounts/acme/checkout", json!({"plan": "pro", "success_url": "https://a.example"})).await,
            "Paddle.js",
        ),
        (stack.patch("/v1/accounts/acme", json!({"paddle_customer": "a b"})).await, "paddle_customer: "),
        (stack.patch("/v1/accounts/acme", json!({"polar_customer": "a"})).await, "`paddle_customer`, `plan`"),
    ];
    for (answer, says) in answers {
        assert!(answer.status == 400 && answer.text.contains(says), "{}", answer.text);
    }
}

#[tokio::test]
async fn the_doctor_names_a_missing_permission() {
    let stack = Stack::start(&with_key()).await;
    stack.paddle.state().forbidden = vec!["events"];
    assert_has(&stack.check("paddle mode").await, json!({"health": "ok", "detail": "sandbox"}));
    assert_has(&stack.check("paddle subscriptions").await, json!({"health": "ok"}));
    let check = stack.check("paddle events").await.to_string();
    assert!(check.contains("failed") && check.contains("notification.read") && !check.contains(API_KEY), "{check}");
}

#[tokio::test]
async fn setup_checks_the_prices_and_keeps_one_destination() {
    let stack = Stack::start(&with_key()).await;
    stack.paddle.add_prices(&stack.instance().catalogs.current().await.unwrap());
    let swapped = with_key().replace("pri_basic", "pri_lost").replace("pri_small", "pri_basic");
    stack.set_catalog(&swapped).await;
    let providers = stack.instance().catalogs.providers().await.unwrap();
    let setup = providers.get(NAME).unwrap().setup().unwrap();
    setup.check_credentials().await.unwrap();
    let mut checks = setup.check_catalog(&providers.catalog).await;
    assert_eq!(checks.len(), 8);
    checks.retain(|check| check.health != Health::Ok);
    assert_eq!(
        Vec::from_iter(checks.iter().map(|check| format!("{}: {}", check.name, check.detail))),
        [
            "paddle price pri_lost (plan basic): no price has this id or product",
            "paddle price pri_basic (pack small): it is not one-time"
        ]
    );

    let (endpoints, url) = (setup.endpoints().unwrap(), "https://billing.example.com/webhooks/paddle");
    assert_eq!(endpoints.create(url).await.unwrap().expose_secret(), WEBHOOK_SECRET);
    let mut stored = stack.paddle.state().all("notification-settings").next().unwrap().clone();
    (stored["active"], stored["subscribed_events"]) = (json!(false), json!([{"name": "payout.paid"}]));
    stack.paddle.state().put("notification-settings", stored);
    let broken = endpoints.find(url).await.unwrap().unwrap();
    assert!(broken.is_ours && !broken.is_enabled && broken.lacks.len() == 12);
    endpoints.mend(&broken).await.unwrap();
    let mended = endpoints.find(url).await.unwrap().unwrap();
    assert!(mended.is_enabled && mended.lacks.is_empty() && mended.events.len() == 13);
    endpoints.delete(&mended.id).await.unwrap();
    assert!(endpoints.find(url).await.unwrap().is_none());
}
