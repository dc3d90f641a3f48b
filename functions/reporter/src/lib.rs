//! Reports usage to the provider's meters.

use serde_json::Value;
use tallyhold_service::{App, Deadline, Error, RunSummary};

/// The schedule's payload is ignored: the work is whatever the table says is due.
pub async fn handle(app: App, _: Value, deadline: Deadline) -> Result<RunSummary, Error> {
    app.report(deadline).await
}
