//! The list of accounts, and finding one by its id or by a provider's.

use std::collections::BTreeSet;

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;
use tallyhold_rules::account::Account;
use tallyhold_rules::event::EventId;
use tallyhold_rules::{AccountId, Catalog, CustomerRef, Provider, Refusal};
use tallyhold_service::{App, Error};

use super::account::{customers, payment};
use super::input::{Fields, filled, page_at};
use super::ui::Column::{Figure, Text};
use super::ui::{self, Failure, Page, Section, links};

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
    cursor: Option<String>,
}

pub async fn show(State(app): State<App>, Fields(search): Fields<Search>) -> Result<Response, Failure> {
    let catalog = app.catalog().await?;
    let Some(text) = filled(&search.q) else {
        let found = app.accounts(&page_at(&search.cursor)).await?;
        let body = html! {
            (ui::heading("Accounts", "Every account that has been written to, by id."))
            div.card {
                (table(&catalog, &found.items, "No accounts yet. One appears with its first hold, usage or event."))
                (ui::pager("/console/accounts", &search.cursor, &found.next_cursor))
            }
        };
        return Ok(Page::new(Section::Accounts, "Accounts", body).into_response());
    };
    let accounts = accounts_named(&app, text).await?;
    if let [only] = accounts.as_slice() {
        return Ok(Redirect::to(&links::account(&only.id, "")).into_response());
    }
    if accounts.is_empty()
        && let Some(event) = event_named(&app, text).await?
    {
        return Ok(Redirect::to(&links::event(event)).into_response());
    }
    let body = html! {
        (ui::heading("Search", html! { "Results for " code { (text) } }))
        div.card {
            (table(&catalog, &accounts, "No account, linked customer or event has this id. Give all of it; case matters."))
            @if let (true, Ok(id)) = (accounts.is_empty(), text.parse::<AccountId>()) {
                p.empty { "An account that was never used is on the default plan: " (links::to_account(id)) "." }
            }
        }
    };
    Ok(Page::new(Section::Accounts, "Search", body).into_response())
}

/// What `text` could be at each provider, with or without a prefix such as `stripe:`.
fn provider_ids(text: &str) -> Vec<CustomerRef> {
    let at = |provider: Provider| {
        let id = text.strip_prefix(&format!("{provider}:")).unwrap_or(text).parse().ok()?;
        Some(CustomerRef { provider, id })
    };
    [Provider::Stripe, Provider::Kinde].into_iter().filter_map(at).collect()
}

async fn accounts_named(app: &App, text: &str) -> Result<Vec<Account>, Error> {
    let mut ids: BTreeSet<AccountId> = text.parse().into_iter().collect();
    for customer in provider_ids(text) {
        ids.extend(app.account_of_customer(&customer).await?);
    }
    let mut accounts = Vec::new();
    for id in ids {
        accounts.extend(app.known_account(&id).await?);
    }
    Ok(accounts)
}

async fn event_named(app: &App, text: &str) -> Result<Option<EventId>, Error> {
    for CustomerRef { provider, id } in provider_ids(text) {
        match app.event(&EventId { provider, key: id }).await {
            Err(Error::Refused(Refusal::NotFound(_))) => {}
            found => return Ok(Some(found?.event.id)),
        }
    }
    Ok(None)
}

fn table(catalog: &Catalog, accounts: &[Account], when_empty: &str) -> Markup {
    let rows = accounts.iter().map(|account| {
        [
            links::to_account(&account.id),
            html! { (account.plan(catalog).0) },
            payment(account),
            customers(account),
            html! { @if let Some(seats) = account.subscribed.seats { (ui::number(seats)) } },
        ]
    });
    ui::table([Text("Account"), Text("Plan"), Text("Payment"), Text("Customers"), Figure("Seats")], rows, when_empty)
}
