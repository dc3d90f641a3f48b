//! The stand-in's API, as awkward as the real one.

use axum::body::Bytes;
use axum::extract::OriginalUri;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{Html, IntoResponse};
use axum::{Json, Router};
use serde_json::{Value, json};
use tallyhold_rules::Time;
use tallyhold_rules::time::{DAY, MINUTE, Span};

use super::checkout::PORTAL_PAGE;
use super::objects::with_first_items;
use super::{API_KEY, FakeStripe, MeterEvent, StripeState};
use crate::provider_faults::{Departure, Fields, ProviderMishap};

pub(super) type Answer = (u16, Value);

pub(super) fn error(status: u16, message: &str) -> Answer {
    (status, json!({"error": {"type": "invalid_request_error", "message": message}}))
}

fn found(object: Option<&Value>) -> Answer {
    object.map_or_else(|| error(404, "No such object"), |object| (200, object.clone()))
}

fn list(all: Vec<Value>, query: &Fields) -> Answer {
    let (data, has_more) = query.page(all, "limit");
    (200, json!({"object": "list", "data": data, "has_more": has_more}))
}

impl FakeStripe {
    pub fn router(&self) -> Router {
        let stripe = self.clone();
        Router::new().fallback(
            async move |method: Method, uri: Uri, OriginalUri(whole): OriginalUri, headers: HeaderMap, body: Bytes| {
                let fields = Fields::parse(if method == Method::POST {
                    &body
                } else {
                    uri.query().unwrap_or_default().as_bytes()
                });
                if let Some(session) = uri.path().strip_prefix("/pay/") {
                    return stripe
                        .noting_events(|| stripe.pay_page(session, (method == Method::POST).then_some(&fields)));
                } else if uri.path() == "/portal" {
                    return Html(PORTAL_PAGE).into_response();
                }
                let host = headers.get("host").and_then(|it| it.to_str().ok()).unwrap_or("127.0.0.1");
                let own_url = format!("http://{host}{}", whole.path().strip_suffix(uri.path()).unwrap_or_default());
                let (status, json) = stripe.noting_events(|| {
                    stripe.state().answer((&method, uri.path(), &own_url), &headers, &fields, stripe.clock.now())
                });
                (StatusCode::from_u16(status).unwrap_or_default(), Json(json)).into_response()
            },
        )
    }

    fn noting_events<T>(&self, answer: impl FnOnce() -> T) -> T {
        let seen = self.state().events.len();
        let answer = answer();
        let StripeState { events, unsent, .. } = &mut *self.state();
        unsent.extend_from_slice(&events[seen..]);
        answer
    }
}

impl StripeState {
    fn answer(
        &mut self,
        (method, path, own_url): (&Method, &str, &str),
        headers: &HeaderMap,
        fields: &Fields,
        now: Time,
    ) -> Answer {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        self.calls.push(path.into());
        let route = Vec::from_iter(
            path.split('/')
                .map(|part| if part.contains(|it: char| it.is_ascii_digit()) && part != "v1" { "_" } else { part }),
        );
        self.requests
            .extend(fields.names().chain([""]).map(|name| (method.to_string(), route.join("/"), name.to_owned())));
        if header("authorization").strip_prefix("Bearer ") != Some(API_KEY) {
            return error(401, "Invalid API Key provided");
        }
        if let Some(id) = path.strip_prefix("/v1/webhook_endpoints") {
            return self.answer_about_endpoints(method, id.trim_start_matches('/'), fields);
        }
        let is_write = path == "/v1/billing/meter_events";
        if method != Method::GET && !is_write {
            return self.take_step(path, header("idempotency-key"), own_url, fields, now);
        }
        if is_write && self.forbids_meter_events {
            let lacking = "Having the 'rak_billing_meter_event_write' permission would allow this request to continue.";
            return error(
                403,
                &format!("The provided key '{API_KEY}' does not have the required permissions. {lacking}"),
            );
        }
        if is_write && self.failed_keys.iter().any(|key| key == header("idempotency-key")) {
            return error(500, "Replayed");
        }
        let customer = fields.get("customer").or(fields.get("payload[stripe_customer_id]"));
        if customer.and_then(|id| self.customers.get(id)).is_some_and(|it| it["deleted"] == true)
            && path.contains("/billing/")
        {
            return error(400, "No such customer");
        }
        let mishap = self.faults.strike(customer, is_write, now);
        let answer = match mishap {
            Some(ProviderMishap::RateLimit { .. }) => return error(429, "Too many requests"),
            Some(ProviderMishap::Failure) => None,
            _ if is_write => Some(self.meter_event(fields, mishap == Some(ProviderMishap::SilentDrop), now)),
            _ => Some(self.read(path, fields, now)),
        };
        answer.filter(|_| mishap != Some(ProviderMishap::LostReply)).unwrap_or_else(|| {
            self.failed_keys.extend(is_write.then(|| header("idempotency-key").into()));
            error(500, "Something went wrong")
        })
    }

    fn take_step(&mut self, path: &str, key: &str, own_url: &str, form: &Fields, now: Time) -> Answer {
        if let Some((_, first)) = self.answered.get(key).filter(|(at, _)| now - *at < DAY && !key.is_empty()) {
            return first.clone();
        }
        let mishap = self.faults.strike(form.get("customer"), true, now);
        let answer = match (mishap, &path.split('/').skip(2).collect::<Vec<_>>()[..]) {
            (Some(ProviderMishap::RateLimit { .. }), _) => return error(429, "Too many requests"),
            (Some(ProviderMishap::Failure), _) => error(500, "Something went wrong"),
            _ if self.faults.refuses(path) => error(400, &format!("This is not allowed with the key {API_KEY}")),
            (_, path @ (["customers" | "payment_methods" | "subscriptions" | "refunds", ..] | [.., "expire"])) => {
                self.shop(path, form, now)
            }
            (_, ["checkout", "sessions"]) => self.create_session(form, own_url),
            (_, ["billing_portal", "sessions"]) => {
                (200, json!({"object": "billing_portal.session", "url": format!("{own_url}/portal")}))
            }
            (_, path @ (["invoices", ..] | ["invoiceitems"])) => self.write_invoice(path, form, now),
            _ => error(404, "Unrecognized request URL"),
        };
        self.answered.insert(key.into(), (now, answer.clone()));
        if mishap == Some(ProviderMishap::LostReply) { error(504, "The reply is lost") } else { answer }
    }

    fn read(&self, path: &str, query: &Fields, now: Time) -> Answer {
        match path.split('/').skip(2).collect::<Vec<_>>()[..] {
            ["subscriptions"] => match self.unknown_customers.iter().find(|id| query.get("customer") == Some(id)) {
                Some(id) => error(400, &format!("No such customer: '{id}'")),
                None => list(self.list_subscriptions(query), query),
            },
            ["subscriptions", id] => found(self.subscriptions.get(id).map(with_first_items).as_ref()),
            ["subscription_items"] => {
                let subscription = query.get("subscription").and_then(|id| self.subscriptions.get(id));
                list(subscription.and_then(|it| it["items"]["data"].as_array().cloned()).unwrap_or_default(), query)
            }
            ["customers"] => list(self.customers.values().cloned().collect(), query),
            ["customers", id] if self.cards.contains_key(id) && !self.customers.contains_key(id) => {
                (200, json!({"id": id, "metadata": {}}))
            }
            ["customers", id] => found(self.customers.get(id)),
            ["customers", id, "payment_methods"] => list(self.payment_methods(id), query),
            ["checkout", "sessions"] => {
                let filters = ["payment_intent", "customer", "status"];
                let is_wanted =
                    |it: &&Value| filters.iter().all(|name| query.get(name).is_none_or(|wanted| it[name] == wanted));
                list(self.sessions.values().filter(is_wanted).cloned().collect(), query)
            }
            ["checkout", "sessions", id] => found(self.sessions.get(id)),
            ["checkout", "sessions", id, "line_items"] | ["invoices", id, "lines"] => {
                list(self.lines.get(id).cloned().unwrap_or_default(), query)
            }
            ["invoices"] => {
                let is_wanted = |it: &&Value| {
                    ["customer", "status"].iter().all(|name| query.get(name).is_none_or(|wanted| it[name] == wanted))
                };
                list(self.invoices.values().filter(is_wanted).cloned().collect(), query)
            }
            ["invoices", id] => found(self.invoices.get(id)),
            ["prices"] => list(self.list_prices(query), query),
            ["prices", id] => (200, self.prices.get(id).cloned().unwrap_or_else(|| json!({"id": id}))),
            ["invoice_payments"] if self.faults.has(Departure::ListsNoInvoicePayments) => list(Vec::new(), query),
            ["invoice_payments"] => {
                let payment =
                    |id| json!({"id": "inpay_1", "status": "paid", "payment": {"payment_intent": format!("pi_{id}")}});
                list(Vec::from_iter(query.get("invoice").map(payment)), query)
            }
            ["events"] if self.faults.has(Departure::ListsNoEvents) => list(Vec::new(), query),
            ["events"] => {
                let (types, since) =
                    (query.all("types[]"), query.number("created[gte]").max(Some((now - 30 * DAY).seconds())));
                let wanted = |event: &&Value| {
                    event["created"].as_i64() >= since
                        && (types.is_empty() || types.iter().any(|kind| event["type"] == *kind))
                };
                if types.len() > 20 {
                    error(400, "Too many types")
                } else {
                    list(self.events.iter().rev().filter(wanted).cloned().collect(), query)
                }
            }
            ["billing", "meters"] => list(self.meters.clone(), query),
            ["billing", "meters", id, "event_summaries"] => self.summary(id, query, now),
            _ => error(404, "Unrecognized request URL"),
        }
    }

    fn list_subscriptions(&self, query: &Fields) -> Vec<Value> {
        let listed =
            self.subscriptions.values().filter(|it| query.get("status") == Some("all") || it["status"] != "canceled");
        let mut listed: Vec<Value> = listed
            .filter(|it| query.get("customer").is_none_or(|id| it["customer"] == id))
            .map(with_first_items)
            .collect();
        for subscription in listed.iter_mut().filter(|_| query.get("expand[]") == Some("data.customer")) {
            let id = subscription["customer"].as_str().unwrap_or_default();
            subscription["customer"] =
                self.customers.get(id).cloned().unwrap_or_else(|| json!({"id": id, "metadata": {}}));
        }
        listed
    }

    fn summary(&self, meter: &str, query: &Fields, now: Time) -> Answer {
        let Some(name) = self.meters.iter().find(|it| it["id"] == meter).and_then(|it| it["event_name"].as_str())
        else {
            return found(None);
        };
        let bound = |name| query.number(name).filter(|seconds| seconds % 60 == 0).and_then(Time::from_seconds);
        let Some((start, end)) = bound("start_time").zip(bound("end_time")).filter(|(start, end)| start < end) else {
            return error(400, "start_time and end_time should be aligned with minute boundaries");
        };
        let end = end + i64::from(self.faults.has(Departure::CountsEndOfSummary));
        let total = self.total(name, query.get("customer").unwrap_or_default(), Span { start, end }, now);
        let has_card = query.get("customer").is_some_and(|id| self.cards.contains_key(id));
        if total == 0 && !has_card && self.faults.has(Departure::RefusesEmptySummaries) {
            return error(404, "No usage in this window");
        }
        list(
            (total != 0).then(|| json!({"id": "mtrusg_1", "aggregated_value": total as f64})).into_iter().collect(),
            query,
        )
    }

    fn meter_event(&mut self, form: &Fields, is_dropped: bool, now: Time) -> Answer {
        let text = |name| form.get(name).unwrap_or_default().to_owned();
        let (identifier, name, customer) =
            (text("identifier"), text("event_name"), text("payload[stripe_customer_id]"));
        let stamp = form.number("timestamp").and_then(Time::from_seconds).unwrap_or(now);
        if !self.meters.iter().any(|meter| meter["event_name"] == name.as_str() && meter["status"] == "active") {
            return error(400, &format!("No active meter found for event name {name}"));
        }
        if stamp < now - 35 * DAY || stamp > now + 5 * MINUTE {
            return error(400, "The timestamp is more than 35 days in past or 5 minutes in future");
        }
        let is_repeat =
            self.meter_events.iter().any(|event| event.identifier == identifier && now - event.received_at < DAY);
        if is_repeat && self.faults.has(Departure::RewordsDuplicateError) {
            return error(400, "Duplicate identifier.");
        } else if is_repeat && !self.faults.has(Departure::CountsDuplicates) {
            return error(400, &format!("An event already exists with identifier {identifier}."));
        }
        let is_valid = |value: &i64| *value > 0 || (*value < 0 && !self.faults.has(Departure::RefusesNegativeEvents));
        let Some(value) = form.number("payload[value]").filter(is_valid) else {
            return error(400, "Invalid value");
        };
        let is_dropped = is_dropped || (value < 0 && self.faults.has(Departure::DropsNegativeEvents));
        let visible_at = if is_dropped { Time::MAX } else { now + self.faults.lag_ms };
        self.meter_events.push(MeterEvent {
            identifier: identifier.clone(),
            name,
            customer,
            value,
            stamp,
            received_at: now,
            visible_at,
        });
        (200, json!({"object": "billing.meter_event", "identifier": identifier}))
    }
}
