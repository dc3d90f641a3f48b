//! The two steps of `tallyhold import`.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tallyhold_billing::{Links, Recovery};
use tallyhold_platform::auth::AdminKey;
use tallyhold_platform::extract::{JsonBody, ProviderPath};
use tallyhold_platform::{Problem, Services};
use tallyhold_providers::{registered, registered_names};
use tallyhold_rules::{AccountId, CustomerRef, Key, ProviderName};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn routes() -> OpenApiRouter<Services> {
    OpenApiRouter::new().routes(routes!(link_customer)).routes(routes!(import_subscriptions))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LinkRequest {
    /// As the catalog names it.
    #[schema(value_type = String)]
    provider: String,
    #[schema(value_type = String)]
    customer: Key,
    #[schema(value_type = String)]
    account: AccountId,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ImportRequest {
    #[schema(value_type = Option<String>)]
    cursor: Option<Key>,
}

#[derive(Serialize, ToSchema)]
struct ImportPage {
    imported: usize,
    unplaced: Vec<Unplaced>,
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Unplaced {
    subscription: String,
    customer: String,
    reason: String,
}

fn provider_named(name: &str) -> Result<ProviderName, Problem> {
    let unknown = || Problem::invalid(format!("provider: must be {}", registered_names()));
    Ok(registered(name).ok_or_else(unknown)?.1)
}

/// Links a customer to an account, and keeps the account's other links.
#[utoipa::path(post, path = "/v1/admin/links", request_body = LinkRequest, responses((status = 204)))]
async fn link_customer(
    _: AdminKey,
    State(links): State<Links>,
    JsonBody(link): JsonBody<LinkRequest>,
) -> Result<StatusCode, Problem> {
    let provider = provider_named(&link.provider)?;
    links.link_customer(&link.account, CustomerRef { provider, id: link.customer }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Imports up to 100 of a provider's subscriptions.
#[utoipa::path(post, path = "/v1/admin/import/{provider}", request_body = ImportRequest, responses((status = 200, body = ImportPage)))]
async fn import_subscriptions(
    _: AdminKey,
    State(recovery): State<Recovery>,
    ProviderPath(provider): ProviderPath,
    JsonBody(request): JsonBody<ImportRequest>,
) -> Result<Json<ImportPage>, Problem> {
    let page = recovery.import(provider_named(&provider)?, request.cursor.as_ref()).await?;
    let unplaced = page.unplaced.into_iter().map(|it| Unplaced {
        subscription: it.subscription,
        customer: it.customer,
        reason: it.reason,
    });
    Ok(Json(ImportPage { imported: page.imported, unplaced: unplaced.collect(), next_cursor: page.next_cursor }))
}
