//! What intake accepts, and what it refuses without storing anything.

use axum::http::HeaderMap;
use secrecy::SecretString;
use serde_json::{Value, json};
use tallyhold_providers::stripe::SIGNATURE;
use tallyhold_rules::Time;
use tallyhold_rules::time::SECOND;
use tallyhold_sandbox::dynamo::Faults;
use tallyhold_sandbox::kinde::{CLIENT_SECRET, sign_with, sign_with_header};
use tallyhold_sandbox::stripe::WEBHOOK_SECRET;
use tallyhold_tests::client::{Answer, assert_has};
use tallyhold_tests::stack::Stack;

use super::case::{CATALOG, Case, id_of, plan, record, with};

const MIB: usize = 1 << 20;

async fn to_stripe(stack: &Stack, signature: &str, body: &[u8]) -> Answer {
    let request = stack.request("POST", "/webhooks/stripe").header("stripe-signature", signature);
    Answer::of(request.body(body.to_vec())).await
}

async fn to_kinde(stack: &Stack, token: String) -> Answer {
    Answer::of(stack.request("POST", "/webhooks/kinde").header("webhook-id", "from_header").body(token)).await
}

fn key_fetches(stack: &Stack) -> usize {
    stack.kinde.state().calls.iter().filter(|call| call.contains("jwks")).count()
}

#[test]
fn a_known_signature_verifies_and_a_blank_secret_never_does() {
    let (body, at) = (br#"{"id":"evt_demo","object":"event"}"#, Time::from_seconds(1_800_000_000).unwrap());
    let header = "t=1800000000,v1=58e07414539b84585c5a4bee0272a433b306126b317916b3222bb4133c6c80f1";
    assert!(SIGNATURE.verify(header, body, &[SecretString::from("whsec_demo_old")], at).is_ok());
    for blank in ["", " \n"] {
        assert!(SIGNATURE.verify(&SIGNATURE.sign(blank, body, at), body, &[SecretString::from(blank)], at).is_err());
    }
}

#[tokio::test]
async fn any_stripe_signature_may_match_any_secret_for_five_minutes() {
    let secrets = r#"["UNSET", "KINDE_CLIENT_SECRET", "STRIPE_WEBHOOK_SECRET"]"#;
    let stack = Stack::start(&CATALOG.replace(r#"["STRIPE_WEBHOOK_SECRET"]"#, secrets)).await;
    let (body, now) = (Case::new(&stack).bought("small", 0).to_string().into_bytes(), stack.now());
    let (good, wrong) = (SIGNATURE.sign(WEBHOOK_SECRET, &body, now), SIGNATURE.sign("whsec_other", &body, now));
    let v1 = |header: &str| header.split_once(',').unwrap().1.to_owned();
    let before = stack.items();
    let refused = [
        String::new(),
        wrong.clone(),
        v1(&good),
        good.replace("v1=", "v0="),
        SIGNATURE.sign("", &body, now),
        SIGNATURE.sign(WEBHOOK_SECRET, b"{}", now),
        SIGNATURE.sign(WEBHOOK_SECRET, &body, now - 301 * SECOND),
    ];
    for header in refused {
        assert_eq!(to_stripe(&stack, &header, &body).await.status, 401, "{header}");
    }
    assert_eq!(stack.items(), before);
    let accepted = [
        format!("{good},{}", v1(&wrong)),
        format!("{wrong},{},v0=00,secret=masked", v1(&good)),
        SIGNATURE.sign(CLIENT_SECRET, &body, now),
        SIGNATURE.sign(WEBHOOK_SECRET, &body, now - 300 * SECOND),
    ];
    for header in accepted {
        assert_eq!(to_stripe(&stack, &header, &body).await.status, 200, "{header}");
    }
}

#[tokio::test]
async fn a_kinde_token_needs_rs256_under_a_published_key() {
    let stack = Stack::start(CATALOG).await;
    let (claims, before) = (Case::new(&stack).kinde_plan("pro", 0), stack.items());
    let refused = [
        String::new(),
        claims.to_string(),
        sign_with(2, &claims),
        sign_with_header(2, &json!({"alg": "RS256", "kid": "key:0"}), &claims),
        sign_with_header(0, &json!({"alg": "RS256"}), &claims),
        sign_with_header(0, &json!({"alg": "HS256", "kid": "key:0"}), &claims),
        sign_with_header(0, &json!({"alg": "none", "kid": "key:0"}), &claims),
    ];
    for token in refused {
        to_kinde(&stack, token).await.is_problem(401, "unauthorized");
    }
    assert_eq!(stack.items(), before);
    assert_eq!(to_kinde(&stack, sign_with(0, &claims)).await.is(200)["id"], id_of(&claims));
    let nameless = sign_with(0, &with(claims, json!({"event_id": null})));
    assert_eq!(to_kinde(&stack, nameless).await.is(200)["id"], "kinde:from_header");
}

#[tokio::test]
async fn keys_are_cached_and_fetched_again_for_a_new_one_at_a_bounded_rate() {
    let stack = Stack::start(CATALOG).await;
    let (intake, claims) = (stack.instance(), Case::new(&stack).kinde_plan("pro", 0));
    let tokens = [0, 1, 2].map(|key| sign_with(key, &claims));
    let is_accepted = async |key: usize| {
        intake.intake.receive(tallyhold_providers::kinde::NAME, &HeaderMap::new(), tokens[key].as_bytes()).await.is_ok()
    };
    assert!(is_accepted(0).await && is_accepted(0).await);
    assert_eq!(key_fetches(&stack), 1);
    stack.kinde.state().has_second_key = true;
    assert!(is_accepted(1).await);
    for _ in 0..20 {
        assert!(!is_accepted(2).await);
    }
    assert_eq!(key_fetches(&stack), 3);
    stack.kinde.state().faults.is_down = true;
    assert!(is_accepted(0).await);
}

#[tokio::test]
async fn an_outage_of_the_key_set_or_the_store_asks_for_a_retry() {
    let stack = Stack::start(CATALOG).await;
    let claims = Case::new(&stack).kinde_plan("pro", 0);
    stack.kinde.state().faults.is_down = true;
    stack.deliver_kinde(&claims).await.is_problem(503, "unavailable");
    stack.kinde.state().faults.is_down = false;
    stack.dynamo.set_faults(Faults { fail: 1.0, ..Default::default() });
    stack.deliver_kinde(&claims).await.is_problem(503, "unavailable");
    stack.dynamo.set_faults(Default::default());
    assert_eq!(stack.deliver_kinde(&claims).await.is(200)["duplicate"], false);
}

#[tokio::test]
async fn a_signed_body_that_is_no_event_is_refused() {
    let stack = Stack::start(CATALOG).await;
    let before = stack.items();
    let bodies: [&[u8]; 7] =
        [b"", b"{", b"[]", b"\xff", br#"{"id": "evt_1"}"#, br#"{"type": "a"}"#, br#"{"id": 1, "type": "a"}"#];
    for body in bodies {
        to_stripe(&stack, &SIGNATURE.sign(WEBHOOK_SECRET, body, stack.now()), body)
            .await
            .is_problem(400, "invalid_request");
    }
    let access_token = with(Case::new(&stack).kinde_plan("pro", 0), json!({"sub": "kp_1", "aud": []}));
    for claims in [json!({}), json!({"event_id": "event_1"}), access_token] {
        to_kinde(&stack, sign_with(0, &claims)).await.is_problem(400, "invalid_request");
    }
    assert_eq!(stack.items(), before);
}

#[tokio::test]
async fn an_event_of_one_mebibyte_is_stored_whole() {
    let stack = Stack::start(CATALOG).await;
    let case = Case::new(&stack);
    // Quotes grow when they are stored, and a two-byte letter must not be cut between parts.
    let mut event = with(case.change(&case.subscription(1, "pro"), 0), json!({"note": "\"é".repeat(MIB / 4 - 1_000)}));
    event["note"] =
        Value::from(format!("{}{}", event["note"].as_str().unwrap(), "x".repeat(MIB - event.to_string().len())));
    let body = event.to_string().into_bytes();
    assert_eq!(body.len(), MIB);
    to_stripe(&stack, &SIGNATURE.sign(WEBHOOK_SECRET, &body, stack.now()), &body).await.is(200);
    stack.apply().await;
    assert!(record(&stack, &event).await["payload"] == event);
    assert_has(&case.view().await, plan("pro"));
    let body = [body, b" ".into()].concat();
    to_stripe(&stack, &SIGNATURE.sign(WEBHOOK_SECRET, &body, stack.now()), &body).await.is_problem(413, "too_large");
}
