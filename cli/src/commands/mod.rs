//! The commands, a module each.

mod account;
mod catalog;
mod completions;
mod doctor;
mod erase;
mod events;
mod history;
mod holds;
mod import;
mod init;
mod keys;
mod ledger;
mod load;
mod mend;
mod notices;
mod rates;
mod reconcile;
mod report;
mod reviews;
mod setup;
mod trigger;
mod usage;
mod verify;

use std::num::NonZeroUsize;

use crate::client::{Connection, Listing};
use crate::exit::{Exit, Outcome};
use crate::output::{self, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run every function in one process on this machine
    #[command(after_help = "Examples:\n  tallyhold dev\n  tallyhold dev --config tallyhold.toml --port 0")]
    Dev(tallyhold::dev::Options),
    /// Show the gate, the inbox and the meter at work, in a sandbox of its own
    #[command(after_help = "Examples:\n  tallyhold demo\n  tallyhold demo --json")]
    Demo,
    /// Write a commented catalog to start from
    Init(init::Options),
    /// Make a deployed stack ready: secrets, catalog, webhook endpoint and an app key
    Setup(setup::Options),
    /// Check, show or store the catalog
    #[command(subcommand)]
    Catalog(catalog::Action),
    /// Turn a public price list into catalog rates
    #[command(subcommand)]
    Rates(rates::Action),
    /// Create, list or delete API keys
    #[command(subcommand)]
    Keys(keys::Action),
    /// Show an account's plan, cycle and balances
    Account(account::Options),
    /// List an account's holds
    Holds(holds::Options),
    /// List an account's members with their balances
    Members(report::Members),
    /// List an account's unspent credits by expiry
    Credits(report::Credits),
    /// Add up usage or unspent credits
    #[command(subcommand)]
    Report(report::Report),
    /// List who changed an account's plan, limits and settings
    Changes(history::Changes),
    /// List what an account was refused in the last 30 days
    Refusals(history::Refusals),
    /// List, show or replay provider events
    #[command(subcommand)]
    Events(events::Action),
    /// List or resend what the app is told
    #[command(subcommand)]
    Notices(notices::Action),
    /// Prove an account's meters against its ledger, and repair them
    Reconcile(reconcile::Options),
    /// Mend the half transactions that a restored table may hold
    Mend(mend::Options),
    /// List or resolve what needs a person
    #[command(subcommand)]
    Reviews(reviews::Action),
    /// Export an account's ledger
    #[command(subcommand)]
    Ledger(ledger::Action),
    /// Delete an account and all that is about it
    Erase(erase::Options),
    /// Record usage from a file
    #[command(subcommand)]
    Usage(usage::Action),
    /// Read every subscription that a provider already has, and give each account its plan
    Import(import::Options),
    /// Have a stand-in provider send a signed event to `tallyhold dev`
    Trigger(trigger::Options),
    /// Check a stack's catalog, secrets, providers and schedules
    Doctor(doctor::Options),
    /// Race jobs for one scratch account's limit, and measure the gate
    Load(load::Options),
    /// Try a test stack and its providers' sandboxes from end to end
    Verify(verify::Options),
    /// Print a shell's completion script
    Completions(completions::Options),
}

impl Command {
    pub async fn run(self, connection: &Connection, output: Output) -> Outcome {
        match self {
            Command::Dev(options) => Ok(tallyhold::dev::run(options).await.map(|()| Exit::Done)?),
            Command::Demo => Ok(tallyhold::lab::demo(output.json).await.map(|()| Exit::Done)?),
            Command::Init(options) => init::run(options, output),
            Command::Setup(options) => setup::run(options, connection, output).await,
            Command::Catalog(action) => catalog::run(action, connection, output).await,
            Command::Rates(action) => rates::run(action, output),
            Command::Keys(action) => keys::run(action, &connection.open()?, output).await,
            Command::Account(options) => account::run(options, &connection.open()?, output).await,
            Command::Holds(options) => holds::run(options, &connection.open()?, output).await,
            Command::Members(options) => report::members(options, &connection.open()?, output).await,
            Command::Credits(options) => report::credits(options, &connection.open()?, output).await,
            Command::Report(which) => report::run(which, &connection.open()?, output).await,
            Command::Erase(options) => erase::run(options, &connection.open()?, output).await,
            Command::Changes(options) => history::changes(options, &connection.open()?, output).await,
            Command::Refusals(options) => history::refusals(options, &connection.open()?, output).await,
            Command::Events(action) => events::run(action, &connection.open()?, output).await,
            Command::Notices(action) => notices::run(action, &connection.open()?, output).await,
            Command::Reconcile(options) => reconcile::run(options, &connection.open()?, output).await,
            Command::Mend(options) => mend::run(options, &connection.open()?, output).await,
            Command::Reviews(action) => reviews::run(action, &connection.open()?, output).await,
            Command::Ledger(action) => ledger::run(action, &connection.open()?, output).await,
            Command::Usage(action) => usage::run(action, connection, output).await,
            Command::Import(options) => import::run(options, &connection.open()?, output).await,
            Command::Trigger(options) => trigger::run(options, &connection.open()?, output).await,
            Command::Doctor(_) => doctor::run(&connection.open()?, output).await,
            Command::Load(options) => load::run(options, &connection.open()?, output).await,
            Command::Verify(options) => verify::run(options, &connection.open()?, output).await,
            Command::Completions(options) => completions::run(options),
        }
    }
}

/// How much of a list to read.
#[derive(clap::Args)]
pub struct Extent {
    /// List at most this many
    #[arg(long, value_name = "N", default_value = "100")]
    limit: NonZeroUsize,
    /// List every one
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl Extent {
    fn wanted(&self) -> usize {
        if self.all { usize::MAX } else { self.limit.get() }
    }
}

fn print_listing(listing: &Listing, fields: &[&str], when_empty: &str, output: Output) -> Outcome {
    output.result(listing, || output::records(&listing.data, fields, when_empty));
    if listing.next_cursor.is_some() && !output.json {
        output::note("there may be more; use --all, or a higher --limit");
    }
    Ok(Exit::Done)
}

fn provider_names() -> clap::builder::PossibleValuesParser {
    tallyhold_providers::REGISTERED.iter().map(|it| it.name.as_str()).into()
}
