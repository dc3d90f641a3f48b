//! `tallyhold completions`

use clap::CommandFactory;

use crate::exit::{Exit, Outcome};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(tallyhold completions bash)
  tallyhold completions zsh > ~/.zfunc/_tallyhold
  tallyhold completions fish > ~/.config/fish/completions/tallyhold.fish")]
pub struct Options {
    shell: clap_complete::Shell,
}

pub fn run(options: Options) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut crate::Cli::command(), "tallyhold", &mut script);
    crate::output::write(&String::from_utf8_lossy(&script));
    Ok(Exit::Done)
}
