//! What should be true, kept from the callers' and the providers' side alone. It shares no code with the rules.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tallyhold_rules::Time;
use tallyhold_rules::time::DAY;
use tallyhold_sandbox::stripe::Subscription;

use super::Violation;

/// On the free plan for good, and never sent usage that a limit cannot refuse. So its limits must hold exactly.
pub const TIGHT: &str = "tight";
pub const TIGHT_LIMIT: i64 = 1_500;
pub const MEMBER_LIMIT: i64 = 600;
pub const ON_STRIPE: &str = "on-stripe";
pub const ON_KINDE: &str = "on-kinde";
pub const ON_PADDLE: &str = "on-paddle";
/// Like the tight one, on daily cycles and a plan with windows, a bonus, rollover, slots and a gauge.
pub const PRICED: &str = "priced";
pub const SLOTS: usize = 3;
pub const PROJECTS: i64 = 5;
/// It has no allowance, and buys its credits automatically.
pub const TOPPED_UP: &str = "topped-up";
pub const ACCOUNTS: [&str; 6] = [TIGHT, ON_STRIPE, ON_KINDE, ON_PADDLE, PRICED, TOPPED_UP];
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

pub struct Pack {
    pub session: String,
    pub percent_refunded: i64,
    /// Its dispute's status, if it has one.
    pub dispute: Option<&'static str>,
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
    /// When each account stopped paying for good.
    pub cancelled_at: BTreeMap<&'static str, Time>,
    pub trial_end: Option<Time>,
    pub stripe_limit: i64,
    pub stripe_plan: &'static str,
    pub past_due_since: Option<Time>,
    pub kinde_plan: &'static str,
    pub packs: Vec<Pack>,
    pub paddle: super::paddle::Truth,
    /// The priced account's grants and packs, by the key that their entry has.
    pub lots: BTreeMap<String, (i64, Option<Time>)>,
    /// Holds that are sure to have a slot.
    pub running: BTreeSet<String>,
    /// Each project's size, and since when it is sure to be there.
    pub projects: BTreeMap<String, (i64, Time)>,
    pub undelivered: Vec<Value>,
    /// How many of Stripe's events have been looked through for its own, about invoices.
    pub events_forwarded: usize,
    pub refunded_top_ups: BTreeSet<String>,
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

    pub fn take_slot(&mut self, key: &str) -> Result<(), Violation> {
        self.running.insert(key.into());
        if self.running.len() > SLOTS { Err(format!("{:?} run at once", self.running)) } else { Ok(()) }
    }

    pub fn add_project(&mut self, key: &str, size: i64, now: Time) -> Result<(), Violation> {
        self.projects.insert(key.into(), (size, now));
        if self.project_total() > PROJECTS { Err(format!("{:?} are too many", self.projects)) } else { Ok(()) }
    }

    pub fn project_total(&self) -> i64 {
        self.projects.values().map(|(size, _)| size).sum()
    }

    pub fn purchased_credits(&self) -> i64 {
        let kept = self.packs.iter().filter(|pack| pack.dispute.is_none_or(|status| status == "won"));
        kept.map(|pack| 1_000 - 10 * pack.percent_refunded).sum()
    }

    /// Only `team` has a grace, of a day.
    pub fn stripe_plan_at(&self, now: Time) -> &'static str {
        let has_lapsed = self.stripe_plan == "team" && self.past_due_since.is_some_and(|since| now >= since + DAY);
        if has_lapsed { "free" } else { self.stripe_plan }
    }
}
