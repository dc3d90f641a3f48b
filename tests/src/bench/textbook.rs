//! The design to beat: read the account, then a version-checked transaction, with eight jittered tries.

use std::time::Duration;

use aws_sdk_dynamodb::types::{AttributeValue, Put, TransactWriteItem};
use tallyhold_store::Store;

const TRIES: u32 = 8;

fn put(store: &Store, name: &str, version: u64) -> aws_sdk_dynamodb::types::builders::PutBuilder {
    let text = |text: &str| AttributeValue::S(text.into());
    Put::builder()
        .table_name(store.table())
        .item("pk", text(name))
        .item("sk", text("-"))
        .item("ver", AttributeValue::N(version.to_string()))
}

/// The account and one other item.
pub async fn transact(store: &Store, key: &str, read_version: u64) -> bool {
    let account = put(store, "textbook", read_version + 1)
        .condition_expression("attribute_not_exists(pk) OR ver = :read")
        .expression_attribute_values(":read", AttributeValue::N(read_version.to_string()));
    let items = [account, put(store, key, 1)]
        .map(|put| TransactWriteItem::builder().put(put.build().expect("it is complete")).build());
    store.client().transact_write_items().set_transact_items(Some(items.into())).send().await.is_ok()
}

pub async fn write(store: &Store, key: &str, random: &mut fastrand::Rng) -> bool {
    for attempt in 0..TRIES {
        let get = store.client().get_item().table_name(store.table()).consistent_read(true);
        let read =
            get.key("pk", AttributeValue::S("textbook".into())).key("sk", AttributeValue::S("-".into())).send().await;
        let version = read.ok().and_then(|read| read.item?.get("ver")?.as_n().ok()?.parse().ok()).unwrap_or(0);
        if transact(store, key, version).await {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(random.u64(..=25 << attempt))).await;
    }
    false
}
