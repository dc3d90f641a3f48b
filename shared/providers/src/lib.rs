//! The seam to billing providers, and a folder for each. Outside this crate, a provider is known by what it can do.

mod call;
mod capabilities;
mod catalog_fit;
mod check;
mod facts;
mod fields;
mod items;
pub mod kinde;
mod outside;
pub mod paddle;
mod payments;
mod provider;
mod registry;
mod settings;
mod setup;
mod signature;
pub mod stripe;
pub mod trial;

pub use capabilities::{
    BatchMeter, Directory, LimitSource, Listed, Listing, ReadCheckout, Resets, SubscriptionReader, TotalMeter,
};
pub use check::{Check, Health, LIVE_MODE};
pub use facts::{Fact, Folded, Parsed, Refetch, Skip, SubscriptionUpdate};
pub use outside::{Memory, Outside, SharedTokens, TokenIssuer};
pub use payments::{Collection, InvoiceState, Offer, Payments, Purchasing};
pub use provider::{Follows, Provider};
pub use registry::{CheckedCatalog, Providers, Registration, Webhook, registered, registered_names};
pub use setup::{Endpoint, Endpoints, SecretNames, Setup};
pub use signature::SignatureScheme;

/// The only place outside its folder that names a provider. The order is the one that users see.
pub const REGISTERED: &[Registration] = &[stripe::REGISTRATION, kinde::REGISTRATION, paddle::REGISTRATION];
