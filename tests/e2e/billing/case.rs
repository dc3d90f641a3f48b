//! The catalog of these tests, and one customer's events.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use tallyhold_platform::Services;
use tallyhold_rules::Time;
use tallyhold_rules::time::{HOUR, SECOND};
use tallyhold_sandbox::stripe::{Subscription, pack_session};
use tallyhold_tests::client::assert_has;
use tallyhold_tests::stack::{START, Stack, time};

/// Webhooks only: neither provider can be asked.
pub const CATALOG: &str = r#"
default_plan = "free"

[features]
tokens = { kind = "gated" }

[plans.free]
limits = { tokens = 10 }

[plans.basic]
rank = 1
limits = { tokens = 100 }
stripe = ["price_basic"]
kinde = ["basic"]

[plans.pro]
rank = 2
limits = { tokens = 500 }
stripe = ["price_pro", "pro_yearly", "prod_of_price_legacy"]
kinde = ["pro"]

[plans.max]
rank = 3
limits = { tokens = 1000 }
per_seat = ["tokens"]
stripe = ["price_max"]
kinde = ["max"]

[packs.small]
feature = "tokens"
amount = 500

[packs.large]
feature = "tokens"
amount = 1000

[providers.stripe]
webhook_secrets = ["STRIPE_WEBHOOK_SECRET"]
api_url = "{stripe}"

[providers.kinde]
url = "{kinde}"
"#;

pub fn with_credentials() -> String {
    let stripe = CATALOG.replace("api_url", "api_key = \"STRIPE_API_KEY\"\napi_url");
    format!("{stripe}client_id = \"stand-in\"\nclient_secret = \"KINDE_CLIENT_SECRET\"\n")
}

/// Events count their seconds from an hour before the clock's start.
pub fn t(seconds: i64) -> Time {
    time(START) - HOUR + seconds * SECOND
}

pub fn with(mut object: Value, fields: Value) -> Value {
    for (name, value) in fields.as_object().unwrap() {
        object[name] = value.clone();
    }
    object
}

/// The same change under another event id.
pub fn twin(event: &Value) -> Value {
    let field = if event["object"] == "event" { "id" } else { "event_id" };
    with(event.clone(), json!({field: format!("{}_twin", event[field].as_str().unwrap())}))
}

pub fn id_of(event: &Value) -> String {
    match event["id"].as_str() {
        Some(id) => format!("stripe:{id}"),
        None if event["event_type"].is_string() => format!("paddle:{}", event["event_id"].as_str().unwrap()),
        None => format!("kinde:{}", event["event_id"].as_str().unwrap()),
    }
}

pub async fn deliver(stack: &Stack, event: &Value) -> Value {
    stack.post_webhook(stack.signed(event)).await.is(200)
}

pub async fn apply(worker: &Services, event: &Value) {
    worker.applier.apply_event(&id_of(event).parse().unwrap()).await.unwrap();
}

pub async fn record(stack: &Stack, event: &Value) -> Value {
    stack.get(&format!("/v1/admin/events/{}", id_of(event))).await.is(200)
}

pub async fn replay(stack: &Stack, event: &Value) -> Value {
    stack.post(&format!("/v1/admin/events/{}/replay", id_of(event)), json!({})).await.is(200);
    stack.apply().await;
    record(stack, event).await
}

/// An account and a customer that no other case shares, so that many cases fit one stack.
pub struct Case<'a> {
    pub stack: &'a Stack,
    pub account: String,
    pub customer: String,
}

impl Case<'_> {
    pub fn new(stack: &Stack) -> Case<'_> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        Case { stack, account: format!("account{number}"), customer: format!("cus_{number}") }
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/v1/accounts/{}{rest}", self.account)
    }

    /// Names the account, and began at `t(0)`.
    pub fn subscription(&self, number: usize, plan: &str) -> Subscription {
        let id = format!("sub_{number}_{}", self.customer);
        Subscription::new(&id, &self.customer, Some(&self.account), &format!("price_{plan}"), t(0))
    }

    pub fn unnamed(&self, number: usize, plan: &str) -> Subscription {
        Subscription { account: None, ..self.subscription(number, plan) }
    }

    pub fn change(&self, subscription: &Subscription, seconds: i64) -> Value {
        self.stack.stripe.change(subscription, t(seconds))
    }

    /// Changes the subscription now, and applies the event.
    pub async fn change_now(&self, subscription: &Subscription) -> Value {
        self.stack.receive(&self.stack.stripe.change(subscription, self.stack.now())).await
    }

    pub fn event(&self, kind: &str, object: Value, seconds: i64) -> Value {
        self.stack.stripe.event(kind, object, t(seconds))
    }

    pub fn session(&self, pack: &str) -> Value {
        pack_session(&format!("cs_{pack}_{}", self.customer), &self.account, pack)
    }

    pub fn bought(&self, pack: &str, seconds: i64) -> Value {
        self.event("checkout.session.completed", self.session(pack), seconds)
    }

    /// The Checkout session that began a subscription and names the account.
    pub fn checked_out(&self, subscription: &Subscription, seconds: i64) -> Value {
        let fields = json!({"mode": "subscription", "customer": self.customer, "subscription": subscription.id,
            "payment_intent": null, "metadata": {"tallyhold_account": self.account}});
        self.event("checkout.session.completed", with(self.session("plan"), fields), seconds)
    }

    /// A charge, refund or dispute of the payment for `pack`.
    pub fn returned(&self, kind: &str, pack: &str, fields: Value, seconds: i64) -> Value {
        let object = json!({"id": "re_1", "payment_intent": self.session(pack)["payment_intent"], "amount": 10_000});
        self.event(kind, with(object, fields), seconds)
    }

    pub fn kinde(&self, kind: &str, data: Value, seconds: i64) -> Value {
        self.stack.kinde.event(kind, &self.customer, &self.account, data, t(seconds))
    }

    pub fn kinde_plan(&self, plan: &str, seconds: i64) -> Value {
        self.kinde("plan_changed", json!({"plan": {"key": plan}}), seconds)
    }

    pub async fn view(&self) -> Value {
        self.stack.account(&self.account).await
    }

    pub async fn tokens(&self) -> Value {
        self.view().await["features"]["tokens"].take()
    }

    pub async fn spend(&self, key: &str, amount: i64) {
        let body = json!({"feature": "tokens", "amount": amount});
        self.stack.put(&self.path(&format!("/spends/{key}")), body).await.is(201);
    }

    pub async fn sync(&self) -> Value {
        self.stack.post(&self.path("/sync"), json!({})).await.is(200)
    }
}

/// A name, the events, and what the account's view must have.
pub type Row = (&'static str, fn(&Case) -> Vec<Value>, Value);

fn orders(count: usize) -> Vec<Vec<usize>> {
    let Some(last) = count.checked_sub(1) else { return vec![Vec::new()] };
    let insert = |order: Vec<usize>| (0..count).map(move |at| [&order[..at], &[last], &order[at..]].concat());
    orders(last).into_iter().flat_map(insert).collect()
}

/// Each order ends with its first event again, under its own id and under another.
pub async fn in_every_order(catalog: &str, rows: &[Row]) {
    let stack = Stack::start(catalog).await;
    let worker = stack.instance();
    for (name, events, expected) in rows {
        for order in orders(events(&Case::new(&stack)).len()) {
            println!("{name}, in the order {order:?}");
            let case = Case::new(&stack);
            let events = events(&case);
            for event in order.iter().map(|index| &events[*index]) {
                assert_eq!(deliver(&stack, event).await["duplicate"], false);
                apply(&worker, event).await;
            }
            // A link wakes those that waited.
            for event in &events {
                apply(&worker, event).await;
            }
            assert_has(&case.view().await, expected.clone());
            let first = &events[order[0]];
            assert_eq!(deliver(&stack, first).await["duplicate"], true);
            deliver(&stack, &twin(first)).await;
            apply(&worker, &twin(first)).await;
            assert_has(&case.view().await, expected.clone());
        }
    }
    assert_all_finished(&stack).await;
}

pub async fn assert_all_finished(stack: &Stack) {
    for status in ["received", "processing", "waiting", "failed", "dead"] {
        assert_eq!(stack.list(&format!("/v1/admin/events?status={status}")).await, Vec::<Value>::new());
    }
}

pub fn plan(name: &str) -> Value {
    json!({"plan": name})
}

pub fn credits(amount: i64) -> Value {
    json!({"features": {"tokens": {"credits": amount}}})
}
