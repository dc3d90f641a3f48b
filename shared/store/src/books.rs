//! Loads an account's books, and turns a decision's changes to them into guarded writes.

use std::collections::BTreeMap;

use tallyhold_rules::account::Account;
use tallyhold_rules::books::{Books, Halt, Need};
use tallyhold_rules::changes::Changed;
use tallyhold_rules::counters::{CycleTally, Shard};
use tallyhold_rules::cycle::Timeline;
use tallyhold_rules::entry::Claim;
use tallyhold_rules::gauge::Thing;
use tallyhold_rules::hold::Hold;
use tallyhold_rules::member::Member;
use tallyhold_rules::provider_limits::ProviderLimits;
use tallyhold_rules::{AccountId, Time};
use tallyhold_runtime::Error;

use crate::commit::{Action, Guard};
use crate::guess::MAX_GUESSED;
use crate::items::{AccountItem, LedgerEntry};
use crate::read::Rows;
use crate::record::{from_row, to_row};
use crate::row::{ItemKey, Row};
use crate::{Named, Record, Store, StoreError, Write};

/// Books as they were read, with the version of each record.
#[derive(Clone, Debug)]
pub struct LoadedBooks {
    pub books: Books,
    account_item: AccountItem,
    versions: BTreeMap<ItemKey, u64>,
}

pub(crate) fn key_of(account: &AccountId, need: &Need) -> ItemKey {
    let account = account.clone();
    match need {
        Need::Hold(key) => Hold::key_of(&(account, key.clone())),
        Need::Claim(id) => Claim::key_of(&(account, id.clone())),
        Need::Member(id) => Member::key_of(&(account, id.clone())),
        Need::Thing(feature, key) => Thing::key_of(&(account, feature.clone(), key.clone())),
        Need::Tally(start) => CycleTally::key_of(&(account, *start)),
        Need::Shard(id) => Shard::key_of(id),
        Need::Timeline => Timeline::key_of(&account),
        Need::ProviderLimits => ProviderLimits::key_of(&account),
    }
}

fn decode<T: Record>(row: Option<&Row>) -> Result<Option<T>, StoreError> {
    row.map(from_row).transpose()
}

impl LoadedBooks {
    pub(crate) fn of(account_item: AccountItem, account: Account) -> LoadedBooks {
        LoadedBooks { books: Books::new(account), account_item, versions: BTreeMap::new() }
    }

    pub(crate) fn with(mut self, needs: &[Need], rows: &Rows) -> Result<LoadedBooks, StoreError> {
        self.take_in(needs, rows).map(|()| self)
    }

    pub(crate) fn keys(account: &AccountId, needs: &[Need]) -> Vec<ItemKey> {
        // Counters come before holds and claims, so a snapshot in parts never sees a key's effect and misses the key.
        [AccountItem::key_of(account)].into_iter().chain(needs.iter().rev().map(|need| key_of(account, need))).collect()
    }

    pub(crate) fn take_in(&mut self, needs: &[Need], rows: &Rows) -> Result<(), StoreError> {
        for need in needs {
            let row = rows.get(&key_of(&self.books.account.id, need));
            self.versions.extend(row.map(|row| (row.key.clone(), row.version)));
            let books = &mut self.books;
            match need.clone() {
                Need::Hold(key) => drop(books.holds.insert(key, decode(row)?)),
                Need::Claim(id) => drop(books.claims.insert(id, decode(row)?)),
                Need::Member(id) => drop(books.members.insert(id, decode(row)?)),
                Need::Thing(feature, key) => drop(books.things.insert((feature, key), decode(row)?)),
                Need::Tally(start) => drop(books.tallies.insert(start, decode(row)?)),
                Need::Shard(id) => drop(books.shards.insert(id, decode(row)?)),
                Need::Timeline => books.timeline = Some(decode(row)?),
                Need::ProviderLimits => books.provider_limits = Some(decode(row)?),
            }
        }
        Ok(())
    }

    /// Whether the account and `needs` are the same versions in both.
    pub fn agrees_with(&self, other: &LoadedBooks, needs: &[Need]) -> bool {
        self.account_item.version == other.account_item.version
            && needs.iter().all(|need| self.version_of(need) == other.version_of(need))
    }

    pub fn is_stored(&self) -> bool {
        self.account_item.version.is_some()
    }

    pub fn version_of(&self, need: &Need) -> Option<u64> {
        self.versions.get(&key_of(&self.books.account.id, need)).copied()
    }

    /// The writes that make the stored books into `after`. If the account changed, its write comes first.
    pub fn writes(&self, after: &Books, now: Time) -> Vec<Write> {
        let (mut writes, mut account_item) = (Vec::new(), self.account_item.clone());
        let mut changed_account = None;
        for change in after.changes_since(&self.books) {
            match change {
                Changed::Account(account) => changed_account = Some(account),
                Changed::Hold(hold) => writes.push(self.put(hold)),
                Changed::Claim(claim) => writes.push(self.put(claim)),
                Changed::Member(member) => writes.push(self.put(member)),
                Changed::Thing(thing) => writes.push(self.put_thing(thing)),
                Changed::Freed(thing) => {
                    writes.push(Write { guard: Guard::of(self.read(thing)), ..Write::remove::<Thing>(&thing.id()) })
                }
                Changed::Tally(tally) => writes.push(self.put(tally)),
                Changed::Shard(shard) => writes.push(self.put(shard)),
                Changed::Timeline(timeline) => writes.push(self.put(timeline)),
                Changed::Entry(entry) => {
                    writes.push(Write::create(&LedgerEntry { account: after.account.id.clone(), entry: entry.clone() }))
                }
                Changed::Source(source) => writes.push(Write::overwrite(&source)),
                Changed::Unsummed(note) => writes.push(Write::overwrite(note)),
                Changed::Notice(notice) => writes.push(Write::notice(notice, now)),
                Changed::TopUp(top_up) => writes.push(Write::create(top_up)),
                Changed::Recheck(recheck, number) => writes.push(Write::recheck(recheck, number, now)),
                Changed::Revision(revision) => {
                    writes.push(Write::revision(revision, self.account_item.version.unwrap_or(0), writes.len()))
                }
                Changed::Mark(mark, seq) => writes.extend(account_item.marks.set(mark, seq, now)),
            }
        }
        assert!(changed_account.is_some() || account_item.marks == self.account_item.marks, "a mark would be lost");
        changed_account.into_iter().flat_map(|account| account_item.put(account)).chain(writes).collect()
    }

    /// Fails its transaction if the account has changed since it was read.
    pub fn check_account(&self) -> Write {
        let key = AccountItem::key_of(&self.books.account.id);
        Write { guard: Guard::of(self.account_item.version), action: Action::Check, key }
    }

    /// Only the account, as it stands once `writes`, which hold `self.writes(after)`, have committed.
    pub fn account_after(&self, after: &Books, writes: &[Write]) -> LoadedBooks {
        let key = AccountItem::key_of(&after.account.id);
        let written = writes.iter().find_map(|write| match &write.action {
            Action::Put(row) if row.key == key => AccountItem::of_row(row).ok(),
            _ => None,
        });
        let account_item = written.unwrap_or_else(|| self.account_item.clone());
        LoadedBooks::of(account_item, after.account.clone())
    }

    fn read<T: Named>(&self, record: &T) -> Option<u64> {
        self.versions.get(&T::key_of(&record.id())).copied()
    }

    fn put<T: Named>(&self, record: &T) -> Write {
        Write::put(record, self.read(record))
    }

    /// Its version follows the account's, so a thing that was freed and set again never passes for the earlier one.
    fn put_thing(&self, thing: &Thing) -> Write {
        let read = self.read(thing);
        Write::of_row(to_row(thing, read.max(self.account_item.version).unwrap_or(0) + 1), Guard::of(read))
    }
}

impl Store {
    /// The account and `needs` in one round trip. An account that is not stored comes back new.
    pub async fn load_books(&self, id: &AccountId, needs: &[Need]) -> Result<LoadedBooks, StoreError> {
        let keys = LoadedBooks::keys(id, needs);
        self.books_among(id, needs, &keys, &mut self.rows(keys.clone()).await?).await
    }

    pub(crate) async fn books_among(
        &self,
        id: &AccountId,
        needs: &[Need],
        keys: &[ItemKey],
        rows: &mut Rows,
    ) -> Result<LoadedBooks, StoreError> {
        let new = || (AccountItem::default(), Account::new(id.clone(), self.runtime.now()));
        let (account_item, account) = self.account_among(id, keys, rows).await?.unwrap_or_else(new);
        if needs.len() <= MAX_GUESSED {
            LoadedBooks::keys(id, needs).iter().filter_map(|key| rows.get(key)).for_each(|row| self.remember(row));
        }
        LoadedBooks::of(account_item, account).with(needs, rows)
    }

    /// Answers a question about the books, loading what it reaches for.
    pub async fn consult<T>(
        &self,
        loaded: &mut LoadedBooks,
        ask: impl Fn(&Books) -> Result<T, Halt>,
    ) -> Result<T, Error> {
        loop {
            match ask(&loaded.books) {
                Ok(answer) => return Ok(answer),
                Err(Halt::Load(needs)) => self.load_more(loaded, &needs).await?,
                Err(Halt::Refused(refusal)) => return Err(refusal.into()),
                Err(Halt::Behind) => return Err(Error::Internal("a question cannot be behind".into())),
            }
        }
    }

    pub async fn load_more(&self, loaded: &mut LoadedBooks, needs: &[Need]) -> Result<(), StoreError> {
        let needs: Vec<Need> = needs.iter().filter(|need| !loaded.books.has(need)).cloned().collect();
        let keys = needs.iter().map(|need| key_of(&loaded.books.account.id, need)).collect();
        // A decision may lean on these without writing them, so no version would show that they trail the account.
        let is_unguarded = needs.iter().any(|need| matches!(need, Need::Tally(_) | Need::Timeline));
        let rows = if is_unguarded { self.snapshot(keys).await? } else { self.rows(keys).await? };
        loaded.take_in(&needs, &rows)
    }
}
