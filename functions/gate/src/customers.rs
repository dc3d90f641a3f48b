//! The fields of an account's `PATCH` that link it: `<provider>_customer`, for each registered provider.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tallyhold_providers::{REGISTERED, registered};
use tallyhold_rules::{Key, ProviderName};
use utoipa::PartialSchema;
use utoipa::openapi::schema::AdditionalProperties;
use utoipa::openapi::{RefOr, Schema};

use crate::accounts::AccountChanges;

const ENDING: &str = "_customer";

/// `None` clears the link. It is given every field that the request's other parts leave, and refuses the unknown ones.
#[derive(Default)]
pub struct Customers(pub BTreeMap<ProviderName, Option<Key>>);

impl Customers {
    pub fn added_to(mut schema: RefOr<Schema>) -> RefOr<Schema> {
        if let RefOr::T(Schema::Object(object)) = &mut schema {
            let fields = REGISTERED.iter().map(|it| (format!("{}{ENDING}", it.name), Option::<String>::schema()));
            object.properties.extend(fields);
            object.additional_properties = Some(Box::new(AdditionalProperties::FreeForm(false)));
        }
        schema
    }
}

fn unknown(field: &str) -> String {
    let RefOr::T(Schema::Object(known)) = AccountChanges::schema() else { unreachable!("it is made from a struct") };
    let known = Vec::from_iter(known.properties.keys().map(|name| format!("`{name}`")));
    format!("unknown field `{field}`, expected one of {}", known.join(", "))
}

impl<'de> Deserialize<'de> for Customers {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Customers, D::Error> {
        let link = |(field, value): (String, Value)| {
            let at_field = |cause: String| D::Error::custom(format!("{field}: {cause}"));
            let (_, provider) =
                field.strip_suffix(ENDING).and_then(registered).ok_or_else(|| at_field(unknown(&field)))?;
            Ok((provider, serde_json::from_value(value).map_err(|cause| at_field(cause.to_string()))?))
        };
        BTreeMap::<String, Value>::deserialize(input)?.into_iter().map(link).collect::<Result<_, _>>().map(Customers)
    }
}
