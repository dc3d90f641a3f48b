//! `tallyhold trigger`

use std::time::{Duration, Instant};

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tallyhold_rules::AccountId;

use crate::client::Client;
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{Output, records};

const APPLY_TIME: Duration = Duration::from_secs(5);

#[derive(clap::Args, Serialize)]
pub struct Options {
    #[command(subcommand)]
    #[serde(flatten)]
    event: Event,
    /// The stand-in that sends the event [default: the first of the possible values that the catalog has]
    #[arg(long, global = true, value_parser = super::provider_names())]
    provider: Option<String>,
}

#[derive(clap::Subcommand, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    /// Start a subscription, or change its plan
    #[command(after_help = "\
Examples:
  tallyhold trigger subscription acme --plan pro
  tallyhold trigger subscription acme --provider kinde")]
    Subscription {
        account: AccountId,
        /// The catalog's name for the plan
        #[arg(long)]
        plan: Option<String>,
        /// The number of seats
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        quantity: Option<u32>,
    },
    /// End a subscription
    #[command(after_help = "Examples:\n  tallyhold trigger cancel acme")]
    Cancel { account: AccountId },
    /// Buy an add-on, or change how many
    #[command(after_help = "Examples:\n  tallyhold trigger addon acme --addon boost --quantity 2")]
    Addon {
        account: AccountId,
        /// The catalog's name for the add-on
        #[arg(long)]
        addon: Option<String>,
        /// How many the account then has; 0 ends it
        #[arg(long, value_name = "N")]
        quantity: Option<u32>,
    },
    /// Fail a renewal's payment
    #[command(alias = "payment_failed", after_help = "Examples:\n  tallyhold trigger payment-failed acme")]
    PaymentFailed { account: AccountId },
    /// Pay what is past due
    #[command(after_help = "Examples:\n  tallyhold trigger payment acme")]
    Payment { account: AccountId },
    /// Buy a pack of credits
    #[command(after_help = "Examples:\n  tallyhold trigger pack acme --pack tokens_500k --quantity 2")]
    Pack {
        account: AccountId,
        /// The catalog's name for the pack
        #[arg(long)]
        pack: Option<String>,
        /// The number of packs
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        quantity: Option<u32>,
    },
    /// Refund the account's latest pack
    #[command(after_help = "Examples:\n  tallyhold trigger refund acme --percent 50")]
    Refund {
        account: AccountId,
        /// How much of the payment to return
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=100))]
        percent: Option<u8>,
    },
}

#[derive(Deserialize)]
struct Sent {
    events: Vec<String>,
}

pub async fn run(options: Options, client: &Client, output: Output) -> Outcome {
    let mut body = json!(options);
    body.as_object_mut().expect("an event is an object").retain(|_, value| !value.is_null());
    let reply = client.send_unrepeatable(client.request(Method::POST, &["dev", "trigger"]).json(&body)).await;
    let only_in_dev = |it: Failure| match it.exit == Exit::NotFound || it.code == "unexpected_reply" {
        true => it.and("only `tallyhold dev` has stand-in providers"),
        false => it,
    };
    let Sent { events } = reply.map_err(only_in_dev)?.json()?;
    let (deadline, mut results) = (Instant::now() + APPLY_TIME, Vec::new());
    for id in &events {
        results.push(once_handled(id, deadline, client).await?);
    }
    output.result(&json!({ "events": events, "data": results }), || {
        records(&results, &["id", "type", "status", "result"], "No event was sent.")
    });
    Ok(Exit::problem_if(results.iter().any(|event| event["status"] == "failed" || event["status"] == "dead")))
}

/// Waits, so that the next command sees the event's effect.
async fn once_handled(id: &str, deadline: Instant, client: &Client) -> Result<Value, Failure> {
    loop {
        let event = client.get(&["v1", "admin", "events", id]).await?;
        if !matches!(event["status"].as_str(), Some("received" | "processing")) || Instant::now() > deadline {
            return Ok(event);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
