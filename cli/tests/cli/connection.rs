use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;

use crate::scripted::{ok, problem, scripted};
use crate::shell::Shell;

#[tokio::test]
async fn a_busy_stack_is_asked_again_after_retry_after() {
    let page = json!({ "data": [], "next_cursor": null });
    let (shell, requests) = scripted(vec![problem(503, "busy", 0), problem(429, "rate_limited", 1), ok(page)]).await;
    let started = Instant::now();
    shell.run("keys list").await.exits(0).prints("No keys.").complains("retrying");
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert_eq!(requests.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn a_wait_longer_than_the_retry_time_ends_the_command() {
    let (shell, requests) = scripted(vec![problem(503, "unavailable", 600)]).await;
    let ran = shell.run("doctor --json").await.exits(5);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&ran.err).unwrap()["error"]["code"], "unavailable");
    assert_eq!((ran.out.as_str(), requests.lock().unwrap().len()), ("", 1));
}

#[tokio::test]
async fn a_key_is_not_made_twice_after_a_gateway_timeout() {
    let (shell, requests) = scripted(vec![StatusCode::GATEWAY_TIMEOUT.into_response()]).await;
    shell.run("keys create backend").await.exits(5).complains("504");
    assert_eq!(requests.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn nothing_listening_is_reported_without_retries() {
    // Bound but not listening, so that the port is ours and refuses connections.
    let (socket, mut shell) = (tokio::net::TcpSocket::new_v4().unwrap(), Shell::offline());
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    shell.url = format!("http://{}", socket.local_addr().unwrap());
    assert!(!shell.run("doctor").await.exits(5).complains("start `tallyhold dev`").err.contains("retrying"));
}

#[tokio::test]
async fn lists_follow_the_cursor_past_short_pages() {
    let page = |ids: &[&str], cursor: Option<&str>| {
        ok(json!({ "data": Vec::from_iter(ids.iter().map(|id| json!({ "id": id }))), "next_cursor": cursor }))
    };
    let (shell, requests) =
        scripted(vec![page(&["a"], Some("1")), page(&[], Some("2")), page(&["b"], Some("3"))]).await;
    shell.run("reviews list --limit 2").await.exits(0).prints("\na -").prints("\nb -").complains("--all");
    assert_eq!(requests.lock().unwrap()[2].0, "/v1/admin/reviews?limit=1&cursor=2");
}

#[tokio::test]
async fn something_else_at_the_address_is_named() {
    let redirect = (StatusCode::FOUND, [("location", "/elsewhere")]).into_response();
    let (mut shell, requests) = scripted(vec!["<html>".into_response(), redirect]).await;
    shell.run("account acme").await.exits(5).complains("not Tallyhold's");
    shell.run("account acme").await.exits(5).complains("is that the stack's address?");
    shell.key = String::new();
    shell.run("account acme").await.exits(3).complains("set TALLYHOLD_KEY");
    assert_eq!(requests.lock().unwrap().len(), 2);
}
