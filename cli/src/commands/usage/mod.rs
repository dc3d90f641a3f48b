//! `tallyhold usage import`

mod events;

use std::path::PathBuf;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::events::{Event, Reading};
use crate::client::{Client, Connection};
use crate::exit::{Exit, Failure, Mistake, Outcome, located};
use crate::output::{Output, Progress, count, grouped, records};

/// Half of what a request may carry, so that one stays well inside the gateway's 30 s.
const BATCH: usize = 500;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Record the usage in a CSV or JSON Lines file; safe to run twice
    #[command(after_help = "\
The fields are account, feature, key and amount, and optionally at, member and billable.
Nothing is sent unless the whole file can be read. Exits with 1 if the stack rejects an event.

Examples:
  tallyhold usage import usage.csv --dry-run
  tallyhold usage import export.csv --column key='Request ID' --date-order dmy
  zcat usage.jsonl.gz | tallyhold usage import -")]
    Import {
        /// The file, or - for standard input
        file: PathBuf,
        /// Print the events as they were read, and send nothing; needs no stack
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        reading: Reading,
    },
}

#[derive(Default, Serialize)]
struct Summary {
    recorded: usize,
    duplicate: usize,
    rejected: Vec<Mistake>,
}

#[derive(Deserialize)]
struct Results {
    results: Vec<Verdict>,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Verdict {
    Recorded,
    Duplicate,
    Rejected { detail: String },
}

pub async fn run(
    Action::Import { file, dry_run, reading }: Action,
    connection: &Connection,
    output: Output,
) -> Outcome {
    let events = events::read(&file, &reading).map_err(|failure| failure.and("nothing was imported"))?;
    if dry_run {
        output.result(&json!({ "events": events }), || {
            let rows: Vec<_> = events.iter().map(|event| json!(event)).collect();
            let table = records(&rows, &["account", "feature", "key", "amount", "at", "member", "billable"], "");
            [table, vec![format!("Read {}. Nothing was sent.", count(events.len(), "event"))]].concat()
        });
        return Ok(Exit::Done);
    }
    let summary = send(&events, &connection.open()?).await?;
    output.result(&summary, || {
        let [recorded, duplicate, rejected] =
            [summary.recorded, summary.duplicate, summary.rejected.len()].map(|events| grouped(events as u64));
        let totals = format!("{recorded} recorded, {duplicate} already recorded, {rejected} rejected.");
        [located(&file.display().to_string(), &summary.rejected), vec![totals]].concat()
    });
    Ok(Exit::problem_if(!summary.rejected.is_empty()))
}

/// One batch at a time, because the order of usage decides what allowance, credits and overage pay for.
async fn send(events: &[Event], client: &Client) -> Result<Summary, Failure> {
    let (progress, mut summary) = (Progress::bar("Recording usage", events.len()), Summary::default());
    for batch in events.chunks(BATCH) {
        let request = client.request(Method::POST, &["v1", "usage"]).json(&json!({ "events": batch }));
        let stopped = |it: Failure| it.and(format!("stopped at line {}; importing again is safe", batch[0].line));
        let Results { results } = client.send(request).await.and_then(|reply| reply.json()).map_err(stopped)?;
        for (event, verdict) in batch.iter().zip(results) {
            match verdict {
                Verdict::Recorded => summary.recorded += 1,
                Verdict::Duplicate => summary.duplicate += 1,
                Verdict::Rejected { detail } => summary.rejected.push(Mistake::new(event.line, detail)),
            }
        }
        progress.advance(batch.len());
    }
    Ok(summary)
}
