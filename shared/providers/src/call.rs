//! One call to a provider, and what its failure means.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tallyhold_runtime::{ProviderError, Transport, time_for_a_call};

const MAX_WAIT_SECONDS: u64 = 3_600;

pub(crate) enum Body<'a> {
    None,
    /// None either, and the method is DELETE.
    Delete,
    Form(&'a [(&'a str, &'a str)]),
    Json(Value),
    /// JSON too, and the method is PATCH.
    Patch(Value),
}

pub(crate) struct Call<'a> {
    pub url: String,
    pub query: &'a [(&'a str, &'a str)],
    pub bearer: Option<&'a SecretString>,
    pub headers: &'a [(&'static str, &'a str)],
    pub body: Body<'a>,
}

impl Call<'_> {
    pub async fn send(self, transport: &dyn Transport) -> Result<Value, ProviderError> {
        let secret = self.bearer;
        let request = self
            .into_request()
            .ok_or(ProviderError::Misconfigured("a provider URL or secret cannot be sent".into()))?;
        let time = time_for_a_call();
        if time.is_zero() {
            return Err(ProviderError::Unavailable("earlier calls have used up the request's time".into()));
        }
        let reply = tokio::time::timeout(time, transport.send(request)).await;
        let reply = reply.unwrap_or_else(|_| Err("no answer in time".into())).map_err(ProviderError::Unavailable)?;
        let json = serde_json::from_slice::<Value>(reply.body());
        if reply.status() == StatusCode::NO_CONTENT {
            return Ok(Value::Null);
        } else if reply.status().is_success() {
            return json.map_err(|_| ProviderError::unexpected("it is not JSON"));
        }
        Err(failure(&reply, &json.unwrap_or_default(), secret))
    }

    fn into_request(self) -> Option<Request<Bytes>> {
        let query = serde_urlencoded::to_string(self.query).ok()?;
        let mut request =
            Request::builder().uri(if query.is_empty() { self.url } else { format!("{}?{query}", self.url) });
        if let Some(secret) = self.bearer {
            let mut value = HeaderValue::try_from(format!("Bearer {}", secret.expose_secret())).ok()?;
            value.set_sensitive(true);
            request = request.header(AUTHORIZATION, value);
        }
        for (name, value) in self.headers {
            request = request.header(*name, *value);
        }
        let method = if matches!(self.body, Body::Patch(_)) { "PATCH" } else { "POST" };
        let (content_type, body) = match self.body {
            Body::None => return request.body(Bytes::new()).ok(),
            Body::Delete => return request.method("DELETE").body(Bytes::new()).ok(),
            Body::Form(fields) => ("application/x-www-form-urlencoded", serde_urlencoded::to_string(fields).ok()?),
            Body::Json(json) | Body::Patch(json) => ("application/json", json.to_string()),
        };
        request.method(method).header(CONTENT_TYPE, content_type).body(body.into()).ok()
    }
}

/// A provider's message may repeat the key, whole or with its middle starred out.
fn without_keys(text: &str, secret: Option<&SecretString>) -> String {
    let is_key = |word: &str| {
        secret.is_some_and(|secret| word.contains(secret.expose_secret()))
            || ["k_live_", "k_test_", "_apikey_", "***"].iter().any(|mark| word.contains(mark))
    };
    text.split_whitespace().map(|word| if is_key(word) { "[key]" } else { word }).collect::<Vec<_>>().join(" ")
}

/// Reads the usual shapes of an error.
fn failure(reply: &Response<Bytes>, json: &Value, secret: Option<&SecretString>) -> ProviderError {
    let error = [&json["error"], &json["errors"][0], &json["errors"]].into_iter().find(|it| it.is_object());
    let field = |name: &str| error.and_then(|error| error[name].as_str());
    let code = field("code").or(json["error"].as_str()).unwrap_or_default();
    let (status, message) = (reply.status(), field("message").or(field("detail")));
    if status == StatusCode::TOO_MANY_REQUESTS || code == "rate_limit" {
        let seconds = |name| reply.headers().get(name)?.to_str().ok()?.trim().parse::<u64>().ok();
        let wait = seconds("ratelimit-reset").or_else(|| seconds("retry-after"));
        return ProviderError::RateLimited {
            wait: wait.map(|seconds| Duration::from_secs(seconds.min(MAX_WAIT_SECONDS))),
        };
    }
    let short =
        |text: &str| without_keys(text, secret).chars().filter(|it| !it.is_control()).take(400).collect::<String>();
    match status.as_u16() {
        // A 403 names the permission that is missing.
        401 | 403 => {
            let message = message.filter(|message| *message != code).unwrap_or_default();
            ProviderError::Unauthorized(short([&status.as_u16().to_string(), code, message].join(" ").trim()))
        }
        408 | 409 | 500.. => ProviderError::Unavailable(format!("it answered {}", status.as_u16())),
        // A card's own reason is for programs.
        402 if !code.is_empty() => {
            let is_authentication = [code, field("decline_code").unwrap_or_default()]
                .iter()
                .any(|it| it.contains("authentication") || it.contains("requires_action"));
            ProviderError::Rejected {
                status: 402,
                message: short(if is_authentication { "authentication_required" } else { code }),
            }
        }
        status => ProviderError::Rejected { status, message: short(message.unwrap_or(code)) },
    }
}

/// An id as one segment of a path.
pub(crate) fn segment(id: impl ToString) -> String {
    url::form_urlencoded::byte_serialize(id.to_string().as_bytes()).collect()
}
