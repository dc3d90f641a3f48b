//! Provider events: stored first, applied later, in any order.

mod apply;
mod asking;
mod effect;
mod events;
mod intake;
mod links;
mod packs;
mod subscriptions;
mod unknown_plans;

pub(crate) use asking::Ask;
pub use events::EventDetail;
pub use intake::Delivery;
