//! Paddle, from its webhooks and its API.

mod packs;
mod recovery;
mod set_up;
mod subscriptions;

use serde_json::Value;
use tallyhold_sandbox::paddle::{Line, Subscription};

use crate::billing::case::{Case, t};

/// Webhooks only.
const CATALOG: &str = r#"
default_plan = "free"
features.tokens = { kind = "gated" }
plans.free = { limits = { tokens = 10 } }
plans.basic = { rank = 1, limits = { tokens = 100 }, paddle = ["pri_basic"] }
plans.pro = { rank = 2, limits = { tokens = 500 }, past_due_grace = "1d", paddle = ["pri_pro", "pro_legacy"] }
plans.team = { rank = 3, limits = { tokens = 1000 }, per_seat = ["tokens"], seat_prices = ["pri_seat"], paddle = ["pri_team"] }
addons.boost = { limits = { tokens = 7 }, paddle = ["pri_boost"] }
packs.small = { feature = "tokens", amount = 500, paddle = ["pri_small"] }
packs.large = { feature = "tokens", amount = 1000, paddle = ["pro_large"] }

[providers.paddle]
webhook_secrets = ["PADDLE_WEBHOOK_SECRET"]
api_url = "{paddle}"
"#;

fn with_key() -> String {
    format!("{CATALOG}api_key = \"PADDLE_API_KEY\"\n")
}

/// Names the account, and began at `t(0)`.
fn subscription(case: &Case, price: &str) -> Subscription {
    Subscription::new(&format!("sub_{}", case.customer), &case.customer, Some(&case.account), price, t(0))
}

fn change(case: &Case, subscription: &Subscription, seconds: i64) -> Value {
    case.stack.paddle.state().change(subscription, t(seconds))
}

/// Each unit costs 10,000.
fn sell(case: &Case, lines: &[(&str, i64)]) -> Value {
    let lines = Vec::from_iter(lines.iter().map(|(price, quantity)| Line::once(price, *quantity)));
    case.stack.paddle.state().sell(&case.customer, Some(&case.account), &lines, t(0))
}

fn edited(mut event: Value, pointer: &str, value: Value) -> Value {
    *event["data"].pointer_mut(pointer).unwrap() = value;
    event
}
