use tallyhold_sandbox::provider_faults::Departure::*;

use super::bench::{Bench, HASTY};

#[tokio::test]
async fn each_check_fails_when_paddle_departs_from_what_is_assumed() {
    let rows = [
        (vec![RenamesLines, ListsNoEvents], vec![("event list", "would miss them"), ("pack", "no adjustment names")]),
        (vec![Withholds("transaction.completed")], vec![("pack", "no transaction.completed")]),
        (vec![Refuses("/adjustments")], vec![("credited invoice", "Invalid request")]),
    ];
    for (departures, wanted) in rows {
        let bench = Bench::start().await;
        bench.dev.stand_ins.paddle.state().faults.departures = departures;
        bench.fails(&format!("--only paddle {HASTY}"), &wanted).await;
        bench.assert_nothing_is_left().await;
    }
}

#[tokio::test]
async fn a_key_that_may_be_live_is_refused() {
    let mut bench = Bench::start().await;
    for key in ["pdl_live_apikey_made_up", "made-up"] {
        bench.secrets.insert("PADDLE_API_KEY".into(), key.into());
        bench.verify("--only stack").await.exits(2).complains("PADDLE_API_KEY is not a sandbox key");
    }
    assert_eq!(bench.dev.stand_ins.paddle.state().all("customers").count(), 0);
}
