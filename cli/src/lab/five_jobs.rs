//! Five jobs race for a limit that has room for two.

use anyhow::ensure;
use axum::http::StatusCode;
use futures::future::try_join_all;
use serde_json::{Value, json};
use tallyhold_admin::console::ui::number;

use super::Story;
use super::bench::{Bench, whole};
use super::report::{Outcome, Report, Step};

const JOBS: usize = 5;
const COST: i64 = 40_000;

pub const STORY: Story = Story {
    name: "five_jobs",
    title: "Five jobs at once",
    setting: "An account has 100,000 tokens. Five jobs of 40,000 each start together, and none ends before all have asked.",
    naive: "Check, then run",
    tallyhold: "Hold, then settle",
};

struct Admission {
    is_admitted: bool,
    available: i64,
}

async fn tokens(bench: &Bench, account: &str) -> anyhow::Result<Value> {
    Ok(bench.get(&format!("/v1/accounts/{account}")).await?["features"]["tokens"].take())
}

fn admitted(jobs: &[Admission]) -> impl Iterator<Item = usize> {
    jobs.iter().enumerate().filter(|(_, job)| job.is_admitted).map(|(number, _)| number)
}

async fn check_then_run(bench: &Bench, account: &str) -> anyhow::Result<Vec<Admission>> {
    let check = |_| async {
        let available = whole(&tokens(bench, account).await?["available"])?;
        anyhow::Ok(Admission { is_admitted: available >= COST, available })
    };
    let jobs = try_join_all((0..JOBS).map(check)).await?;
    for job in admitted(&jobs).collect::<Vec<_>>() {
        let usage = json!({"account": account, "feature": "tokens", "key": format!("job-{job}"), "amount": COST});
        bench.call("POST", "/v1/usage", json!({"events": [usage]})).await?;
    }
    Ok(jobs)
}

async fn hold_then_settle(bench: &Bench, account: &str) -> anyhow::Result<Vec<Admission>> {
    let path = |job: usize| format!("/v1/accounts/{account}/holds/job-{job}");
    let hold = |job| async move {
        let request = json!({"feature": "tokens", "amount": COST}).to_string();
        let (status, answer) = bench.send("PUT", &path(job), &request).await?;
        ensure!(status.is_success() || status == StatusCode::PAYMENT_REQUIRED, "a hold answered {status}");
        Ok(Admission { is_admitted: status.is_success(), available: whole(&answer["available"])? })
    };
    let jobs = try_join_all((0..JOBS).map(hold)).await?;
    for job in admitted(&jobs).collect::<Vec<_>>() {
        bench.call("POST", &format!("{}/settle", path(job)), json!({"used": COST})).await?;
    }
    Ok(jobs)
}

fn outcome(jobs: &[Admission], tokens: &Value) -> anyhow::Result<Outcome> {
    let (limit, ran) = (number(whole(&tokens["limit"])?), admitted(jobs).count());
    let meaning = format!("spent of {limit}: {ran} admitted, {} refused", jobs.len() - ran);
    Ok(Outcome { figure: whole(&tokens["used"])?, meaning })
}

pub async fn perform(bench: &Bench) -> anyhow::Result<Report> {
    for account in ["checks", "holds"] {
        bench.call("PATCH", &format!("/v1/accounts/{account}"), json!({"plan": "team"})).await?;
    }
    let (checked, held) = (check_then_run(bench, "checks").await?, hold_then_settle(bench, "holds").await?);
    let (naive, balance) = (outcome(&checked, &tokens(bench, "checks").await?)?, tokens(bench, "holds").await?);
    let tallyhold = outcome(&held, &balance)?;
    let refused: Vec<i64> = held.iter().filter(|job| !job.is_admitted).map(|job| job.available).collect();
    let step = |(index, (checked, held)): (usize, (&Admission, &Admission))| Step {
        step: format!("Job {}", index + 1),
        naive: format!("saw {}, {}", number(checked.available), if checked.is_admitted { "ran" } else { "stopped" }),
        tallyhold: match held.is_admitted {
            true => format!("held {}, ran, settled", number(COST)),
            false => format!("refused with {} available", number(held.available)),
        },
    };
    Ok(Report {
        is_right: tallyhold.figure == 2 * COST && refused == [20_000; 3] && balance["held"] == 0,
        figures: json!({"admitted": JOBS - refused.len(), "refused": refused.len(), "held": balance["held"]}),
        steps: checked.iter().zip(&held).enumerate().map(step).collect(),
        naive,
        tallyhold,
    })
}
