//! Tallyhold's DynamoDB table and SQS queue: the only place that knows keys and expressions.

mod books;
mod charge;
mod commit;
mod cursor;
mod due;
pub mod items;
mod lists;
mod queue;
mod read;
mod record;
mod row;
mod table;

use std::error::Error;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};

pub use books::LoadedBooks;
pub use commit::{CommitError, MAX_WRITES, Write};
pub use cursor::{Page, PageRequest};
pub use due::{DueCursor, Work, WorkQueue};
pub use queue::{Doorbell, SqsDoorbell};
pub use record::{Loaded, Record};
pub use row::FORMAT;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Sending the same request again may succeed.
    #[error("{0}")]
    Unavailable(String),
    #[error("item {key} cannot be read: {cause}")]
    Unreadable { key: String, cause: String },
    #[error("cursor: it does not belong to this list; start again without it")]
    BadCursor,
}

#[derive(Clone)]
pub struct Store {
    client: Client,
    table: String,
}

impl Store {
    /// The SDK's retries are turned off: a write in doubt is settled by reading, not by sending it again.
    pub fn new(config: aws_sdk_dynamodb::config::Builder, table: impl Into<String>) -> Store {
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(std::time::Duration::from_secs(2))
            .operation_timeout(std::time::Duration::from_secs(4))
            .build();
        let config = config.retry_config(RetryConfig::disabled()).timeout_config(timeouts).build();
        Store { client: Client::from_conf(config), table: table.into() }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn table(&self) -> &str {
        &self.table
    }
}

/// The service's code and message, or the chain of causes. Never the request, which may hold a payload.
pub fn describe<E: ProvideErrorMetadata + Error + 'static, R: std::fmt::Debug>(error: &SdkError<E, R>) -> String {
    match error.code() {
        Some(code) => format!("{code}: {}", error.message().unwrap_or_default()),
        None => {
            let causes = std::iter::successors(error.source(), |cause| (*cause).source());
            causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
        }
    }
}
