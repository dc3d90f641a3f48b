//! Embedded DynamoDB, a local queue, stand-in providers and faults, for dev and tests.
//! Nothing deployed imports this crate.

mod clock;
pub mod dynamo;
pub mod kinde;
mod listener;
mod metrics;
pub mod paddle;
pub mod provider_faults;
mod queue;
mod rehearsal;
mod stand_ins;
pub mod stripe;
mod triggers;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use clock::{TestClock, VirtualClock};
pub use listener::{Listener, NOTICE_SECRET};
pub use metrics::RecordedMetrics;
pub use queue::{LocalQueue, QueueFaults};
pub use rehearsal::{FixedSecrets, with_stand_ins};
pub use stand_ins::{Signed, StandIn, StandIns, stand_in_secrets};
pub use triggers::Trigger;
pub use wire::{InProcessTransport, serve_on_loopback};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
