//! `tallyhold verify`

mod access;
mod gate;
mod ids;
mod inbox;
mod meter;
mod packs;
mod report;
mod stack;
mod walk;

use std::time::Duration;

use tallyhold_providers::trial::{Findings, Mode, Patience, Stop, Trial, Verdict};
use tallyhold_providers::{Provider, Providers, registered, registered_names};
use tallyhold_rules::{Catalog, CustomerRef, ProviderName};

use self::access::Redaction;
use self::stack::Stack;
use self::walk::Walk;
use crate::client::Client;
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{self, Output, Progress};

/// The part that needs no provider.
const STACK: &str = "stack";

#[derive(clap::Args)]
#[command(after_help = "\
It makes scratch accounts and test payments, and removes what it can afterwards. It refuses live mode.
A provider's API secret is read from the environment, under the name that the catalog gives it.
The table holds no secrets. Exits with 1 if a check fails; a skipped one does not count.

Examples:
  tallyhold verify
  tallyhold verify --only stack
  tallyhold verify --plan pro --wait-seconds 900 --json")]
pub struct Options {
    /// Run only this part: `stack`, or a provider's name. May be repeated
    #[arg(long, value_name = "PART")]
    only: Vec<String>,
    /// The plan to subscribe to [default: the highest that the provider sells]
    #[arg(long)]
    plan: Option<String>,
    /// A test customer to use, at a provider whose API cannot make one. May be repeated
    #[arg(long, value_name = "PROVIDER=ID", value_parser = customer)]
    customer: Vec<CustomerRef>,
    /// How long one webhook, scheduled run or meter may take to show
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..=3_600))]
    wait_seconds: u64,
}

fn customer(text: &str) -> Result<CustomerRef, String> {
    let (name, id) = text.split_once('=').ok_or("write it as PROVIDER=ID")?;
    let (_, provider) = registered(name).ok_or_else(|| format!("the provider is {}", registered_names()))?;
    Ok(CustomerRef { provider, id: id.parse().map_err(|cause| format!("the id {cause}"))? })
}

impl Options {
    fn runs(&self, part: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|it| it == part)
    }

    fn check(&self, catalog: &Catalog) -> Result<(), Failure> {
        let parts = Vec::from_iter([STACK].into_iter().chain(catalog.providers.iter().map(|it| it.name.as_str())));
        if let Some(unknown) = self.only.iter().find(|it| !parts.contains(&it.as_str())) {
            return Err(Failure::input(format!("--only: there is no part {unknown}; use {}", parts.join(" or "))));
        }
        if let Some(CustomerRef { provider, .. }) =
            self.customer.iter().find(|it| !parts.contains(&it.provider.as_str()))
        {
            return Err(Failure::input(format!("--customer: the catalog has no [providers.{provider}]")));
        }
        match self.plan.as_ref().filter(|plan| !catalog.plans.contains_key(*plan) || **plan == catalog.default_plan) {
            Some(plan) => Err(Failure::input(format!("--plan: {plan} is not in the catalog, or is its default plan"))),
            None => Ok(()),
        }
    }

    /// Never the default plan, which an account has whether or not a webhook arrives.
    fn plan_at(&self, provider: ProviderName, catalog: &Catalog) -> Option<String> {
        let sold = catalog.plans.iter().filter(|(name, plan)| {
            plan.sold_as.get(&provider).is_some_and(|prices| !prices.is_empty())
                && **name != catalog.default_plan
                && self.plan.as_ref().is_none_or(|wanted| wanted == *name)
        });
        sold.max_by_key(|(_, plan)| plan.rank).map(|(name, _)| name.clone())
    }
}

pub async fn run(options: Options, client: &Client, output: Output) -> Outcome {
    let providers = access::connect(client).await?;
    options.check(&providers.catalog)?;
    let redaction = Redaction::new(client, &providers);
    let stack = Stack::new(client, providers.catalog.clone(), Patience(Duration::from_secs(options.wait_seconds)));
    let mut findings = Findings::default();
    let verified = verify(&options, &stack, &providers, &mut findings).await;
    verified.map_err(|failure| Failure { detail: redaction.apply(&failure.detail), ..failure })?;
    findings.rows.iter_mut().for_each(|row| row.detail = redaction.apply(&row.detail));
    report::print(&stack.run, &findings.rows, output);
    Ok(Exit::problem_if(findings.rows.iter().any(|row| row.result == Verdict::Failed)))
}

/// An error means that nothing was changed.
async fn verify(
    options: &Options,
    stack: &Stack<'_>,
    providers: &Providers,
    findings: &mut Findings,
) -> Result<(), Failure> {
    let doctor = access::doctor(stack.client).await?;
    let mut walks = Vec::new();
    for provider in providers.all().filter(|it| stack.catalog.providers.iter().any(|terms| terms.name == it.name())) {
        walks.extend(prepare(options, stack, provider, findings).await?);
    }

    let progress = Progress::spinner("Verifying");
    let checks = async {
        if options.runs(STACK) {
            findings.part = STACK.into();
            findings.note("doctor", doctor);
            gate::check(stack, findings).await;
        }
        for walk in &mut walks {
            walk.run(findings).await;
        }
    };
    let interrupted = unless_interrupted(checks).await;
    if let Err(stop) = interrupted {
        output::note("cleaning up; interrupt again to leave everything as it is");
        findings.note("interrupted", Err(stop));
    }
    let clean_up = async {
        for walk in &mut walks {
            walk.clean_up(findings).await;
        }
        findings.part = STACK.into();
        findings.note("clean-up", stack.erase_all().await);
    };
    if let Err(stop) = unless_interrupted(clean_up).await {
        findings.note("clean-up", Err(stop));
    }
    drop(progress);
    Ok(())
}

/// Refuses live mode, also at a provider that is left out.
async fn prepare<'a>(
    options: &Options,
    stack: &'a Stack<'a>,
    provider: &'a dyn Provider,
    findings: &mut Findings,
) -> Result<Option<Walk<'a>>, Failure> {
    let name = provider.name();
    let mut skip = |why: &str| {
        findings.part = name.to_string();
        findings.skip("everything", why);
        Ok(None)
    };
    let test_mode = match provider.test_mode() {
        Ok(test_mode) => test_mode,
        Err(error) => return skip(&error.to_string()),
    };
    match test_mode.mode().await {
        Ok(Mode::Live(why)) => return Err(access::live(&why)),
        _ if !options.runs(name.as_str()) => return Ok(None),
        Err(error) => return Err(access::unknown_mode(name, &error)),
        Ok(Mode::Unknown(advice)) => return skip(advice),
        Ok(Mode::Test) => {}
    }
    let Some(plan) = options.plan_at(name, &stack.catalog) else {
        return skip(&format!("it does not sell {}", options.plan.as_deref().unwrap_or("a plan besides the default")));
    };
    let trial = Trial {
        account: stack.name(name.as_str()).parse().expect("the run's name is an id"),
        plan,
        customer: options.customer.iter().rfind(|it| it.provider == name).map(|it| it.id.clone()),
        catalog: stack.catalog.clone(),
        patience: stack.patience,
    };
    let shopper = test_mode.shopper(trial.clone()).map_err(|error| Failure::input(error.to_string()))?;
    Ok(Some(Walk::new(stack, provider, shopper, trial)))
}

async fn unless_interrupted(work: impl Future<Output = ()>) -> Result<(), Stop> {
    tokio::select! {
        () = Box::pin(work) => Ok(()),
        Ok(()) = tokio::signal::ctrl_c() => Err(Stop::Failed("it was stopped before its end".into())),
    }
}
