//! Whether Stripe has each price and meter of a catalog, and of the right kind.

use serde_json::Value;
use tallyhold_rules::Catalog;
use tallyhold_rules::catalog::MeterRoute;
use tallyhold_runtime::{Error, ProviderError};

use super::NAME;
use super::api::StripeApi;
use super::prices::is_metered;
use super::setup::is_forbidden;
use crate::call::segment;
use crate::catalog_fit::{Found, Kind, sold, wanted};
use crate::{BatchMeter, Check};

const MAX_PAGES: usize = 20;

fn is_active(price: &Value) -> bool {
    price["active"] != false
}

fn found(price: &Value) -> Found {
    Found { recurs: !price["recurring"].is_null(), is_metered: is_metered(price), is_active: is_active(price) }
}

/// A key that may not look proves nothing wrong.
fn unanswered(name: String, error: ProviderError) -> Check {
    match error {
        _ if is_forbidden(&error) => Check::of(name, Err(error), "Let the key read prices and meters.").or_warning(),
        ProviderError::Misconfigured(_) => {
            Check::of(name, Err(error), "Create an active meter with this event name, the formula sum and raw events.")
        }
        _ => Check::of(name, Err(error), "Try again later."),
    }
}

impl StripeApi {
    pub(super) async fn check_catalog(&self, catalog: &Catalog) -> Vec<Check> {
        // One at a time, since a sandbox takes 25 calls a second.
        let mut checks = Vec::new();
        for wanted in wanted(catalog, NAME) {
            checks.push(match self.prices_named(wanted.price).await {
                Ok(prices) => wanted.judge(&Vec::from_iter(prices.iter().map(found)), "id, lookup key or product"),
                Err(error) => unanswered(wanted.title, error),
            });
        }
        for route in catalog.meters().iter().filter(|route| route.provider == NAME) {
            let name = format!("stripe meter {}", route.name);
            checks.push(self.check_meter(&name, route, catalog).await.unwrap_or_else(|error| unanswered(name, error)));
        }
        checks.extend(self.check_metered_plans(catalog, &checks).await);
        checks
    }

    async fn check_meter(&self, name: &str, route: &MeterRoute, catalog: &Catalog) -> Result<Check, ProviderError> {
        let meter = self.meter(&route.name).await?;
        let prices = self.list_all("/v1/prices", &[("recurring[meter]", meter.id()), ("active", "true")]).await?;
        let is_billed = catalog
            .plans
            .iter()
            .any(|(id, plan)| !sold(&plan.sold_as, NAME).is_empty() && !route.unbilled_plans.contains(id));
        let found = match is_billed && !prices.iter().any(is_active) {
            true => Err("it has no active price, so no invoice would take its usage"),
            false => Ok("active, raw sum".into()),
        };
        Ok(Check::of(name, found, "Create a metered price for it, or list the plans in unbilled_plans."))
    }

    /// Warns of each plan's price that Checkout could not pair with metered ones. Other ways to sell may manage.
    async fn check_metered_plans(&self, catalog: &Catalog, earlier: &[Check]) -> Vec<Check> {
        let mut checks = Vec::new();
        let has_meters = catalog.meters().iter().any(|route| route.provider == NAME);
        // A failure would only be repeated for each plan.
        if !has_meters || earlier.iter().any(|check| check.health == crate::Health::Failed) {
            return checks;
        }
        for (id, plan) in &catalog.plans {
            for name in sold(&plan.sold_as, NAME) {
                let prices = self.prices_named(name).await.unwrap_or_default();
                for base in prices.iter().filter(|price| is_active(price) && Kind::Licensed.fits(&found(price))) {
                    if let Err(error @ Error::Refused(_)) = self.metered_prices(id, base, catalog).await {
                        let (name, advice) = (format!("stripe metered prices with {name}"), "Checkout refuses it.");
                        checks.push(Check::of(name, Err(error), advice).or_warning());
                    }
                }
            }
        }
        checks
    }

    /// Archived ones too, since subscribers stay on them.
    async fn prices_named(&self, name: &str) -> Result<Vec<Value>, ProviderError> {
        if name.starts_with("price_") {
            match self.get(&format!("/v1/prices/{}", segment(name)), &[]).await {
                Ok(price) if price["object"] == "price" => return Ok(vec![price]),
                Ok(_) | Err(ProviderError::Rejected { status: 404, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let filter = if name.starts_with("prod_") { "product" } else { "lookup_keys[]" };
        for active in ["true", "false"] {
            match self.list_all("/v1/prices", &[(filter, name), ("active", active)]).await {
                // Stripe refuses to filter by a product that it does not have.
                Err(ProviderError::Rejected { status: 400 | 404, .. }) => break,
                Ok(prices) if prices.is_empty() => {}
                found => return found,
            }
        }
        Ok(Vec::new())
    }

    pub(super) async fn list_all(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<Value>, ProviderError> {
        let (mut all, mut after) = (Vec::new(), None::<String>);
        for _ in 0..MAX_PAGES {
            let page = self.list(path, query, after.as_deref()).await?;
            all.extend(page.objects);
            after = page.next;
            if after.is_none() {
                return Ok(all);
            }
        }
        Err(ProviderError::unexpected(format!("{path} has more than {MAX_PAGES} pages")))
    }
}
