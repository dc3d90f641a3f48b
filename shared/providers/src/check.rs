//! One finding of the doctor.

use serde::Serialize;
use tallyhold_runtime::Error;

/// The detail of a provider's check `<name> mode` when the stack's key moves real money.
pub const LIVE_MODE: &str = "live";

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
    pub fn of(name: impl Into<String>, outcome: Result<String, impl ToString>, advice: impl Into<String>) -> Check {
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

    /// For a call to a provider. `advice` is for a refusal; an outage is no reason to change a setting.
    pub(crate) fn of_call(
        name: impl Into<String>,
        outcome: Result<impl Into<String>, impl Into<Error>>,
        advice: &str,
    ) -> Check {
        let outcome = outcome.map(Into::into).map_err(Into::into);
        let is_outage = matches!(&outcome, Err(Error::Provider(error)) if !error.is_lasting());
        Check::of(name, outcome, if is_outage { "The provider is not answering. Try again later." } else { advice })
    }

    pub fn or_warning(self) -> Check {
        Check { health: self.health.min(Health::Warning), ..self }
    }
}
