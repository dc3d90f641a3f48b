//! What every HTTP function has around its routes.

use std::time::Instant;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use tracing::Instrument;

use crate::Problem;

/// Generated from the routes of all functions, since none of them may import another. A test keeps it current.
const OPENAPI: &str = include_str!("../openapi.json");

pub fn finish_router(router: Router) -> Router {
    let json = [(header::CONTENT_TYPE, "application/json")];
    router
        .route("/healthz", get((json.clone(), r#"{"status":"ok"}"#)))
        .route("/openapi.json", get((json, OPENAPI)))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no such route; see /openapi.json")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "invalid_request", "this route does not take that method")
        })
        .layer(middleware::from_fn(log_request))
}

async fn log_request(request: Request, next: Next) -> Response {
    let request_id = request.extensions().get::<lambda_runtime::Context>().map(|context| context.request_id.clone());
    let span = tracing::info_span!("request", request_id);
    let (method, uri, started) = (request.method().clone(), request.uri().clone(), Instant::now());
    let mut response = next.run(request).instrument(span.clone()).await;
    let (status, ms) = (response.status().as_u16(), started.elapsed().as_millis() as u64);
    span.in_scope(|| tracing::info!(%method, path = uri.path(), status, ms, "answered"));
    if let Some(id) = request_id.and_then(|id| HeaderValue::try_from(id).ok()) {
        response.headers_mut().insert("x-request-id", id);
    }
    response
}
