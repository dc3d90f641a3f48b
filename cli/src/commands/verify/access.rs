//! Reaching the stack's providers from this machine, only in test mode, and keeping their secrets out of the output.

use std::sync::Arc;

use reqwest::{Method, Url};
use secrecy::ExposeSecret;
use tallyhold_platform::EnvironmentSecrets;
use tallyhold_providers::trial::{Finding, OwnTokens, Stop, require};
use tallyhold_providers::{CheckedCatalog, LIVE_MODE, Memory, Outside, Providers, REGISTERED};
use tallyhold_rules::ProviderName;
use tallyhold_runtime::{Error, HttpTransport, Random, Runtime, SystemClock};

use crate::client::Client;
use crate::exit::{Exit, Failure};
use crate::output::{count, show};

/// The same adapters as the stack has, with this shell's secrets.
pub async fn connect(client: &Client) -> Result<Providers, Failure> {
    let text = client.send(client.request(Method::GET, &["v1", "admin", "catalog"])).await?.body;
    let unreadable = |error| Failure::input(format!("{error}; use the stack's own release of tallyhold"));
    let random = Random::with_seed(fastrand::u64(..));
    Ok(CheckedCatalog::read_stored("the stack's catalog", &text).map_err(unreadable)?.connect(&Outside {
        runtime: Runtime { clock: Arc::new(SystemClock), random, metrics: Arc::new(()) },
        transport: Arc::new(HttpTransport::default()),
        secrets: Arc::new(EnvironmentSecrets::default()),
        tokens: Arc::new(OwnTokens::default()),
        memory: Memory::default(),
    }))
}

pub fn live(why: &str) -> Failure {
    Failure::new(Exit::BadInput, "live_mode", format!("{why}. verify makes payments, so it runs only in test mode"))
}

pub fn unknown_mode(provider: ProviderName, error: &Error) -> Failure {
    let (exit, advice) = match error {
        Error::NotReady(_) => (Exit::BadInput, "export it in this shell, or leave the provider out with --only"),
        Error::Provider(error) if !error.is_lasting() => (Exit::Unavailable, "try again later"),
        _ => (Exit::BadInput, "or leave the provider out with --only"),
    };
    let detail = format!("cannot tell whether {} is in test mode: {error}; {advice}", provider.title());
    Failure::new(exit, "unknown_mode", detail)
}

/// Only the doctor sees the stack's own key, which may be live although this shell's is not.
pub async fn doctor(client: &Client) -> Result<Finding, Failure> {
    let checks = client.get(&["v1", "admin", "doctor"]).await?;
    let checks = checks["data"].as_array().map_or(&[][..], Vec::as_slice);
    let failed = Vec::from_iter(checks.iter().filter(|it| it["health"] == "failed").map(|it| show(&it["name"])));
    if let Some(wrong) = REGISTERED.iter().find(|it| failed.contains(&format!("{} mode", it.name))) {
        return Err(live(&format!("the stack's {} key is not of its catalog's mode", wrong.name.title())));
    }
    if let Some(check) = checks.iter().find(|it| it["detail"] == LIVE_MODE) {
        return Err(live(&format!("the stack's {} is live", show(&check["name"]))));
    }
    let why = format!("{} failed; run `tallyhold doctor`", failed.join(", "));
    Ok(require(failed.is_empty(), Stop::Failed, why)
        .map(|()| format!("none of {} failed", count(checks.len(), "check"))))
}

/// A provider's or a gateway's message may repeat what it was sent.
pub struct Redaction(Vec<(String, String)>);

impl Redaction {
    pub fn new(client: &Client, providers: &Providers) -> Redaction {
        let names = providers.all().filter_map(|it| it.test_mode().ok()).flat_map(|it| it.secret_names());
        let secret = |name: &str| Some((std::env::var(name).ok()?.trim().to_owned(), format!("[{name}]")));
        let host = Url::parse(client.address()).ok().and_then(|url| Some((url.host_str()?.into(), "[stack]".into())));
        let stack_key = client.stack_key.as_ref().map(|key| (key.expose_secret().into(), "[TALLYHOLD_KEY]".into()));
        let hidden = names.chain(["TALLYHOLD_KEY"]).filter_map(secret).chain(stack_key).chain(host);
        Redaction(hidden.filter(|(text, _)| !text.is_empty()).collect())
    }

    pub fn apply(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (hidden, mark)| text.replace(hidden, mark))
    }
}

#[cfg(test)]
mod tests {
    use super::Redaction;

    #[test]
    fn verify_hides_each_secret_wherever_it_stands() {
        let redaction = Redaction(vec![("s3cret".into(), "[KEY]".into()), ("a.example".into(), "[stack]".into())]);
        assert_eq!(redaction.apply("https://a.example: 's3cret', s3cret"), "https://[stack]: '[KEY]', [KEY]");
    }
}
