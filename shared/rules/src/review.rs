//! Something that needs a person.

use serde::{Deserialize, Serialize};

use crate::event::EventId;
use crate::meter::PeriodId;
use crate::{AccountId, Key, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewKind {
    DeadEvent,
    UnreadableEvent,
    UnknownPrice,
    UnknownPack,
    /// A closed period's meter is below the ledger.
    LateUsage,
    /// A closed period's meter is above the ledger.
    ClosedCycleDrift,
    /// The provider will not take what the meter should hold.
    MeterRefused,
    /// A write may or may not have arrived, and the provider can no longer tell.
    UnconfirmedReport,
    SharedMeterDrift,
}

impl ReviewKind {
    pub fn name(self) -> &'static str {
        match self {
            ReviewKind::DeadEvent => "dead_event",
            ReviewKind::UnreadableEvent => "unreadable_event",
            ReviewKind::UnknownPrice => "unknown_price",
            ReviewKind::UnknownPack => "unknown_pack",
            ReviewKind::LateUsage => "late_usage",
            ReviewKind::ClosedCycleDrift => "closed_cycle_drift",
            ReviewKind::MeterRefused => "meter_refused",
            ReviewKind::UnconfirmedReport => "unconfirmed_report",
            ReviewKind::SharedMeterDrift => "shared_meter_drift",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Dismiss,
    CarryForward,
    /// Its cause went away.
    Mended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// Follows from its subject, so that finding the same thing again opens nothing new.
    pub id: Key,
    pub kind: ReviewKind,
    pub account: Option<AccountId>,
    pub detail: String,
    pub event: Option<EventId>,
    /// The closed period, and by how much its meter is below its target.
    pub difference: Option<(PeriodId, i64)>,
    pub opened_at: Time,
    pub resolved: Option<(Resolution, Time)>,
}
