//! Whether Kinde's events have the fields that are read from them. Only names are shown, since values are personal.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::kinde::events::{HANDLED_TYPES, lacks_its_plan};
use crate::trial::{Finding, Stop, require};

fn field_names(prefix: &str, value: &Value) -> Vec<String> {
    match value.as_object() {
        Some(fields) => fields.iter().flat_map(|(name, it)| field_names(&format!("{prefix}.{name}"), it)).collect(),
        None => vec![prefix.trim_start_matches('.').into()],
    }
}

fn lacking(claims: &Value) -> Vec<&'static str> {
    let data = &claims["data"];
    let needed = [
        ("event_id", claims["event_id"].is_string()),
        ("data.customer_id", data["customer_id"].is_string()),
        ("data.user_id or data.org_code", data["user_id"].is_string() || data["org_code"].is_string()),
        ("data.plan.key", !lacks_its_plan(claims)),
    ];
    needed.into_iter().filter(|(_, is_there)| !is_there).map(|(name, _)| name).collect()
}

pub(super) fn judge(payloads: &[Value]) -> Finding {
    let (mut seen, mut wrong) = (BTreeSet::new(), BTreeSet::new());
    for claims in payloads {
        let Some(kind) = claims["type"].as_str().filter(|kind| HANDLED_TYPES.contains(kind)) else { continue };
        let shape = format!("{kind} ({})", field_names("", &claims["data"]).join(" "));
        match &lacking(claims)[..] {
            [] => seen.insert(shape),
            lacking => wrong.insert(format!("{shape} lacks {}", lacking.join(", "))),
        };
    }
    require(wrong.is_empty(), Stop::Failed, Vec::from_iter(wrong).join("; "))?;
    require(!seen.is_empty(), Stop::Failed, "no billing event about the customer reached the stack")?;
    Ok(Vec::from_iter(seen).join("; "))
}

/// This reaches the types that no call can cause. The form of a schema is not documented, so any mention counts.
pub(super) fn judge_schemas(event_types: &Value) -> Finding {
    let mistake = |kind: &str| match event_types.as_array().into_iter().flatten().find(|it| it["code"] == kind) {
        None => Some(format!("{kind} is not listed")),
        Some(listed) if listed["schema"].to_string().contains("customer_id") => None,
        Some(_) => Some(format!("{kind} has no customer_id")),
    };
    let wrong = Vec::from_iter(HANDLED_TYPES.into_iter().filter_map(mistake));
    require(wrong.is_empty(), Stop::Failed, wrong.join("; "))?;
    Ok(format!("all {} handled types are listed, with a customer_id", HANDLED_TYPES.len()))
}
