//! The admin API and the console.

mod api;
pub mod console;

use axum::Router;
use tallyhold_service::App;

pub use api::routes;

pub fn router(app: App) -> Router {
    Router::from(routes().with_state(app.clone())).merge(console::router(app))
}
