//! A seeded simulation: the real handlers as isolated instances, on virtual time, under faults, checked against
//! a separate model.

macro_rules! demand {
    ($actual:expr, $expected:expr, $($what:tt)+) => {
        let (actual, expected) = (&$actual, &$expected);
        if actual != expected {
            return Err(format!("{}: {actual:?}, and should be {expected:?}", format_args!($($what)+)));
        }
    };
}

mod actors;
mod checks;
mod model;
mod paddle;
mod price_list;
mod providers;
mod top_ups;
mod world;
mod writers;

use std::future::Future;
use std::pin::Pin;

use futures::future::try_join_all;
use tallyhold_rules::time::{DAY, HOUR, MINUTE, SECOND};
use world::{Function, World};

const ROUNDS: usize = 12;
const ACTORS_PER_ROUND: usize = 42;

/// What broke a promise.
type Violation = String;
type Task<'a> = Pin<Box<dyn Future<Output = Result<(), Violation>> + 'a>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    /// Requests and function invocations.
    pub operations: u64,
    /// A hash of every answer and its time.
    pub trace: u64,
    /// Of its four meters, those whose total could be compared with the ledger.
    pub meters_compared: u64,
}

/// A run that broke a promise.
#[derive(Debug)]
pub struct Failure {
    pub violation: Violation,
    /// Every item as the run left it.
    pub items: Vec<serde_json::Value>,
}

pub fn simulate(seed: u64) -> Result<Run, Failure> {
    crate::instance::on_virtual_time(async {
        let world = World::new(seed).await;
        run(&world).await.map_err(|violation| Failure { violation, items: crate::stack::items_in(&world.dynamo) })
    })
}

async fn run(world: &World) -> Result<Run, Violation> {
    providers::subscribe(world).await?;
    top_ups::begin(world).await?;
    world.start_faults();
    let mut last_night = world.now();
    for _ in 0..ROUNDS {
        let is_night = world.now() - last_night >= 2 * DAY;
        last_night = if is_night { world.now() } else { last_night };
        round(world, is_night).await?;
        world.sleep(gap(world)).await;
    }
    world.stop_faults();
    providers::finish(world).await?;
    settle_down(world).await?;
    if checks::waits_for_the_periods_end(world).await? {
        world.sleep(world.schedule.span_at(world.now()).end - world.now() + MINUTE).await;
        settle_down(world).await?;
    }
    world.instance().app.outbox.work_off(crate::stack::soon()).await;
    let meters_compared = checks::converged(world).await?;
    Ok(world.run(meters_compared))
}

async fn settle_down(world: &World) -> Result<(), Violation> {
    for _ in 0..4 {
        providers::end_trial(world).await?;
        for function in [Function::Sweeper, Function::Apply, Function::Reporter, Function::Nightly, Function::Outbox] {
            world.invoke(function).await;
        }
        checks::replay_dead_events(world).await?;
        world.sleep(65 * MINUTE).await;
    }
    Ok(())
}

async fn round(world: &World, is_night: bool) -> Result<(), Violation> {
    world.choose_favourite();
    // Before any back-fill, which would not look that far back again for its event.
    providers::end_trial(world).await?;
    // In half of the rounds everyone comes at once, which makes accounts busy.
    let spread_ms = if world.chance(0.5) { 60 } else { 40 * SECOND };
    let mut tasks: Vec<Task> =
        (0..ACTORS_PER_ROUND).map(|_| task_after(world, spread_ms, actors::any(world))).collect();
    tasks.push(task_after(world, spread_ms, Box::pin(providers::act(world))));
    tasks.push(task_after(world, spread_ms, Box::pin(paddle::act(world))));
    tasks.extend(world.chance(0.3).then(|| task_after(world, spread_ms, Box::pin(actors::change_plan(world)))));
    tasks.push(task_after(world, spread_ms, Box::pin(providers::deliver_late(world, 0.4))));
    tasks.extend(world.chance(0.1).then(|| task_after(world, spread_ms, Box::pin(providers::outage(world)))));
    tasks.push(task_after(world, spread_ms, Box::pin(top_ups::act(world))));
    tasks.push(task_after(world, spread_ms, Box::pin(top_ups::forward_invoices(world))));
    let nightly = if is_night { Function::Nightly } else { Function::Resume };
    for function in
        [Function::Sweeper, Function::Reporter, Function::Reporter, Function::Outbox, Function::Outbox, nightly]
    {
        let invoke = async move {
            world.invoke(function).await;
            Ok(())
        };
        tasks.push(task_after(world, spread_ms.max(600), Box::pin(invoke)));
    }
    try_join_all(tasks).await?;
    while world.dynamo.is_committing() {
        world.sleep(1).await;
    }
    checks::marks_cover_the_meters(world).await
}

fn task_after<'a>(world: &'a World, within_ms: i64, task: Task<'a>) -> Task<'a> {
    let wait = world.pick(0..within_ms);
    Box::pin(async move {
        world.sleep(wait).await;
        task.await
    })
}

/// Often ends just before an hour, a day or the providers' week does, so that the next round runs across that.
fn gap(world: &World) -> i64 {
    let (now, lead) = (world.now(), world.pick(0..45 * SECOND));
    let to_boundary = world.schedule.span_at(now).end - now - lead;
    match world.pick(0..7) {
        0 => world.pick(SECOND..2 * MINUTE),
        1 => world.pick(MINUTE..2 * HOUR),
        2 => now.floor(HOUR) + HOUR - now - lead / 10,
        3 => to_boundary % DAY,
        _ if (0..3 * DAY).contains(&to_boundary) => to_boundary,
        _ => world.pick(DAY..3 * DAY),
    }
}
