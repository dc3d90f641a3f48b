//! The yardstick for the gate's cold start: a function that makes one `GetItem`.

use aws_sdk_dynamodb::types::AttributeValue;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let client = aws_sdk_dynamodb::Client::new(&aws_config::load_defaults(aws_config::BehaviorVersion::latest()).await);
    let (client, table) = (&client, &std::env::var("TALLYHOLD_TABLE")?);
    let key = || AttributeValue::S("none".into());
    lambda_runtime::run(service_fn(|_: LambdaEvent<Value>| async move {
        client.get_item().table_name(table).key("pk", key()).key("sk", key()).send().await?;
        Ok::<Value, Error>(json!({"statusCode": 200}))
    }))
    .await
}
