//! Verifies and stores provider webhooks.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::{Json, Router};
use serde::Serialize;
use tallyhold_platform::Problem;
use tallyhold_platform::extract::RawBody;
use tallyhold_service::{App, Delivery};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(stripe_webhook)).routes(routes!(kinde_webhook))
}

pub fn router(app: App) -> Router {
    routes().with_state(app).into()
}

#[derive(Serialize, ToSchema)]
struct Stored {
    id: String,
    duplicate: bool,
}

fn stored(delivery: Delivery) -> Json<Stored> {
    Json(Stored { id: delivery.id.to_string(), duplicate: delivery.duplicate })
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Verifies and stores a Stripe event.
#[utoipa::path(post, path = "/webhooks/stripe", params(("Stripe-Signature" = String, Header)), request_body = Object,
    responses((status = 200, body = Stored)))]
async fn stripe_webhook(
    State(app): State<App>,
    headers: HeaderMap,
    RawBody(body): RawBody,
) -> Result<Json<Stored>, Problem> {
    Ok(stored(app.receive_stripe(header(&headers, "stripe-signature").unwrap_or_default(), &body).await?))
}

/// Verifies and stores a Kinde event.
#[utoipa::path(post, path = "/webhooks/kinde", request_body(content = String, content_type = "application/jwt"),
    responses((status = 200, body = Stored)))]
async fn kinde_webhook(
    State(app): State<App>,
    headers: HeaderMap,
    RawBody(body): RawBody,
) -> Result<Json<Stored>, Problem> {
    Ok(stored(app.receive_kinde(header(&headers, "webhook-id"), &body).await?))
}
