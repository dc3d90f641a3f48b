//! What customers do at the providers, and how badly the news travels.

use serde_json::{Value, json};
use tallyhold_rules::time::{DAY, MINUTE, SECOND, Span};
use tallyhold_sandbox::stripe::{Price, Subscription, pack_session};

use super::Violation;
use super::model::{ON_KINDE, ON_STRIPE, PRICED, Pack};
use super::price_list::SPEND_CAP;
use super::world::{Function, World};

const PLANS: [&str; 2] = ["basic", "team"];

pub async fn subscribe(world: &World) -> Result<(), Violation> {
    let start = world.schedule.anchor;
    for (plan, tokens) in [("basic", 500), ("team", 900)] {
        world
            .kinde
            .state()
            .plans
            .insert(plan.into(), [("tokens".into(), Some(tokens)), ("clicks".into(), None)].into());
    }
    ["tokens", "clicks"].iter().for_each(|meter| world.stripe.add_meter(meter));
    let trial_end = world.chance(0.2).then(|| start + 7 * DAY);
    let subscription = Subscription {
        interval: "week",
        status: if trial_end.is_some() { "trialing" } else { "active" },
        trial_end,
        anchor: trial_end.unwrap_or(start),
        has_old_shape: world.chance(0.5),
        ..Subscription::new("sub_1", "cus_1", Some(ON_STRIPE), "basic", start).with_meters(["tokens", "clicks"])
    };
    let created = world.stripe.change(&subscription, start);
    {
        let mut model = world.model.borrow_mut();
        (model.subscription, model.stripe_plan) = (Some(subscription), "basic");
        (model.stripe_limit, model.trial_end) = (500, trial_end);
    }
    deliver(world, &agree_at_kinde(world, "basic")).await?;
    send_off(world, created).await?;
    let daily = Subscription { interval: "day", ..Subscription::new("sub_2", "cus_2", Some(PRICED), "paced", start) };
    deliver(world, &world.stripe.change(&daily.with_meters(["tokens", "clicks"]), start)).await?;
    world.request("PATCH", &format!("/v1/accounts/{PRICED}"), json!({"spend_cap": {"tokens": SPEND_CAP}})).await?;
    world.invoke(Function::Apply).await;
    Ok(())
}

pub async fn act(world: &World) -> Result<(), Violation> {
    for _ in 0..world.pick(0..5) {
        world.sleep(world.pick(SECOND..2 * SECOND)).await;
        end_trial(world).await?;
        let event = match world.pick(0..12) {
            0..=3 => change_subscription(world),
            4 | 5 => change_at_kinde(world),
            6 => Some(buy_pack(world)),
            7 => Some(buy_short_pack(world)),
            8 => dispute_pack(world),
            9 => {
                write_to_stripes_meter(world);
                None
            }
            _ => refund_pack(world),
        };
        if let Some(event) = event {
            send_off(world, event).await?;
        }
    }
    world.invoke(Function::Apply).await;
    Ok(())
}

/// Every event that is still on its way arrives.
pub async fn finish(world: &World) -> Result<(), Violation> {
    // Kinde cannot show a period that it has left, so only a write in the last one can be found.
    let running = world.kinde.state().agreements.iter().find(|it| it.ended_at.is_none()).map(|it| it.id.clone());
    let has_time = world.schedule.span_at(world.now()).end - world.now() > DAY;
    if let Some(agreement) = running.filter(|id| has_time && world.kinde.meter_total(id, "clicks", world.now()) > 0) {
        world.kinde.write_meter(&agreement, "clicks", world.pick(1..2_000));
    }
    deliver_late(world, 1.0).await
}

/// Only where Tallyhold has written: what a meter held before that is kept as its baseline.
fn write_to_stripes_meter(world: &World) {
    // Stripe's totals are by whole minutes, so one in the minute of a cancellation could not be seen.
    let so_far = Span { end: world.now() - 2 * MINUTE, ..world.schedule.span_at(world.now()) };
    if world.model.borrow().subscription.is_some() && world.stripe.meter_total("clicks", "cus_1", so_far) > 0 {
        world.stripe.write_meter("clicks", "cus_1", world.pick(1..50), so_far.end);
    }
}

pub async fn end_trial(world: &World) -> Result<(), Violation> {
    let is_over = |it: &&mut Subscription| it.status == "trialing" && it.anchor <= world.now();
    let event = world.model.borrow_mut().subscription.as_mut().filter(is_over).map(|subscription| {
        subscription.status = "active";
        world.stripe.change(subscription, subscription.anchor)
    });
    if let Some(event) = event { send_off(world, event).await } else { Ok(()) }
}

/// One provider answers nothing for a while.
pub async fn outage(world: &World) -> Result<(), Violation> {
    let provider = world.pick(0..3);
    let set_down = |is_down| match provider {
        0 => world.stripe.state().faults.is_down = is_down,
        1 => world.kinde.state().faults.is_down = is_down,
        _ => world.paddle.state().faults.is_down = is_down,
    };
    set_down(true);
    world.sleep(world.pick(SECOND..3 * MINUTE)).await;
    set_down(false);
    Ok(())
}

/// An event may come at once, again much later, only much later, or never.
pub async fn send_off(world: &World, event: Value) -> Result<(), Violation> {
    if world.chance(0.5) {
        world.model.borrow_mut().undelivered.push(event.clone());
    }
    if world.chance(0.7) { deliver(world, &event).await } else { Ok(()) }
}

pub async fn deliver_late(world: &World, share: f64) -> Result<(), Violation> {
    let waiting = std::mem::take(&mut world.model.borrow_mut().undelivered);
    let (now, later): (Vec<Value>, Vec<Value>) = waiting.into_iter().rev().partition(|_| world.chance(share));
    world.model.borrow_mut().undelivered.extend(later);
    futures::future::try_join_all(now.iter().map(|event| deliver(world, event))).await.map(drop)
}

async fn deliver(world: &World, event: &Value) -> Result<(), Violation> {
    let answer = match event["object"] == "event" {
        true => world.resend("POST", "/webhooks/stripe", || world.stripe.sign(event)).await?,
        false if event["event_type"].is_string() => {
            world.resend("POST", "/webhooks/paddle", || world.paddle.sign(event)).await?
        }
        false => world.resend("POST", "/webhooks/kinde", || (world.kinde.sign(event), String::new())).await?,
    };
    if answer.0 == 200 { Ok(()) } else { Err(format!("a delivery answered {} {}", answer.0, answer.1)) }
}

fn change_subscription(world: &World) -> Option<Value> {
    let (mut model, now) = (world.model.borrow_mut(), world.now().floor(SECOND));
    let (subscription, plan) = (model.subscription.take()?, world.one_of(&PLANS));
    let status = match subscription.status {
        _ if world.chance(0.03) => "canceled",
        "trialing" => "trialing",
        _ => world.one_of(&["active", "active", "past_due"]),
    };
    let (mut subscription, seats, boosts) =
        (subscription.with_status(status).with_price(plan), world.pick(1..4), world.pick(0..3));
    subscription.prices[0].quantity = Some(seats);
    subscription.prices.retain(|price| price.id != "boost");
    subscription.prices.extend((boosts > 0).then(|| Price::licensed("boost", boosts)));
    let event = world.stripe.change(&subscription, now);
    match status {
        "past_due" => model.past_due_since = model.past_due_since.or(Some(now)),
        "canceled" => {
            (model.stripe_plan, model.past_due_since, model.stripe_limit) = ("free", None, 1_500);
            model.cancelled_at.insert(ON_STRIPE, now);
        }
        _ => {
            let limit = if plan == "team" { 300 * seats } else { 500 } + 70 * boosts;
            (model.stripe_plan, model.past_due_since, model.stripe_limit) = (plan, None, limit);
        }
    }
    model.subscription = (status != "canceled").then_some(subscription);
    Some(event)
}

fn change_at_kinde(world: &World) -> Option<Value> {
    if world.model.borrow().cancelled_at.contains_key(ON_KINDE) {
        return None;
    }
    if world.chance(0.94) {
        return Some(agree_at_kinde(world, world.one_of(&PLANS)));
    }
    world.kinde.cancel("customer_1");
    let mut model = world.model.borrow_mut();
    model.kinde_plan = "free";
    model.cancelled_at.insert(ON_KINDE, world.now());
    let event = world.kinde.event("agreement_cancelled", "customer_1", ON_KINDE, json!({}), world.now());
    // Kinde's API does not say when an agreement ended, so only the event can.
    model.undelivered.push(event.clone());
    Some(event)
}

fn agree_at_kinde(world: &World, plan: &'static str) -> Value {
    world.kinde.agree("customer_1", plan, world.schedule);
    world.model.borrow_mut().kinde_plan = plan;
    world.kinde.event("plan_changed", "customer_1", ON_KINDE, json!({"plan": {"key": plan}}), world.now())
}

fn buy_pack(world: &World) -> Value {
    let mut model = world.model.borrow_mut();
    let id = format!("cs_{}", model.fresh_key());
    let session = world.stripe.with_lines(pack_session(&id, ON_STRIPE, "small"), &[]);
    model.packs.push(Pack { session: id, percent_refunded: 0, dispute: None });
    // The same purchase under a second event id, which only the back-fill brings.
    world.stripe.event("checkout.session.async_payment_succeeded", session.clone(), world.now());
    world.stripe.event("checkout.session.completed", session, world.now())
}

/// It is known by its price alone, and lasts two days.
fn buy_short_pack(world: &World) -> Value {
    let (mut model, quantity, now) = (world.model.borrow_mut(), world.pick(1..4), world.now().floor(SECOND));
    let id = format!("cs_{}", model.fresh_key());
    let mut session = world.stripe.with_lines(pack_session(&id, PRICED, ""), &[("price_short", quantity)]);
    session["metadata"] = json!({"tallyhold_account": PRICED});
    model.lots.insert(id, (20 * quantity, Some(now + 2 * DAY)));
    world.stripe.event("checkout.session.completed", session, now)
}

fn any_pack<'a>(world: &World, packs: &'a mut [Pack]) -> Option<&'a mut Pack> {
    packs.get_mut(world.pick(0..packs.len().max(1) as i64) as usize)
}

fn refund_pack(world: &World) -> Option<Value> {
    let mut model = world.model.borrow_mut();
    let Pack { session, percent_refunded: percent, .. } = any_pack(world, &mut model.packs)?;
    *percent = (*percent + world.pick(1..70)).min(100);
    let charge =
        json!({"payment_intent": format!("pi_{session}"), "amount": 10_000, "amount_refunded": *percent * 100});
    Some(world.stripe.event("charge.refunded", charge, world.now()))
}

fn dispute_pack(world: &World) -> Option<Value> {
    let mut model = world.model.borrow_mut();
    let Pack { session, dispute, .. } = any_pack(world, &mut model.packs)?;
    *dispute = Some(match dispute {
        None => "needs_response",
        Some("needs_response") => world.one_of(&["won", "lost"]),
        Some(_) => return None,
    });
    let object = json!({"id": format!("dp_{session}"), "payment_intent": format!("pi_{session}"), "amount": 10_000, "status": dispute});
    Some(world.stripe.event("charge.dispute.updated", object, world.now()))
}
