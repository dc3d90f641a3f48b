//! Provider events: stored first, applied later, in any order.

mod apply;
mod effect;
mod events;
mod intake;
mod links;
mod packs;
mod subscriptions;

pub use events::EventDetail;
pub use intake::Delivery;
pub(crate) use subscriptions::Ask;
