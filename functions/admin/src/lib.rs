//! The admin API and the console.

mod api;

use axum::Router;
use tallyhold_service::App;

pub use api::routes;

pub fn router(app: App) -> Router {
    routes().with_state(app).into()
}
