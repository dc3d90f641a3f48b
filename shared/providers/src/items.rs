//! What the priced items of a subscription give: its plan, seats and add-ons. [`Item`] is stored.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tallyhold_rules::billing::{Subscription, SubscriptionState, causes};
use tallyhold_rules::catalog::{Plan, Role};
use tallyhold_rules::cycle::Step;
use tallyhold_rules::ids::quoted;
use tallyhold_rules::review::NewReview;
use tallyhold_rules::time::Span;
use tallyhold_rules::{Catalog, ProviderName};

use crate::facts::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub price: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lookup_key: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub product: Option<String>,
    pub quantity: Option<i64>,
    pub step: Option<Step>,
    pub period: Option<Span>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_metered: bool,
    /// The id of a metered price's meter: empty when it has none, and `None` when that is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub meter: Option<String>,
    /// Kept when the catalog retires the price, so that this does not rewrite the past.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub addon: Option<String>,
}

impl Item {
    /// What a catalog may call it, the most particular first.
    fn names(&self) -> impl Iterator<Item = &str> {
        [Some(&self.price), self.lookup_key.as_ref(), self.product.as_ref()].into_iter().flatten().map(String::as_str)
    }

    fn is_seat_of(&self, plan: &Plan) -> bool {
        self.names().any(|name| plan.seat_prices.iter().any(|price| price == name))
    }
}

/// Gives each item of a history, oldest first, its plan or add-on. A price that the catalog no longer names keeps the
/// one that this subscription last had it for.
pub fn find_plans<'a>(provider: ProviderName, items: impl Iterator<Item = &'a mut Item>, catalog: &Catalog) {
    let (items, mut listed, mut remembered) = (Vec::from_iter(items), BTreeMap::new(), BTreeMap::new());
    let by_catalog = |item: &Item| {
        catalog.role_of(provider, item.names()).map(|role| match role {
            Role::Plan(name) => (Some(name.clone()), None),
            Role::Addon(name) => (None, Some(name.clone())),
            Role::Pack(_) | Role::Ignored => (None, None),
        })
    };
    for item in &items {
        listed.extend(by_catalog(item).map(|role| (item.price.clone(), role)));
        if item.plan.is_some() || item.addon.is_some() {
            remembered.insert(item.price.clone(), (item.plan.clone(), item.addon.clone()));
        }
    }
    for item in items {
        (item.plan, item.addon) =
            by_catalog(item).or(listed.get(&item.price).or(remembered.get(&item.price)).cloned()).unwrap_or_default();
    }
}

/// The items of a subscription at one time.
#[derive(Clone, Copy)]
pub struct Priced<'a, 'c> {
    pub provider: ProviderName,
    pub items: &'a [Item],
    pub catalog: &'c Catalog,
}

impl<'a> Priced<'a, '_> {
    /// Of several items of the plan, such as a base price and a price per seat, the one with the most seats.
    pub fn plan_item(self) -> Option<&'a Item> {
        let known = self.items.iter().filter_map(|item| Some((item, item.plan.as_deref()?)));
        let best = known
            .max_by_key(|(item, plan)| (self.catalog.rank(plan), !item.is_metered, *plan, item.quantity, &item.price));
        best.map(|(item, _)| item)
    }

    /// For a live subscription. Returns the plan's item; prices that the catalog lacks leave the plan as it is.
    pub fn give(self, state: &mut SubscriptionState) -> Option<&'a Item> {
        state.addons = self.addons();
        if self.is_meant_to_give_no_plan() {
            (state.plan, state.seats) = (None, None);
            return None;
        }
        self.plan_item().inspect(|item| (state.plan, state.seats) = (item.plan.clone(), self.seats(item)))
    }

    /// Whether it should give a plan but has no price that the catalog knows.
    pub fn lacks_plan(self) -> bool {
        !self.items.iter().any(|item| self.has_plan(item)) && !self.is_meant_to_give_no_plan()
    }

    pub fn is_meant_to_give_no_plan(self) -> bool {
        self.items.iter().any(|item| self.is_beside_plans(item))
            && self.items.iter().all(|item| self.is_beside_plans(item) || (item.is_metered && item.plan.is_none()))
    }

    /// For the last items that `subscription` was live with. An end does not mend it: the customer paid for something
    /// that they never got.
    pub fn unknown_price(self, subscription: &Subscription) -> Option<NewReview> {
        let prices = self.unknown_prices();
        (self.lacks_plan() || !prices.is_empty())
            .then(|| causes::unknown_price(&format!("price {}", listed(prices)), subscription))
    }

    /// The prices that the catalog has no use for. A metered one needs none, unless it is all there is.
    fn unknown_prices(self) -> BTreeSet<&'a str> {
        let (lacks_plan, are_all_metered) = (self.lacks_plan(), self.items.iter().all(|item| item.is_metered));
        let is_known = |item: &Item| {
            self.has_plan(item)
                || self.is_beside_plans(item)
                || (!lacks_plan && self.catalog.plans.values().any(|plan| item.is_seat_of(plan)))
        };
        let unknown =
            self.items.iter().filter(|item| (!item.is_metered || (lacks_plan && are_all_metered)) && !is_known(item));
        unknown.map(|item| item.price.as_str()).collect()
    }

    /// Whether it is an add-on, a pack or an ignored price.
    fn is_beside_plans(self, item: &Item) -> bool {
        item.addon.as_ref().is_some_and(|it| self.catalog.addons.contains_key(it))
            || matches!(self.catalog.role_of(self.provider, item.names()), Some(Role::Pack(_) | Role::Ignored))
    }

    fn has_plan(self, item: &Item) -> bool {
        item.plan.as_ref().is_some_and(|it| self.catalog.plans.contains_key(it))
    }

    fn seats(self, plan_item: &Item) -> Option<i64> {
        let plan = plan_item.plan.as_ref().and_then(|name| self.catalog.plans.get(name));
        plan.filter(|plan| !plan.seat_prices.is_empty()).map_or(plan_item.quantity, |plan| {
            // With no seat item at all, the plan's own price still buys one allowance.
            let seats = self.items.iter().filter(|item| item.is_seat_of(plan));
            seats.filter_map(|item| item.quantity).reduce(i64::saturating_add)
        })
    }

    fn addons(self) -> BTreeMap<String, i64> {
        let bought = self.items.iter().filter_map(|item| Some((item.addon.clone()?, item.quantity.unwrap_or(1))));
        let mut addons = BTreeMap::new();
        for (name, quantity) in bought.filter(|(_, quantity)| *quantity > 0) {
            *addons.entry(name).or_default() += quantity;
        }
        addons
    }
}

pub fn listed<'a>(prices: impl IntoIterator<Item = &'a str>) -> String {
    let prices = prices.into_iter().map(quoted).collect::<Vec<_>>().join(", ");
    if prices.is_empty() { "(none is listed)".into() } else { prices }
}
