//! Gets from the providers what webhooks did not bring.

mod backfill;
mod import;
mod sync;

pub use import::{ImportPage, Unplaced};
