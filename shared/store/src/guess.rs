//! The books as this instance last saw them. They may be out of date, so they are good only for a commit that guards
//! every one of them.

use std::time::Duration;

use tallyhold_rules::AccountId;
use tallyhold_rules::books::Need;

use crate::books::key_of;
use crate::commit::{Action, Guard};
use crate::items::AccountItem;
use crate::read::Rows;
use crate::row::Row;
use crate::{LoadedBooks, Store, Write};

pub(crate) const MAX_AGE: Duration = Duration::from_secs(30);
/// A job's key and its member. A batch has more, and a wrong guess would cost too much.
pub(crate) const MAX_GUESSED: usize = 2;

impl Store {
    pub(crate) fn remember(&self, row: &Row) {
        self.last_seen.set(row.key.clone(), row.clone());
    }

    /// Takes note of what committed `writes` have made of `loaded`.
    pub fn remember_commit(&self, loaded: &LoadedBooks, writes: &[Write]) {
        let needs = Some(loaded.books.loaded()).filter(|needs| needs.len() <= MAX_GUESSED).unwrap_or_default();
        let keys = LoadedBooks::keys(&loaded.books.account.id, &needs);
        for write in writes.iter().filter(|write| keys.contains(&write.key)) {
            if let Action::Put(row) = &write.action {
                self.remember(row);
            }
        }
    }

    /// A key that it has not seen is taken to be new.
    pub async fn guess_books(&self, id: &AccountId, needs: &[Need]) -> Option<LoadedBooks> {
        let key = AccountItem::key_of(id);
        let mut rows = Rows::from([(key.clone(), self.last_seen.fresh(&key).filter(|_| needs.len() <= MAX_GUESSED)?)]);
        for need in needs {
            match (self.last_seen.fresh(&key_of(id, need)), need) {
                (Some(row), Need::Hold(_) | Need::Claim(_) | Need::Member(_)) => rows.insert(row.key.clone(), row),
                (None, Need::Hold(_) | Need::Claim(_)) => None,
                _ => return None,
            };
        }
        let (item, account) = self.account_among(id, &[], &mut rows.clone()).await.ok()??;
        LoadedBooks::of(item, account).with(needs, &rows).ok()
    }
}

impl LoadedBooks {
    /// Whether `writes` fail unless all of these books are current.
    pub fn is_guarded_by(&self, writes: &[Write]) -> bool {
        let keys = LoadedBooks::keys(&self.books.account.id, &self.books.loaded());
        keys.iter().all(|key| writes.iter().any(|write| write.key == *key && write.guard != Guard::None))
    }
}
