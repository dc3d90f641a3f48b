//! Many callers on one account.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tokio::time::Instant;

use super::rig::{Caller, Rig, Timings};
use super::textbook;

const REQUESTS: u64 = 3_000;

/// Hands out request numbers until there are none left.
fn turns(next: &Cell<u64>, step: u64) -> impl Iterator<Item = u64> {
    std::iter::from_fn(move || (next.get() < REQUESTS).then(|| next.replace(next.get() + step)))
}

fn report(name: &str, rig: &Rig, timings: &Timings, started: Instant) -> f64 {
    let (stats, rate) = (rig.dynamo.take_stats(), timings.succeeded() as f64 / started.elapsed().as_secs_f64());
    let each = |total: f64| total / timings.succeeded() as f64;
    println!(
        "  {name:<34} {rate:>4.0}/s  failed {:>4}  p50 {:>7?}  p99 {:>7?}  each: {:.1} write units, {:.1} read units, {:.1} calls",
        timings.failed,
        timings.at(0.5),
        timings.at(0.99),
        each(stats.write_units),
        each(stats.read_units),
        each(stats.total_calls() as f64),
    );
    rate
}

async fn by_the_book(callers: u64) -> f64 {
    let (rig, timings, next, started) = (Rig::new().await, RefCell::new(Timings::new()), Cell::new(0), Instant::now());
    let caller = async |seed| {
        let (store, mut random) = (rig.dynamo.store(), fastrand::Rng::with_seed(seed));
        for turn in turns(&next, 1) {
            let (began, has_succeeded) =
                (Instant::now(), textbook::write(&store, &format!("job{turn}"), &mut random).await);
            timings.borrow_mut().add(began, has_succeeded);
        }
    };
    join_all((0..callers).map(caller)).await;
    report(&format!("textbook, {callers} callers"), &rig, &timings.borrow(), started)
}

async fn crowd(callers: &[Caller], settles: bool) -> Timings {
    let (timings, next) = (RefCell::new(Timings::new()), Cell::new(0));
    let work = async |caller: &Caller| {
        for turn in turns(&next, 1 + u64::from(settles)) {
            let key = format!("job{turn}");
            let (began, status) = (Instant::now(), caller.reserve("busy", &key).await);
            timings.borrow_mut().add(began, status == 201);
            if settles {
                let (began, status) = (Instant::now(), caller.settle("busy", &key).await);
                timings.borrow_mut().add(began, status == 200);
            }
        }
    };
    join_all(callers.iter().map(work)).await;
    timings.into_inner()
}

async fn tallyhold(count: u64, settles: bool, textbook_rate: f64) {
    let rig = Rig::new().await;
    let callers = rig.callers(count).await;
    let (started, timings) = (Instant::now(), crowd(&callers, settles).await);
    let rate = report(
        &format!("tallyhold, {count} callers{}", if settles { ", settles" } else { "" }),
        &rig,
        &timings,
        started,
    );
    let tokens = callers[0].call("GET", "accounts/busy", Value::Null).await.1["features"]["tokens"].take();
    let expected = 10 * timings.succeeded() / (1 + u64::from(settles));
    let is_exact = tokens[if settles { "used" } else { "held" }] == expected;
    println!(
        "    {:.1} times the textbook rate; the balance is {}",
        rate / textbook_rate,
        if is_exact { "exact" } else { "WRONG" }
    );
}

/// Requests that come at a set rate, whatever became of the earlier ones.
async fn arrivals(per_second: u64) {
    let (rig, timings) = (Rig::new().await, RefCell::new(Timings::new()));
    let (callers, started) = (rig.callers(200).await, Instant::now());
    let arrive = async |number: u64| {
        let second = fastrand::Rng::with_seed(number).f64() * (REQUESTS / per_second) as f64;
        tokio::time::sleep(Duration::from_secs_f64(second)).await;
        let caller = &callers[number as usize % callers.len()];
        let (began, status) = (Instant::now(), caller.reserve("busy", &format!("job{number}")).await);
        timings.borrow_mut().add(began, status == 201);
    };
    join_all((0..REQUESTS).map(arrive)).await;
    report(&format!("tallyhold, {per_second} arrivals a second"), &rig, &timings.borrow(), started);
}

async fn neighbours() {
    let rig = Rig::new().await;
    let callers = rig.callers(51).await;
    let visit = async |round: &str| {
        let mut timings = Timings::new();
        for number in 0..100 {
            let (began, status) = (
                Instant::now(),
                callers[50].reserve(&format!("quiet{}", number % 10), &format!("{round}{number}")).await,
            );
            timings.add(began, status == 201);
        }
        timings.at(0.5)
    };
    let quiet = visit("before").await;
    let (beside, _) = futures::join!(visit("during"), crowd(&callers[..50], false));
    println!("  a neighbour's median: {quiet:?} alone, {beside:?} beside the busy account");
}

pub async fn compare() {
    let rate = by_the_book(50).await;
    tallyhold(50, false, rate).await;
    tallyhold(50, true, rate).await;
    tallyhold(200, false, by_the_book(200).await).await;
    for per_second in [10, 50, 200] {
        arrivals(per_second).await;
    }
    neighbours().await;
}
