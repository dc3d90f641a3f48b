//! `tallyhold verify` passes against the stand-ins, and each check fails when what it checks is broken.

mod bench;
mod kinde;
mod paddle;
mod refusals;
mod stack;
mod stripe;

use std::time::Duration;

use bench::{Bench, PATIENT};
use tallyhold_sandbox::provider_faults::Departure;

#[tokio::test]
async fn everything_passes_against_the_stand_ins_and_nothing_is_left() {
    let bench = Bench::start().await;
    bench.sign_up_at_kinde().await;
    let ran = bench.verify(&format!("--customer kinde=customer_ada {PATIENT}")).await.exits(0);
    ran.prints("ok stack race 100 of 120 admitted")
        .prints("ok stripe refund refunding half takes back 250,000")
        .prints("ok kinde payloads customer.agreement_cancelled (agreement_id customer_id")
        .prints("ok paddle pack the invoice buys a pack")
        .prints("skipped stripe paying in Checkout it takes a browser")
        .prints("53 ok, 0 failed, 10 skipped.");
    bench.assert_nothing_is_left().await;
}

#[tokio::test]
async fn an_interrupted_run_cleans_up() {
    let bench = Bench::start().await;
    bench.stripe_departs(&[Departure::Withholds("invoice.paid")]);
    let mut child = bench.command(&format!("--only stripe {PATIENT}")).spawn().unwrap();
    while bench.dev.stand_ins.stripe.state().charges.is_empty() {
        assert_eq!(child.try_wait().unwrap(), None, "it ended before it bought a pack");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let interrupt = format!("kill -INT {}", child.id().unwrap());
    assert!(std::process::Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
    bench.finish(child).await.exits(1).prints("ok stripe subscription").prints("failed stripe interrupted");
    bench.assert_nothing_is_left().await;
}
