//! The parts of the `tallyhold` command that run the product in one process.

pub mod dev;
pub mod lab;
mod openapi;
pub mod text;

use axum::Router;
use tallyhold_service::App;

pub use openapi::openapi;

/// The routes of all HTTP functions, as API Gateway joins them.
pub fn functions_router(app: &App) -> Router {
    tallyhold_intake::router(app.clone())
        .merge(tallyhold_gate::router(app.clone()))
        .merge(tallyhold_admin::router(app.clone()))
}
