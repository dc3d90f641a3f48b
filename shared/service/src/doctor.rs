//! Checks a running stack. Each finding says what to do.

use serde::Serialize;
use tallyhold_providers::kinde::KeySet;
use tallyhold_rules::Catalog;
use tallyhold_rules::catalog::{KindeSettings, SecretName, StripeSettings};
use tallyhold_rules::event::EventStatus;
use tallyhold_rules::time::{HOUR, MINUTE};
use tallyhold_store::PageRequest;
use tallyhold_store::items::{Heartbeat, ReconcilerPass};

use crate::{App, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    Warning,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub health: Health,
    pub detail: String,
    /// What to do; `None` when all is well.
    pub advice: Option<String>,
}

impl Check {
    fn of(name: impl Into<String>, outcome: Result<String, impl ToString>, advice: impl Into<String>) -> Check {
        match outcome {
            Ok(detail) => Check { name: name.into(), health: Health::Ok, detail, advice: None },
            Err(cause) => Check {
                name: name.into(),
                health: Health::Failed,
                detail: cause.to_string(),
                advice: Some(advice.into()),
            },
        }
    }

    fn or_warning(self) -> Check {
        Check { health: self.health.min(Health::Warning), ..self }
    }
}

impl App {
    pub async fn doctor(&self) -> Result<Vec<Check>, Error> {
        let catalog = match self.catalog().await {
            Err(error @ Error::Unavailable(_)) => return Err(error),
            catalog => catalog,
        };
        let summary = catalog
            .as_ref()
            .map(|it| format!("features: {}, plans: {}, packs: {}", it.features.len(), it.plans.len(), it.packs.len()));
        let mut checks =
            vec![Check::of("catalog", summary, "Write one with `tallyhold init`, then `tallyhold catalog push`.")];
        if let Ok(catalog) = &catalog {
            if let Some(stripe) = &catalog.providers.stripe {
                checks.extend(self.check_stripe(catalog, stripe).await);
            }
            if let Some(kinde) = &catalog.providers.kinde {
                checks.extend(self.check_kinde(catalog, kinde).await);
            }
        }
        checks.extend(self.check_schedules().await?);
        let first = PageRequest::first(100);
        let count =
            |found: usize, what: &str| if found == 0 { Ok("none".into()) } else { Err(format!("{found} {what}")) };
        let (reviews, dead) =
            futures::try_join!(self.open_reviews(&first), self.events(Some(EventStatus::Dead), &first))?;
        checks.push(
            Check::of("reviews", count(reviews.items.len(), "open"), "See `tallyhold reviews list`.").or_warning(),
        );
        let advice = "See `tallyhold events list --status dead`, mend the cause, and replay each.";
        checks.push(Check::of("dead events", count(dead.items.len(), "dead"), advice));
        Ok(checks)
    }

    async fn check_secret(&self, name: &SecretName) -> Check {
        let found = match self.ports.secrets.get(name.as_str()).await {
            Ok(secret) => secret.map(|_| "set".into()).ok_or_else(|| "unset or empty".to_owned()),
            Err(error) => Err(error.to_string()),
        };
        Check::of(
            format!("secret {}", name.as_str()),
            found,
            format!("Add the key {} to the stack's secret.", name.as_str()),
        )
    }

    async fn check_stripe(&self, catalog: &Catalog, settings: &StripeSettings) -> Vec<Check> {
        let mut checks = Vec::new();
        for name in settings.webhook_secrets.iter().chain(&settings.api_key) {
            checks.push(self.check_secret(name).await);
        }
        let Ok(Some(api)) = self.stripe(catalog).await else { return checks };
        let key = secrecy::ExposeSecret::expose_secret(&api.key);
        let other_mode = if settings.livemode { "_test_" } else { "_live_" };
        let mode = if key.contains(other_mode) {
            Err("the API key is of the other mode")
        } else {
            Ok(format!("livemode = {}", settings.livemode))
        };
        checks.push(Check::of("stripe mode", mode, "Make providers.stripe.livemode agree with the API key."));
        for resource in ["subscriptions", "customers", "checkout/sessions", "events"] {
            let probed = api.probe(resource).await.map(|()| "readable".into());
            checks.push(Check::of(
                format!("stripe {resource}"),
                probed,
                format!("Check the API key, and give it read access to {resource}."),
            ));
        }
        for meter in settings.meters.values() {
            let found = api.meter(&meter.name).await.map(|_| "active, raw sum".into());
            let advice =
                "Create an active meter with this event name, the formula sum and raw events; let the key read meters.";
            checks.push(Check::of(format!("stripe meter {}", meter.name), found, advice));
        }
        checks
    }

    async fn check_kinde(&self, catalog: &Catalog, settings: &KindeSettings) -> Vec<Check> {
        let keys = match KeySet::probe(&*self.ports.transport, settings.url.as_str()).await {
            Ok(0) => Err("no RSA key is published".into()),
            probed => probed.map(|count| format!("{count} published")).map_err(|error| error.to_string()),
        };
        let mut checks =
            vec![Check::of("kinde signing keys", keys, "Set providers.kinde.url to https://<subdomain>.kinde.com.")];
        let Some(secret) = &settings.client_secret else { return checks };
        checks.push(self.check_secret(secret).await);
        let scopes = self.kinde(catalog, |api| async move { Ok(api.scopes()) }).await;
        let advice = "Check client_id and its secret, and authorize the M2M application for the Management API.";
        checks.push(Check::of("kinde credentials", scopes.as_ref().map(|_| "a token was issued".into()), advice));
        let Ok(scopes) = scopes else { return checks };
        let needed = [
            ("read:billing_agreements", true),
            ("read:billing_entitlements", !settings.limits.is_empty()),
            ("create:meter_usage", !settings.meters.is_empty()),
            ("read:meter_usage", !settings.meters.is_empty()),
        ];
        let advice = "Grant the scopes to the M2M application, then rotate its secret so that a new token is fetched.";
        let Some(scopes) = scopes else {
            checks.push(
                Check::of("kinde scopes", Err("the token does not show its scopes"), "Check them in Kinde.")
                    .or_warning(),
            );
            return checks;
        };
        let missing: Vec<&str> = needed
            .iter()
            .filter(|(scope, is_needed)| *is_needed && !scopes.iter().any(|it| it == scope))
            .map(|it| it.0)
            .collect();
        let granted =
            if missing.is_empty() { Ok("all granted".into()) } else { Err(format!("missing {}", missing.join(", "))) };
        checks.push(Check::of("kinde scopes", granted, advice));
        checks
    }

    async fn check_schedules(&self) -> Result<Vec<Check>, Error> {
        let mut last_runs = Vec::new();
        for (function, allowed_ms) in [("sweeper", 5 * MINUTE), ("reporter", 5 * MINUTE), ("reconciler", HOUR)] {
            let beat = self.store().get::<Heartbeat>(&function.into()).await?.value;
            last_runs.push((function, beat.map(|beat| beat.at), allowed_ms));
        }
        let pass = self.store().get::<ReconcilerPass>(&()).await?.value;
        last_runs.push(("nightly pass", pass.map(|pass| pass.finished_at.unwrap_or(pass.started_at)), 36 * HOUR));
        let check = |(name, last, allowed_ms): (&str, Option<tallyhold_rules::Time>, i64)| match last {
            None => Check::of(
                name,
                Err("it has not run yet"),
                "On a new stack, wait for its schedule; else check the schedule and its logs.",
            )
            .or_warning(),
            Some(at) => {
                let ran = format!("last ran at {at}");
                Check::of(
                    name,
                    if self.now() - at <= allowed_ms { Ok(ran) } else { Err(ran) },
                    "Check that its schedule is enabled, and read its logs.",
                )
            }
        };
        Ok(last_runs.into_iter().map(check).collect())
    }
}
