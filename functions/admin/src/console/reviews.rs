//! Open reviews and their actions.

use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Extension, Router};
use maud::{Markup, html};
use tallyhold_rules::review::{Resolution, Review};
use tallyhold_service::App;

use super::Session;
use super::input::{Fields, Position, page_at, parse};
use super::ui::Column::{Actions, Text};
use super::ui::{self, Done, Failure, Page, Section, Tone, links};

const LIST: &str = "/console/reviews";

pub fn routes() -> Router<App> {
    Router::new()
        .route(LIST, get(list))
        .route("/console/reviews/{id}/dismiss", post(|app, id| resolve(app, id, Resolution::Dismiss)))
        .route("/console/reviews/{id}/carry-forward", post(|app, id| resolve(app, id, Resolution::CarryForward)))
}

fn actions(session: &Session, review: &Review) -> Markup {
    let ask = |action: &str, label: &str, question: Markup| {
        let address = format!("{LIST}/{}/{action}", links::segment(&review.id));
        ui::confirm(&format!("{action}-{}", review.id), label, question, |fields| session.form(&address, fields))
    };
    html! {
        div.row {
            @if let Some(event) = &review.event { a.button href=(links::event(event)) { "Open event" } }
            @if let Some((period, amount)) = &review.difference {
                (ask("carry-forward", "Carry forward", html! {
                    "Change what the open period bills " (period.account) " by "
                    strong { (ui::signed(*amount)) " " (period.feature) } "?"
                }))
            }
            (ask("dismiss", "Dismiss", html! { "Close this review for good, and change nothing at the provider?" }))
        }
    }
}

pub fn table<'a>(session: &Session, reviews: impl IntoIterator<Item = &'a Review>) -> Markup {
    let rows = reviews.into_iter().map(|review| {
        [
            html! { (ui::badge(Tone::Warn, ui::sentence(review.kind.name()))) div.prose { (review.detail) } },
            html! { @if let Some(account) = &review.account { (links::to_account(account)) } },
            ui::moment(review.opened_at),
            actions(session, review),
        ]
    });
    ui::table([Text("Review"), Text("Account"), Text("Opened"), Actions], rows, "No open reviews.")
}

async fn list(
    State(app): State<App>,
    Extension(session): Extension<Session>,
    Fields(Position { cursor }): Fields<Position>,
) -> Result<Page, Failure> {
    let found = app.open_reviews(&page_at(&cursor)).await?;
    let body = html! {
        (ui::heading("Reviews", "What cannot be repaired safely waits here for a decision, oldest first."))
        div.card { (table(&session, &found.items)) (ui::pager(LIST, &cursor, &found.next_cursor)) }
    };
    Ok(Page::new(Section::Reviews, "Reviews", body))
}

async fn resolve(State(app): State<App>, Path(id): Path<String>, wanted: Resolution) -> Result<Done, Failure> {
    let review = app.resolve_review(&parse("The id", &id)?, wanted).await?;
    // Someone else may have resolved it first, and in another way.
    let notice = match review.resolved.map_or(wanted, |(resolution, _)| resolution) {
        Resolution::Dismiss => "The review is dismissed.",
        Resolution::CarryForward => "The difference is carried forward, and goes out with the next report.",
        Resolution::Mended => "The review had closed by itself, because its cause went away.",
    };
    Ok(Done { to: LIST.into(), notice: notice.into() })
}
