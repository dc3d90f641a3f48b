//! What should be true, kept from the callers' and the providers' side alone. It shares no code with the rules.

use std::collections::BTreeMap;

use serde_json::Value;
use tallyhold_rules::Time;
use tallyhold_sandbox::stripe::Subscription;

use super::Violation;

/// On the free plan for good, and never sent usage that a limit cannot refuse. So its limits must hold exactly.
pub const TIGHT: &str = "tight";
pub const TIGHT_LIMIT: i64 = 1_500;
pub const MEMBER_LIMIT: i64 = 600;
pub const ON_STRIPE: &str = "on-stripe";
pub const ON_KINDE: &str = "on-kinde";
pub const ACCOUNTS: [&str; 3] = [TIGHT, ON_STRIPE, ON_KINDE];
pub const MEMBERS: [&str; 2] = ["ann", "bo"];

/// An account and an entry id.
pub type EntryName = (&'static str, String);

/// Room that the tight account is sure to have given out.
pub struct Claim {
    pub member: Option<&'static str>,
    pub amount: i64,
    /// The month that it was charged to; `None` while it is held.
    pub month: Option<String>,
}

#[derive(Default)]
pub struct Model {
    serial: u64,
    /// Every entry that callers caused, with the values that its `used` may have.
    pub entries: BTreeMap<EntryName, Vec<i64>>,
    pub grants: BTreeMap<EntryName, i64>,
    /// Holds that were refused for good, and so must never exist.
    pub refused_holds: Vec<EntryName>,
    pub claims: BTreeMap<String, Claim>,
    /// Credits that the tight account may have been granted.
    pub tight_credits: i64,
    pub subscription: Option<Subscription>,
    pub cancelled_at: Option<Time>,
    pub stripe_plan: &'static str,
    pub is_past_due: bool,
    pub kinde_plan: &'static str,
    /// Each pack's session, with the percentage refunded.
    pub packs: Vec<(String, i64)>,
    pub undelivered: Vec<Value>,
}

impl Model {
    pub fn fresh_key(&mut self) -> String {
        self.serial += 1;
        format!("k{}", self.serial)
    }

    /// Promise 1, checked as each admission is acknowledged.
    pub fn admit(&mut self, key: &str, claim: Claim, month: &str) -> Result<(), Violation> {
        let member = claim.member;
        self.claims.insert(key.into(), claim);
        let counting =
            || self.claims.values().filter(|claim| claim.month.as_deref().is_none_or(|charged| charged == month));
        let total: i64 = counting().map(|claim| claim.amount).sum();
        let by_member: i64 =
            counting().filter(|claim| member.is_some() && claim.member == member).map(|claim| claim.amount).sum();
        if total > TIGHT_LIMIT + self.tight_credits || by_member > MEMBER_LIMIT {
            return Err(format!("{key} was admitted past a limit: {total} in all, {by_member} by {member:?}"));
        }
        Ok(())
    }

    pub fn purchased_credits(&self) -> i64 {
        self.packs.iter().map(|(_, percent)| 1_000 - 10 * percent).sum()
    }
}
