//! The inbox.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tallyhold_billing::Events;
use tallyhold_platform::auth::AdminKey;
use tallyhold_platform::extract::{EventPath, PageParams, Paging, Query};
use tallyhold_platform::wire::{Event, List, Timestamp};
use tallyhold_platform::{Problem, Services};
use tallyhold_rules::event::EventStatus;
use tallyhold_store::items::Role;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn routes() -> OpenApiRouter<Services> {
    OpenApiRouter::new().routes(routes!(list_events)).routes(routes!(get_event)).routes(routes!(replay_event))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct EventFilter {
    #[param(value_type = Option<String>)]
    status: Option<EventStatus>,
}

#[derive(Serialize, ToSchema)]
struct EventDetail {
    #[serde(flatten)]
    event: Event,
    /// The delivery's body, or its token's claims; `null` once dropped.
    #[schema(required, value_type = Option<Object>)]
    payload: Option<Box<RawValue>>,
    receipts: Vec<Receipt>,
}

#[derive(Serialize, ToSchema)]
struct Receipt {
    received_at: Timestamp,
    /// `webhook` or `backfill`.
    #[schema(value_type = String)]
    source: &'static str,
    bytes: usize,
}

/// Events, newest first.
#[utoipa::path(get, path = "/v1/admin/events", params(EventFilter, PageParams), responses((status = 200, body = List<Event>)))]
async fn list_events(
    _: AdminKey,
    State(events): State<Events>,
    Query(filter): Query<EventFilter>,
    Paging(page): Paging,
) -> Result<Json<List<Event>>, Problem> {
    Ok(Json(events.events(filter.status, &page).await?.into()))
}

/// One event with its receipts, and for an admin its payload.
#[utoipa::path(get, path = "/v1/admin/events/{id}", responses((status = 200, body = EventDetail)))]
async fn get_event(
    AdminKey(caller): AdminKey,
    State(events): State<Events>,
    EventPath(id): EventPath,
) -> Result<Json<EventDetail>, Problem> {
    let found = events.event(&id).await?;
    let receipts = found.receipts.into_iter().map(|it| Receipt {
        received_at: it.received_at.into(),
        source: it.source.name(),
        bytes: it.bytes,
    });
    let payload =
        found.payload.filter(|_| caller.role == Role::Admin).and_then(|text| RawValue::from_string(text).ok());
    Ok(Json(EventDetail { event: found.event.into(), payload, receipts: receipts.collect() }))
}

/// Queues an event again.
#[utoipa::path(post, path = "/v1/admin/events/{id}/replay", responses((status = 200, body = Event)))]
async fn replay_event(
    _: AdminKey,
    State(events): State<Events>,
    EventPath(id): EventPath,
) -> Result<Json<Event>, Problem> {
    Ok(Json(events.replay(&id, None).await?.into()))
}
