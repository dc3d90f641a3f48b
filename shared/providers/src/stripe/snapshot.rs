//! A subscription as one event or one read showed it. These types are stored.

use serde::{Deserialize, Serialize};
use tallyhold_rules::cycle::{Schedule, Step};
use tallyhold_rules::{AccountId, Catalog, Key, Time};

use super::NAME;
use crate::facts::is_default;
use crate::items::{Item, Priced};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Incomplete,
    IncompleteExpired,
    Trialing,
    Active,
    PastDue,
    Unpaid,
    Paused,
    Canceled,
    #[serde(other)]
    Unknown,
}

impl Status {
    pub fn is_terminal(self) -> bool {
        matches!(self, Status::Canceled | Status::IncompleteExpired)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Created,
    Changed,
    /// Fetched to break a tie.
    Asked,
    /// Fetched by an import or a sync.
    Synced,
}

/// The tracked fields that an event's `previous_attributes` name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Previous {
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<Status>,
    /// Each price with its quantity, where that is given.
    #[serde(skip_serializing_if = "is_default")]
    pub items: Option<Vec<(String, Option<i64>)>>,
    #[serde(skip_serializing_if = "is_default")]
    pub was_ending: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The event's id, or a name for the fetch.
    pub id: Key,
    pub at: Time,
    pub origin: Origin,
    pub status: Status,
    pub named: Option<AccountId>,
    pub items: Vec<Item>,
    pub anchor: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub anchor_day: Option<u8>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub trial_end: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ends_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous: Previous,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause: Option<PauseCollection>,
    /// Stripe's billing mode. The classic one forgets usage when a metered price is replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_flexible: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_test_clock: bool,
}

impl Snapshot {
    pub(super) fn is_fetched(&self) -> bool {
        matches!(self.origin, Origin::Asked | Origin::Synced)
    }

    pub fn gives_plan(&self) -> bool {
        matches!(self.status, Status::Active | Status::Trialing)
            || (self.status == Status::PastDue && self.origin == Origin::Synced)
    }

    pub(super) fn ends_plan(&self) -> bool {
        self.status.is_terminal() || matches!(self.status, Status::Unpaid | Status::Paused)
    }

    pub(super) fn priced<'c>(&self, catalog: &'c Catalog) -> Priced<'_, 'c> {
        Priced { provider: NAME, items: &self.items, catalog }
    }

    pub(super) fn plan_item(&self, catalog: &Catalog) -> Option<&Item> {
        self.priced(catalog).plan_item()
    }

    pub(super) fn has_same_state(&self, other: &Snapshot) -> bool {
        let priced =
            |it: &Snapshot| it.items.iter().map(|item| (item.price.clone(), item.quantity)).collect::<Vec<_>>();
        (self.status, self.anchor, self.ends_at, &self.named, &self.pause)
            == (other.status, other.anchor, other.ends_at, &other.named, &other.pause)
            && priced(self) == priced(other)
    }

    pub(super) fn schedule(&self, item: &Item) -> Option<Schedule> {
        let step = item.step.or(item.period.map(|period| Schedule::of_period(period).step)).unwrap_or(Step::Months(1));
        match self.anchor {
            Some(anchor) => Some(Schedule { anchor, step, day: self.anchor_day }),
            None => item.period.map(Schedule::of_period),
        }
    }

    /// The item whose periods the meters follow.
    pub(super) fn billed_item(&self, catalog: &Catalog) -> Option<&Item> {
        self.items.iter().find(|item| item.is_metered).or_else(|| self.plan_item(catalog))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PauseCollection {
    pub behavior: String,
    pub resumes_at: Option<Time>,
}
