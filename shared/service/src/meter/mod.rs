//! Reports usage to the providers' meters, and proves it.

mod adoption;
mod audit;
mod boundary;
mod closing;
mod kinde;
mod lock;
mod proof;
mod reconciler;
mod reporter;
mod session;
mod stripe;
mod usage;

pub use reconciler::{Pass, Reconciliation};
