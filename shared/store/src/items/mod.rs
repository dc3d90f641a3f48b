//! One module per family of items, each with its keys and the queries on them.

mod account;
mod billing;
mod catalog;
mod companions;
mod counters;
mod erasures;
mod happenings;
mod history;
mod inbox;
mod keys;
mod ledger;
mod line;
mod marks;
mod meters;
mod outbox;
mod providers;
mod reviews;
mod running;
mod sessions;
mod sifting;
mod summaries;
mod system;

pub(crate) use account::AccountItem;
pub use billing::WaitingEvent;
pub use catalog::{CatalogText, CatalogVersion, StoredCatalog};
pub use companions::Edits;
pub use erasures::{Erasure, ErasureStage, TableScan, Tombstone, name_digest};
pub use happenings::{AccountNotice, Happening, HappeningKind};
pub use inbox::{AccountEvent, PayloadPart};
pub(crate) use keys::{LEASE, RENEWED_UNTIL, REPORTED, running_total};
pub use ledger::{LedgerEntry, ScanPosition};
pub use line::{Combiner, LastWrite, LineState, Waiter};
pub(crate) use marks::CarriedMarks;
pub use marks::{SeenMark, StoredMark};
pub use meters::{AuditProgress, AuditStage};
pub use outbox::DueRecheck;
pub use providers::{Backfill, SharedToken};
pub(crate) use running::lease_partition;
pub use sessions::{SignOut, Submission};
pub use sifting::{LedgerPlace, Sifted};
pub use summaries::{DayDetail, Surveyed};
pub use system::{ApiKey, Heartbeat, ReconcilerPass, Role};

/// Implements [`crate::Record`] for a kind of item that is in no index.
macro_rules! plain_record {
    ($record:ty, $id:ty, |$this:ident| $id_of:expr, |$pattern:pat_param| $key:expr) => {
        impl crate::Record for $record {
            type Id = $id;

            fn key_of($pattern: &Self::Id) -> crate::row::ItemKey {
                $key
            }
        }

        impl crate::Named for $record {
            fn id(&self) -> Self::Id {
                let $this = self;
                $id_of
            }
        }
    };
}
use plain_record;

/// `name#0` to `name#(count - 1)`.
pub(crate) fn partitions(name: &str, count: impl Into<u16>) -> Vec<String> {
    (0..count.into()).map(|number| format!("{name}#{number}")).collect()
}
