//! `tallyhold import`

mod checkpoint;
mod map;

use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use self::checkpoint::Checkpoint;
use self::map::Link;
use crate::client::Client;
use crate::exit::{Exit, Failure, Mistake, Outcome, located};
use crate::output::{self, Output, Progress, count, records};

const LINKS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "\
An import that stops goes on where it was. One that ended is safe to run again.
Exits with 1 if a subscription could not be placed or a link was refused.

Examples:
  tallyhold import stripe
  tallyhold import stripe --map customers.csv")]
pub struct Options {
    /// Whose subscriptions to read
    #[arg(value_parser = super::provider_names())]
    provider: String,
    /// A CSV with the columns customer and account, for customers whose data at the provider names no account
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// Where an unfinished import keeps its place
    #[arg(long, value_name = "FILE", default_value = "tallyhold-import.json")]
    checkpoint: PathBuf,
    /// Start from the first subscription, whatever the checkpoint says
    #[arg(long)]
    restart: bool,
}

#[derive(Deserialize)]
struct Page {
    imported: usize,
    unplaced: Vec<Value>,
    next_cursor: Option<String>,
}

pub async fn run(options: Options, client: &Client, output: Output) -> Outcome {
    let Options { provider, map, checkpoint: path, restart } = options;
    let links = map.as_deref().map(|file| map::read(file, &provider)).transpose()?.unwrap_or_default();
    let mut checkpoint = Checkpoint::load(&path, client.address(), &provider, &links, restart)?;
    let refused = link_all(&provider, &links, client).await?;
    import_pages(&provider, &mut checkpoint, &path, client).await?;
    Checkpoint::remove(&path)?;

    let (linked, Checkpoint { imported, unplaced, .. }) = (links.len() - refused.len(), checkpoint);
    let result = json!({ "linked": linked, "links_refused": refused, "imported": imported, "unplaced": unplaced });
    output.result(&result, || {
        let mut lines = Vec::new();
        if let Some(map) = &map {
            lines.extend(located(&map.display().to_string(), &refused));
            lines.push(format!("Linked {}.", count(linked, "customer")));
        }
        lines.push(format!("Imported {}.", count(imported, "subscription")));
        if !unplaced.is_empty() {
            lines.push(format!("Could not place {}:", count(unplaced.len(), "subscription")));
            lines.extend(records(&unplaced, &["subscription", "customer", "reason"], ""));
            lines.push("Name their accounts in a --map file or at the provider, and import again.".into());
        }
        lines
    });
    Ok(Exit::problem_if(!refused.is_empty() || !unplaced.is_empty()))
}

/// Answers the links that the stack refused.
async fn link_all(provider: &str, links: &[Link], client: &Client) -> Result<Vec<Mistake>, Failure> {
    let progress = Progress::bar("Linking customers", links.len());
    let link = async |Link { line, customer, account }: &Link| {
        let body = json!({ "provider": provider, "customer": customer, "account": account });
        (*line, client.send(client.request(Method::POST, &["v1", "admin", "links"]).json(&body)).await)
    };
    let (mut replies, mut refused) = (stream::iter(links).map(link).buffered(LINKS_AT_ONCE), Vec::new());
    while let Some((line, reply)) = replies.next().await {
        match reply {
            Ok(_) => {}
            Err(failure) if failure.exit == Exit::BadInput => refused.push(Mistake::new(line, failure.detail)),
            Err(failure) => return Err(failure),
        }
        progress.advance(1);
    }
    Ok(refused)
}

async fn import_pages(
    provider: &str,
    checkpoint: &mut Checkpoint,
    path: &Path,
    client: &Client,
) -> Result<(), Failure> {
    let progress = Progress::counter("Reading subscriptions");
    if checkpoint.cursor.is_some() {
        let done = checkpoint.imported + checkpoint.unplaced.len();
        output::note(&format!("going on after {}; --restart starts over", count(done, "subscription")));
        progress.advance(done);
    }
    loop {
        let request = client.request(Method::POST, &["v1", "admin", "import", provider]);
        let reply = client.send(request.json(&json!({ "cursor": checkpoint.cursor }))).await;
        let page: Page = reply.and_then(|reply| reply.json()).map_err(|failure| match failure.exit {
            _ if checkpoint.cursor.is_none() => failure,
            Exit::BadInput => failure.and("--restart starts over"),
            _ => failure.and("run the import again to go on from here"),
        })?;
        progress.advance(page.imported + page.unplaced.len());
        checkpoint.imported += page.imported;
        checkpoint.unplaced.extend(page.unplaced);
        checkpoint.cursor = page.next_cursor;
        if checkpoint.cursor.is_none() {
            return Ok(());
        }
        checkpoint.save(path)?;
    }
}
