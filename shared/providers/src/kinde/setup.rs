//! What a person has to set up at Kinde.

use super::Kinde;
use super::events::HANDLED_TYPES;
use crate::{SecretNames, Setup};

impl Setup for Kinde {
    fn secret_names(&self) -> SecretNames {
        SecretNames::of(&[], self.settings.as_ref().and_then(|settings| settings.client_secret.as_ref()))
    }

    fn event_types(&self) -> Vec<&'static str> {
        HANDLED_TYPES.into()
    }
}
