//! An in-process queue in place of SQS.

use std::sync::Mutex;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tallyhold_rules::event::EventId;
use tallyhold_store::{Doorbell, StoreError};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::lock;

/// Shares of messages, from 0 to 1.
#[derive(Clone, Copy, Default)]
pub struct QueueFaults {
    pub refuse: f64,
    pub lose: f64,
    pub repeat: f64,
    /// Each message is held back up to this long, which reorders them.
    pub max_delay_ms: u64,
}

pub struct LocalQueue {
    sender: UnboundedSender<String>,
    faults: Mutex<(QueueFaults, fastrand::Rng)>,
}

impl LocalQueue {
    /// With the receiver dropped, every message is lost.
    pub fn new(seed: u64) -> (LocalQueue, UnboundedReceiver<String>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (LocalQueue { sender, faults: Mutex::new((QueueFaults::default(), fastrand::Rng::with_seed(seed))) }, receiver)
    }

    pub fn set_faults(&self, faults: QueueFaults) {
        lock(&self.faults).0 = faults;
    }
}

impl Doorbell for LocalQueue {
    fn ring<'a>(&'a self, event: &'a EventId, delay: Duration) -> BoxFuture<'a, Result<(), StoreError>> {
        let (faults, random) = &mut *lock(&self.faults);
        if random.f64() < faults.refuse {
            return async { Err(StoreError::Unavailable("the queue is down".into())) }.boxed();
        }
        let copies = if random.f64() < faults.lose { 0 } else { 1 + usize::from(random.f64() < faults.repeat) };
        for _ in 0..copies {
            let (sender, body) = (self.sender.clone(), event.to_string());
            let wait = delay + Duration::from_millis(random.u64(..=faults.max_delay_ms));
            if wait.is_zero() {
                let _ = sender.send(body);
            } else {
                tokio::spawn(tokio::time::sleep(wait).map(move |()| sender.send(body)));
            }
        }
        async { Ok(()) }.boxed()
    }
}
