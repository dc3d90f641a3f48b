//! A server that gives prepared replies in turn.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::shell::Shell;

/// Each request's path with its query, and its body.
pub type Requests = Arc<Mutex<Vec<(String, String)>>>;

pub async fn scripted(replies: Vec<Response>) -> (Shell, Requests) {
    let (replies, requests) = (Arc::new(Mutex::new(replies.into_iter())), Requests::default());
    let seen = requests.clone();
    let router = Router::new().fallback(async move |uri: Uri, body: String| {
        seen.lock().unwrap().push((uri.to_string(), body));
        replies.lock().unwrap().next().unwrap_or_else(|| problem(500, "internal", 0))
    });
    let mut shell = Shell::offline();
    shell.url = tallyhold_sandbox::serve_on_loopback(router).await.unwrap();
    (shell, requests)
}

pub fn ok(body: Value) -> Response {
    body.to_string().into_response()
}

pub fn problem(status: u16, code: &str, retry_seconds: u32) -> Response {
    let body = json!({ "code": code, "detail": format!("the stack says {code}") }).to_string();
    (StatusCode::from_u16(status).unwrap(), [("retry-after", retry_seconds.to_string())], body).into_response()
}
