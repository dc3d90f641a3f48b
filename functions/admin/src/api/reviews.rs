//! What needs a person.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tallyhold_platform::Problem;
use tallyhold_platform::auth::AdminKey;
use tallyhold_platform::extract::{IdPath, JsonBody, PageParams, Paging};
use tallyhold_platform::wire::{List, Timestamp};
use tallyhold_rules::review::{self, Resolution};
use tallyhold_service::App;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_reviews)).routes(routes!(resolve_review))
}

#[derive(Serialize, ToSchema)]
struct Review {
    id: String,
    kind: &'static str,
    account: Option<String>,
    detail: String,
    event: Option<String>,
    feature: Option<String>,
    /// What a closed meter lacks; below zero when it holds too much. Only such a review can be carried forward.
    amount: Option<i64>,
    opened_at: Timestamp,
    /// `dismiss`, `carry_forward` or `mended`; `null` while it is open.
    #[schema(value_type = Option<String>)]
    resolution: Option<Resolution>,
}

impl From<review::Review> for Review {
    fn from(review: review::Review) -> Review {
        let (feature, amount) = review.difference.map(|(period, amount)| (period.feature, amount)).unzip();
        Review {
            id: review.id.to_string(),
            kind: review.kind.name(),
            account: review.account.map(|account| account.to_string()),
            detail: review.detail,
            event: review.event.map(String::from),
            feature,
            amount,
            opened_at: review.opened_at.into(),
            resolution: review.resolved.map(|(resolution, _)| resolution),
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ResolveRequest {
    action: Action,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Dismiss,
    CarryForward,
}

/// Open reviews, oldest first.
#[utoipa::path(get, path = "/v1/admin/reviews", params(PageParams), responses((status = 200, body = List<Review>)))]
async fn list_reviews(
    _: AdminKey,
    State(app): State<App>,
    Paging(page): Paging,
) -> Result<Json<List<Review>>, Problem> {
    Ok(Json(app.open_reviews(&page).await?.into()))
}

/// Dismisses a review, or carries its usage into the open period.
#[utoipa::path(post, path = "/v1/admin/reviews/{id}/resolve", request_body = ResolveRequest, responses((status = 200, body = Review)))]
async fn resolve_review(
    _: AdminKey,
    State(app): State<App>,
    IdPath(id): IdPath,
    JsonBody(request): JsonBody<ResolveRequest>,
) -> Result<Json<Review>, Problem> {
    let resolution = match request.action {
        Action::Dismiss => Resolution::Dismiss,
        Action::CarryForward => Resolution::CarryForward,
    };
    Ok(Json(app.resolve_review(&id, resolution).await?.into()))
}
