//! Reads a provider's JSON, naming the field when it is missing or odd.

use http::HeaderMap;
use serde_json::Value;
use tallyhold_rules::cycle::Step;
use tallyhold_rules::ids::quoted;
use tallyhold_rules::{AccountId, Key};
use tallyhold_runtime::sha256_hex;

use crate::Skip;

const MAX_NAME_BYTES: usize = 255;

pub(crate) fn odd(field: &str) -> Skip {
    Skip::Unreadable(format!("{field} is missing or not as expected"))
}

/// A name that is worth storing: not empty, and not huge.
pub(crate) fn name(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| (1..=MAX_NAME_BYTES).contains(&text.len()))
}

/// A provider's id, given as text or as an expanded object. One outside our alphabet is replaced by its digest.
pub(crate) fn id(value: &Value) -> Option<Key> {
    value.as_str().or(value["id"].as_str()).and_then(key_for)
}

pub(crate) fn key_for(text: &str) -> Option<Key> {
    if text.is_empty() {
        return None;
    }
    text.parse().or_else(|_| format!("sha256-{}", sha256_hex(text.as_bytes())).parse()).ok()
}

/// A whole number, also when it is written as `25.0` or `"25"`.
pub(crate) fn whole(value: &Value) -> Option<i64> {
    let float =
        || value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 9e18).map(|number| number as i64);
    value.as_i64().or_else(float).or_else(|| value.as_str()?.trim().parse().ok())
}

/// So many days, weeks, months or years, up to three years.
pub(crate) fn step(interval: &Value, count: &Value) -> Option<Step> {
    let count = whole(count).unwrap_or(1).clamp(1, 1_095) as u16;
    match interval.as_str()? {
        "day" => Some(Step::Days(count)),
        "week" => Some(Step::Days(7 * count)),
        "month" => Some(Step::Months(count.min(36))),
        "year" => Some(Step::Months(12 * count.min(3))),
        _ => None,
    }
}

/// The account that a field names. An empty or missing field names none.
pub(crate) fn account(value: &Value, field: &str) -> Result<Option<AccountId>, Skip> {
    let text = match value {
        Value::Null => return Ok(None),
        Value::String(text) if text.is_empty() => return Ok(None),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return Err(odd(field)),
    };
    text.parse()
        .map(Some)
        .map_err(|cause| Skip::Unreadable(format!("{field} names account {}, which {cause}", quoted(&text))))
}

/// An event's type, cut to a size that fits its record.
pub(crate) fn event_type(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(|text| text.chars().take(200).collect())
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// An ISO 4217 code, in lower case.
pub(crate) fn currency(value: &Value) -> Option<String> {
    value.as_str().filter(|code| code.len() == 3).map(str::to_ascii_lowercase)
}
