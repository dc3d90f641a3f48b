use clap::Parser;

#[derive(Parser)]
#[command(name = "tallyhold", version)]
enum Command {
    /// Runs every function in one process, with no AWS or billing account
    Dev(tallyhold::dev::Options),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Command::Dev(options) = Command::parse();
    tallyhold::dev::run(options).await
}
