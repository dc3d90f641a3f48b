//! The catalog, and the health of the stack.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use serde::Serialize;
use tallyhold_platform::Problem;
use tallyhold_platform::auth::AdminKey;
use tallyhold_platform::extract::RawBody;
use tallyhold_rules::Refusal;
use tallyhold_service::App;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_catalog, put_catalog)).routes(routes!(doctor))
}

const TOML: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "text/plain; charset=utf-8")];

#[derive(Serialize, ToSchema)]
struct Checks {
    /// Each has `name`, `health` (`ok`, `warning` or `failed`), `detail` and `advice`.
    #[schema(value_type = Vec<Object>)]
    data: Vec<tallyhold_service::Check>,
}

/// The catalog's TOML text.
#[utoipa::path(get, path = "/v1/admin/catalog", responses((status = 200, body = String)))]
async fn get_catalog(_: AdminKey, State(app): State<App>) -> Result<impl IntoResponse, Problem> {
    let missing = || Refusal::NotFound("no catalog is stored yet; run `tallyhold catalog push`".into());
    Ok((TOML, app.stored_catalog().await?.ok_or_else(missing)?.text))
}

/// Checks and stores the catalog. Every function sees it within 60 s.
#[utoipa::path(put, path = "/v1/admin/catalog", request_body = String, responses((status = 200, body = String)))]
async fn put_catalog(
    _: AdminKey,
    State(app): State<App>,
    RawBody(body): RawBody,
) -> Result<impl IntoResponse, Problem> {
    let text =
        String::from_utf8(body.into()).map_err(|_| Problem::invalid("the catalog is not UTF-8; save it as UTF-8"))?;
    app.put_catalog("tallyhold.toml", &text).await?;
    Ok((TOML, text))
}

/// Checks the catalog, secrets, provider credentials, meters and schedules.
#[utoipa::path(get, path = "/v1/admin/doctor", responses((status = 200, body = Checks)))]
async fn doctor(_: AdminKey, State(app): State<App>) -> Result<Json<Checks>, Problem> {
    Ok(Json(Checks { data: app.doctor().await? }))
}
