//! `[providers.paddle]`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use tallyhold_rules::catalog::ProviderTerms;
use tallyhold_rules::review::{NewReview, ReviewKind};
use tallyhold_rules::{AccountId, Catalog};

use super::NAME;
use crate::fields;
use crate::settings::{ProviderUrl, SecretName};

const NO_METERS: &str = "Paddle has no meter, so usage cannot be reported to it. Sell allowances and packs instead";
const NO_LIMITS: &str = "Paddle has no limits to read. Give each plan its own";
pub const NO_TOP_UPS: &str =
    "Top-ups cannot run on Paddle: its charges take no idempotency key, so a retry could charge a card twice";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct PaddleSettings {
    pub webhook_secrets: Vec<SecretName>,
    pub api_key: Option<SecretName>,
    /// By default it follows from the key.
    pub api_url: Option<ProviderUrl>,
    account_from: Vec<AccountSource>,
    ignore_prices: Vec<String>,
    /// The operator's word that overage is given away, or billed by other means.
    unbilled_overage: bool,
    // These are read only to be refused with the reason.
    #[serde(alias = "meter")]
    meters: Option<IgnoredAny>,
    limits: Option<IgnoredAny>,
    #[serde(alias = "top_ups")]
    top_up: Option<IgnoredAny>,
}

impl Default for PaddleSettings {
    fn default() -> Self {
        Self {
            webhook_secrets: Vec::new(),
            api_key: None,
            api_url: None,
            account_from: vec![AccountSource("custom_data.tallyhold_account".into())],
            ignore_prices: Vec::new(),
            unbilled_overage: false,
            meters: None,
            limits: None,
            top_up: None,
        }
    }
}

/// Where an object names its account: a path, with dots.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct AccountSource(String);

impl TryFrom<String> for AccountSource {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        match path.starts_with("custom_data.") && !path.split('.').any(str::is_empty) {
            true => Ok(Self(path)),
            false => Err("account_from takes \"custom_data.<key>\""),
        }
    }
}

impl PaddleSettings {
    pub fn terms(&self) -> ProviderTerms {
        let no_secrets = "providers.paddle needs webhook_secrets, such as [\"PADDLE_WEBHOOK_SECRET\"]";
        let mistakes = [
            (self.webhook_secrets.is_empty(), "webhook_secrets", no_secrets),
            (self.meters.is_some(), "meters", NO_METERS),
            (self.limits.is_some(), "limits", NO_LIMITS),
            (self.top_up.is_some(), "top_up", NO_TOP_UPS),
        ];
        ProviderTerms {
            name: NAME,
            meters: None,
            limits: BTreeMap::new(),
            ignored_prices: self.ignore_prices.clone(),
            cannot_sell: Vec::new(),
            mistakes: mistakes.into_iter().filter(|it| it.0).map(|(_, key, cause)| (key, cause.into())).collect(),
        }
    }

    /// The account that an object names through `account_from`. A browser can put anything there, and what is no
    /// account's id must not hold up a cancellation or a linked customer's pack.
    pub fn account_named_by(&self, object: &Value) -> Option<AccountId> {
        self.account_from.iter().find_map(|AccountSource(path)| {
            fields::account(path.split('.').fold(object, |value, key| &value[key]), path).ok()?
        })
    }

    /// Makes an object name the account.
    pub fn name_account(&self, object: &mut Value, account: &AccountId) {
        if let Some(AccountSource(path)) = self.account_from.first() {
            *path.split('.').fold(object, |value, key| &mut value[key]) = account.as_str().into();
        }
    }

    /// Overage is usage that is meant to be billed, and no invoice of Paddle's will take it.
    pub fn unbilled_overage(&self, plan: &str, catalog: &Catalog) -> Option<NewReview> {
        let mut overage = catalog.plans.get(plan).filter(|_| !self.unbilled_overage)?.overage.iter();
        let (feature, _) = overage.find(|(_, limit)| limit.finite() != Some(0))?;
        let cause = format!("plan {plan} allows overage of {feature}, and Paddle has no meter to bill it");
        let advice = "Give Paddle's subscribers a plan without overage, or set providers.paddle.unbilled_overage = true \
                      if you bill it yourself or give it away";
        Some(NewReview::new(ReviewKind::UninvoicedUsage, cause.clone(), None, format!("{cause}. {advice}")))
    }
}
