//! Webhooks, plans, packs and recovery.

pub mod case;
pub mod crashes;
mod cycles;
mod histories;
mod inbox;
mod kinde;
mod limits;
mod links;
mod packs;
mod recovery;
mod reviews;
mod set_ups;
mod signatures;
mod subscriptions;
mod unplaced;
