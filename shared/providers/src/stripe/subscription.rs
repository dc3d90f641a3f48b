//! A subscription object, in the shapes before and after API version 2025-03-31.

use serde_json::Value;
use tallyhold_rules::amount::MAX_AMOUNT;
use tallyhold_rules::time::Span;
use tallyhold_rules::{AccountId, CustomerRef, Key, Time};

use super::NAME;
use crate::Skip;
use crate::fields::{self, odd};
use crate::items::Item;
use crate::stripe::settings::AccountSource;
use crate::stripe::snapshot::{PauseCollection, Previous, Snapshot, Status};
use crate::stripe::{Origin, StripeSettings};

/// Stripe's own limit.
const MAX_ITEMS: usize = 20;

pub(super) fn time(value: &Value) -> Option<Time> {
    fields::whole(value).and_then(Time::from_seconds)
}

pub(super) fn customer(object: &Value) -> Option<CustomerRef> {
    fields::id(&object["customer"]).map(|id| CustomerRef { provider: NAME, id })
}

/// The account that an object names through `account_from`.
pub fn named_account(object: &Value, settings: &StripeSettings) -> Result<Option<AccountId>, Skip> {
    let named = settings.account_from.iter().map(|source| match source {
        AccountSource::Metadata(key) => fields::account(&object["metadata"][key], &format!("metadata.{key}")),
        AccountSource::ClientReferenceId => fields::account(&object["client_reference_id"], "client_reference_id"),
    });
    named.filter_map(Result::transpose).next().transpose()
}

/// A field in which apps commonly name the account, that this object has and `account_from` leaves out.
pub(super) fn unused_field(object: &Value, settings: &StripeSettings) -> Option<String> {
    let usual = [
        (
            AccountSource::Metadata("tallyhold_account".into()),
            "metadata.tallyhold_account",
            &object["metadata"]["tallyhold_account"],
        ),
        (AccountSource::ClientReferenceId, "client_reference_id", &object["client_reference_id"]),
    ];
    let mut unused = usual.into_iter().filter(|(source, ..)| !settings.account_from.contains(source));
    unused.find(|(.., value)| fields::name(value).is_some()).map(|(_, name, _)| name.into())
}

/// A subscription that was read from the API at `at`.
pub fn fetched(
    object: &Value,
    origin: Origin,
    at: Time,
    settings: &StripeSettings,
) -> Result<(Key, CustomerRef, Snapshot), Skip> {
    let name = format!("fetch-{}", at.seconds()).parse().map_err(|_| odd("time"))?;
    read(object, &Value::Null, name, at, origin, settings)
}

pub(super) fn read(
    object: &Value,
    previous: &Value,
    name: Key,
    at: Time,
    origin: Origin,
    settings: &StripeSettings,
) -> Result<(Key, CustomerRef, Snapshot), Skip> {
    let id = fields::id(&object["id"]).ok_or_else(|| odd("the subscription's id"))?;
    let customer = customer(object).ok_or_else(|| odd("the subscription's customer"))?;
    let status = status(&object["status"]).ok_or_else(|| odd("the subscription's status"))?;
    let items = items(object).unwrap_or_default();
    let period_end = items.iter().filter_map(|item| item.period).map(|period| period.end).min();
    let anchor_day = fields::whole(&object["billing_cycle_anchor_config"]["day_of_month"]);
    let snapshot = Snapshot {
        id: name,
        at,
        origin,
        status,
        named: named_account(object, settings)?,
        items,
        anchor: time(&object["billing_cycle_anchor"]),
        anchor_day: anchor_day.filter(|day| (29..=31).contains(day)).map(|day| day as u8),
        trial_end: time(&object["trial_end"]),
        // A cancellation in the portal sets one or the other, depending on the billing mode.
        ends_at: time(&object["cancel_at"]).or(period_end.filter(|_| object["cancel_at_period_end"] == true)),
        ended_at: time(&object["ended_at"]),
        previous: read_previous(previous),
        pause: object["pause_collection"].as_object().map(|pause| PauseCollection {
            behavior: pause.get("behavior").and_then(fields::name).unwrap_or("unknown").into(),
            resumes_at: pause.get("resumes_at").and_then(time),
        }),
        is_flexible: object["billing_mode"]["type"] == "flexible",
        has_test_clock: !object["test_clock"].is_null(),
    };
    Ok((id, customer, snapshot))
}

fn status(value: &Value) -> Option<Status> {
    value.as_str().and_then(|_| serde_json::from_value(value.clone()).ok())
}

/// By price, since Stripe promises no order.
fn items(object: &Value) -> Option<Vec<Item>> {
    let mut items: Vec<Item> = match object["items"]["data"].as_array() {
        Some(listed) => listed.iter().filter_map(|listed| item(listed, object)).take(MAX_ITEMS).collect(),
        None => vec![item(object, object)?],
    };
    items.sort_by(|a, b| a.price.cmp(&b.price));
    Some(items)
}

fn item(item: &Value, subscription: &Value) -> Option<Item> {
    let price = if item["price"].is_null() { &item["plan"] } else { &item["price"] };
    let recurring = if price["recurring"].is_object() { &price["recurring"] } else { price };
    let name = |value: &Value| fields::name(value).or(fields::name(&value["id"])).map(str::to_owned);
    let period = |object: &Value| {
        let span = Span { start: time(&object["current_period_start"])?, end: time(&object["current_period_end"])? };
        (!span.is_empty()).then_some(span)
    };
    let is_metered = recurring["usage_type"] == "metered";
    Some(Item {
        price: name(price)?,
        lookup_key: name(&price["lookup_key"]),
        product: name(&price["product"]),
        quantity: fields::whole(&item["quantity"]).map(|quantity| quantity.clamp(0, MAX_AMOUNT)),
        step: fields::step(&recurring["interval"], &recurring["interval_count"]),
        period: period(item).or_else(|| period(subscription)),
        is_metered,
        meter: recurring.get("meter").filter(|_| is_metered).map(|meter| name(meter).unwrap_or_default()),
        plan: None,
        addon: None,
    })
}

fn read_previous(previous: &Value) -> Previous {
    let priced = items(previous).map(|items| items.into_iter().map(|item| (item.price, item.quantity)).collect());
    let (cancel_at, at_period_end) = (previous.get("cancel_at"), previous.get("cancel_at_period_end"));
    Previous {
        status: status(&previous["status"]),
        items: priced.filter(|priced: &Vec<_>| !priced.is_empty()),
        was_ending: cancel_at.map(|at| !at.is_null()).max(at_period_end.and_then(Value::as_bool)),
    }
}
