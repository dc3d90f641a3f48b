//! A function instance that is called directly, so that it works on virtual time.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use http::Request;
use http_body_util::BodyExt;
use serde_json::Value;
use tallyhold_platform::{Ports, Services};
use tallyhold_providers::REGISTERED;
use tallyhold_runtime::HttpTransport;
use tallyhold_sandbox::dynamo::Dynamo;
use tallyhold_sandbox::{LocalQueue, RecordedMetrics, VirtualClock};
use tower::ServiceExt;

use crate::stack::{ADMIN_KEY, TestSecrets};

#[derive(Clone)]
pub struct Instance {
    pub app: Services,
    router: Router,
}

impl Instance {
    pub fn new(app: Services) -> Instance {
        Instance { router: tallyhold_platform::finish_router(tallyhold::functions_router(&app)), app }
    }

    pub async fn send(&self, method: &str, path: &str, signature: &str, body: String) -> (u16, Value) {
        let request =
            Request::builder().method(method).uri(path).header("authorization", format!("Bearer {ADMIN_KEY}"));
        let provider = REGISTERED.iter().find(|it| path.strip_prefix("/webhooks/") == Some(it.name.as_str()));
        let request = provider
            .and_then(|it| it.webhook.signature_header)
            .into_iter()
            .fold(request, |request, name| request.header(name, signature));
        let request = request.body(Body::from(body)).expect("the request is sound");
        let Ok(reply) = self.router.clone().oneshot(request).await;
        let status = reply.status().as_u16();
        let body = reply.into_body().collect().await.expect("the body is in memory").to_bytes();
        (status, serde_json::from_slice(&body).unwrap_or_default())
    }
}

/// An instance with no queue and no provider, whose clock follows Tokio's.
pub fn app_on(dynamo: &Dynamo, clock: VirtualClock, seed: u64) -> Services {
    Services::new(ports_on(dynamo, clock), seed)
}

pub fn ports_on(dynamo: &Dynamo, clock: VirtualClock) -> Ports {
    Ports {
        store: dynamo.store(),
        doorbell: Arc::new(LocalQueue::new(0).0),
        transport: Arc::new(HttpTransport::default()),
        secrets: Arc::new(TestSecrets),
        clock: Arc::new(clock),
        metrics: Arc::new(RecordedMetrics::default()),
    }
}

/// A runtime whose clock skips ahead whenever every task is waiting.
pub fn on_virtual_time<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .expect("a runtime starts")
        .block_on(work)
}
