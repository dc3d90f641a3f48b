//! Proves and repairs counters and meters against the ledger.

use serde_json::Value;
use tallyhold_service::{App, Deadline, Error, Pass, RunSummary};

/// `{"pass": "resume"}` only goes on with unfinished work. Any other payload starts the nightly pass.
pub async fn handle(app: App, event: Value, deadline: Deadline) -> Result<RunSummary, Error> {
    app.reconcile(if event["pass"] == "resume" { Pass::Resume } else { Pass::Start }, deadline).await
}
