//! The Lab: three runs beside their naive versions.

use axum::Router;

use crate::dev::Dev;

pub fn router(_: &Dev) -> Router {
    Router::new()
}

pub async fn demo(_json: bool) -> anyhow::Result<()> {
    anyhow::bail!("this build has no demo")
}
