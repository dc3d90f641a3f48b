//! `tallyhold doctor`

use crate::client::Client;
use crate::exit::{Exit, Outcome};
use crate::output::{Output, Progress, align, count, show};

#[derive(clap::Args)]
#[command(after_help = "\
Exits with 1 if a check fails. A warning does not count.

Examples:
  tallyhold doctor
  tallyhold doctor --json | jq '.data[] | select(.health != \"ok\")'")]
pub struct Options {}

pub async fn run(client: &Client, output: Output) -> Outcome {
    let progress = Progress::spinner("Checking");
    let result = client.get(&["v1", "admin", "doctor"]).await?;
    drop(progress);
    let checks = result["data"].as_array().map_or(&[][..], Vec::as_slice);
    let with_health = |health: &str| checks.iter().filter(|check| check["health"] == health).count();
    output.result(&result, || {
        let mut rows = Vec::new();
        for check in checks {
            rows.push(vec![show(&check["health"]), show(&check["name"]), show(&check["detail"])]);
            rows.extend(check["advice"].as_str().map(|advice| vec![String::new(), String::new(), advice.into()]));
        }
        let (passed, warnings, failed) = (with_health("ok"), with_health("warning"), with_health("failed"));
        let summary = format!("{passed} ok, {}, {failed} failed.", count(warnings, "warning"));
        [align(rows), vec![String::new(), summary]].concat()
    });
    Ok(Exit::problem_if(with_health("failed") > 0))
}
