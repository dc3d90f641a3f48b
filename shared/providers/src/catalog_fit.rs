//! Whether a provider has each price that a catalog sells through it, and of the right kind.

use tallyhold_rules::catalog::SoldAs;
use tallyhold_rules::{Catalog, ProviderName};

use crate::Check;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Recurring,
    /// Recurring, and with a quantity.
    Licensed,
    OneTime,
}

/// A price that the provider has.
pub struct Found {
    pub recurs: bool,
    pub is_metered: bool,
    pub is_active: bool,
}

impl Kind {
    pub fn fits(self, price: &Found) -> bool {
        match self {
            Kind::Recurring => price.recurs,
            Kind::Licensed => price.recurs && !price.is_metered,
            Kind::OneTime => !price.recurs,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Kind::Recurring => "recurring",
            Kind::Licensed => "recurring and licensed",
            Kind::OneTime => "one-time",
        }
    }
}

pub struct Wanted<'a> {
    /// As the catalog names it.
    pub price: &'a str,
    /// The name of its check.
    pub title: String,
    provider: ProviderName,
    kind: Kind,
    /// All providers share a plan's `seat_prices`.
    may_be_anothers: bool,
}

pub fn sold(sold_as: &SoldAs, provider: ProviderName) -> &[String] {
    sold_as.get(&provider).map_or(&[], Vec::as_slice)
}

pub fn wanted<'a>(catalog: &'a Catalog, provider: ProviderName) -> Vec<Wanted<'a>> {
    let mut all = Vec::new();
    let mut want = |owner: String, prices: &'a [String], kind, may_be_anothers| {
        let title = |price| format!("{provider} price {price} ({owner})");
        all.extend(prices.iter().map(|price| Wanted { price, title: title(price), provider, kind, may_be_anothers }));
    };
    for (name, plan) in catalog.plans.iter().filter(|(_, plan)| !sold(&plan.sold_as, provider).is_empty()) {
        want(format!("plan {name}"), sold(&plan.sold_as, provider), Kind::Recurring, false);
        let is_shared = plan.sold_as.len() > 1 && plan.seat_prices.len() > 1;
        want(format!("seats of {name}"), &plan.seat_prices, Kind::Licensed, is_shared);
    }
    for (name, addon) in &catalog.addons {
        want(format!("add-on {name}"), sold(&addon.sold_as, provider), Kind::Recurring, false);
    }
    for (name, pack) in &catalog.packs {
        want(format!("pack {name}"), sold(&pack.sold_as, provider), Kind::OneTime, false);
    }
    all
}

impl Wanted<'_> {
    /// `prices` are all that go by its name. `names` says what a name can be.
    pub fn judge(self, prices: &[Found], names: &str) -> Check {
        let Wanted { title, kind, provider, may_be_anothers, .. } = self;
        let fitting = Vec::from_iter(prices.iter().filter(|price| kind.fits(price)));
        let missing = Err(format!("no price has this {names}"));
        if prices.is_empty() && may_be_anothers {
            Check::of(title, missing, "That is right if it is another provider's.").or_warning()
        } else if prices.is_empty() {
            Check::of(title, missing, format!("Create it at {} in this mode, or mend the catalog.", provider.title()))
        } else if fitting.is_empty() {
            Check::of(title, Err(format!("it is not {}", kind.name())), "Name a price that is.")
        } else if !fitting.iter().any(|price| price.is_active) {
            Check::of(title, Err("it is archived"), "Its subscribers keep what it gives, and nobody can buy it.")
                .or_warning()
        } else {
            Check::of(title, Ok::<_, String>(kind.name().into()), "")
        }
    }
}
