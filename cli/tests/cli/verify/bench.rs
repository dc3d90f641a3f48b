//! A `dev` in this process, so that its stand-ins can be broken, with schedules that run several times a second.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tallyhold::dev::{Dev, Options};
use tallyhold_sandbox::provider_faults::Departure;
use tallyhold_sandbox::stand_in_secrets;
use tokio::process::{Child, Command};

use crate::shell::{Ran, Shell};

/// For runs in which nothing is waited for in vain.
pub const PATIENT: &str = "--wait-seconds 60";
pub const HASTY: &str = "--wait-seconds 6";

pub struct Bench {
    pub dev: Dev,
    pub shell: Shell,
    pub secrets: BTreeMap<String, String>,
    last_run: RefCell<String>,
}

impl Bench {
    pub async fn start() -> Bench {
        Bench::with_catalog(|example| example).await
    }

    pub async fn with_catalog(change: fn(String) -> String) -> Bench {
        let bench = Bench::unscheduled(change).await;
        let dev = bench.dev.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(500)).await;
                for function in ["sweeper", "reporter"] {
                    dev.run_function(function, Value::Null).await;
                }
            }
        });
        bench
    }

    /// Its schedules run at the start, and then not for a minute.
    pub async fn unscheduled(change: fn(String) -> String) -> Bench {
        let (mut shell, example) = (Shell::offline(), include_str!("../../../src/dev/example.toml"));
        let limits = "limits = { tokens = \"tokens\" }\n";
        shell.write("tallyhold.toml", change(example.replace("{stand-ins}", "http://127.0.0.1:9") + limits));
        let options = Options {
            config: Some(shell.folder.path().join("tallyhold.toml")),
            stand_ins: true,
            data: shell.folder.path().join("data"),
            port: 0,
            dynamodb_port: None,
            dynamodb_endpoint: None,
            clock: None,
        };
        let dev = Box::pin(Dev::start(&options)).await.unwrap();
        (shell.url, shell.key) = (dev.url.clone(), dev.admin_key.clone());
        Bench { dev, shell, secrets: stand_in_secrets(), last_run: RefCell::default() }
    }

    /// `customer_ada`, on the free plan and linked to the account `ada`.
    pub async fn sign_up_at_kinde(&self) {
        self.shell.run("trigger subscription ada --provider kinde --plan free").await.exits(0);
    }

    pub fn stripe_departs(&self, departures: &[Departure]) {
        self.dev.stand_ins.stripe.state().faults.departures = departures.into();
    }

    pub fn command(&self, flags: &str) -> Command {
        let mut command = self.shell.command(format!("verify {flags}").trim());
        command.envs(&self.secrets).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub async fn verify(&self, flags: &str) -> Ran {
        self.finish(self.command(flags).spawn().unwrap()).await
    }

    pub async fn finish(&self, child: Child) -> Ran {
        let output = child.wait_with_output().await.unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let run = out.split([' ', '\n', '"']).filter(|word| word.starts_with("verify-")).min();
        self.last_run.replace(run.unwrap_or_default().into());
        let ran = Ran { code: output.status.code().unwrap(), out, err };
        for secret in self.secrets.values().chain([&self.shell.key]) {
            assert!(!ran.out.contains(secret) && !ran.err.contains(secret), "a secret is printed: {ran:#?}");
        }
        ran
    }

    /// Exactly these checks fail, each with this in its detail.
    pub async fn fails(&self, flags: &str, wanted: &[(&str, &str)]) {
        let report = self.verify(&format!("{flags} --json")).await.exits(1).json();
        let failed = Vec::from_iter(report["data"].as_array().unwrap().iter().filter(|it| it["result"] == "failed"));
        let is_as_wanted = |(row, (check, detail)): (&&Value, &(&str, &str))| {
            row["check"] == *check && row["detail"].as_str().unwrap().contains(detail)
        };
        assert!(failed.len() == wanted.len() && failed.iter().zip(wanted).all(is_as_wanted), "{:#}", json!(failed));
    }

    pub async fn get(&self, path: &str) -> Value {
        let request = self.shell.request(Method::GET, path).bearer_auth(&self.shell.key);
        request.send().await.unwrap().json().await.unwrap()
    }

    /// No scratch account, no customer that it made, and `ada` as she was.
    pub async fn assert_cleaned_up(&self) {
        {
            let stripe = self.dev.stand_ins.stripe.state();
            assert!(stripe.customers.values().all(|it| it["deleted"] == true));
            assert!(stripe.subscriptions.values().all(|it| it["status"] == "canceled"));
            assert!(stripe.sessions.values().all(|it| it["status"] == "expired"));
            let paddle = self.dev.stand_ins.paddle.state();
            assert!(paddle.all("customers").all(|it| it["status"] == "archived"));
            assert!(paddle.all("subscriptions").all(|it| it["status"] == "canceled"));
            assert!(paddle.all("transactions").all(|it| it["status"] != "billed"));
        }
        let ada = json!({"id": "ada", "plan": "free", "payment": "ok", "customers": [{"provider": "kinde", "id": "customer_ada"}]});
        let wanted = Vec::from_iter((!self.dev.stand_ins.kinde.state().agreements.is_empty()).then_some(ada));
        self.await_list("/v1/admin/accounts", json!(wanted)).await;
        // The list leaves out an account that is closed and still owes a meter.
        for part in ["stripe", "kinde", "paddle"] {
            let account = format!("{}-{part}", self.last_run.borrow()).parse().unwrap();
            let is_gone = async || !matches!(self.dev.services.accounts.known_account(&account).await, Ok(Some(_)));
            await_that("an erasure is held up", is_gone).await;
        }
    }

    pub async fn assert_nothing_is_left(&self) {
        self.assert_cleaned_up().await;
        self.await_list("/v1/admin/reviews", json!([])).await;
    }

    async fn await_list(&self, path: &str, wanted: Value) {
        let at_first = format!("{path} had {:#}", self.get(path).await);
        await_that(&at_first, async || self.get(path).await["data"] == wanted).await;
    }
}

/// The sweeper takes a run or two to finish an erasure.
async fn await_that(otherwise: &str, holds: impl AsyncFn() -> bool) {
    for _ in 0..100 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    panic!("{otherwise}");
}
