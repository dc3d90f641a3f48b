//! Serves the stand-in providers, and keeps their state across restarts.

use anyhow::Context;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::{self, Next};
use axum::response::Response;
use tallyhold_sandbox::Signed;

use super::Dev;

const FILE: &str = "stand-ins.json";

impl Dev {
    pub(super) fn serve_stand_ins(&self) -> anyhow::Result<Router> {
        if let Some(saved) = self.data.read(FILE) {
            self.stand_ins.restore(&saved).with_context(|| format!("{FILE} is damaged; delete it"))?;
        }

        let router = self.stand_ins.router("/dev");
        Ok(router.layer(middleware::from_fn_with_state(self.clone(), keep_in_step)))
    }

    /// To be called after changing a stand-in directly.
    pub fn save_stand_ins(&self) {
        let saved = self.stand_ins.saved().map_err(Into::into).and_then(|text| self.data.write(FILE, &text));
        if let Err(error) = saved {
            tracing::warn!(%error, "the stand-ins' state is not saved");
        }
    }
}

/// A stand-in has the catalog's prices, and sends the webhooks for what a request did to it.
async fn keep_in_step(State(dev): State<Dev>, request: Request, next: Next) -> Response {
    let is_write = request.method() != Method::GET;
    if let Ok(catalog) = dev.services.catalogs.current().await {
        dev.stand_ins.add_prices(&catalog);
    }
    let response = next.run(request).await;
    if is_write {
        dev.save_stand_ins();
        for Signed { provider, headers, body } in dev.stand_ins.take_webhooks() {
            if let Err(error) = dev.services.intake.receive(provider, &headers, body.as_bytes()).await {
                tracing::warn!(%error, "a stand-in's webhook was not taken");
            }
        }
    }
    response
}
