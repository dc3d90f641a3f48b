//! What a customer is to do at a stand-in provider.

use serde::Deserialize;
use tallyhold_rules::catalog::SoldAs;
use tallyhold_rules::ids::quoted;
use tallyhold_rules::{AccountId, Amount, Catalog, ProviderName, Total};
use tallyhold_runtime::Error;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    pub(crate) event: Kind,
    pub account: AccountId,
    pub(crate) provider: Option<ProviderName>,
    plan: Option<String>,
    addon: Option<String>,
    pub(crate) pack: Option<String>,
    quantity: Option<Total>,
    /// How much of the account's last pack is refunded in all.
    percent: Option<Amount>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Subscription,
    Cancel,
    Addon,
    PaymentFailed,
    Payment,
    Pack,
    Refund,
}

/// The catalog's name for something, and the provider's.
type Chosen<'a> = Result<(&'a String, &'a String), Error>;

impl Trigger {
    pub(crate) fn quantity(&self) -> i64 {
        self.quantity.map_or(1, Total::get)
    }

    pub(crate) fn percent(&self) -> Result<i64, Error> {
        let percent = Some(self.percent.map_or(100, Amount::get)).filter(|percent| *percent <= 100);
        percent.ok_or_else(|| Error::invalid("percent: must be from 1 to 100"))
    }

    pub(crate) fn plan_at<'a>(&self, provider: ProviderName, catalog: &'a Catalog) -> Chosen<'a> {
        let mut plans = Vec::from_iter(&catalog.plans);
        plans.sort_by_key(|(_, plan)| plan.rank);
        choose("plan", &self.plan, provider, plans.into_iter().map(|(name, plan)| (name, &plan.sold_as)))
    }

    pub(crate) fn addon_at<'a>(&self, provider: ProviderName, catalog: &'a Catalog) -> Chosen<'a> {
        choose("addon", &self.addon, provider, catalog.addons.iter().map(|(name, it)| (name, &it.sold_as)))
    }

    pub(crate) fn pack_at<'a>(&self, provider: ProviderName, catalog: &'a Catalog) -> Chosen<'a> {
        choose("pack", &self.pack, provider, catalog.packs.iter().map(|(name, it)| (name, &it.sold_as)))
    }

    pub(crate) fn lacks_subscription(&self, provider: ProviderName) -> Error {
        let what = if self.event == Kind::Cancel { "cancel" } else { "pay for" };
        Error::invalid(format!("account: {} has no {} subscription to {what}", self.account, provider.title()))
    }

    pub(crate) fn lacks_pack(&self) -> Error {
        Error::invalid(format!("account: {} has bought no pack to refund", self.account))
    }
}

/// The one that was asked for or else the last, with the provider's name for it.
fn choose<'a>(
    what: &str,
    wanted: &Option<String>,
    provider: ProviderName,
    offers: impl Iterator<Item = (&'a String, &'a SoldAs)>,
) -> Chosen<'a> {
    let sold = offers.filter_map(|(name, sold_as)| Some((name, sold_as.get(&provider)?.first()?)));
    let named = wanted.as_deref().map_or(what.into(), |name| format!("{what} {}", quoted(name)));
    let missing = || Error::invalid(format!("{what}: the catalog has no {named} that {provider} sells"));
    sold.filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == *name)).last().ok_or_else(missing)
}
