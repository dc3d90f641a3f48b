//! The queue is a doorbell: a message carries only an event's id, and losing one loses nothing.

use std::time::Duration;

use aws_sdk_sqs::config::retry::RetryConfig;
use aws_sdk_sqs::config::timeout::TimeoutConfig;
use futures::FutureExt;
use futures::future::BoxFuture;
use tallyhold_rules::event::EventId;

use crate::{StoreError, describe};

pub trait Doorbell: Send + Sync {
    fn ring<'a>(&'a self, event: &'a EventId, delay: Duration) -> BoxFuture<'a, Result<(), StoreError>>;
}

/// The client is built at the first ring, since most of the gate's instances never ring.
pub struct SqsDoorbell {
    config: aws_sdk_sqs::Config,
    client: std::sync::OnceLock<aws_sdk_sqs::Client>,
    queue_url: Option<String>,
}

impl SqsDoorbell {
    const MAX_DELAY: Duration = Duration::from_secs(900);

    pub fn new(config: aws_sdk_sqs::config::Builder, queue_url: Option<String>) -> SqsDoorbell {
        let timeouts = TimeoutConfig::builder().operation_timeout(Duration::from_secs(3)).build();
        let retries = RetryConfig::standard().with_max_attempts(2).with_initial_backoff(Duration::from_millis(50));
        let config = config.timeout_config(timeouts).retry_config(retries).build();
        SqsDoorbell { config, client: std::sync::OnceLock::new(), queue_url }
    }
}

impl Doorbell for SqsDoorbell {
    fn ring<'a>(&'a self, event: &'a EventId, delay: Duration) -> BoxFuture<'a, Result<(), StoreError>> {
        async move {
            // SQS cannot wait that long; the sweeper rings when the time comes.
            if delay > Self::MAX_DELAY {
                return Ok(());
            }
            let unset = || StoreError::Unavailable("TALLYHOLD_QUEUE_URL is not set".into());
            let client = self.client.get_or_init(|| aws_sdk_sqs::Client::from_conf(self.config.clone()));
            let message = client.send_message().queue_url(self.queue_url.as_ref().ok_or_else(unset)?);
            let sent = message.message_body(event.to_string()).delay_seconds(delay.as_secs() as i32).send().await;
            sent.map(drop).map_err(|error| StoreError::Unavailable(describe(&error)))
        }
        .boxed()
    }
}
