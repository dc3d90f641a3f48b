//! Reads. Those of the table are strongly consistent; those of an index are hints.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::types::KeysAndAttributes;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};

use crate::record::from_row;
use crate::row::{Item, ItemKey, PK, Row, SK, text};
use crate::{CommitError, Loaded, Record, Store, StoreError, describe};

const TRIES: u32 = 5;
const MAX_BATCH_KEYS: usize = 100;
/// Sorts after every character of a key.
pub(crate) const LAST: char = '\u{7f}';

pub(crate) type Rows = BTreeMap<ItemKey, Row>;

/// Sort keys from `from` to `to`, both included, in one partition.
#[derive(Clone, Debug)]
pub(crate) struct Range {
    pub pk: String,
    pub from: String,
    pub to: String,
}

impl Range {
    pub fn prefix(pk: impl Into<String>, prefix: &str) -> Range {
        Range {
            pk: pk.into(),
            from: if prefix.is_empty() { " ".into() } else { prefix.into() },
            to: format!("{prefix}{LAST}"),
        }
    }

    /// The part that comes after `sort` in the order of reading.
    pub fn after(mut self, sort: Option<&str>) -> Range {
        if let Some(sort) = sort {
            self.from = self.from.max(format!("{sort} "));
        }
        self
    }
}

async fn pause(attempt: u32) {
    tokio::time::sleep(Duration::from_millis(10 << attempt)).await;
}

async fn retried<T, E, R, F>(send: impl Fn() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, SdkError<E, R>>>,
    E: ProvideErrorMetadata + std::error::Error + 'static,
    R: std::fmt::Debug,
{
    let mut attempt = 1;
    loop {
        let error = match send().await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        // Timeouts are slow already: five of them would outlast the request.
        let tries = if matches!(error, SdkError::TimeoutError(_)) { 2 } else { TRIES };
        if attempt >= tries || matches!(CommitError::of(&error), CommitError::Rejected(_)) {
            return Err(StoreError::Unavailable(describe(&error)));
        }
        drop(error);
        pause(attempt).await;
        attempt += 1;
    }
}

impl Store {
    pub async fn get<T: Record>(&self, id: &T::Id) -> Result<Loaded<T>, StoreError> {
        let key = T::key_of(id);
        let rows = self.rows(vec![key.clone()]).await?;
        Loaded::new(key.clone(), rows.get(&key))
    }

    /// In the order of `ids`. The items are not one snapshot.
    pub async fn get_many<T: Record>(&self, ids: &[T::Id]) -> Result<Vec<Loaded<T>>, StoreError> {
        let keys: Vec<ItemKey> = ids.iter().map(T::key_of).collect();
        let rows = self.rows(keys.clone()).await?;
        keys.into_iter().map(|key| Loaded::new(key.clone(), rows.get(&key))).collect()
    }

    /// One round trip, however many keys.
    pub(crate) fn rows(&self, keys: Vec<ItemKey>) -> BoxFuture<'_, Result<Rows, StoreError>> {
        async move {
            let keys: Vec<ItemKey> = keys.into_iter().collect::<BTreeSet<_>>().into_iter().collect();
            let items = match keys.as_slice() {
                [key] => vec![self.get_item(key).await?.into_iter().collect()],
                keys => try_join_all(keys.chunks(MAX_BATCH_KEYS).map(|chunk| self.get_batch(chunk))).await?,
            };
            items.into_iter().flatten().map(|item| Row::from_item(item).map(|row| (row.key.clone(), row))).collect()
        }
        .boxed()
    }

    async fn get_item(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        let get = || self.client.get_item().table_name(&self.table).set_key(Some(key.to_item())).consistent_read(true);
        Ok(retried(|| get().send()).await?.item)
    }

    async fn get_batch(&self, keys: &[ItemKey]) -> Result<Vec<Item>, StoreError> {
        let wanted = KeysAndAttributes::builder().set_keys(Some(keys.iter().map(ItemKey::to_item).collect()));
        let mut wanted = wanted.consistent_read(true).build().expect("the keys are set");
        let mut items = Vec::new();
        for attempt in 1..=TRIES {
            let answer =
                retried(|| self.client.batch_get_item().request_items(&self.table, wanted.clone()).send()).await?;
            items.extend(answer.responses.and_then(|mut tables| tables.remove(&self.table)).unwrap_or_default());
            match answer.unprocessed_keys.and_then(|mut tables| tables.remove(&self.table)) {
                Some(left) if !left.keys.is_empty() => {
                    wanted = KeysAndAttributes::builder()
                        .set_keys(Some(left.keys))
                        .consistent_read(true)
                        .build()
                        .expect("the keys are set")
                }
                _ => return Ok(items),
            }
            pause(attempt).await;
        }
        Err(StoreError::Unavailable("DynamoDB kept leaving keys unread".into()))
    }

    /// Up to `limit` items. Fewer means the end: a short or empty page does not.
    pub(crate) fn query(
        &self,
        query: QueryFluentBuilder,
        limit: usize,
    ) -> BoxFuture<'_, Result<Vec<Item>, StoreError>> {
        async move {
            let mut query = query.table_name(&self.table);
            let mut items = Vec::new();
            while items.len() < limit {
                let page = retried(|| query.clone().set_limit(i32::try_from(limit - items.len()).ok()).send()).await?;
                items.extend(page.items.unwrap_or_default());
                let Some(key) = page.last_evaluated_key else { break };
                query = query.set_exclusive_start_key(Some(key));
            }
            Ok(items)
        }
        .boxed()
    }

    pub(crate) async fn range_rows(&self, range: Range, limit: usize, forward: bool) -> Result<Vec<Row>, StoreError> {
        if range.from > range.to {
            return Ok(Vec::new());
        }
        let query = self
            .client
            .query()
            .key_condition_expression(format!("{PK} = :pk AND {SK} BETWEEN :from AND :to"))
            .expression_attribute_values(":pk", text(&range.pk))
            .expression_attribute_values(":from", text(&range.from))
            .expression_attribute_values(":to", text(&range.to))
            .scan_index_forward(forward)
            .consistent_read(true);
        self.query(query, limit).await?.into_iter().map(Row::from_item).collect()
    }

    /// Every item of several ranges that are known to be small.
    pub(crate) async fn all_loaded<T: Record>(&self, ranges: Vec<Range>) -> Result<Vec<Loaded<T>>, StoreError> {
        let pages = try_join_all(ranges.into_iter().map(|range| self.range_rows(range, usize::MAX, true))).await?;
        pages.iter().flatten().map(Loaded::of_row).collect()
    }

    pub(crate) async fn first_of<T: Record>(&self, range: Range, limit: usize) -> Result<Vec<T>, StoreError> {
        self.range_rows(range, limit, true).await?.iter().map(from_row).collect()
    }
}
