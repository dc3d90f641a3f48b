//! Accounts, holds, spends, grants and usage.

mod accounts;
mod changes;
mod checkout;
mod customers;
mod export;
mod gauges;
mod history;
mod holds;
mod ledger;
mod members;
mod refusals;
mod remarks;
mod reports;
mod size;
mod usage;

use axum::Router;
use axum::http::StatusCode;
use tallyhold_platform::Services;
use utoipa_axum::router::OpenApiRouter;

pub fn routes() -> OpenApiRouter<Services> {
    accounts::routes()
        .merge(members::routes())
        .merge(holds::routes())
        .merge(ledger::routes())
        .merge(usage::routes())
        .merge(gauges::routes())
        .merge(checkout::routes())
        .merge(history::routes())
        .merge(changes::routes())
        .merge(refusals::routes())
        .merge(reports::routes())
}

pub fn router(services: Services) -> Router {
    routes().with_state(services).into()
}

/// 201 for the request that made it, and 200 for a repeat.
fn status(created: bool) -> StatusCode {
    if created { StatusCode::CREATED } else { StatusCode::OK }
}
