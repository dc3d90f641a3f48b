//! Reviews. Only open ones are listed.

use tallyhold_rules::Key;
use tallyhold_rules::review::Review;

use crate::lists::Order;
use crate::row::{Attributes, ItemKey};
use crate::{Page, PageRequest, Record, Store, StoreError};

const OPEN: &str = "reviews";

impl Record for Review {
    type Id = Key;

    fn key_of(id: &Key) -> ItemKey {
        ItemKey::new(format!("review#{id}"), "review")
    }

    fn id(&self) -> Key {
        self.id.clone()
    }

    fn attributes(&self) -> Attributes {
        let list = self.resolved.is_none().then(|| (OPEN.into(), format!("{}#{}", self.opened_at.sortable(), self.id)));
        Attributes { list, ..Attributes::default() }
    }
}

impl Store {
    /// Oldest first.
    pub async fn open_reviews(&self, page: &PageRequest) -> Result<Page<Review>, StoreError> {
        self.index_page(OPEN, vec![OPEN.into()], Order::Ascending, page).await
    }
}
