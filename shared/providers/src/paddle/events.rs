//! Paddle's events as neutral facts. Each carries its whole object.

use chrono::DateTime;
use serde_json::Value;
use tallyhold_rules::billing::Sale;
use tallyhold_rules::event::{Envelope, EventId};
use tallyhold_rules::ids::quoted;
use tallyhold_rules::{Catalog, CustomerRef, Time};
use tallyhold_runtime::DeliveryError;
use tallyhold_runtime::DeliveryError::NoEvent;

use super::settings::PaddleSettings;
use super::transactions::Transaction;
use super::{NAME, adjustments, snapshot};
use crate::{Fact, Skip, fields};

pub const HANDLED_TYPES: [&str; 12] = [
    "subscription.created",
    "subscription.activated",
    "subscription.trialing",
    "subscription.updated",
    "subscription.past_due",
    "subscription.paused",
    "subscription.resumed",
    "subscription.canceled",
    "subscription.imported",
    "transaction.completed",
    "adjustment.created",
    "adjustment.updated",
];

/// Paddle's own limit, for a subscription and for a transaction.
const MAX_ITEMS: usize = 100;

/// To the microsecond, since the same instant comes with six digits or with nine.
pub fn instant_ns(value: &Value) -> Option<i64> {
    let nanos = DateTime::parse_from_rfc3339(value.as_str()?).ok()?.timestamp_nanos_opt()?;
    (nanos >= 0).then_some(nanos - nanos % 1_000)
}

pub fn time(value: &Value) -> Option<Time> {
    instant_ns(value).map(|nanos| Time::from_millis(nanos / 1_000_000))
}

pub fn customer(object: &Value) -> Option<CustomerRef> {
    fields::id(&object["customer_id"]).map(|id| CustomerRef { provider: NAME, id })
}

pub fn items<'a>(list: &'a Value, field: &str) -> Result<&'a [Value], Skip> {
    list.as_array()
        .map(Vec::as_slice)
        .filter(|it| (1..=MAX_ITEMS).contains(&it.len()))
        .ok_or_else(|| fields::odd(field))
}

pub fn envelope(body: &[u8]) -> Result<Envelope, DeliveryError> {
    let payload = std::str::from_utf8(body).map_err(|_| NoEvent("it is not UTF-8"))?;
    let event: Value = serde_json::from_str(payload).map_err(|_| NoEvent("it is not JSON"))?;
    let key = event["event_id"].as_str().and_then(fields::key_for).ok_or(NoEvent("it has no event_id"))?;
    Ok(Envelope {
        id: EventId { provider: NAME, key },
        kind: fields::event_type(&event["event_type"]).ok_or(NoEvent("it has no event_type"))?,
        occurred_at: time(&event["occurred_at"]),
        payload: payload.into(),
    })
}

/// What it says apart from a payment's lines.
pub fn fact(event: &Value, settings: &PaddleSettings) -> Result<Fact, Skip> {
    let (kind, object) = (event["event_type"].as_str().unwrap_or_default(), &event["data"]);
    match kind.split_once('.') {
        Some(("subscription", _)) => {
            Ok(Fact::Subscription(snapshot::update(object, snapshot::Origin::Event, settings)?))
        }
        Some(("transaction", "completed")) => Ok(Fact::Checkout(Transaction::read(object, settings)?.buyer)),
        Some(("adjustment", _)) => {
            adjustments::returns(object)?;
            Err(Skip::Irrelevant("it is pending approval".into()))
        }
        _ => Err(Skip::Irrelevant(format!("there is no handler for {}", quoted(kind)))),
    }
}

pub fn sale(event: &Value, settings: &PaddleSettings, catalog: &Catalog) -> Result<Sale, Skip> {
    match event["event_type"].as_str().and_then(|kind| kind.split_once('.')) {
        Some(("transaction", "completed")) => Ok(Transaction::read(&event["data"], settings)?.sale(catalog)),
        Some(("adjustment", _)) => Ok(Sale { returns: adjustments::returns(&event["data"])?, ..Sale::default() }),
        _ => Ok(Sale::default()),
    }
}
