//! Limits read from a provider, shared by all instances.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::time::{MINUTE, SECOND};
use crate::{AccountId, CustomerRef, Limit, Ticket, Time};

const FRESH_MS: i64 = MINUTE;
const USABLE_MS: i64 = 10 * MINUTE;
/// Longer than a read may take, so only a dead reader's turn runs out.
const READ_MS: i64 = 8 * SECOND;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderLimits {
    pub account: AccountId,
    pub customer: CustomerRef,
    /// By the provider's feature code. A code that is absent has a limit of 0.
    pub limits: BTreeMap<String, Limit>,
    pub read_at: Option<Time>,
    /// When the provider was last asked, whatever came of it. A plan event clears it.
    pub asked_at: Option<Time>,
    /// The request that is asking now.
    pub reader: Option<Ticket>,
}

impl ProviderLimits {
    pub fn unread(account: AccountId, customer: CustomerRef) -> ProviderLimits {
        ProviderLimits { account, customer, limits: BTreeMap::new(), read_at: None, asked_at: None, reader: None }
    }

    pub fn is_usable(&self, now: Time) -> bool {
        self.read_at.is_some_and(|read_at| now - read_at < USABLE_MS)
    }

    pub fn may_ask(&self, now: Time) -> bool {
        self.asked_at.is_none_or(|asked_at| now - asked_at >= FRESH_MS)
    }

    pub fn is_being_read(&self, now: Time) -> bool {
        self.reader.is_some() && self.asked_at.is_some_and(|asked_at| now - asked_at < READ_MS)
    }

    pub fn seconds_until_next_read(&self, now: Time) -> u32 {
        let wait_ms = self.asked_at.filter(|_| !self.is_being_read(now)).map_or(0, |at| at + FRESH_MS - now);
        (wait_ms / SECOND).clamp(1, 60) as u32
    }
}
