//! A provider's meter is pushed off, and only reading it back shows that.

use anyhow::Context;
use serde_json::{Value, json};
use tallyhold_admin::console::ui::number;
use tallyhold_rules::cycle::Schedule;
use tallyhold_rules::time::MINUTE;

use super::Story;
use super::bench::{Bench, text, whole};
use super::report::{Outcome, Report, Step};

const USED: i64 = 8_457;
const PUSHED_TO: i64 = 8_031;

pub const STORY: Story = Story {
    name: "drift",
    title: "A meter that drifts",
    setting: "8,457 tokens are used and reported. Then something else sets the provider's meter to 8,031.",
    naive: "Report and trust",
    tallyhold: "Read back and repair",
};

/// Puts the account on a metered plan, records its usage, and returns its agreement.
async fn subscribe_and_use(bench: &Bench, account: &str) -> anyhow::Result<String> {
    let (customer, plan, since) = (format!("customer_{account}"), "customer_team_plan", bench.now() - MINUTE);
    let agreement = bench.kinde.agree(&customer, plan, Schedule::monthly(since));
    bench
        .deliver(&bench.kinde.event("plan_changed", &customer, account, json!({"plan": {"key": plan}}), since))
        .await?;
    bench.apply().await?;
    let usage = json!({"account": account, "feature": "tokens", "key": "work", "amount": USED});
    bench.call("POST", "/v1/usage", json!({"events": [usage]})).await?;
    Ok(agreement)
}

fn describe(evidence: &Value) -> anyhow::Result<String> {
    let verdict = text(&evidence["verdict"]).replace('_', " ");
    if evidence["repaired"] != true {
        return Ok(verdict);
    }
    let (cause, read_back) = (text(&evidence["cause"]), number(whole(&evidence["read_back"])?));
    let proof = if evidence["confirmed"] == true { "confirmed" } else { "not confirmed" };
    Ok(format!("{verdict} ({cause}); repaired, read back {read_back}, {proof}"))
}

pub async fn perform(bench: &Bench) -> anyhow::Result<Report> {
    bench.connect_meter().await?;
    let (trusted, checked) = (subscribe_and_use(bench, "trusts").await?, subscribe_and_use(bench, "checks").await?);
    let meter = |agreement: &str| bench.kinde.meter_total(agreement, "tokens", bench.now());
    let step = |step: &str, finding: &str| Step {
        step: step.into(),
        naive: format!("meter {}", number(meter(&trusted))),
        tallyhold: format!("meter {}{finding}", number(meter(&checked))),
    };
    bench.report().await?;
    let mut steps = vec![step("Usage is reported", "")];
    for agreement in [&trusted, &checked] {
        bench.kinde.write_meter(agreement, "tokens", PUSHED_TO);
    }
    steps.push(step("The meter is pushed off", ""));

    // Both accounts keep their reporter; only one is reconciled.
    let (mut findings, mut kept) = (Vec::new(), 0);
    for name in ["First check", "Second check", "Third check"] {
        bench.advance(10 * MINUTE);
        bench.report().await?;
        let mut answer = bench.call("POST", "/v1/admin/accounts/checks/reconcile", "{}").await?;
        let evidence = answer["data"].get_mut(0).context("reconciling gave no evidence")?.take();
        let before = std::mem::replace(&mut kept, bench.list("/v1/accounts/checks/evidence").await?.len());
        let news = if kept == before { ", no new evidence" } else { "" };
        steps.push(step(name, &format!(": {}{news}", describe(&evidence)?)));
        findings.push(evidence);
    }

    let (ledger, is_confirmed) = (whole(&findings[0]["ledger"])?, findings[0]["confirmed"] == true);
    let verdicts: Vec<&str> = findings.iter().map(|evidence| text(&evidence["verdict"])).collect();
    let outcome = |agreement: &str| {
        let (figure, missing) = (meter(agreement), number(ledger - meter(agreement)));
        Outcome { figure, meaning: format!("billed of {} used: {missing} missing", number(ledger)) }
    };
    Ok(Report {
        is_right: meter(&checked) == USED
            && is_confirmed
            && verdicts == ["under_billed", "match", "match"]
            && kept == 2,
        naive: outcome(&trusted),
        tallyhold: outcome(&checked),
        figures: json!({"ledger": ledger, "verdicts": verdicts, "confirmed": is_confirmed, "evidence": kept}),
        steps,
    })
}
