//! The calls that `tallyhold setup` and `tallyhold verify` make.

use serde_json::{Value, json};
use tallyhold_rules::Time;

use super::objects::{self, stamp};
use super::server::{Answer, error, not_found};
use super::{Line, PaddleState, Subscription, WEBHOOK_SECRET};

fn merged(mut object: Value, changes: Value) -> Value {
    for (name, value) in changes.as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
    object
}

/// A destination is given the names of events, and shows an object for each.
fn with_event_types(mut destination: Value) -> Value {
    for kind in destination["subscribed_events"].as_array_mut().into_iter().flatten().filter(|it| it.is_string()) {
        *kind = json!({"name": kind, "description": "", "group": "", "available_versions": [1]});
    }
    destination
}

fn invalid(detail: &str) -> Answer {
    error(400, "bad_request", detail)
}

impl PaddleState {
    /// `object` is the one that the path names.
    pub(super) fn write(&mut self, route: &str, object: Value, body: Value, now: Time) -> Answer {
        let (list, made) = match route {
            "POST /transactions" => return self.issue_invoice(&body, now),
            "POST /adjustments" => return self.credit_in_full(&body, now),
            "POST /subscriptions/_/cancel" => return self.cancel(&object, &body, now),
            "POST /customers/_/addresses" => {
                return (201, json!({"data": merged(json!({"id": self.new_id("add")}), body)}));
            }
            "DELETE /notification-settings/_" => {
                self.objects.entry("notification-settings".into()).or_default().retain(|id, _| object["id"] != **id);
                return (204, json!({}));
            }
            "POST /customers" => {
                let blank = json!({
                    "id": self.new_id("ctm"), "status": "active", "marketing_consent": false, "locale": "en",
                    "created_at": stamp(now), "updated_at": stamp(now),
                });
                ("customers", merged(blank, body))
            }
            "POST /notification-settings" => {
                let blank = json!({"id": self.new_id("ntfset"), "active": true, "endpoint_secret_key": WEBHOOK_SECRET});
                ("notification-settings", with_event_types(merged(blank, body)))
            }
            "PATCH /notification-settings/_" => ("notification-settings", with_event_types(merged(object, body))),
            "PATCH /customers/_" => ("customers", merged(object, body)),
            "PATCH /transactions/_" => ("transactions", merged(object, body)),
            _ => return not_found(),
        };
        self.put(list, made.clone());
        (200, json!({"data": made}))
    }

    /// Sends the event's webhook, and answers with its object.
    fn announce(&mut self, event: Value) -> Answer {
        self.unsent.push(event.clone());
        (200, json!({"data": event["data"]}))
    }

    /// Its recurring prices start a subscription at once, though nothing is paid yet.
    fn issue_invoice(&mut self, body: &Value, now: Time) -> Answer {
        let line = |item: &Value| {
            Some(Line::of_price(
                self.all("prices").find(|it| it["id"] == item["price_id"])?,
                item["quantity"].as_i64()?,
            ))
        };
        let lines: Option<Vec<Line>> = body["items"].as_array().and_then(|items| items.iter().map(line).collect());
        let Some((mut lines, customer)) = lines.zip(body["customer_id"].as_str()) else {
            return invalid("items need known prices, and an invoice needs a customer");
        };
        if body["collection_mode"] != "manual" || body["billing_details"]["payment_terms"].is_null() {
            return invalid("only an invoice with payment terms can be billed");
        }
        let account = body["custom_data"]["tallyhold_account"].as_str();
        let mut invoice = self.transaction(customer, account, &lines, now);
        (invoice["status"], invoice["origin"], invoice["collection_mode"]) =
            ("billed".into(), "api".into(), "manual".into());
        lines.retain(|line| line.interval.is_some());
        if !lines.is_empty() {
            let subscription =
                Subscription { items: lines, ..Subscription::new(&self.new_id("sub"), customer, account, "", now) };
            invoice["subscription_id"] = subscription.id.as_str().into();
            let created = self.change(&subscription, now);
            self.announce(created);
        }
        let billed = self.event("transaction.billed", invoice, now);
        self.announce(billed)
    }

    fn credit_in_full(&mut self, body: &Value, now: Time) -> Answer {
        let invoice =
            self.all("transactions").find(|it| it["id"] == body["transaction_id"] && it["status"] == "billed");
        let Some(mut invoice) = invoice.filter(|_| body["action"] == "credit" && body["type"] == "full").cloned()
        else {
            return invalid("only a billed transaction can be credited, and here only in full");
        };
        let credit = self.adjust(&invoice, "credit", "approved", &objects::line_totals(&invoice), now);
        invoice["status"] = "completed".into();
        let completed = self.event("transaction.completed", invoice, now);
        self.announce(completed);
        self.announce(credit)
    }

    fn cancel(&mut self, object: &Value, body: &Value, now: Time) -> Answer {
        let live =
            self.subscriptions.get(object["id"].as_str().unwrap_or_default()).filter(|it| it.0.status != "canceled");
        let cancelled = match live {
            Some((live, _)) if body["effective_from"] == "immediately" => live.with_status("canceled"),
            Some((live, _)) => Subscription { scheduled_change: Some("cancel".into()), ..live.clone() },
            None => return invalid("the subscription is canceled already"),
        };
        let event = self.change(&cancelled, now);
        self.announce(event)
    }
}
