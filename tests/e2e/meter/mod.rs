//! Usage, reports and reconciliation.

mod adopting;
mod audit;
mod closing;
mod crashes;
mod kinde;
mod ledger;
mod proof;
mod random_faults;
mod reporting;
mod rig;
mod stripe;
mod usage;
