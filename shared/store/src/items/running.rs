//! An account's running holds.
//!
//! Each has one index row, in the sweeper's queue. An account's are in a few neighbouring shards of it, among those of
//! other accounts.

use futures::future::try_join_all;
use tallyhold_rules::hold::Hold;
use tallyhold_rules::{AccountId, Key, Time};

use super::keys::HOLD_PREFIX;
use super::partitions;
use crate::lists::{Hint, Order, readable};
use crate::record::from_row;
use crate::row::{ItemKey, PK, WORK, due_key_of, spread, text};
use crate::table::WORK_INDEX;
use crate::{Page, PageRequest, Store, StoreError, WorkQueue};

const SHARDS_PER_ACCOUNT: u8 = 4;

fn shard_of(account: &AccountId, number: u8) -> String {
    WorkQueue::Lease.partition(spread(account.as_str(), WorkQueue::Lease.shards()) + u16::from(number))
}

pub(crate) fn lease_partition(account: &AccountId, key: &Key) -> String {
    shard_of(account, spread(key.as_str(), SHARDS_PER_ACCOUNT))
}

fn hint(created_at: Time, key: ItemKey) -> Hint {
    (format!("{}#{}", created_at.sortable(), key.sk.strip_prefix(HOLD_PREFIX).unwrap_or_default()), key)
}

impl Store {
    /// Oldest first.
    pub async fn running_holds(&self, account: &AccountId, page: &PageRequest) -> Result<Page<Hold>, StoreError> {
        let list = format!("running#{account}");
        // The first release gave a hold a second row, in the list index.
        let (position, older) = (page.position(&list)?, partitions(&list, SHARDS_PER_ACCOUNT));
        let (mut hints, listed) =
            futures::try_join!(self.leases(account), self.list_hints(&list, &older, Order::Ascending, page))?;
        hints.retain(|(sort, _)| Some(sort) > position.as_ref());
        hints.extend(listed);
        let Page { items, next_cursor } = self.hinted_rows(&list, hints, Order::Ascending, page.limit).await?;
        let holds = items.iter().map(from_row).filter_map(readable);
        Ok(Page { items: holds.filter(Hold::is_running).collect(), next_cursor })
    }

    async fn leases(&self, account: &AccountId) -> Result<Vec<Hint>, StoreError> {
        let read = |number| {
            let query = self
                .client
                .query()
                .index_name(WORK_INDEX)
                .key_condition_expression(format!("{WORK} = :work"))
                .filter_expression(format!("begins_with({PK}, :keys)"))
                .expression_attribute_values(":work", text(&shard_of(account, number)))
                .expression_attribute_values(":keys", text(&format!("keys#{account}#")));
            self.query(query, usize::MAX)
        };
        let (mut hints, mut undated) = (Vec::new(), Vec::new());
        for item in try_join_all((0..SHARDS_PER_ACCOUNT).map(read)).await?.iter().flatten() {
            match due_key_of(item).and_then(|(_, began)| began) {
                Some(created_at) => hints.push(hint(created_at, ItemKey::of(item))),
                // The first release set its due time.
                None => undated.push(ItemKey::of(item)),
            }
        }
        for (key, row) in self.rows(undated).await? {
            hints.extend(readable(from_row::<Hold>(&row)).map(|hold| hint(hold.created_at, key)));
        }
        Ok(hints)
    }
}
