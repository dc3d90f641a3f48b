//! Prepaid credits of one feature.

use serde::{Deserialize, Serialize};

use crate::{Time, is_default};

/// Every lot lives on the account item, which has to stay small.
pub const MAX_EXPIRING_LOTS: usize = 200;

/// Credits with one expiry; `None` never expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lot(pub Option<Time>, pub i64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Credits {
    /// Below zero when a pack that was already used is taken back. There are then no expiring lots.
    #[serde(skip_serializing_if = "is_default")]
    pub lasting: i64,
    /// Soonest to expire first.
    #[serde(skip_serializing_if = "is_default")]
    pub expiring: Vec<(Time, i64)>,
}

impl Credits {
    pub fn total(&self) -> i64 {
        self.lasting + self.expiring.iter().map(|(_, amount)| amount).sum::<i64>()
    }

    pub fn has_room_for(&self, expires_at: Time) -> bool {
        self.expiring.len() < MAX_EXPIRING_LOTS || self.expiring.iter().any(|(at, _)| *at == expires_at)
    }

    /// Adds a lot, or takes back lasting credits. A debt is paid from expiring lots at once, or a lot that had
    /// covered it would expire whole and the debt would be collected twice.
    pub fn add(&mut self, Lot(expires_at, amount): Lot) {
        match expires_at.map(|at| (at, self.expiring.binary_search_by_key(&at, |(at, _)| *at))) {
            None => self.lasting += amount,
            Some((_, Ok(index))) => self.expiring[index].1 += amount,
            Some((at, Err(index))) => self.expiring.insert(index, (at, amount)),
        }
        for (_, left) in &mut self.expiring {
            let paid = (-self.lasting).clamp(0, *left);
            *left -= paid;
            self.lasting += paid;
        }
        self.expiring.retain(|(_, left)| *left > 0);
    }

    /// Takes up to `wanted`, soonest to expire first, and says where it came from.
    pub fn take(&mut self, wanted: i64) -> Vec<Lot> {
        let mut left = wanted.min(self.total()).max(0);
        let mut taken = Vec::new();
        for (expires_at, amount) in &mut self.expiring {
            let part = left.min(*amount);
            if part > 0 {
                *amount -= part;
                left -= part;
                taken.push(Lot(Some(*expires_at), part));
            }
        }
        self.expiring.retain(|(_, amount)| *amount > 0);
        if left > 0 {
            self.lasting -= left;
            taken.push(Lot(None, left));
        }
        taken
    }

    /// The next lot whose time has come.
    pub fn due(&self, now: Time) -> Option<(Time, i64)> {
        self.expiring.first().copied().filter(|(expires_at, _)| *expires_at <= now)
    }

    /// The balance without what has expired by `now`.
    pub fn total_at(&self, now: Time) -> i64 {
        self.total() - self.expiring.iter().filter(|(at, _)| *at <= now).map(|(_, amount)| amount).sum::<i64>()
    }
}
