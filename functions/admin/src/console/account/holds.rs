//! Running holds, and ending one by hand.

use maud::{Markup, html};
use serde::Deserialize;
use tallyhold_rules::commands::{Command, Settle};
use tallyhold_rules::hold::Hold;

use super::head::OpenAccount;
use crate::console::input::{Fields, Position, page_at, parse};
use crate::console::ui::Column::{Actions, Figure, Text};
use crate::console::ui::{self, Done, Failure, Page, Tone};

#[derive(Deserialize)]
pub struct Ending {
    key: String,
}

pub fn table(open: &OpenAccount, holds: &[Hold]) -> Markup {
    let rows = holds.iter().map(|hold| {
        let question = html! {
            input type="hidden" name="key" value=(hold.key);
            "End " strong { (hold.key) } " as failed? Its running total, now " (ui::number(hold.used()))
            ", is charged and the rest is released. If the job is still alive, its next charge is refused."
        };
        let form = |fields| open.session.form(&open.address("/holds/end"), fields);
        [
            html! { code { (hold.key) } @if let Some(label) = &hold.label { small { (label) } } },
            html! { @if let Some(member) = &hold.member { span.prose { (member) } } },
            html! { (ui::number(hold.amount)) " " (hold.feature) },
            html! { (ui::number(hold.used())) @if hold.is_capped() { " " (ui::badge(Tone::Warn, "Capped")) } },
            ui::moment(hold.created_at),
            ui::moment(hold.lease_until),
            html! { div.row { (ui::confirm(&format!("end-{}", hold.key), "End hold", question, form)) } },
        ]
    });
    let columns =
        [Text("Hold"), Text("Member"), Figure("Held"), Figure("Used"), Text("Started"), Text("Lease ends"), Actions];
    ui::table(columns, rows, "No job is running.")
}

pub async fn list(open: OpenAccount, Fields(Position { cursor }): Fields<Position>) -> Result<Page, Failure> {
    let found = open.app.running_holds(&open.id, &page_at(&cursor)).await?;
    let list = html! { (table(&open, &found.items)) (ui::pager(&open.address("/holds"), &cursor, &found.next_cursor)) };
    let ended = html! { a href=(open.address("/ledger")) { "Ended holds are in the ledger" } };
    Ok(open.page("Holds", ui::card("Running holds", ended, list)))
}

pub async fn end(open: OpenAccount, Fields(ending): Fields<Ending>) -> Result<Done, Failure> {
    let key = parse("The key", &ending.key)?;
    let settle = Settle { key, used: None, failed: true, charge_overrun: false };
    open.app.run(&open.id, Command::Settle(settle.clone())).await?;
    let hold = open.app.hold(&open.id, &settle.key).await?;
    let (status, used, released) = (hold.status.name(), ui::number(hold.used()), ui::number(hold.released()));
    let notice = format!("Hold {} has ended as {status}: {used} charged, {released} released.", hold.key);
    Ok(Done { to: open.address(""), notice })
}
