//! From a catalog's text to the providers that it sets up.
use std::collections::BTreeMap;
use std::sync::Arc;

use tallyhold_rules::catalog::{BadSection, CatalogError, ProviderTerms, Section};
use tallyhold_rules::{Catalog, ProviderName};
use tallyhold_runtime::Error;

use crate::settings::{SecretName, checked_url};
use crate::{Directory, Outside, Payments, Provider, REGISTERED};

pub struct Registration {
    pub name: ProviderName,
    pub webhook: Webhook,
    /// Reads its section of the catalog, or the lack of one.
    pub(crate) read: fn(Option<Section<'_>>) -> Result<Unconnected, BadSection>,
}

/// How its deliveries look, for the API's description.
pub struct Webhook {
    pub signature_header: Option<&'static str>,
    pub content_type: &'static str,
}

type Connect = Box<dyn FnOnce(&Outside) -> Box<dyn Provider> + Send + Sync>;

pub(crate) struct Unconnected {
    pub terms: Option<ProviderTerms>,
    pub connect: Connect,
}

/// The provider of this name, and its place in the order that users see.
pub fn registered(name: &str) -> Option<(usize, ProviderName)> {
    REGISTERED.iter().map(|it| it.name).enumerate().find(|(_, known)| known.as_str() == name)
}

/// For a message: `a, b or c`.
pub fn registered_names() -> String {
    let mut names = Vec::from_iter(REGISTERED.iter().map(|it| it.name.as_str()));
    let last = names.pop().unwrap_or_default();
    format!("{} or {last}", names.join(", "))
}

/// A catalog whose providers' sections are sound too. Reading one takes no secret and makes no call.
pub struct CheckedCatalog {
    pub catalog: Catalog,
    sections: BTreeMap<ProviderName, Connect>,
}

impl CheckedCatalog {
    /// `file` names the text in errors.
    pub fn read(file: &str, text: &str) -> Result<CheckedCatalog, CatalogError> {
        let read = CheckedCatalog::read_stored(file, text)?;
        read.catalog.check_size().map_err(|objection| objection.locate(file, text))?;
        Ok(read)
    }

    /// Without the bounds that came after an earlier release stored it.
    pub fn read_stored(file: &str, text: &str) -> Result<CheckedCatalog, CatalogError> {
        let (names, mut sections): (Vec<_>, _) = (REGISTERED.iter().map(|it| it.name).collect(), BTreeMap::new());
        let catalog = Catalog::parse(file, text, &names, &mut |name, section| {
            let registration = REGISTERED.iter().find(|it| it.name == name).expect("it is one of the names");
            let Unconnected { terms, connect } = (registration.read)(Some(section))?;
            sections.insert(name, connect);
            Ok(terms.expect("a section has terms"))
        })?;
        for (name, endpoint) in &catalog.endpoints {
            let at = |key, cause: &str| CatalogError::at(file, text, &["endpoints", name, key], cause.into());
            checked_url(&endpoint.url).map_err(|cause| at("url", cause))?;
            for secret in &endpoint.secrets {
                SecretName::try_from(secret.clone()).map_err(|cause| at("secrets", cause))?;
            }
        }
        Ok(CheckedCatalog { catalog, sections })
    }

    pub fn connect(mut self, outside: &Outside) -> Providers {
        let adapter = |it: &Registration| {
            let unset = || (it.read)(None).ok().expect("there is nothing to be wrong").connect;
            self.sections.remove(&it.name).unwrap_or_else(unset)(outside)
        };
        Providers { adapters: REGISTERED.iter().map(adapter).collect(), catalog: Arc::new(self.catalog) }
    }
}

/// Every registered provider, as one catalog sets it up.
pub struct Providers {
    pub catalog: Arc<Catalog>,
    adapters: Vec<Box<dyn Provider>>,
}

impl Providers {
    pub fn all(&self) -> impl Iterator<Item = &dyn Provider> {
        self.adapters.iter().map(Box::as_ref)
    }

    /// Those that can be asked about checkouts, or why none can.
    pub fn directories(&self) -> Result<Vec<&dyn Directory>, Error> {
        let able = Vec::from_iter(self.all().filter_map(|it| it.directory().ok()));
        if able.is_empty() { self.foremost().directory().map(|it| vec![it]) } else { Ok(able) }
    }

    /// The first that is set up, whose reason is given when no provider can do something.
    fn foremost(&self) -> &dyn Provider {
        self.all().find(|it| it.setup().is_some()).unwrap_or(&*self.adapters[0])
    }

    /// The first that can take payments, or why none can.
    pub fn payments(&self) -> Result<(ProviderName, &dyn Payments), Error> {
        let provider = self.all().find(|it| it.payments().is_ok()).unwrap_or(self.foremost());
        Ok((provider.name(), provider.payments()?))
    }

    pub fn get(&self, name: ProviderName) -> Result<&dyn Provider, Error> {
        let unknown = || Error::invalid(format!("provider: this release has none named {name}"));
        self.all().find(|provider| provider.name() == name).ok_or_else(unknown)
    }
}
