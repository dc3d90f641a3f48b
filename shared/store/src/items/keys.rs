//! Holds and claims: the items that a caller's key names, spread over partitions by that key.

use std::collections::BTreeMap;

use tallyhold_rules::entry::{Claim, EntryId, EntryKind};
use tallyhold_rules::hold::Hold;
use tallyhold_rules::rates::{CACHED, Quantities};
use tallyhold_rules::{AccountId, Key, Time};

use super::{ScanPosition, lease_partition, plain_record};
use crate::lists::Order;
use crate::read::Range;
use crate::row::{Attributes, ItemKey, spread};
use crate::{Named, Page, PageRequest, Record, Store, StoreError};

const KEY_PARTITIONS: u8 = 8;
pub(super) const HOLD_PREFIX: &str = "hold:";
pub(crate) const REPORTED: &str = "reported";
pub(crate) const LEASE: &str = "lease_ms";
/// The lease's end as of the last charge. The due time stays behind, since moving it would cost two index writes.
pub(crate) const RENEWED_UNTIL: &str = "renewed_until";

/// The total that the quantities belong to. A later one that has none leaves them behind.
const PRICED_TOTAL: &str = "priced";
const QUANTITY: &str = "q:";

/// The attributes that hold a running total. Every quantity that can cost something is there, to replace an earlier one.
pub(crate) fn running_total(hold: &Hold, used: i64, quantities: Option<&Quantities>) -> Vec<(String, i64)> {
    let mut numbers = BTreeMap::from([(REPORTED.to_owned(), used)]);
    if let Some(quantities) = quantities {
        let names = hold.prices.keys().map(String::as_str).chain(CACHED);
        numbers.extend(names.map(|name| (format!("{QUANTITY}{name}"), quantities.get(name).copied().unwrap_or(0))));
        numbers.insert(PRICED_TOTAL.into(), used);
    }
    Vec::from_iter(numbers)
}

fn key_item(account: &AccountId, id: &EntryId) -> ItemKey {
    ItemKey::new(format!("keys#{account}#{}", spread(id.key.as_str(), KEY_PARTITIONS)), id.to_string())
}

fn hold_range(account: &AccountId, partition: u8) -> Range {
    Range::prefix(format!("keys#{account}#{partition}"), HOLD_PREFIX)
}

plain_record!(Claim, (AccountId, EntryId), |it| (it.account.clone(), it.entry.id.clone()), |(account, id)| {
    key_item(account, id)
});

impl Record for Hold {
    type Id = (AccountId, Key);

    fn key_of((account, key): &Self::Id) -> ItemKey {
        key_item(account, &EntryId::new(EntryKind::Hold, key))
    }

    fn attributes(&self) -> Attributes {
        if !self.is_running() {
            return Attributes::default();
        }
        Attributes {
            work: Some((lease_partition(&self.account, &self.key), self.lease_until)),
            began: Some(self.created_at),
            list: None,
            numbers: running_total(self, self.reported, self.reported_quantities.as_ref())
                .into_iter()
                .chain([(LEASE.into(), self.lease_ms)])
                .collect(),
        }
    }

    fn absorb(&mut self, attributes: &Attributes) {
        self.reported = attributes.numbers.get(REPORTED).copied().unwrap_or(self.reported);
        let quantities = attributes.numbers.iter().filter(|(_, quantity)| **quantity > 0);
        let quantities = quantities.filter_map(|(name, it)| Some((name.strip_prefix(QUANTITY)?.to_owned(), *it)));
        self.reported_quantities =
            (attributes.numbers.get(PRICED_TOTAL) == Some(&self.reported)).then(|| quantities.collect());
        // The first release renews by moving the due time.
        let due = attributes.work.as_ref().map(|(_, due)| *due);
        let renewed_until = attributes.numbers.get(RENEWED_UNTIL).copied().map(Time::from_millis);
        self.lease_until = due.max(renewed_until).unwrap_or(self.lease_until);
    }
}

impl Named for Hold {
    fn id(&self) -> Self::Id {
        (self.account.clone(), self.key.clone())
    }
}

impl Store {
    /// Every hold, by key.
    pub async fn holds(&self, account: &AccountId, page: &PageRequest) -> Result<Page<Hold>, StoreError> {
        let ranges = (0..KEY_PARTITIONS).map(|partition| hold_range(account, partition)).collect();
        self.table_page(&format!("holds#{account}"), ranges, Order::Ascending, page).await
    }

    /// The next holds in no particular order, and where to go on.
    pub async fn scan_holds(
        &self,
        account: &AccountId,
        position: &ScanPosition,
    ) -> Result<(Vec<Hold>, Option<ScanPosition>), StoreError> {
        self.scan((0..KEY_PARTITIONS).map(|partition| hold_range(account, partition)).collect(), position).await
    }
}
