//! A whole stack for one test: several instances that share only the table, behind one loopback address, with
//! stand-in providers that the real adapters reach over HTTP. The clock stands still, and nothing runs unasked.

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::extract::Request;
use secrecy::SecretString;
use serde_json::{Value, json};
use tallyhold_platform::scheduled::Pass;
use tallyhold_platform::{ADMIN_KEY_SECRET, Ports, Services};
use tallyhold_rules::Time;
use tallyhold_runtime::{Clock, Deadline, Error, HttpTransport, RunSummary, Secrets};
use tallyhold_sandbox::dynamo::Dynamo;
use tallyhold_sandbox::kinde::FakeKinde;
use tallyhold_sandbox::paddle::FakePaddle;
use tallyhold_sandbox::stripe::FakeStripe;
use tallyhold_sandbox::{
    Listener, LocalQueue, NOTICE_SECRET, RecordedMetrics, Signed, StandIns, TestClock, serve_on_loopback,
};
use tower::ServiceExt;

use crate::client::{Answer, Client};

pub const ADMIN_KEY: &str = "test-admin-key";
pub const START: &str = "2027-01-15T12:00:00Z";
const INSTANCES: usize = 4;

pub fn time(text: &str) -> Time {
    text.parse().expect("it is a time")
}

pub fn soon() -> Deadline {
    Deadline::after(Duration::from_secs(600))
}

/// The stand-ins' secrets and [`ADMIN_KEY`], whatever the environment holds.
pub struct TestSecrets;

#[async_trait]
impl Secrets for TestSecrets {
    async fn get(&self, name: &str) -> Result<Option<SecretString>, Error> {
        let known = tallyhold_sandbox::stand_in_secrets()
            .remove(name)
            .or((name == "NOTICE_SECRET").then(|| NOTICE_SECRET.into()));
        Ok(known.or((name == ADMIN_KEY_SECRET).then(|| ADMIN_KEY.into())).map(SecretString::from))
    }
}

pub struct Stack {
    pub dynamo: Dynamo,
    pub clock: Arc<TestClock>,
    pub stripe: FakeStripe,
    pub kinde: FakeKinde,
    pub paddle: FakePaddle,
    pub app: Listener,
    pub metrics: Arc<RecordedMetrics>,
    client: Client,
    ports: Ports,
    instances: Vec<Services>,
    next_seed: AtomicU64,
    urls: [String; 4],
}

impl Deref for Stack {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Stack {
    /// In `catalog`, `{stripe}`, `{kinde}`, `{paddle}` and `{app}` stand for the stand-ins' URLs. The clock starts at [`START`].
    pub async fn start(catalog: &str) -> Stack {
        static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
            reqwest::Client::builder()
                .pool_max_idle_per_host(0)
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .expect("it builds")
        });
        let clock = Arc::new(TestClock::new(time(START)));
        let StandIns { stripe, kinde, paddle } = StandIns::new(clock.clone());
        let (dynamo, metrics) =
            (Dynamo::in_memory(1).await.expect("the emulator starts"), Arc::new(RecordedMetrics::default()));
        let ports = Ports {
            store: dynamo.store(),
            doorbell: Arc::new(LocalQueue::new(1).0),
            transport: Arc::new(HttpTransport::default()),
            secrets: Arc::new(TestSecrets),
            clock: clock.clone(),
            metrics: metrics.clone(),
        };
        let instances: Vec<Services> = (0..INSTANCES as u64).map(|seed| Services::new(ports.clone(), seed)).collect();
        let routers: Arc<Vec<Router>> = Arc::new(
            instances.iter().map(|app| tallyhold_platform::finish_router(tallyhold::functions_router(app))).collect(),
        );
        let turn = Arc::new(AtomicUsize::new(0));
        let gateway =
            move |request: Request| routers[turn.fetch_add(1, Ordering::Relaxed) % INSTANCES].clone().oneshot(request);
        let serve = async |router| serve_on_loopback(router).await.expect("loopback is free");
        let client =
            Client { http: HTTP.clone(), url: serve(Router::new().fallback(gateway)).await, key: ADMIN_KEY.into() };
        let app = Listener::default();
        let urls = [
            serve(stripe.router()).await,
            serve(kinde.router()).await,
            serve(app.router()).await,
            serve(paddle.router()).await,
        ];
        let next_seed = AtomicU64::new(INSTANCES as u64);
        let stack =
            Stack { dynamo, clock, stripe, kinde, paddle, app, metrics, client, ports, instances, next_seed, urls };
        stack.set_catalog(catalog).await;
        stack
    }

    /// Every instance sees it at once.
    pub async fn set_catalog(&self, catalog: &str) {
        let text = catalog
            .replace("{stripe}", &self.urls[0])
            .replace("{kinde}", &self.urls[1])
            .replace("{app}", &self.urls[2])
            .replace("{paddle}", &self.urls[3]);
        for app in &self.instances {
            app.catalogs.put("tallyhold.toml", &text).await.expect("the catalog is sound");
        }
    }

    /// A cold instance, for calling use cases directly.
    pub fn instance(&self) -> Services {
        Services::new(self.ports.clone(), self.next_seed.fetch_add(1, Ordering::Relaxed))
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn advance(&self, millis: i64) {
        self.clock.set(self.now() + millis);
    }

    pub fn with_key(&self, key: &str) -> Client {
        Client { key: key.into(), ..self.client.clone() }
    }

    /// A Stripe or Paddle event, or Kinde's claims, as its provider would post it.
    pub fn signed(&self, event: &Value) -> Signed {
        match (event["object"].is_string(), event["event_type"].is_string()) {
            (true, _) => Signed::by_stripe(self.stripe.sign(event)),
            (_, true) => self.paddle.delivery(event),
            _ => Signed::by_kinde(self.kinde.sign(event)),
        }
    }

    pub async fn post_webhook(&self, Signed { provider, headers, body }: Signed) -> Answer {
        Answer::of(self.request("POST", &format!("/webhooks/{provider}")).headers(headers).body(body)).await
    }

    pub async fn deliver_stripe(&self, event: &Value) -> Answer {
        self.post_webhook(Signed::by_stripe(self.stripe.sign(event))).await
    }

    pub async fn deliver_kinde(&self, claims: &Value) -> Answer {
        self.post_webhook(Signed::by_kinde(self.kinde.sign(claims))).await
    }

    /// Delivers the event, applies all that is due, and returns the event's record.
    pub async fn receive(&self, event: &Value) -> Value {
        let stored = self.post_webhook(self.signed(event)).await;
        let path = format!("/v1/admin/events/{}", stored.is(200)["id"].as_str().expect("it has an id"));
        self.apply().await;
        self.get(&path).await.is(200)
    }

    /// Applies events until none is due.
    pub async fn apply(&self) {
        while self.instances[0].applier.apply_due(soon()).await.done > 0 {}
    }

    pub async fn sweep(&self) -> RunSummary {
        self.instances[1].sweeper.sweep(soon()).await.expect("the sweeper runs")
    }

    pub async fn outbox(&self) {
        assert_eq!(self.instances[2].outbox.work_off(soon()).await.failed, 0);
    }

    /// The data of every notice of that type so far.
    pub async fn notices(&self, kind: &str) -> Vec<Value> {
        self.outbox().await;
        self.app.notices(kind)
    }

    pub async fn stock_stripe(&self) {
        self.stripe.stock(&self.instances[0].catalogs.current().await.expect("it is stored"));
    }

    pub async fn report(&self) -> RunSummary {
        self.instances[2].meters.report(soon()).await.expect("the reporter runs")
    }

    pub async fn nightly(&self) -> RunSummary {
        self.instances[3].reconciler.reconcile(Pass::Start, soon()).await.expect("the reconciler runs")
    }

    /// The current evidence, newest period first.
    pub async fn reconcile(&self, account: &str) -> Value {
        self.post(&format!("/v1/admin/accounts/{account}/reconcile"), json!({})).await.is(200)["data"].take()
    }

    pub async fn account(&self, account: &str) -> Value {
        self.get(&format!("/v1/accounts/{account}")).await.is(200)
    }

    pub async fn reviews(&self) -> Vec<Value> {
        self.list("/v1/admin/reviews").await
    }

    /// The one open review, which must be of this kind and say this.
    pub async fn review(&self, kind: &str, says: &str) -> Value {
        let mut reviews = self.reviews().await;
        let fits = |it: &Value| it["kind"] == kind && it["detail"].as_str().is_some_and(|detail| detail.contains(says));
        assert!(reviews.len() == 1 && fits(&reviews[0]), "no lone {kind} {says:?} in {reviews:#?}");
        reviews.remove(0)
    }

    pub async fn assert_no_review(&self) {
        assert_eq!(self.reviews().await, [] as [Value; 0]);
    }

    pub async fn try_to_resolve(&self, review: &Value, request: Value) -> Answer {
        self.post(&format!("/v1/admin/reviews/{}/resolve", review["id"].as_str().expect("it has an id")), request).await
    }

    pub async fn resolve(&self, review: &Value, action: &str) {
        self.try_to_resolve(review, json!({"action": action})).await.is(200);
    }

    /// The doctor's line of this name.
    pub async fn check(&self, name: &str) -> Value {
        let checks = self.list("/v1/admin/doctor").await;
        checks.into_iter().find(|check| check["name"] == name).unwrap_or_else(|| panic!("doctor has no line {name}"))
    }

    pub fn items(&self) -> Vec<Value> {
        items_in(&self.dynamo)
    }
}

/// Every item in the table, in DynamoDB's JSON, by key.
pub fn items_in(dynamo: &Dynamo) -> Vec<Value> {
    let (mut items, mut request) = (Vec::<Value>::new(), json!({"TableName": tallyhold_sandbox::dynamo::TABLE}));
    loop {
        let mut page = dynamo.call("Scan", &request);
        items.extend(page["Items"].as_array().expect("a scan has items").iter().cloned());
        if page["LastEvaluatedKey"].is_null() {
            items.sort_by_key(|item| (item["pk"].to_string(), item["sk"].to_string()));
            return items;
        }
        request["ExclusiveStartKey"] = page["LastEvaluatedKey"].take();
    }
}
