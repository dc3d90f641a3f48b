//! The instances, the providers and the faults of one run.

use std::cell::{Cell, RefCell};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tallyhold_platform::sqs::SqsBatch;
use tallyhold_platform::{Ports, Services};
use tallyhold_rules::Time;
use tallyhold_rules::cycle::{Schedule, Step};
use tallyhold_runtime::{Clock, Deadline};
use tallyhold_sandbox::dynamo::{Dynamo, Faults};
use tallyhold_sandbox::kinde::FakeKinde;
use tallyhold_sandbox::paddle::FakePaddle;
use tallyhold_sandbox::stripe::FakeStripe;
use tallyhold_sandbox::{
    InProcessTransport, Listener, LocalQueue, QueueFaults, RecordedMetrics, StandIns, VirtualClock,
};
use tokio::sync::mpsc::UnboundedReceiver;

use super::model::Model;
use super::price_list::{COMMON, PLANS};
use super::writers::{WatchedTransport, Writers};
use super::{Run, Violation};
use crate::instance::Instance;
use crate::stack::{TestSecrets, time};

const INSTANCES: usize = 5;
const MAX_SKEW_MS: i64 = 2_000;
const MAX_RESENDS: usize = 200;
const LATE_TRY_MS: i64 = 30_000;

const CATALOG: &str = r#"
default_plan = "free"
features = { tokens = { kind = "gated", alerts = [20, 50] }, clicks = { kind = "counted" }, projects = { kind = "gauge" } }
packs.small = { feature = "tokens", amount = 1000, paddle = ["pri_small", "pro_small"] }
packs.short = { feature = "tokens", amount = 20, expires_after = "2d", stripe = ["price_short"] }
packs.refill = { feature = "tokens", amount = 1000, stripe = ["price_refill"] }
endpoints.app = { url = "http://127.0.0.1/app", secrets = ["NOTICE_SECRET"] }
plans.prepaid = {}
addons.boost = { limits = { tokens = 70 }, stripe = ["boost"], paddle = ["pri_boost"] }
plans.free = { limits = { tokens = 1500 }, member_limits = { tokens = 600 } }
plans.basic = { rank = 1, limits = { tokens = 500 }, overage = { tokens = 700 }, stripe = ["basic"], kinde = ["basic"], paddle = ["pri_basic"] }
plans.team = { rank = 2, limits = { tokens = 300 }, per_seat = ["tokens"], overage = { tokens = 900 }, past_due_grace = "1d", stripe = ["team"], kinde = ["team"], paddle = ["pri_team"] }

[providers.stripe]
webhook_secrets = ["STRIPE_WEBHOOK_SECRET"]
api_key = "STRIPE_API_KEY"
api_url = "http://127.0.0.1/stripe"
meters = { clicks = { name = "clicks" }, tokens = { name = "tokens", bill = "overage" } }
late_usage = "{late}"

[providers.paddle]
webhook_secrets = ["PADDLE_WEBHOOK_SECRET"]
api_key = "PADDLE_API_KEY"
api_url = "http://127.0.0.1/paddle"
unbilled_overage = true

[providers.kinde]
url = "http://127.0.0.1/kinde"
client_id = "stand-in"
client_secret = "KINDE_CLIENT_SECRET"
limits = { tokens = "tokens" }
meters = { clicks = { name = "clicks" }, tokens = { name = "tokens" } }
late_usage = "{late}"
"#;

#[derive(Clone, Copy, Debug)]
pub enum Function {
    Apply,
    Outbox,
    Sweeper,
    Reporter,
    Nightly,
    Resume,
}

pub struct World {
    pub model: RefCell<Model>,
    pub stripe: FakeStripe,
    pub kinde: FakeKinde,
    pub paddle: FakePaddle,
    pub app: Listener,
    pub dynamo: Dynamo,
    pub metrics: Arc<RecordedMetrics>,
    pub writers: Arc<Writers>,
    /// Stripe and Kinde bill weekly from the start.
    pub schedule: Schedule,
    clock: VirtualClock,
    queue: Arc<LocalQueue>,
    messages: RefCell<UnboundedReceiver<String>>,
    outgoing: RefCell<UnboundedReceiver<String>>,
    instances: Vec<Instance>,
    random: RefCell<fastrand::Rng>,
    /// The instance that gets nearly every request, so that it learns to guess.
    favourite: Cell<Option<usize>>,
    kill_chance: Cell<f64>,
    operations: Cell<u64>,
    trace: RefCell<DefaultHasher>,
}

impl World {
    pub async fn new(seed: u64) -> World {
        let mut random = fastrand::Rng::with_seed(seed);
        // Near a month's end, so that the account with calendar cycles gets a new one too.
        let start = time("2027-01-24T00:00:00Z") + random.i64(0..86_400) * 1_000;
        let clock = VirtualClock::starting_at(start);
        let (stand_ins, app) = (StandIns::new(Arc::new(clock)), Listener::default());
        let providers = stand_ins.router("").nest_service("/app", app.router());
        let StandIns { stripe, kinde, paddle } = stand_ins;
        let dynamo = Dynamo::in_memory(seed).await.expect("the emulator starts");
        let ((queue, messages), metrics) = (LocalQueue::new(seed), Arc::new(RecordedMetrics::default()));
        let (queue, writers) = (Arc::new(queue), Arc::new(Writers::default()));
        let instance = |_| {
            let ports = Ports {
                store: dynamo.store(),
                doorbell: queue.clone(),
                transport: Arc::new(WatchedTransport(
                    InProcessTransport {
                        router: providers.clone(),
                        latency: Duration::from_millis(random.u64(20..400)),
                    },
                    writers.clone(),
                )),
                secrets: Arc::new(TestSecrets),
                clock: Arc::new(clock.skewed(random.i64(-MAX_SKEW_MS..=MAX_SKEW_MS))),
                metrics: metrics.clone(),
            };
            Instance::new(Services::new(ports, random.u64(..)))
        };
        let instances: Vec<Instance> = (0..INSTANCES).map(instance).collect();
        let catalog = CATALOG.replace("{late}", if random.bool() { "review" } else { "carry_forward" })
            + &PLANS.replace("{common}", COMMON);
        instances[0].app.catalogs.put("simulation", &catalog).await.expect("the catalog is sound");
        stripe.stock(&instances[0].app.catalogs.current().await.expect("it is stored"));
        let outgoing = RefCell::new(queue.outbox_messages());
        let schedule = Schedule { anchor: start, step: Step::Days(7), day: None };
        let (model, favourite, kill_chance, operations, trace) = Default::default();
        let (messages, random) = (RefCell::new(messages), RefCell::new(random));
        World {
            model,
            stripe,
            kinde,
            paddle,
            app,
            outgoing,
            dynamo,
            metrics,
            writers,
            schedule,
            clock,
            queue,
            messages,
            instances,
            random,
            favourite,
            kill_chance,
            operations,
            trace,
        }
    }

    /// Each run gets its own mix, and some faults not at all, so that one kind does not always mask another.
    pub fn start_faults(&self) {
        let share = |most: f64| if self.chance(0.7) { most * self.random.borrow_mut().f64() } else { 0.0 };
        self.dynamo.set_faults(Faults {
            table_writes: None,
            conflict: share(0.05),
            throttle: share(0.03),
            fail: share(0.04),
            lose: share(0.08),
            stall: share(0.004),
            tear: share(0.3),
            // Long enough for several reads in turn.
            tear_ms: 60.0,
            stale_index: share(0.3),
            empty_page: share(0.1),
            ..Faults::modelled()
        });
        self.queue.set_faults(QueueFaults {
            refuse: share(0.1),
            lose: share(0.3),
            repeat: share(0.3),
            max_delay_ms: 3_000,
        });
        self.kill_chance.set(share(0.2));
        let (mut stripe, mut kinde, mut paddle) = (self.stripe.state(), self.kinde.state(), self.paddle.state());
        for faults in [&mut stripe.faults, &mut kinde.faults, &mut paddle.faults] {
            (faults.fail, faults.rate_limit, faults.lose) = (share(0.08), share(0.04), share(0.2));
            faults.random = self.random.borrow_mut().fork();
        }
        (stripe.faults.silent_drop, stripe.faults.lag_ms) = (share(0.1), share(600_000.0) as i64);
        kinde.faults.lag_ms = share(90_000.0) as i64;
    }

    pub fn stop_faults(&self) {
        self.dynamo.set_faults(Faults::default());
        self.queue.set_faults(QueueFaults::default());
        self.kill_chance.set(0.0);
        self.app.heard().fails_with = None;
        (self.stripe.state().faults, self.kinde.state().faults, self.paddle.state().faults) = Default::default();
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub async fn sleep(&self, ms: i64) {
        tokio::time::sleep(Duration::from_millis(ms.max(0) as u64)).await;
    }

    pub fn pick(&self, range: Range<i64>) -> i64 {
        self.random.borrow_mut().i64(range)
    }

    pub fn one_of<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.pick(0..choices.len() as i64) as usize].clone()
    }

    pub fn chance(&self, share: f64) -> bool {
        self.random.borrow_mut().f64() < share
    }

    pub fn run(&self, meters_compared: u64) -> Run {
        Run { operations: self.operations.get(), trace: self.trace.borrow().finish(), meters_compared }
    }

    pub fn choose_favourite(&self) {
        self.favourite.set(self.chance(0.35).then(|| self.pick(0..INSTANCES as i64) as usize));
    }

    pub fn instance(&self) -> &Instance {
        let favourite = self.favourite.get().filter(|_| self.chance(0.96));
        &self.instances[favourite.unwrap_or_else(|| self.pick(0..INSTANCES as i64) as usize)]
    }

    /// Runs a handler, which may be killed at any await, or frozen there for some seconds.
    async fn at_risk<T>(&self, usual_ms: i64, handler: impl Future<Output = T>) -> Option<T> {
        self.operations.set(self.operations.get() + 1);
        let mut handler = Box::pin(handler);
        if self.chance(self.kill_chance.get()) {
            let moment = Duration::from_millis(self.pick(0..usual_ms) as u64);
            if let Ok(answer) = tokio::time::timeout(moment, &mut handler).await {
                return Some(answer);
            }
            if self.chance(0.7) {
                return None;
            }
            self.sleep(self.pick(500..3_500)).await;
        }
        Some(handler.await)
    }

    /// Sends the same request until it gets an answer that is final.
    pub async fn request(&self, method: &str, path: &str, body: Value) -> Result<(u16, Value), Violation> {
        self.resend(method, path, || (body.to_string(), String::new())).await
    }

    pub async fn resend(
        &self,
        method: &str,
        path: &str,
        message: impl Fn() -> (String, String),
    ) -> Result<(u16, Value), Violation> {
        for attempt in 0..MAX_RESENDS {
            let (body, signature) = message();
            match self.at_risk(150, self.instance().send(method, path, &signature, body)).await {
                Some((500, problem)) => return Err(format!("{method} {path} answered {problem}")),
                Some((402 | 429, _)) if self.has_a_late_try(path) => self.sleep(LATE_TRY_MS).await,
                Some((status, answer)) if status != 503 => {
                    (self.now().millis(), status, answer.to_string()).hash(&mut *self.trace.borrow_mut());
                    return Ok((status, answer));
                }
                _ => self.sleep(self.pick(0..20 << attempt.min(10))).await,
            }
        }
        Err(format!("{method} {path} never got an answer"))
    }

    /// A refusal writes nothing, so it cannot stop an unanswered try that is still on its way to the waiting line.
    /// It is final only once that try has landed or lapsed.
    fn has_a_late_try(&self, path: &str) -> bool {
        let name = path.replace("projects/", "projects#");
        name.split('/').nth(5).is_some_and(|key| self.dynamo.take_stalled_put(&format!(":{key}\"")))
    }

    pub async fn get(&self, path: &str) -> Result<Value, Violation> {
        match self.request("GET", path, Value::Null).await? {
            (200, answer) => Ok(answer),
            (status, problem) => Err(format!("GET {path} answered {status} {problem}")),
        }
    }

    /// Invokes a function through its own handler. After a sweep or a delivery, `Apply` takes what is queued.
    pub async fn invoke(&self, function: Function) {
        let (app, deadline) = (self.instance().app.clone(), Deadline::after(Duration::from_secs(45)));
        let payload = json!({"pass": if matches!(function, Function::Resume) { "resume" } else { "start" }});
        match function {
            Function::Sweeper => {
                drop(self.at_risk(400, tallyhold_sweeper::handle(app.sweeper.clone(), payload, deadline)).await)
            }
            Function::Reporter => {
                drop(self.at_risk(1_500, tallyhold_reporter::handle(app.meters.clone(), payload, deadline)).await)
            }
            Function::Nightly | Function::Resume => {
                drop(self.at_risk(4_000, tallyhold_reconciler::handle(app.reconciler.clone(), payload, deadline)).await)
            }
            Function::Apply => {}
            Function::Outbox => {
                for _ in 0..8 {
                    self.send_queued().await;
                    self.sleep(800).await;
                }
            }
        }
        if matches!(function, Function::Sweeper | Function::Apply) {
            self.sleep(3_100).await;
            while self.apply_queued().await {}
        }
    }

    async fn send_queued(&self) {
        let bodies: Vec<String> = std::iter::from_fn(|| self.outgoing.borrow_mut().try_recv().ok()).collect();
        let send = |body| {
            let (outbox, deadline) = (self.instance().app.outbox.clone(), Deadline::after(Duration::from_secs(45)));
            self.at_risk(3_000, tallyhold_outbox::handle(outbox, SqsBatch::of(body), deadline))
        };
        futures::future::join_all(bodies.into_iter().map(send)).await;
    }

    async fn apply_queued(&self) -> bool {
        let bodies: Vec<String> = std::iter::from_fn(|| self.messages.borrow_mut().try_recv().ok()).collect();
        let applies = bodies.iter().map(|body| {
            let batch = SqsBatch::of(body.clone());
            self.at_risk(
                200,
                tallyhold_apply::handle(
                    self.instance().app.applier.clone(),
                    batch,
                    Deadline::after(Duration::from_secs(45)),
                ),
            )
        });
        !futures::future::join_all(applies).await.is_empty()
    }
}
