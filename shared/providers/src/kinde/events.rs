//! Kinde's events as neutral facts. Most of their payloads are undocumented, so little is required of them.

use serde_json::Value;
use tallyhold_rules::event::{Envelope, EventId};
use tallyhold_rules::ids::quoted;
use tallyhold_rules::{AccountId, CustomerRef, Key};
use tallyhold_runtime::DeliveryError;
use tallyhold_runtime::DeliveryError::NoEvent;

use super::{NAME, instant, time};
use crate::facts::StoredPayment;
use crate::fields::{self, odd};
use crate::kinde::history::{KindeChange, KindeFact};
use crate::{Fact, Skip, SubscriptionUpdate};

pub(super) const HANDLED_TYPES: [&str; 7] = [
    "customer.plan_assigned",
    "customer.plan_changed",
    "customer.agreement_created",
    "customer.agreement_cancelled",
    "customer.payment_succeeded",
    "customer.payment_failed",
    "customer.invoice_overdue",
];

/// Access and ID tokens are signed with the same keys, and users hold them.
const SIGN_IN_CLAIMS: [&str; 5] = ["sub", "aud", "azp", "gty", "scp"];

pub(super) struct Change {
    pub named: Option<AccountId>,
    pub fact: Option<KindeFact>,
    pub payment: Option<StoredPayment>,
}

pub(super) fn envelope(payload: &str, delivery_id: Option<&str>) -> Result<Envelope, DeliveryError> {
    let claims: Value = serde_json::from_str(payload).map_err(|_| NoEvent("it is not JSON"))?;
    if SIGN_IN_CLAIMS.iter().any(|claim| claims.get(claim).is_some()) {
        return Err(NoEvent("it is an access or ID token"));
    }
    let kind = fields::event_type(&claims["type"]).ok_or(NoEvent("it has no type"))?;
    let key = [claims["event_id"].as_str(), delivery_id].into_iter().flatten().find_map(fields::key_for);
    Ok(Envelope {
        id: EventId { provider: NAME, key: key.ok_or(NoEvent("it has no event_id"))? },
        kind,
        occurred_at: time(&claims["event_timestamp"]).or_else(|| time(&claims["timestamp"])),
        payload: payload.into(),
    })
}

fn plan_key(data: &Value) -> Option<&str> {
    [&data["plan"]["key"], &data["plan"]["code"], &data["plan_code"]].into_iter().find_map(fields::name)
}

/// Whether it tells of a new plan that only the API can name.
pub fn lacks_its_plan(claims: &Value) -> bool {
    matches!(claims["type"].as_str(), Some("customer.plan_changed" | "customer.plan_assigned"))
        && plan_key(&claims["data"]).is_none()
}

pub(super) fn owner(data: &Value) -> Result<Option<AccountId>, Skip> {
    let is_organization = match data["customer_type"].as_str() {
        Some(customer_type) => customer_type != "user",
        None => data["org_code"].is_string(),
    };
    let owner = if is_organization { "org_code" } else { "user_id" };
    fields::account(&data[owner], &format!("data.{owner}"))
}

pub fn fact(claims: &Value, event: &Key) -> Result<Fact, Skip> {
    let kind = claims["type"].as_str().unwrap_or_default();
    let (change, is_paid) = match kind.strip_prefix("customer.") {
        Some("plan_changed" | "plan_assigned" | "agreement_created") => (Some(KindeChange::Given), None),
        Some("agreement_cancelled") => (Some(KindeChange::Cancelled), None),
        Some("payment_succeeded") => (None, Some(true)),
        Some("payment_failed" | "invoice_overdue") => (None, Some(false)),
        _ => return Err(Skip::Irrelevant(format!("there is no handler for {}", quoted(kind)))),
    };
    let data = &claims["data"];
    let id = fields::id(&data["customer_id"]).ok_or_else(|| odd("data.customer_id"))?;
    let at = instant(&claims["event_timestamp"]).or_else(|| instant(&claims["timestamp"]));
    let at_ns = at.and_then(|at| at.timestamp_nanos_opt()).ok_or_else(|| odd("event_timestamp"))?;

    let change = Change {
        named: owner(data)?,
        fact: change.map(|change| KindeFact {
            id: event.clone(),
            at_ns,
            plan_key: plan_key(data).filter(|_| change == KindeChange::Given).map(str::to_owned),
            change,
            agreement: fields::id(&data["agreement_id"]).or_else(|| fields::id(&data["agreement"])),
            plan: None,
        }),
        payment: is_paid.map(|is_ok| StoredPayment { at_ns, is_ok }),
    };
    Ok(Fact::Subscription(SubscriptionUpdate::new(id.clone(), CustomerRef { provider: NAME, id }, change)))
}
