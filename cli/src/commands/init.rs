//! `tallyhold init`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use serde_json::json;

use crate::exit::{Exit, Failure, Outcome};
use crate::output::Output;

const STARTER: &str = include_str!("starter.toml");

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tallyhold init\n  tallyhold init staging.toml")]
pub struct Options {
    #[arg(default_value = "tallyhold.toml")]
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(Options { file, force }: Options, output: Output) -> Outcome {
    let created = if force { File::create(&file) } else { File::create_new(&file) };
    created.and_then(|mut created| created.write_all(STARTER.as_bytes())).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::file(&file, "it exists already; --force replaces it"),
        _ => Failure::file(&file, error),
    })?;
    let name = file.display().to_string();
    output.result(&json!({ "file": name }), || {
        vec![
            format!("Wrote {name}. Edit it, then:"),
            format!("  tallyhold catalog check {name}"),
            format!("  tallyhold dev --config {name}"),
        ]
    });
    Ok(Exit::Done)
}
