//! Stripe's events as neutral facts.

use serde_json::Value;
use tallyhold_rules::billing::{
    Checkout, DisputeStatus, Fact, News, Order, Origin, PaymentFact, ReturnFact, Skip, Status,
};
use tallyhold_rules::catalog::StripeSettings;
use tallyhold_rules::event::{Envelope, EventId};
use tallyhold_rules::ids::quoted;
use tallyhold_rules::{Provider, Time};

use super::subscription::{self, customer, named_account, time};
use crate::DeliveryError::{self, NoEvent};
use crate::fields::{self, odd};

const MAX_PACK_QUANTITY: i64 = 1_000_000;

/// What the back-fill asks for. Stripe takes 20 types in one list.
pub(super) const HANDLED_TYPES: [&str; 19] = [
    "customer.subscription.created",
    "customer.subscription.updated",
    "customer.subscription.deleted",
    "customer.subscription.paused",
    "customer.subscription.resumed",
    "invoice.paid",
    "invoice.payment_failed",
    "invoice.overdue",
    "invoice.finalized",
    "checkout.session.completed",
    "checkout.session.async_payment_succeeded",
    "charge.refunded",
    "charge.refund.updated",
    "refund.created",
    "refund.updated",
    "refund.failed",
    "charge.dispute.created",
    "charge.dispute.updated",
    "charge.dispute.closed",
];

pub fn envelope(body: &[u8]) -> Result<Envelope, DeliveryError> {
    let payload = std::str::from_utf8(body).map_err(|_| NoEvent("it is not UTF-8"))?;
    let event: Value = serde_json::from_str(payload).map_err(|_| NoEvent("it is not JSON"))?;
    let key = event["id"].as_str().and_then(fields::key_for).ok_or(NoEvent("it has no id"))?;
    Ok(Envelope {
        id: EventId { provider: Provider::Stripe, key },
        kind: fields::event_type(&event["type"]).ok_or(NoEvent("it has no type"))?,
        // A thin event's time is text.
        occurred_at: time(&event["created"]).or_else(|| event["created"].as_str()?.parse().ok()),
        payload: payload.into(),
    })
}

/// Whether the event's subscription has items that only the API can list.
pub fn lists_only_some_items(event: &Value) -> bool {
    event["data"]["object"]["items"]["has_more"] == true
}

pub fn fact(event: &Value, settings: &StripeSettings) -> Result<Fact, Skip> {
    let irrelevant = |why: String| Err(Skip::Irrelevant(why));
    let kind = event["type"].as_str().unwrap_or_default();
    if event["livemode"].as_bool().is_some_and(|livemode| livemode != settings.livemode) {
        return irrelevant(format!(
            "it has livemode {}, and the catalog has {}",
            !settings.livemode, settings.livemode
        ));
    }
    if !event["account"].is_null() {
        return irrelevant("it belongs to a Connect account".into());
    }
    let object =
        || Some(&event["data"]["object"]).filter(|object| object.is_object()).ok_or_else(|| odd("data.object"));
    let at = || time(&event["created"]).ok_or_else(|| odd("created"));
    match kind {
        _ if kind.starts_with("customer.subscription.") => {
            let name = fields::id(&event["id"]).ok_or_else(|| odd("id"))?;
            let origin = if kind.ends_with(".created") { Origin::Created } else { Origin::Changed };
            let previous = &event["data"]["previous_attributes"];
            let (id, customer, mut snapshot) = subscription::read(object()?, previous, name, at()?, origin, settings)?;
            if kind.ends_with(".deleted") && !snapshot.status.is_terminal() {
                snapshot.status = Status::Canceled;
            }
            Ok(Fact::Subscription { id, customer, news: News::Snapshot(Box::new(snapshot)) })
        }
        "invoice.paid" | "invoice.payment_succeeded" => {
            invoice(object()?, Some(PaymentFact::new(at()?, true)), settings)
        }
        "invoice.payment_failed" | "invoice.overdue" => {
            invoice(object()?, Some(PaymentFact::new(at()?, false)), settings)
        }
        "invoice.finalized" => invoice(object()?, None, settings),
        "checkout.session.completed"
        | "checkout.session.async_payment_succeeded"
        | "checkout.session.async_payment_failed" => checkout(object()?, settings).map(Fact::Checkout),
        "charge.refunded" => money_returned(object()?, refunded(object()?, at()?)),
        "refund.created" | "refund.updated" | "refund.failed" | "charge.refund.updated" => {
            money_returned(object()?, refund(object()?, kind, at()?))
        }
        _ if kind.starts_with("charge.dispute.") => money_returned(object()?, dispute(object()?, at()?)),
        _ => irrelevant(format!("there is no handler for {}", quoted(kind))),
    }
}

fn invoice(invoice: &Value, payment: Option<PaymentFact>, settings: &StripeSettings) -> Result<Fact, Skip> {
    let customer = customer(invoice).ok_or_else(|| odd("the invoice's customer"))?;
    let parent = &invoice["parent"]["subscription_details"];
    let details = if parent.is_object() { parent } else { &invoice["subscription_details"] };
    let Some(id) = fields::id(&parent["subscription"]).or_else(|| fields::id(&invoice["subscription"])) else {
        let no_subscription = || Skip::Irrelevant("the invoice belongs to no subscription".into());
        return Ok(Fact::Payment { customer, payment: payment.ok_or_else(no_subscription)? });
    };
    // An invoice's own period is the one that has just ended.
    let finalized_through = time(&invoice["period_end"]).filter(|_| invoice["billing_reason"] == "subscription_cycle");
    let news = News::Invoice { named: named_account(details, settings)?, payment, finalized_through };
    Ok(Fact::Subscription { id, customer, news })
}

pub fn checkout(session: &Value, settings: &StripeSettings) -> Result<Checkout, Skip> {
    let is_paid = matches!(session["payment_status"].as_str(), Some("paid" | "no_payment_required"));
    let order = match fields::name(&session["metadata"]["tallyhold_pack"]) {
        _ if session["mode"] != "payment" => Err("only a session with mode \"payment\" buys a pack".into()),
        None => Err("the session has no metadata.tallyhold_pack".into()),
        // A free session says no_payment_required from the moment it is made.
        Some(_) if !is_paid || matches!(session["status"].as_str(), Some("open" | "expired")) => {
            Err("the session is not paid".into())
        }
        Some(pack) => Ok(Order {
            pack: pack.into(),
            quantity: match &session["metadata"]["tallyhold_quantity"] {
                Value::Null => 1,
                given => fields::whole(given)
                    .filter(|quantity| (1..=MAX_PACK_QUANTITY).contains(quantity))
                    .ok_or_else(|| Skip::Unreadable("metadata.tallyhold_quantity must be from 1 to 1000000".into()))?,
            },
            paid: fields::whole(&session["amount_total"]).unwrap_or(0),
            intent: fields::id(&session["payment_intent"]),
        }),
    };
    Ok(Checkout {
        session: fields::id(&session["id"]).ok_or_else(|| odd("the session's id"))?,
        customer: customer(session),
        named: named_account(session, settings)?,
        subscription: fields::id(&session["subscription"]),
        order,
    })
}

fn money_returned(object: &Value, fact: Result<ReturnFact, Skip>) -> Result<Fact, Skip> {
    let no_intent = || Skip::Irrelevant("it has no payment_intent, so it bought no pack".into());
    Ok(Fact::Return { intent: fields::id(&object["payment_intent"]).ok_or_else(no_intent)?, fact: fact? })
}

fn money(object: &Value, field: &str) -> Result<i64, Skip> {
    fields::whole(&object[field]).filter(|amount| *amount >= 0).ok_or_else(|| odd(field))
}

fn refunded(charge: &Value, at: Time) -> Result<ReturnFact, Skip> {
    Ok(ReturnFact::Refunded { at, total: money(charge, "amount_refunded")?, charged: money(charge, "amount").ok() })
}

fn refund(refund: &Value, kind: &str, at: Time) -> Result<ReturnFact, Skip> {
    let has_failed = kind == "refund.failed" || matches!(refund["status"].as_str(), Some("failed" | "canceled"));
    Ok(ReturnFact::Refund {
        id: fields::id(&refund["id"]).ok_or_else(|| odd("the refund's id"))?,
        at,
        created: time(&refund["created"]).unwrap_or(if has_failed { Time::MIN } else { at }),
        amount: money(refund, "amount")?,
        has_failed,
    })
}

fn dispute(dispute: &Value, at: Time) -> Result<ReturnFact, Skip> {
    let status = match dispute["status"].as_str().ok_or_else(|| odd("the dispute's status"))? {
        inquiry if inquiry.starts_with("warning_") => DisputeStatus::Inquiry,
        "won" | "prevented" => DisputeStatus::Won,
        "lost" => DisputeStatus::Lost,
        _ => DisputeStatus::Open,
    };
    let id = fields::id(&dispute["id"]).ok_or_else(|| odd("the dispute's id"))?;
    Ok(ReturnFact::Dispute { id, at, amount: money(dispute, "amount")?, status })
}
