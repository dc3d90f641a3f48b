//! The account item and its companions.

use serde::{Deserialize, Serialize};
use tallyhold_rules::account::Account;
use tallyhold_rules::counters::CycleTally;
use tallyhold_rules::cycle::Timeline;
use tallyhold_rules::member::Member;
use tallyhold_rules::provider_limits::ProviderLimits;
use tallyhold_rules::{AccountId, MemberId, Ticket, Time};

use super::{partitions, plain_record};
use crate::lists::Order;
use crate::read::Range;
use crate::row::{Attributes, ItemKey, spread};
use crate::{Page, PageRequest, Record, Store, StoreError};

const DIRECTORY_PARTITIONS: u8 = 4;
const MEMBER_PARTITIONS: u8 = 4;

impl Record for Account {
    type Id = AccountId;

    fn key_of(id: &AccountId) -> ItemKey {
        ItemKey::new(format!("account#{id}"), "account")
    }

    fn id(&self) -> AccountId {
        self.id.clone()
    }

    fn attributes(&self) -> Attributes {
        let partition = format!("accounts#{}", spread(self.id.as_str(), DIRECTORY_PARTITIONS));
        Attributes { list: Some((partition, self.id.to_string())), ..Attributes::default() }
    }
}

/// The latest changes to an account that had no key of their own. It puts them in order and makes each happen once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edits {
    pub account: AccountId,
    /// Newest first.
    pub latest: Vec<Ticket>,
}

plain_record!(Edits, AccountId, |it| it.account.clone(), |id| ItemKey::new(format!("account#{id}"), "edits"));
plain_record!(CycleTally, (AccountId, Time), |it| (it.account.clone(), it.cycle_start), |(account, start)| {
    ItemKey::new(format!("account#{account}"), format!("cycle#{}", start.sortable()))
});
plain_record!(Timeline, AccountId, |it| it.account.clone(), |id| ItemKey::new(format!("account#{id}"), "timeline"));
plain_record!(ProviderLimits, AccountId, |it| it.account.clone(), |id| ItemKey::new(format!("account#{id}"), "limits"));
plain_record!(Member, (AccountId, MemberId), |it| (it.account.clone(), it.id.clone()), |(account, member)| {
    ItemKey::new(format!("members#{account}#{}", spread(member.as_str(), MEMBER_PARTITIONS)), member.as_str())
});

impl Store {
    /// By id.
    pub async fn accounts(&self, page: &PageRequest) -> Result<Page<Account>, StoreError> {
        self.index_page("accounts", partitions("accounts", DIRECTORY_PARTITIONS), Order::Ascending, page).await
    }

    /// By id.
    pub async fn members(&self, account: &AccountId, page: &PageRequest) -> Result<Page<Member>, StoreError> {
        let list = format!("members#{account}");
        let ranges = partitions(&list, MEMBER_PARTITIONS).into_iter().map(|pk| Range::prefix(pk, "")).collect();
        self.table_page(&list, ranges, Order::Ascending, page).await
    }
}
