//! Tallyhold's decisions as pure functions: no I/O, clock, randomness or async.

pub mod account;
pub mod amount;
pub mod audit;
pub mod billing;
pub mod books;
pub mod budget;
pub mod catalog;
pub mod commands;
pub mod counters;
pub mod credits;
pub mod cycle;
pub mod entry;
pub mod event;
pub mod hold;
pub mod ids;
pub mod member;
pub mod meter;
pub mod provider_limits;
pub mod refusal;
pub mod review;
pub mod time;
pub mod view;

pub use amount::{Amount, Limit, Total};
pub use catalog::Catalog;
pub use ids::{AccountId, CustomerRef, Key, MemberId, Provider, Ticket};
pub use refusal::Refusal;
pub use time::Time;

/// Leaves a field out of stored JSON while it has its default, which keeps items under one write unit.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
