//! Accounts, holds, spends, grants and usage.

mod accounts;
mod export;
mod history;
mod holds;
mod ledger;
mod usage;

use axum::Router;
use axum::http::StatusCode;
use tallyhold_platform::Problem;
use tallyhold_service::{App, Error};
use utoipa_axum::router::OpenApiRouter;

pub fn routes() -> OpenApiRouter<App> {
    accounts::routes().merge(holds::routes()).merge(ledger::routes()).merge(usage::routes()).merge(history::routes())
}

pub fn router(app: App) -> Router {
    routes().with_state(app).into()
}

/// 201 for the request that made it, and 200 for a repeat.
fn status(created: bool) -> StatusCode {
    if created { StatusCode::CREATED } else { StatusCode::OK }
}

fn wrong_reply() -> Problem {
    Error::Internal("a command got the wrong kind of reply".into()).into()
}
