//! Three Kinde events arrive nine times, out of order, and a worker dies on one.

use serde_json::{Value, json};
use tallyhold_admin::console::ui::number;
use tallyhold_rules::time::SECOND;

use super::Story;
use super::bench::{Bench, text, whole};
use super::report::{Outcome, Report, Step};

const FREE: i64 = 10;
const PRO: i64 = 500;
/// Longer than a worker's lease on an event.
const BETWEEN_DELIVERIES_MS: i64 = 40 * SECOND;
const FATAL_DELIVERY: usize = 2;

pub const STORY: Story = Story {
    name: "nine_deliveries",
    title: "Nine deliveries",
    setting: "Free gives 10 tokens and pro 500. A customer cancels, moves to pro, then pays. The three events arrive \
              nine times and out of order, and a worker dies on one.",
    naive: "Apply on arrival",
    tallyhold: "Store, then apply",
};

/// The webhook handler that most apps start with.
struct ApplyOnArrival {
    plan: &'static str,
    tokens: i64,
}

impl ApplyOnArrival {
    fn handle(&mut self, claims: &Value) {
        match text(&claims["type"]) {
            "customer.plan_changed" => (self.plan, self.tokens) = ("pro", self.tokens + PRO - FREE),
            "customer.payment_succeeded" if self.plan == "pro" => self.tokens += PRO - FREE,
            "customer.agreement_cancelled" => self.plan = "free",
            _ => {}
        }
    }
}

async fn standing(bench: &Bench) -> anyhow::Result<(String, i64)> {
    let account = bench.get("/v1/accounts/ada").await?;
    Ok((text(&account["plan"]).into(), whole(&account["features"]["tokens"]["available"])?))
}

/// Delivers one event and says what became of it.
async fn deliver(bench: &Bench, claims: &Value, worker_dies: bool) -> anyhow::Result<String> {
    let stored = bench.deliver(claims).await?;
    let path = format!("/v1/admin/events/{}", text(&stored["id"]));
    let before = bench.get(&path).await?;
    if worker_dies {
        bench.apply_and_die().await?
    } else {
        bench.apply().await?
    }
    let after = bench.get(&path).await?;
    Ok(match text(&after["status"]) {
        _ if before["attempts"] == after["attempts"] => format!("repeat, receipt {}", after["seen_count"]),
        "processing" => "stored, not yet applied".into(),
        "ignored" => format!("ignored ({})", text(&after["result"])),
        status if after["attempts"] != 1 => format!("{status} on attempt {}", after["attempts"]),
        status => status.into(),
    })
}

pub async fn perform(bench: &Bench) -> anyhow::Result<Report> {
    let start = bench.now();
    let event = |kind, data, seconds_ago: i64| {
        bench.kinde.event(kind, "customer_ada", "ada", data, start - seconds_ago * SECOND)
    };
    let cancellation = ("Cancellation", event("agreement_cancelled", Value::Null, 180));
    let plan = ("Plan change", event("plan_changed", json!({"plan": {"key": "customer_pro_plan"}}), 120));
    let payment = ("Payment", event("payment_succeeded", Value::Null, 60));
    let deliveries = [&payment, &plan, &plan, &payment, &payment, &payment, &cancellation, &plan, &payment];

    let (mut naive, mut steps) = (ApplyOnArrival { plan: "free", tokens: FREE }, Vec::new());
    for (position, (name, claims)) in (1..).zip(deliveries) {
        let worker_dies = position == FATAL_DELIVERY;
        if !worker_dies {
            naive.handle(claims);
        }
        let (fate, (plan, tokens)) = (deliver(bench, claims, worker_dies).await?, standing(bench).await?);
        steps.push(Step {
            step: format!("{position}. {name}{}", if worker_dies { ", worker dies" } else { "" }),
            naive: format!("{} with {}", naive.plan, number(naive.tokens)),
            tallyhold: format!("{plan} with {}: {fate}", number(tokens)),
        });
        bench.advance(BETWEEN_DELIVERIES_MS);
    }

    let ((plan, tokens), events) = (standing(bench).await?, bench.list("/v1/admin/events").await?);
    let receipts = events.iter().map(|event| whole(&event["seen_count"])).sum::<anyhow::Result<i64>>()?;
    let ignored = events.iter().filter(|event| event["status"] == "ignored").count();
    Ok(Report {
        is_right: (plan.as_str(), tokens, events.len(), receipts, ignored) == ("pro", PRO, 3, 9, 1),
        naive: Outcome { figure: naive.tokens, meaning: format!("tokens on {}", naive.plan) },
        tallyhold: Outcome {
            figure: tokens,
            meaning: format!("tokens on {plan}: {} events, {receipts} receipts", events.len()),
        },
        figures: json!({"plan": plan, "events": events.len(), "receipts": receipts, "ignored": ignored}),
        steps,
    })
}
