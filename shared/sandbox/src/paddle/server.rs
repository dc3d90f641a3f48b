//! The stand-in's API, as awkward as the real one.

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::{Json, Router};
use serde_json::{Value, json};
use tallyhold_rules::Time;

use super::{API_KEY, FakePaddle, PaddleState};
use crate::provider_faults::{Departure, Fields, ProviderMishap};

const LISTS: [&str; 7] =
    ["subscriptions", "transactions", "adjustments", "customers", "prices", "events", "notification-settings"];

pub(super) type Answer = (u16, Value);

pub(super) fn error(status: u16, code: &str, detail: &str) -> Answer {
    (status, json!({"error": {"type": "request_error", "code": code, "detail": detail}}))
}

pub(super) fn not_found() -> Answer {
    error(404, "not_found", "Entity not found")
}

impl FakePaddle {
    pub fn router(&self) -> Router {
        let paddle = self.clone();
        Router::new().fallback(async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let (query, body) =
                (Fields::parse(uri.query().unwrap_or_default().as_bytes()), serde_json::from_slice(&body));
            let key = headers.get("authorization").and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
            let (status, mut json) = match key {
                Some(API_KEY) => {
                    paddle.state().answer(&method, uri.path(), &query, body.unwrap_or_default(), paddle.clock.now())
                }
                _ => error(403, "invalid_token", "Invalid API key"),
            };
            json["meta"]["request_id"] = "00000000-0000-0000-0000-000000000000".into();
            match StatusCode::from_u16(status).unwrap_or_default() {
                StatusCode::NO_CONTENT => StatusCode::NO_CONTENT.into_response(),
                StatusCode::TOO_MANY_REQUESTS => {
                    (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "60")], Json(json)).into_response()
                }
                status => (status, Json(json)).into_response(),
            }
        })
    }
}

impl PaddleState {
    fn answer(&mut self, method: &Method, path: &str, query: &Fields, body: Value, now: Time) -> Answer {
        self.calls.push(path.into());
        let parts = Vec::from_iter(path.split('/').skip(1));
        let route =
            Vec::from_iter(parts.iter().enumerate().map(|(place, part)| if place == 1 { "_" } else { part })).join("/");
        let fields = query.names().chain(body.as_object().into_iter().flat_map(|it| it.keys().map(String::as_str)));
        self.requests.extend(fields.chain([""]).map(|name| (method.to_string(), format!("/{route}"), name.to_owned())));
        let Some(list) = parts.first().copied().filter(|list| LISTS.contains(list)) else { return not_found() };
        if self.forbidden.contains(&list) {
            return error(403, "forbidden", "You aren't permitted to perform this request");
        }
        match self.faults.strike(query.get("customer_id"), false, now) {
            Some(ProviderMishap::RateLimit { .. }) => return error(429, "too_many_requests", "Too many requests"),
            Some(_) => return error(500, "internal_error", "Something went wrong"),
            None => {}
        }
        let object = parts.get(1).map(|id| self.objects.get(list).and_then(|all| all.get(*id)).cloned());
        match (method.as_str(), object) {
            (_, Some(None)) => not_found(),
            ("GET", None) => self.list(list, query),
            ("GET", Some(Some(object))) => (200, json!({"data": object})),
            _ if self.faults.refuses(path) => error(400, "bad_request", "Invalid request"),
            (method, object) => {
                self.write(&format!("{method} /{route}"), object.flatten().unwrap_or_default(), body, now)
            }
        }
    }

    /// Every parameter that is not about the page is a list of values for the field of its name.
    fn list(&self, list: &str, query: &Fields) -> Answer {
        let id = |object: &Value| object["id"].as_str().or(object["event_id"].as_str()).unwrap_or_default().to_owned();
        let filters = Vec::from_iter(query.names().filter(|name| !["after", "order_by", "per_page"].contains(name)));
        let is_wanted = |object: &&Value| {
            filters.iter().all(|name| query.get(name).unwrap_or_default().split(',').any(|value| object[name] == value))
        };
        let mut all = Vec::from_iter(self.all(list).filter(is_wanted));
        let is_ascending = query.get("order_by").is_some_and(|order| order.eq_ignore_ascii_case("id[asc]"));
        if !is_ascending {
            all.reverse();
        }
        all.retain(|it| {
            query.get("after").is_none_or(|after| id(it) != after && (id(it).as_str() > after) == is_ascending)
        });
        if list == "events" && self.faults.has(Departure::ListsNoEvents) {
            all.clear();
        }
        let (size, total) = (query.number("per_page").unwrap_or(50).clamp(1, 200) as usize, all.len());
        all.truncate(size);
        // It has a `next` on the last page too.
        let next = format!("https://paddle.invalid/{list}?after={}", all.last().map(|it| id(it)).unwrap_or_default());
        let pagination = json!({"per_page": size, "next": next, "has_more": total > size, "estimated_total": total});
        (200, json!({"data": all, "meta": {"pagination": pagination}}))
    }
}
