//! The checks of `tallyhold doctor`. They call the providers, so they have a page of their own.

use axum::extract::State;
use maud::html;
use tallyhold_service::{App, Health};

use super::ui::Column::Text;
use super::ui::{self, Failure, Page, Section, Tone};

pub async fn show(State(app): State<App>) -> Result<Page, Failure> {
    let mut checks = app.doctor().await?;
    checks.sort_by_key(|check| std::cmp::Reverse(check.health));
    let rows = checks.iter().map(|check| {
        let state = match check.health {
            Health::Ok => ui::badge(Tone::Good, "OK"),
            Health::Warning => ui::badge(Tone::Warn, "Warning"),
            Health::Failed => ui::badge(Tone::Bad, "Failed"),
        };
        let finding =
            html! { span.prose { (check.detail) } @if let Some(advice) = &check.advice { small { (advice) } } };
        [html! { span.prose { (check.name) } }, state, finding]
    });
    let body = html! {
        (ui::heading("Health", "The catalog, secrets, provider credentials and schedules, checked just now."))
        div.card { (ui::table([Text("Check"), Text("State"), Text("Finding")], rows, "Nothing was checked.")) }
    };
    Ok(Page::new(Section::Health, "Health", body))
}
