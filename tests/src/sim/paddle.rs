//! An account that pays through Paddle: its subscription's whole life, and packs with all that can go back on them.

use serde_json::{Value, json};
use tallyhold_rules::Time;
use tallyhold_rules::time::{DAY, SECOND};
use tallyhold_sandbox::paddle::{Line, Subscription};

use super::Violation;
use super::model::ON_PADDLE;
use super::providers::send_off;
use super::world::World;

const CUSTOMER: &str = "ctm_1";
/// Of one pack, which has 1,000 credits.
const PRICE: i64 = 10_000;

/// What is true at Paddle.
#[derive(Default)]
pub struct Truth {
    subscription: Option<Subscription>,
    past_due_since: Option<Time>,
    sales: Vec<Sale>,
}

/// Two lines, of one pack each.
struct Sale {
    transaction: Value,
    refunded: [i64; 2],
    pending: Option<(Value, [i64; 2])>,
    chargeback: Option<Value>,
}

pub async fn act(world: &World) -> Result<(), Violation> {
    for _ in 0..world.pick(1..4) {
        world.sleep(world.pick(1..SECOND)).await;
        let events = {
            let truth = &mut world.model.borrow_mut().paddle;
            let place = world.pick(0..truth.sales.len().max(1) as i64) as usize;
            match (world.pick(0..8), truth.sales.get_mut(place)) {
                (0..=3, _) => vec![change_subscription(world, truth)],
                (5 | 6, Some(sale)) => vec![refund(world, sale)],
                (7, Some(sale)) => charge_back(world, sale),
                _ => vec![buy(world, truth)],
            }
        };
        for event in events {
            send_off(world, event).await?;
        }
    }
    if world.chance(0.1) {
        // It may fail with Paddle, and a late event must not undo what it reads.
        world.request("POST", &format!("/v1/accounts/{ON_PADDLE}/sync"), json!({})).await?;
    }
    Ok(())
}

fn change_subscription(world: &World, truth: &mut Truth) -> Value {
    let now = world.now();
    let mut subscription = match truth.subscription.take().filter(|it| it.status != "canceled") {
        Some(old) if old.status == "paused" && world.chance(0.5) => {
            Subscription { anchor: now, ..old.with_status("active") }
        }
        Some(old) if old.status == "paused" => old.with_status("active"),
        Some(old) => old.with_status(world.one_of(&["active", "active", "past_due", "past_due", "paused", "canceled"])),
        None => {
            let new = Subscription::new(&format!("sub_{}", now.millis()), CUSTOMER, Some(ON_PADDLE), "", now);
            if world.chance(0.3) { Subscription { anchor: now + 30 * DAY, ..new.with_status("trialing") } } else { new }
        }
    };
    let weekly = |price, quantity| Line { interval: Some("week".into()), ..Line::once(price, quantity) };
    subscription.items = vec![weekly(world.one_of(&["pri_basic", "pri_team"]), world.pick(1..4))];
    subscription.items.extend(world.chance(0.5).then(|| weekly("pri_boost", world.pick(1..3))));
    truth.past_due_since = truth.past_due_since.or(Some(now)).filter(|_| subscription.status == "past_due");
    world.paddle.state().change(truth.subscription.insert(subscription), now)
}

fn buy(world: &World, truth: &mut Truth) -> Value {
    let lines = [Line::once("pri_small", 1), Line::once("pro_small", 1)];
    let event = world.paddle.state().sell(CUSTOMER, Some(ON_PADDLE), &lines, world.now());
    truth.sales.push(Sale { transaction: event["data"].clone(), refunded: [0; 2], pending: None, chargeback: None });
    event
}

fn refund(world: &World, sale: &mut Sale) -> Value {
    let mut paddle = world.paddle.state();
    match sale.pending.take() {
        Some((pending, _)) if world.chance(0.3) => paddle.decide(&pending, "rejected", world.now()),
        Some((pending, amounts)) => {
            sale.refunded = [0, 1].map(|line| sale.refunded[line] + amounts[line]);
            paddle.decide(&pending, "approved", world.now())
        }
        None => {
            let amounts = [world.pick(1..70) * 100, world.pick(0..3) * 2_000];
            let event = paddle.adjust(&sale.transaction, "refund", "pending_approval", &amounts, world.now());
            sale.pending = Some((event["data"].clone(), amounts));
            event
        }
    }
}

fn charge_back(world: &World, sale: &mut Sale) -> Vec<Value> {
    let (mut paddle, now) = (world.paddle.state(), world.now());
    let action = if sale.chargeback.is_some() { "chargeback_reverse" } else { "chargeback" };
    let event = paddle.adjust(&sale.transaction, action, "approved", &[PRICE; 2], now);
    let Some(reversed) = sale.chargeback.take() else {
        sale.chargeback = Some(event["data"].clone());
        return vec![event];
    };
    // Paddle may or may not tell of the original's new status.
    [event].into_iter().chain(world.chance(0.5).then(|| paddle.decide(&reversed, "reversed", now))).collect()
}

impl Truth {
    pub fn purchased_credits(&self) -> i64 {
        let kept = self.sales.iter().filter(|sale| sale.chargeback.is_none());
        kept.flat_map(|sale| sale.refunded).map(|refunded| (PRICE - refunded).max(0) / 10).sum()
    }

    /// Only `team` has seats, and a grace of a day.
    pub fn check_plan(&self, view: &Value, now: Time) -> Result<(), Violation> {
        let live = self.subscription.as_ref().filter(|it| !["paused", "canceled"].contains(&it.status.as_str()));
        let (plan, limit) = match live.map(|it| (&it.items[0], 70 * it.items.get(1).map_or(0, |boost| boost.quantity)))
        {
            Some((item, boost)) if item.name == "pri_basic" => ("basic", 500 + boost),
            Some((item, boost)) if self.past_due_since.is_none_or(|since| now < since + DAY) => {
                ("team", 300 * item.quantity + boost)
            }
            _ => ("free", 1_500),
        };
        demand!(
            json!([view["plan"], view["features"]["tokens"]["limit"], view["past_due_since"]]),
            json!([plan, limit, self.past_due_since.map(|since| since.to_string())]),
            "plan, limit and late payment at Paddle"
        );
        Ok(())
    }
}
