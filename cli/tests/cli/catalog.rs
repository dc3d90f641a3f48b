use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use reqwest::Method;
use serde_json::json;

use crate::scripted::problem;
use crate::shell::Shell;

const ROUTE: &str = "/v1/admin/catalog";

#[tokio::test]
async fn init_writes_a_catalog_whose_commented_settings_are_valid_too() {
    let shell = Shell::offline();
    shell.run("init").await.exits(0);
    shell.run("catalog check").await.exits(0).prints("3 features, 2 plans, 1 pack");

    let is_setting = |text: &&str| text.starts_with('[') || text.split(' ').nth(1) == Some("=");
    let starter = shell.read("tallyhold.toml").unwrap();
    let uncommented: Vec<_> =
        starter.lines().map(|it| it.strip_prefix("# ").filter(is_setting).unwrap_or(it)).collect();
    assert!(uncommented.contains(&"[providers.kinde]"));
    shell.write("tallyhold.toml", uncommented.join("\r\n"));
    shell.run("catalog check").await.exits(0);

    shell.run("init").await.exits(2).complains("--force");
    assert_eq!(shell.read("tallyhold.toml").unwrap(), uncommented.join("\r\n"));
}

#[tokio::test]
async fn the_readmes_price_list_can_be_rehearsed_as_it_says() {
    let (shell, readme) = (Shell::offline(), include_str!("../../../README.md"));
    shell.write("tallyhold.toml", readme.split("```").find_map(|block| block.strip_prefix("toml\n")).unwrap());
    let shell = shell.start_dev_with("--stand-ins").await;
    shell.run("trigger subscription acme").await.exits(0).prints("plan free to pro");
    shell.run("trigger pack acme").await.exits(0);
    assert_eq!(shell.json("account acme").await["features"]["usage"]["available"], 14_000_000);
}

#[tokio::test]
async fn the_example_catalog_has_a_rate_for_the_readmes_model_call() {
    let shell = Shell::with_dev().await;
    let hold = json!({"rate": "gpt-5", "quantities": {"input": 2, "output": 500}});
    shell.api(Method::PUT, "/v1/accounts/acme/holds/call", hold).await;
    assert_eq!(shell.json("account acme").await["features"]["tokens"]["held"], 502);
}

#[tokio::test]
async fn check_names_the_line_and_never_a_secret() {
    let shell = Shell::offline();
    shell.write("a.toml", "default_plan = \"free\"\n[plans.free]\nlimits = { tokens = 5 }\n");
    shell.run("catalog check a.toml").await.exits(2).complains("a.toml:3: ").complains("tokens");
    shell.write("b.toml", "default_plan = \"free\"\n[plans.free]\n[providers.stripe]\napi_key = \"sk_test_oops\"\n");
    assert!(!shell.run("catalog check b.toml").await.exits(2).complains("b.toml:4: ").err.contains("oops"));
    shell.write("rank.toml", "default_plan = \"free\"\n[plans.free]\nrank = \"1\"\n");
    shell.run("catalog check rank.toml").await.exits(2).complains("rank.toml:3: ").complains("expected a whole number");
    shell.write("pasted.toml", "default_plan\u{a0}= \"free\"\n");
    shell.run("catalog check pasted.toml").await.exits(2).complains("no-break");
    shell.run("catalog check c.toml").await.exits(2).complains("c.toml: No such file");
}

#[tokio::test]
async fn dev_starts_on_a_catalog_that_powershell_saved() {
    let (shell, text) = (Shell::offline(), "\u{feff}default_plan = \"solo\"\r\n[plans.solo]\r\n");
    shell.write("tallyhold.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(shell.start_dev().await.json("account acme").await["plan"], "solo");
}

#[tokio::test]
async fn push_shows_what_changes() {
    let shell = Shell::with_dev().await;
    let stored = shell.run("catalog show").await.exits(0).out;
    let limit = async || shell.json("account acme").await["features"]["tokens"]["limit"].clone();
    shell.write("new.toml", stored.replace("tokens = 10_000", "tokens = 25_000"));

    let dry_run = shell.run("catalog push new.toml --dry-run").await.exits(0);
    dry_run.prints("\n-limits = { tokens = 10_000").prints("\n+limits = { tokens = 25_000");
    assert_eq!(limit().await, 10_000);
    shell.run("catalog push new.toml").await.exits(0).prints("Stored.");
    assert_eq!(limit().await, 25_000);
    assert_eq!(shell.json("catalog push new.toml").await["changed"], false);

    shell.write("kind.toml", stored.replace("\"counted\"", "\"gated\""));
    shell.run("catalog push kind.toml").await.exits(2).complains("kind.toml:").complains("stored as counted");
}

/// A shell whose requests reach `dev` through a relay, which hands each of its replies to `meddle`.
async fn relayed<F>(dev: &Shell, meddle: impl Fn(Method, Response) -> F + Clone + Send + Sync + 'static) -> Shell
where
    F: Future<Output = Response> + Send,
{
    let (http, url) = (dev.request(Method::GET, ROUTE).build_split().0, format!("{}{ROUTE}", dev.url));
    let relay = move |method: Method, headers: HeaderMap, body: String| {
        let (request, meddle) = (http.request(method.clone(), &url).headers(headers).body(body), meddle.clone());
        async move {
            let reply = request.send().await.unwrap();
            let reply = (reply.status(), reply.headers().clone(), reply.text().await.unwrap()).into_response();
            meddle(method, reply).await
        }
    };
    let mut shell = Shell::offline();
    shell.url = tallyhold_sandbox::serve_on_loopback(Router::new().fallback(relay)).await.unwrap();
    shell
}

#[tokio::test]
async fn push_keeps_a_change_made_between_its_read_and_its_write() {
    let dev = Arc::new(Shell::with_dev().await);
    let stored = dev.run("catalog show").await.exits(0).out;
    for read_finds_none in [false, true] {
        let (theirs, colleague) = (format!("{stored}# theirs, {read_finds_none}\n"), dev.clone());
        dev.write("theirs.toml", &theirs);
        let meddle = move |method, reply| {
            let colleague = colleague.clone();
            async move {
                if method != Method::GET {
                    return reply;
                }
                colleague.run("catalog push theirs.toml").await.exits(0);
                if read_finds_none { problem(404, "not_found", 0) } else { reply }
            }
        };
        let shell = relayed(&dev, meddle).await;
        shell.write("mine.toml", format!("{stored}# mine\n"));
        shell.run("catalog push mine.toml").await.exits(2).complains("has changed").complains("nothing was stored");
        assert_eq!(dev.run("catalog show").await.out, theirs);
    }
}

#[tokio::test]
async fn push_is_not_refused_for_its_own_write_whose_reply_was_lost() {
    let (dev, is_lost) = (Shell::with_dev().await, Arc::new(AtomicBool::new(false)));
    let mine = dev.run("catalog show").await.exits(0).out + "# mine\n";
    let meddle = move |method, reply| {
        let loses = method == Method::PUT && !is_lost.swap(true, Ordering::Relaxed);
        std::future::ready(if loses { StatusCode::GATEWAY_TIMEOUT.into_response() } else { reply })
    };
    let shell = relayed(&dev, meddle).await;
    shell.write("mine.toml", &mine);
    shell.run("catalog push mine.toml").await.exits(0).complains("retrying").prints("Stored.");
    assert_eq!(dev.run("catalog show").await.out, mine);
}

#[tokio::test]
async fn imported_rates_can_be_added_to_a_catalog() {
    let shell = Shell::offline();
    let model = json!({"input_cost_per_token": 3e-6, "output_cost_per_token": 1.5e-5, "input_cost_per_token_above_200k_tokens": 6e-6,
        "search_context_cost_per_query": {"low": 0.005, "high": 0.01}, "output_cost_per_reasoning_token": 2e-5});
    shell.write(
        "p.json",
        format!("\u{feff}{}", json!({"m-1.5": model, "a/m\"2": model, "painter": {"output_cost_per_image": 1}})),
    );
    shell.run("init --recipe dollar-pool").await.exits(0);
    let import = "rates import p.json --feature usage --markup 20% --models";
    let ran = shell
        .run(&format!("{import} m-1.5,a/*"))
        .await
        .exits(0)
        .prints("input = 3.6\noutput = 18\nweb_search = 12000")
        .complains("above_200k")
        .complains("reasoning");
    shell.write("tallyhold.toml", shell.read("tallyhold.toml").unwrap() + &ran.out);
    shell.run("catalog check").await.exits(0);
    shell.run(&format!("{import} painter")).await.exits(2).complains("no price per token");
    shell.run("rates import tallyhold.toml --feature usage --models m").await.exits(2).complains("not LiteLLM's");
}
