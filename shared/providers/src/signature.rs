//! A header that holds a time, and HMACs of that time and the body.

use aws_lc_rs::hmac;
use http::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use tallyhold_rules::Time;
use tallyhold_runtime::DeliveryError::BadSignature;
use tallyhold_runtime::{DeliveryError, Error};

use crate::settings::SecretName;
use crate::{Outside, fields};

/// A cold start alone can take the 5 s that some providers' own libraries allow. The event's id stops a replay.
const TOLERANCE_SECONDS: i64 = 300;

/// How one provider spells it.
pub struct SignatureScheme {
    pub header: &'static str,
    /// What the time and each digest start with in the header, and what stands between them.
    pub(crate) time: &'static str,
    pub(crate) digest: &'static str,
    pub(crate) separator: char,
    /// Between the time and the body in what is signed.
    pub(crate) joiner: &'static str,
}

impl SignatureScheme {
    fn digest_of(&self, secret: &str, timestamp: &str, body: &[u8]) -> String {
        let mut context = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()));
        [timestamp.as_bytes(), self.joiner.as_bytes(), body].iter().for_each(|part| context.update(part));
        hex::encode(context.sign())
    }

    /// The header's value, as the provider would send it.
    pub fn sign(&self, secret: &str, body: &[u8], at: Time) -> String {
        let (SignatureScheme { time, digest, separator, .. }, seconds) = (self, at.seconds().to_string());
        format!("{time}{seconds}{separator}{digest}{}", self.digest_of(secret, &seconds, body))
    }

    /// Accepts if any digest matches any secret. The tolerance applies to the delivery's time, not the event's.
    pub fn verify(&self, header: &str, body: &[u8], secrets: &[SecretString], now: Time) -> Result<(), DeliveryError> {
        let values = |name| header.split(self.separator).filter_map(move |part| part.trim().strip_prefix(name));
        let timestamp =
            values(self.time).next().ok_or(BadSignature("the signature header is missing or has no time"))?;
        let seconds: i64 = timestamp.parse().map_err(|_| BadSignature("the signature's time is not a number"))?;
        let usable = secrets.iter().map(ExposeSecret::expose_secret).filter(|secret| !secret.trim().is_empty());
        let mut expected = usable.map(|secret| self.digest_of(secret, timestamp, body));
        if !expected.any(|expected| values(self.digest).any(|given| given.as_bytes().ct_eq(expected.as_bytes()).into()))
        {
            return Err(BadSignature(
                "the signature matches none of the webhook secrets; check the endpoint's signing secret",
            ));
        }
        // Any future time will do, since only the secret's holder can sign one.
        if now.seconds().saturating_sub(seconds) > TOLERANCE_SECONDS {
            return Err(BadSignature("the signature is more than 5 minutes old"));
        }
        Ok(())
    }

    /// With those of the named secrets that are set.
    pub(crate) async fn verify_delivery(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        names: &[SecretName],
        outside: &Outside,
    ) -> Result<(), Error> {
        let mut secrets = Vec::new();
        for name in names {
            secrets.extend(outside.secrets.get(name.as_str()).await?);
        }
        let header = fields::header(headers, self.header).unwrap_or_default();
        Ok(self.verify(header, body, &secrets, outside.runtime.now())?)
    }
}
