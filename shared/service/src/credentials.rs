//! Provider clients with their credentials.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use secrecy::{ExposeSecret, SecretString};
use tallyhold_providers::kinde::{self, KindeApi};
use tallyhold_providers::stripe::{StripeApi, StripeMeter};
use tallyhold_providers::{ProviderError, sha256_hex};
use tallyhold_rules::catalog::{KindeSettings, SecretName};
use tallyhold_rules::time::{MINUTE, SECOND};
use tallyhold_rules::{Catalog, Time};
use tallyhold_store::items::SharedToken;

use crate::attempts::{Age, Attempts};
use crate::{App, Error, lock};

const METER_MAX_AGE: Duration = Duration::from_secs(300);
const FETCH_TURN_MS: i64 = 5 * SECOND;
/// A missing scope looks like an expired token, and must not buy a new one on every call or cold start.
const RENEWAL_GAP_MS: i64 = 10 * MINUTE;

#[derive(Default)]
pub(crate) struct Cache {
    token: Mutex<Option<(String, SecretString, Time)>>,
    meters: Mutex<BTreeMap<(String, String), (Age, StripeMeter)>>,
}

struct KindeClient<'a> {
    url: &'a str,
    id: &'a str,
    secret: SecretString,
}

impl KindeClient<'_> {
    fn derive(&self, purpose: &str) -> hmac::Tag {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.expose_secret().as_bytes());
        hmac::sign(&key, format!("{purpose} {} {}", self.url, self.id).as_bytes())
    }

    fn seal(&self, token: &SecretString) -> Option<String> {
        let key = RandomizedNonceKey::new(&AES_256_GCM, self.derive("token").as_ref()).ok()?;
        let mut bytes = token.expose_secret().as_bytes().to_vec();
        let nonce = key.seal_in_place_append_tag(Aad::empty(), &mut bytes).ok()?;
        Some(hex::encode([nonce.as_ref(), bytes.as_slice()].concat()))
    }

    fn unseal(&self, sealed: &str) -> Option<SecretString> {
        let key = RandomizedNonceKey::new(&AES_256_GCM, self.derive("token").as_ref()).ok()?;
        let mut bytes = hex::decode(sealed).ok()?;
        let (nonce, rest) = bytes.split_at_mut_checked(NONCE_LEN)?;
        let token = key.open_in_place(Nonce::try_assume_unique_for_key(nonce).ok()?, Aad::empty(), rest).ok()?;
        Some(std::str::from_utf8(token).ok()?.into())
    }
}

fn is_same(a: &SecretString, b: Option<&SecretString>) -> bool {
    b.is_some_and(|b| a.expose_secret() == b.expose_secret())
}

/// Kinde's settings, if they include credentials.
pub(crate) fn kinde_with_credentials(catalog: &Catalog) -> Option<&KindeSettings> {
    catalog.providers.kinde.as_ref().filter(|kinde| kinde.client_id.is_some())
}

impl App {
    async fn required_secret(&self, name: &SecretName) -> Result<SecretString, Error> {
        let unset = || Error::NotReady(format!("the secret {} is not set", name.as_str()));
        self.ports.secrets.get(name.as_str()).await?.ok_or_else(unset)
    }

    /// `None` when the catalog names no API key.
    pub(crate) async fn stripe(&self, catalog: &Catalog) -> Result<Option<StripeApi>, Error> {
        let Some(settings) = &catalog.providers.stripe else { return Ok(None) };
        let Some(name) = &settings.api_key else { return Ok(None) };
        let (transport, url) = (self.ports.transport.clone(), settings.api_url.as_str().into());
        Ok(Some(StripeApi { transport, url, key: self.required_secret(name).await? }))
    }

    pub(crate) async fn required_stripe(&self, catalog: &Catalog) -> Result<StripeApi, Error> {
        self.stripe(catalog).await?.ok_or_else(|| Error::invalid("this needs providers.stripe.api_key in the catalog"))
    }

    pub(crate) async fn stripe_meter(&self, api: &StripeApi, event_name: &str) -> Result<StripeMeter, Error> {
        let name = (api.url.clone(), event_name.to_owned());
        let cached = lock(&self.memory.credentials.meters).get(&name).cloned();
        if let Some((_, meter)) = cached.filter(|(age, _)| !age.exceeds(METER_MAX_AGE, self)) {
            return Ok(meter);
        }
        let meter = api.meter(event_name).await?;
        lock(&self.memory.credentials.meters).insert(name, (Age::start(self), meter.clone()));
        Ok(meter)
    }

    /// Calls Kinde, once more with a new token if it refuses the first.
    pub(crate) async fn kinde<T, F: Future<Output = Result<T, ProviderError>>>(
        &self,
        catalog: &Catalog,
        call: impl Fn(KindeApi) -> F,
    ) -> Result<T, Error> {
        let named = kinde_with_credentials(catalog)
            .and_then(|it| Some((it, it.client_id.as_ref()?, it.client_secret.as_ref()?)));
        let (settings, id, secret) =
            named.ok_or_else(|| Error::invalid("this needs Kinde's client_id in the catalog"))?;
        let client = KindeClient { url: settings.url.as_str(), id, secret: self.required_secret(secret).await? };
        let api = |token| KindeApi { transport: self.ports.transport.clone(), url: client.url.into(), token };
        let token = self.kinde_token(&client, None).await?;
        let refusal = match call(api(token.clone())).await {
            Err(refusal @ ProviderError::Unauthorized(_)) => refusal,
            answer => return Ok(answer?),
        };
        let renewed = self.kinde_token(&client, Some(&token)).await?;
        if is_same(&renewed, Some(&token)) {
            return Err(refusal.into());
        }
        let answer = call(api(renewed.clone())).await;
        if matches!(answer, Err(ProviderError::Unauthorized(_))) {
            self.keep_token(&client, &renewed).await?;
        }
        Ok(answer?)
    }

    /// A new token did not help, so this instance holds on to the turn to fetch one and nobody buys another.
    async fn keep_token(&self, client: &KindeClient<'_>, token: &SecretString) -> Result<(), Error> {
        let until = self.now() + RENEWAL_GAP_MS;
        let keep = |shared: Option<SharedToken>| {
            let shared = shared?;
            let stored = client.unseal(shared.sealed.as_ref()?);
            is_same(token, stored.as_ref()).then_some(SharedToken { fetching_until: Some(until), ..shared })
        };
        self.update(&(), keep).await.map(drop)
    }

    /// Gives `refused` again while no other may be bought.
    async fn kinde_token(
        &self,
        client: &KindeClient<'_>,
        refused: Option<&SecretString>,
    ) -> Result<SecretString, Error> {
        let credentials = sha256_hex(client.derive("name").as_ref());
        let is_good = |token: &SecretString, expires_at: Time| self.now() < expires_at && !is_same(token, refused);
        let cached = lock(&self.memory.credentials.token).clone();
        if let Some((_, token, _)) = cached.filter(|(of, token, until)| *of == credentials && is_good(token, *until)) {
            return Ok(token);
        }
        let mut attempts = Attempts::new();
        let (token, expires_at) = loop {
            let loaded = self.store().get::<SharedToken>(&()).await?;
            let shared = loaded.value.clone().filter(|shared| shared.credentials == credentials);
            let stored = shared.as_ref().and_then(|it| Some((client.unseal(it.sealed.as_ref()?)?, it.expires_at)));
            let is_turn_taken = shared.and_then(|it| it.fetching_until).is_some_and(|until| self.now() < until);
            match stored {
                Some((token, until)) if is_good(&token, until) || (is_turn_taken && self.now() < until) => {
                    break (token, until);
                }
                None if is_turn_taken && attempts.pause(self).await.is_ok() => continue,
                _ => {}
            }
            let fetching_until = Some(self.now() + FETCH_TURN_MS);
            let turn =
                SharedToken { credentials: credentials.clone(), sealed: None, expires_at: Time::MIN, fetching_until };
            if self.commit(&[loaded.put(&turn)], &mut attempts).await? {
                break self.buy_token(client, turn).await?;
            }
        };
        *lock(&self.memory.credentials.token) = Some((credentials, token.clone(), expires_at));
        Ok(token)
    }

    async fn buy_token(&self, client: &KindeClient<'_>, turn: SharedToken) -> Result<(SecretString, Time), Error> {
        let asked_at = self.now();
        let bought = kinde::fetch_token(&*self.ports.transport, client.url, client.id, &client.secret).await;
        let bought = bought.map(|(token, life_ms)| (token, asked_at + life_ms - (life_ms / 10).min(5 * MINUTE)));
        let (sealed, expires_at) =
            bought.as_ref().map_or((None, Time::MIN), |(token, until)| (client.seal(token), *until));
        let shared = SharedToken { sealed, expires_at, fetching_until: None, ..turn };
        if let Err(error) = self.update::<SharedToken>(&(), |_| Some(shared.clone())).await {
            tracing::warn!(%error, "Kinde's token could not be shared");
        }
        Ok(bought?)
    }
}
