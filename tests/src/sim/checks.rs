//! The promises, checked through the API and at the providers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use tallyhold_rules::Time;
use tallyhold_rules::time::{DAY, Span};
use tallyhold_runtime::Metric;

use super::model::{ACCOUNTS, MEMBERS, ON_KINDE, ON_PADDLE, ON_STRIPE, PRICED, TOPPED_UP};
use super::world::World;
use super::{Violation, price_list, top_ups};

fn sum<'a>(entries: impl IntoIterator<Item = &'a Value>, field: &str) -> i64 {
    entries.into_iter().filter_map(|entry| entry[field].as_i64()).sum()
}

pub fn time(value: &Value) -> Time {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or_default()
}

async fn list(world: &World, path: &str) -> Result<Vec<Value>, Violation> {
    let page = world.get(&format!("{path}{}limit=1000", if path.contains('?') { '&' } else { '?' })).await?;
    demand!(page["next_cursor"], Value::Null, "{path} has a second page");
    Ok(page["data"].as_array().cloned().unwrap_or_default())
}

/// A person would do this on the alarm.
pub async fn replay_dead_events(world: &World) -> Result<(), Violation> {
    for event in list(world, "/v1/admin/events?status=dead").await? {
        world
            .request(
                "POST",
                &format!("/v1/admin/events/{}/replay", event["id"].as_str().unwrap_or_default()),
                json!({}),
            )
            .await?;
    }
    Ok(())
}

/// The reconciler would hide a lost mark, so that is looked for between rounds, in the table.
pub async fn marks_cover_the_meters(world: &World) -> Result<(), Violation> {
    let items = |pk: String| {
        let query = json!({"TableName": "tallyhold", "KeyConditionExpression": "pk = :pk", "ExpressionAttributeValues": {":pk": {"S": pk}}});
        let found = world.dynamo.call("Query", &query);
        let bodies = found["Items"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|item| serde_json::from_str::<Value>(item["body"]["S"].as_str()?).ok());
        bodies.collect::<Vec<_>>()
    };
    let (Some(account), now) =
        (items(format!("account#{ON_KINDE}")).into_iter().find(|it| it["gated"].is_object()), world.now())
    else {
        return Ok(());
    };
    let key = json!({"pk": {"S": format!("account#{ON_KINDE}")}, "sk": {"S": "account"}});
    let is_marked = world.dynamo.call("GetItem", &json!({"TableName": "tallyhold", "Key": key}))["Item"]["m_seq:tokens"]
        .is_object()
        || items(format!("marks#{ON_KINDE}#4")).iter().any(|it| it["mark"]["feature"] == "tokens");
    let is_running = |it: &Value| it["id"]["feature"] == "tokens" && it["id"]["start"] == account["cycle"]["start"];
    let periods: Vec<Value> = items(format!("meters#{ON_KINDE}")).into_iter().filter(is_running).collect();
    let billable = account["gated"]["tokens"]["tally"]["billable"].as_i64().unwrap_or(0);
    if let [period] = &periods[..]
        && !is_marked
        && period["closes_at"].as_i64() > Some(now.millis() + DAY)
        && period["last_error"].is_null()
        && period["doubt"].is_null()
        && period["carried_in"] == 0
    {
        demand!(period["sent"], json!(billable), "with no mark left, what Kinde was sent");
    }
    Ok(())
}

/// What an earlier Kinde agreement was sent too much cannot be taken off a total of 0. It is netted against later
/// usage, or reviewed when the period ends.
pub async fn waits_for_the_periods_end(world: &World) -> Result<bool, Violation> {
    let view = world.get(&format!("/v1/accounts/{ON_KINDE}")).await?;
    let agreement = world.kinde.state().agreements.last().map(|it| it.id.clone()).unwrap_or_default();
    let is_empty_though_used = |feature: &str| {
        view["features"][feature]["used"] != 0 && world.kinde.meter_total(&agreement, feature, world.now()) == 0
    };
    Ok(["tokens", "clicks"].into_iter().any(is_empty_though_used))
}

/// Returns how many meters were compared.
pub async fn converged(world: &World) -> Result<u64, Violation> {
    demand!(world.writers.have_overlapped.load(Ordering::Relaxed), false, "whether two writes to one meter overlapped");
    demand!(world.metrics.sum(Metric::CountersRebuilt), 0, "counters that the reconciler rebuilt");
    for event in list(world, "/v1/admin/events").await? {
        demand!(matches!(event["status"].as_str(), Some("applied" | "ignored")), true, "whether {event} is finished");
    }
    let (reviews, mut ledgers) = (list(world, "/v1/admin/reviews").await?, BTreeMap::new());
    let items = crate::stack::items_in(&world.dynamo);
    for account in ACCOUNTS {
        let ledger = whole_ledger(world, account, &items).await?;
        check_ledger(world, account, &ledger)?;
        check_view(world, account, &ledger).await?;
        ledgers.insert(account, ledger);
    }
    let refused = world.model.borrow().refused_holds.clone();
    for (account, key) in refused {
        demand!(
            ledgers[account].iter().any(|entry| entry["id"] == format!("hold:{key}")),
            false,
            "whether refused hold {key} ran"
        );
    }
    top_ups::check_notices(world, &ledgers)?;
    check_meters(world, &ledgers, &reviews)
}

async fn whole_ledger(world: &World, account: &str, items: &[Value]) -> Result<Vec<Value>, Violation> {
    let mut entries = BTreeMap::new();
    // No cycle is shorter than this step, except one that a late subscription cut short at the very start.
    let steps = (-32..)
        .step_by(if account == PRICED { 1 } else { 3 })
        .map(|days| world.schedule.anchor + days * DAY)
        .take_while(|at| *at < world.now() + 4 * DAY);
    let instants: BTreeSet<Time> =
        steps.chain([world.schedule.anchor - 1, world.schedule.anchor, world.now()]).collect();
    let mut seen = BTreeSet::new();
    for at in instants.into_iter().chain(recorded_cycles(items, account)) {
        let probe = world.get(&format!("/v1/accounts/{account}/ledger?cycle={at}&limit=1")).await?;
        if seen.insert(probe["data"][0]["id"].to_string()) {
            for entry in list(world, &format!("/v1/accounts/{account}/ledger?cycle={at}")).await? {
                let twin = entries.insert(entry["id"].to_string(), entry.clone());
                demand!(twin, None, "a second entry with the id of {entry}");
            }
        }
    }
    Ok(entries.into_values().collect())
}

/// The starts of the cycles that the table has entries in, however short.
fn recorded_cycles(items: &[Value], account: &str) -> Vec<Time> {
    let is_entry =
        |item: &&Value| item["pk"]["S"].as_str().is_some_and(|pk| pk.starts_with(&format!("ledger#{account}#")));
    let start = |item: &Value| item["sk"]["S"].as_str()?.split('#').next()?.parse().ok().map(Time::from_millis);
    Vec::from_iter(BTreeSet::from_iter(items.iter().filter(is_entry).filter_map(start)))
}

/// Promises 2 and 3: what was acknowledged is there once, and nothing else is.
fn check_ledger(world: &World, account: &'static str, ledger: &[Value]) -> Result<(), Violation> {
    let model = world.model.borrow();
    let mut missing: BTreeSet<_> =
        model.entries.keys().chain(model.grants.keys()).filter(|(owner, _)| *owner == account).collect();
    for entry in ledger.iter().filter(|entry| {
        !matches!(entry["kind"].as_str(), Some("plan" | "pack" | "take_back" | "expiry" | "rollover" | "gauge"))
    }) {
        let name = (account, entry["id"].as_str().unwrap_or_default().to_owned());
        let is_used_right =
            model.entries.get(&name).is_some_and(|allowed| allowed.iter().any(|used| entry["used"] == *used));
        let is_right = is_used_right || model.grants.get(&name).is_some_and(|amount| entry["credits"] == *amount);
        demand!(is_right, true, "whether {entry} of {account} is one of {:?}", model.entries.get(&name));
        missing.remove(&name);
    }
    demand!(missing, BTreeSet::new(), "acknowledged entries that are missing");
    let purchased =
        sum(ledger.iter().filter(|entry| entry["kind"] == "pack" || entry["kind"] == "take_back"), "credits");
    if account != PRICED && account != TOPPED_UP {
        let expected = match account {
            ON_STRIPE => model.purchased_credits(),
            ON_PADDLE => model.paddle.purchased_credits(),
            _ => 0,
        };
        demand!(purchased, expected, "purchased credits of {account}");
    }
    Ok(())
}

fn check_plan(world: &World, account: &str, view: &Value, ledger: &[Value]) -> Result<(), Violation> {
    let model = world.model.borrow();
    let (plan, past_due_since) = match account {
        ON_STRIPE => (model.stripe_plan_at(world.now()), model.past_due_since),
        ON_KINDE => (model.kinde_plan, None),
        ON_PADDLE => return model.paddle.check_plan(view, world.now()),
        PRICED => {
            let in_order = in_commit_order(world, account, ledger);
            return price_list::check(&model, &in_order, view, world.schedule.anchor, world.now());
        }
        TOPPED_UP => {
            drop(model);
            return top_ups::check_charges(world, ledger, view);
        }
        _ => ("free", None),
    };
    demand!(
        json!([view["plan"], view["payment"] == "past_due", view["past_due_since"]]),
        json!([plan, past_due_since.is_some(), past_due_since.map(|since| since.to_string())]),
        "plan and late payment of {account}"
    );
    if account == ON_STRIPE && past_due_since.is_none() {
        demand!(view["features"]["tokens"]["limit"], json!(model.stripe_limit), "the limit with seats and add-ons");
    }
    Ok(())
}

/// The API lists entries by their time, which skewed clocks shuffle.
fn in_commit_order<'a>(world: &World, account: &str, ledger: &'a [Value]) -> Vec<&'a Value> {
    let items = crate::stack::items_in(&world.dynamo);
    let own = items.iter().filter(|item| item["pk"]["S"].as_str().is_some_and(|pk| pk.contains(account)));
    let bodies = own.filter_map(|item| serde_json::from_str::<Value>(item["body"]["S"].as_str()?).ok());
    let places: BTreeMap<_, _> =
        bodies.map(|body| (body["entry"]["id"].to_string(), body["entry"]["seq"].as_u64())).collect();
    let mut ledger = Vec::from_iter(ledger);
    ledger.sort_by_key(|entry| places[&entry["id"].to_string()]);
    ledger
}

/// Promises 4 and 5.
async fn check_view(world: &World, account: &str, ledger: &[Value]) -> Result<(), Violation> {
    let view = world.get(&format!("/v1/accounts/{account}")).await?;
    check_plan(world, account, &view, ledger)?;
    demand!(view["features"]["tokens"]["rollover"], json!(sum(ledger, "rollover")), "rollover of {account}");
    demand!(view["features"]["tokens"]["held"], json!(0), "held by {account}");
    demand!(view["features"]["tokens"]["credits"], json!(sum(ledger, "credits")), "credits of {account}");
    for member in MEMBERS.map(Some).into_iter().chain([None]) {
        let features = match member {
            Some(member) => world.get(&format!("/v1/accounts/{account}/members/{member}")).await?["features"].take(),
            None => view["features"].clone(),
        };
        demand!(features["tokens"]["held"], json!(0), "held by {account} {member:?}");
        for feature in ["tokens", "clicks"] {
            let is_counted = |it: &&Value| {
                it["feature"] == feature
                    && it["cycle_start"] == view["cycle"]["start"]
                    && member.is_none_or(|id| it["member"] == id)
            };
            demand!(
                features[feature]["used"],
                json!(sum(ledger.iter().filter(is_counted), "used")),
                "{feature} used by {account} {member:?}"
            );
        }
    }
    Ok(())
}

/// Promise 6: what the provider holds and what reviews name add up to the ledger.
fn check_meters(world: &World, ledgers: &BTreeMap<&str, Vec<Value>>, reviews: &[Value]) -> Result<u64, Violation> {
    let mut compared = 0;
    for (account, feature) in [(ON_STRIPE, "tokens"), (ON_STRIPE, "clicks"), (ON_KINDE, "tokens"), (ON_KINDE, "clicks")]
    {
        let is_about = |it: &&Value| {
            // Usage that no invoice takes is on the meter already.
            it["kind"] != "uninvoiced_usage"
                && it["account"] == account
                && it["detail"].as_str().is_some_and(|text| text.contains(&format!("{feature} meter")))
        };
        let reviews: Vec<&Value> = reviews.iter().filter(is_about).collect();
        // A review without an amount says that the provider cannot tell or will not take it.
        if reviews.iter().any(|review| review["amount"].is_null()) {
            continue;
        }
        let model = world.model.borrow();
        let start = model.trial_end.filter(|_| account == ON_STRIPE).unwrap_or(world.schedule.anchor);
        let paid = Span { start, end: model.cancelled_at.get(account).copied().unwrap_or(Time::MAX) };
        let billable = ledgers[account]
            .iter()
            .filter(|it| it["feature"] == feature && it["billable"] != 0 && paid.contains(time(&it["at"])));
        let owed = sum(billable, if (account, feature) == (ON_STRIPE, "tokens") { "overage" } else { "billable" });
        let held: i64 = match account {
            ON_STRIPE => world.stripe.meter_total(feature, "cus_1", paid),
            _ => world
                .kinde
                .state()
                .agreements
                .iter()
                .flat_map(|it| it.totals.values())
                .filter_map(|totals| totals.get(feature))
                .sum(),
        };
        demand!(
            held + sum(reviews.iter().copied(), "amount"),
            owed,
            "the {feature} meter of {account}, {held}, with its reviews {reviews:?}"
        );
        compared += 1;
    }
    Ok(compared)
}
