//! Paddle's objects, with every field that its own SDK requires.

use chrono::{DateTime, SecondsFormat};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tallyhold_rules::Time;
use tallyhold_rules::cycle::{Schedule, Step};
use tallyhold_rules::time::Span;

/// Of every price, in cents.
const UNIT_PRICE: i64 = 10_000;

fn stamp_of_micros(micros: i64) -> String {
    DateTime::from_timestamp_micros(micros).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Micros, true)
}

pub(super) fn stamp(at: Time) -> String {
    stamp_of_micros(at.millis() * 1_000)
}

fn custom_data(account: Option<&str>) -> Value {
    json!(account.map(|account| json!({"tallyhold_account": account})))
}

/// So many of one price.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// A price's id or a product's, as a catalog has it.
    pub name: String,
    pub quantity: i64,
    /// `None` for a one-time price.
    pub interval: Option<String>,
}

impl Line {
    pub fn monthly(name: &str, quantity: i64) -> Line {
        Line { interval: Some("month".into()), ..Line::once(name, quantity) }
    }

    pub fn once(name: &str, quantity: i64) -> Line {
        Line { name: name.into(), quantity, interval: None }
    }

    /// The ids of its price and its product.
    fn ids(&self) -> (String, String) {
        match self.name.strip_prefix("pro_") {
            Some(_) => (format!("pri_of_{}", self.name), self.name.clone()),
            None => (self.name.clone(), format!("pro_of_{}", self.name)),
        }
    }

    /// The reverse of [`Line::price`].
    pub(super) fn of_price(price: &Value, quantity: i64) -> Line {
        let id = price["id"].as_str().unwrap_or_default();
        let interval = price["billing_cycle"]["interval"].as_str().map(String::from);
        Line { name: id.trim_start_matches("pri_of_").into(), quantity, interval }
    }

    fn billing_cycle(&self) -> Value {
        json!(self.interval.as_ref().map(|interval| json!({"interval": interval, "frequency": 1})))
    }

    pub(super) fn price(&self) -> Value {
        let ((id, product), made) = (self.ids(), stamp(Time::MIN));
        json!({
            "id": id, "product_id": product, "description": self.name, "type": "standard", "status": "active",
            "billing_cycle": self.billing_cycle(), "tax_mode": "account_setting", "quantity": {"minimum": 1, "maximum": 999},
            "unit_price": {"amount": UNIT_PRICE.to_string(), "currency_code": "USD"}, "created_at": made, "updated_at": made,
        })
    }

    fn product(&self) -> Value {
        let made = stamp(Time::MIN);
        json!({
            "id": self.ids().1, "name": self.name, "type": "standard", "status": "active", "tax_category": "saas",
            "created_at": made, "updated_at": made,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub id: String,
    pub customer: String,
    pub account: Option<String>,
    pub status: String,
    /// The first has the subscription's interval.
    pub items: Vec<Line>,
    pub started_at: Time,
    /// Its periods count from this, which is a trial's end.
    pub anchor: Time,
    /// The action, at the period's end.
    pub scheduled_change: Option<String>,
}

impl Subscription {
    pub fn new(id: &str, customer: &str, account: Option<&str>, price: &str, start: Time) -> Subscription {
        Subscription {
            id: id.into(),
            customer: customer.into(),
            account: account.map(String::from),
            status: "active".into(),
            items: vec![Line::monthly(price, 1)],
            started_at: start,
            anchor: start,
            scheduled_change: None,
        }
    }

    pub fn with_status(&self, status: &str) -> Subscription {
        Subscription { status: status.into(), ..self.clone() }
    }

    pub fn with_items(&self, items: &[(&str, i64)]) -> Subscription {
        let items = items.iter().map(|(name, quantity)| Line::monthly(name, *quantity)).collect();
        Subscription { items, ..self.clone() }
    }

    fn period(&self, at: Time) -> Option<Span> {
        let step = match self.items.first()?.interval.as_deref()? {
            "day" => Step::Days(1),
            "week" => Step::Days(7),
            "year" => Step::Months(12),
            _ => Step::Months(1),
        };
        match self.status.as_str() {
            "paused" | "canceled" => None,
            "trialing" => Some(Span { start: self.started_at, end: self.anchor }),
            _ => Some(Schedule { anchor: self.anchor, step, day: None }.span_at(at)),
        }
    }

    pub(super) fn object(&self, updated_at_micros: i64) -> Value {
        let (now, started) = (stamp_of_micros(updated_at_micros), stamp(self.started_at));
        let period = self.period(Time::from_millis(updated_at_micros / 1_000));
        let period_end = period.map(|period| stamp(period.end));
        let status = match self.status.as_str() {
            "paused" => "inactive",
            "trialing" => "trialing",
            _ => "active",
        };
        let item = |line: &Line| {
            json!({
                "status": status, "quantity": line.quantity, "recurring": line.interval.is_some(), "price": line.price(),
                "product": line.product(), "created_at": started, "updated_at": now,
            })
        };
        let scheduled = self.scheduled_change.as_ref().zip(period_end.as_ref());
        json!({
            "id": self.id, "status": self.status, "customer_id": self.customer, "address_id": "add_stand_in",
            "currency_code": "USD", "collection_mode": "automatic", "custom_data": custom_data(self.account.as_deref()),
            "created_at": started, "started_at": started, "updated_at": now, "next_billed_at": period_end,
            "paused_at": (self.status == "paused").then_some(&now), "canceled_at": (self.status == "canceled").then_some(&now),
            "billing_cycle": self.items.first().map(Line::billing_cycle),
            "current_billing_period": period.map(|it| json!({"starts_at": stamp(it.start), "ends_at": stamp(it.end)})),
            "scheduled_change": scheduled.map(|(action, at)| json!({"action": action, "effective_at": at, "resume_at": null})),
            "items": Vec::from_iter(self.items.iter().map(item)),
        })
    }
}

/// Money is text at Paddle.
fn totals(amount: i64) -> Value {
    json!({"subtotal": amount.to_string(), "discount": "0", "tax": "0", "total": amount.to_string()})
}

pub(super) fn line_totals(transaction: &Value) -> Vec<i64> {
    let lines = transaction["details"]["line_items"].as_array().into_iter().flatten();
    lines.map(|line| amount(&line["totals"])).collect()
}

pub(super) fn amount(totals: &Value) -> i64 {
    totals["total"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Each line comes with its id.
pub(super) fn transaction(
    id: &str,
    customer: &str,
    account: Option<&str>,
    lines: &[(String, &Line)],
    at: Time,
) -> Value {
    let cost = |line: &Line| UNIT_PRICE.saturating_mul(line.quantity);
    let item =
        |(_, line): &(String, &Line)| json!({"price": line.price(), "quantity": line.quantity, "proration": null});
    let line_item = |(id, line): &(String, &Line)| {
        json!({
            "id": id, "price_id": line.ids().0, "quantity": line.quantity, "proration": null, "product": line.product(),
            "tax_rate": "0", "unit_totals": totals(UNIT_PRICE), "totals": totals(cost(line)),
        })
    };
    let (total, at) = (lines.iter().map(|(_, line)| cost(line)).fold(0, i64::saturating_add).to_string(), stamp(at));
    let totals = json!({
        "subtotal": total, "discount": "0", "tax": "0", "total": total, "credit": "0", "credit_to_balance": "0",
        "balance": "0", "grand_total": total, "grand_total_tax": "0", "currency_code": "USD",
    });
    json!({
        "id": id, "status": "completed", "origin": "web", "customer_id": customer, "subscription_id": null,
        "custom_data": custom_data(account), "currency_code": "USD", "collection_mode": "automatic",
        "created_at": at, "billed_at": at, "updated_at": at, "payments": [], "items": Vec::from_iter(lines.iter().map(item)),
        "details": {"totals": totals, "tax_rates_used": [], "line_items": Vec::from_iter(lines.iter().map(line_item))},
    })
}

/// Without its action and status.
pub(super) fn adjustment(id: &str, transaction: &Value, amounts: &[i64], at: Time) -> Value {
    let lines = transaction["details"]["line_items"].as_array().into_iter().flatten().zip(amounts);
    let item = |(place, (line, returned)): (usize, (&Value, &i64))| {
        json!({
            "id": format!("adjitm_{id}_{place}"), "item_id": line["id"], "amount": returned.to_string(), "totals": totals(*returned),
            "type": if *returned == amount(&line["totals"]) { "full" } else { "partial" },
        })
    };
    let total = amounts.iter().copied().fold(0, i64::saturating_add).to_string();
    json!({
        "id": id, "transaction_id": transaction["id"], "subscription_id": transaction["subscription_id"],
        "customer_id": transaction["customer_id"], "reason": "stand-in", "type": "partial", "tax_rates_used": [], "currency_code": "USD",
        "created_at": stamp(at), "updated_at": stamp(at),
        "items": Vec::from_iter(lines.filter(|(_, returned)| **returned > 0).enumerate().map(item)),
        "totals": {"subtotal": total, "tax": "0", "total": total, "fee": "0", "retained_fee": "0", "earnings": total, "currency_code": "USD"},
    })
}
