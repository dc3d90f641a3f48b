//! Extractors whose rejections are problem replies that name the field.

use std::fmt::Display;

use axum::body::Bytes;
use axum::extract::{FromRef, FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tallyhold_accounts::Accounts;
use tallyhold_rules::event::EventId;
use tallyhold_rules::{AccountId, Key, MemberId};
use tallyhold_store::PageRequest;
use utoipa::IntoParams;

use crate::Problem;

pub const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_MESSAGE_CHARS: usize = 400;

/// The body's bytes, whatever its content type.
pub struct RawBody(pub Bytes);

impl<S: Sync> FromRequest<S> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<RawBody, Problem> {
        match Limited::new(request.into_body(), MAX_BODY_BYTES).collect().await {
            Ok(body) => Ok(RawBody(body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", "a request body is at most 1 MiB"))
            }
            Err(_) => Err(Problem::invalid("the body was cut off; send the request again")),
        }
    }
}

/// A JSON object. An empty body reads as `{}`.
pub struct JsonBody<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<JsonBody<T>, Problem> {
        let RawBody(bytes) = RawBody::from_request(request, state).await?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        parse_object(if text.is_empty() { b"{}" } else { text }).map(JsonBody).map_err(Problem::invalid)
    }
}

/// The error names the field.
pub fn parse_object<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    // Serde would also fill a struct from an array.
    if json.first() != Some(&b'{') {
        return Err("a JSON object is expected".into());
    }
    let mut reader = serde_json::Deserializer::from_slice(json);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| match error.inner() {
        cause if cause.is_data() => {
            let cause = cause.to_string();
            at_field(error.path(), cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause))
        }
        cause => format!("the body is not valid JSON: {cause}"),
    })?;
    reader.end().map(|()| value).map_err(|cause| format!("the body is not valid JSON: {cause}"))
}

fn at_field(path: &serde_path_to_error::Path, cause: impl Display) -> String {
    let message = if path.iter().next().is_none() { cause.to_string() } else { format!("{path}: {cause}") };
    message.chars().take(MAX_MESSAGE_CHARS).collect()
}

pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Query<T>, Problem> {
        // No parameter holds a space, and a time's offset is often sent with its plus unescaped.
        let query = parts.uri.query().unwrap_or_default().replace('+', "%2B").replace("%20", "%2B");
        let reader = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(query.as_bytes()));
        serde_path_to_error::deserialize(reader)
            .map(Query)
            .map_err(|error| Problem::invalid(at_field(error.path(), error.inner())))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageParams {
    /// From 1 to 1,000; 100 by default.
    limit: Option<usize>,
    /// The last page's `next_cursor`.
    cursor: Option<String>,
}

pub struct Paging(pub PageRequest);

impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Paging, Problem> {
        let Query(PageParams { limit, cursor }) = Query::from_request_parts(parts, state).await?;
        let limit = Some(limit.unwrap_or(100)).filter(|limit| (1..=1_000).contains(limit));
        let limit = limit.ok_or_else(|| Problem::invalid("limit: must be from 1 to 1000"))?;
        Ok(Paging(PageRequest { limit, cursor: cursor.filter(|cursor| !cursor.is_empty()) }))
    }
}

macro_rules! path_parameter {
    ($extractor:ident, $kind:ty, $name:literal) => {
        #[doc = concat!("The path's `{", $name, "}`.")]
        pub struct $extractor(pub $kind);

        impl<S: Send + Sync> FromRequestParts<S> for $extractor {
            type Rejection = Problem;

            async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
                let all = RawPathParams::from_request_parts(parts, state)
                    .await
                    .map_err(|_| Problem::invalid("the path is not UTF-8"))?;
                let text = all.iter().find(|(name, _)| *name == $name).map_or("", |(_, text)| text);
                text.parse().map(Self).map_err(|cause| Problem::invalid(format!("{}: {cause}", $name)))
            }
        }
    };
}

// For the routes that every job calls. They load the account anyway, and so find out whether it is erased.
path_parameter!(UncheckedAccountPath, AccountId, "account");
path_parameter!(KeyPath, Key, "key");
path_parameter!(MemberPath, MemberId, "member");
path_parameter!(FeaturePath, String, "feature");
path_parameter!(ProviderPath, String, "provider");
path_parameter!(VersionPath, u64, "version");
path_parameter!(IdPath, Key, "id");
path_parameter!(EventPath, EventId, "id");

/// The path's `{account}`, which is not erased.
pub struct AccountPath(pub AccountId);

impl<S: Send + Sync> FromRequestParts<S> for AccountPath
where
    Accounts: FromRef<S>,
{
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<AccountPath, Problem> {
        let UncheckedAccountPath(id) = UncheckedAccountPath::from_request_parts(parts, state).await?;
        Accounts::from_ref(state).require_not_erased(&id).await?;
        Ok(AccountPath(id))
    }
}

/// Refuses free text that is too long to keep on a small item.
pub fn check_text(field: &str, text: Option<&str>, max_chars: usize) -> Result<(), Problem> {
    match text {
        Some(text) if text.chars().count() > max_chars => {
            Err(Problem::invalid(format!("{field}: takes at most {max_chars} characters")))
        }
        _ => Ok(()),
    }
}
