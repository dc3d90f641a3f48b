//! Checks the secrets, the key's environment and its permissions.

use futures::future::join_all;

use super::Paddle;
use super::api::Environment;
use crate::{Check, LIVE_MODE};

/// Each list that is read, and the permission that it takes.
const READS: [(&str, &str); 4] = [
    ("subscriptions", "subscription.read"),
    ("transactions", "transaction.read"),
    ("customers", "customer.read"),
    ("events", "notification.read"),
];

impl Paddle {
    pub(super) async fn check_set_up(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        for name in self.settings.webhook_secrets.iter().chain(&self.settings.api_key) {
            checks.push(self.outside.check_secret(name).await);
        }
        let Ok(api) = &self.api().await else { return checks };
        let mode = api.environment().map(|it| if it == Environment::Live { LIVE_MODE } else { "sandbox" }.into());
        checks.push(Check::of(
            "paddle mode",
            mode,
            "Remove providers.paddle.api_url, or use a key of that environment.",
        ));
        let reads = READS.map(|(resource, permission)| async move {
            let advice = format!("Check that the API key has not expired, and give it the permission {permission}.");
            Check::of_call(format!("paddle {resource}"), api.probe(resource).await.map(|()| "readable"), &advice)
        });
        checks.extend(join_all(reads).await);
        checks
    }
}
