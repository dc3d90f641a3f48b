//! Points a user's own catalog at the stand-ins, so that no real provider or secret is touched.

use async_trait::async_trait;
use secrecy::SecretString;
use tallyhold_runtime::{Error, Secrets};
use toml::{Table, Value};

use crate::stand_ins::{ACCESS, Access};

/// `catalog` has been checked. In the result, `{stand-ins}` stands for their address.
pub fn with_stand_ins(catalog: &str) -> Result<String, toml::de::Error> {
    let mut catalog: Table = catalog.parse()?;
    let offers = ["plans", "addons", "packs"].into_iter().filter_map(|section| catalog.get(section)?.as_table());
    let sells = |provider: &str| offers.clone().flat_map(Table::values).any(|offer| offer.get(provider).is_some());
    let mut providers = catalog.get("providers").and_then(Value::as_table).cloned().unwrap_or_default();
    let mut used = Vec::from_iter(
        ACCESS.iter().filter(|it| sells(it.provider.as_str()) || providers.contains_key(it.provider.as_str())),
    );
    if used.is_empty() {
        used.push(&ACCESS[0]);
    }
    for Access { provider, section, .. } in used {
        // The rest of its section stays.
        if let Some(own) = providers.entry(provider.as_str()).or_insert(Table::new().into()).as_table_mut() {
            own.extend(section.parse::<Table>()?);
        }
    }
    catalog.insert("providers".into(), providers.into());
    Ok(format!("# Rewritten by `tallyhold dev --stand-ins`.\n{catalog}"))
}

/// The environment may hold a real provider's secrets under the stand-ins' names, so it gives only the others.
pub struct FixedSecrets<Others>(pub Others);

#[async_trait]
impl<Others: Secrets> Secrets for FixedSecrets<Others> {
    async fn get(&self, name: &str) -> Result<Option<SecretString>, Error> {
        match crate::stand_in_secrets().remove(name) {
            Some(fixed) => Ok(Some(fixed.into())),
            None => self.0.get(name).await,
        }
    }
}
