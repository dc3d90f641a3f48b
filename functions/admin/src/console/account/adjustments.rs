//! Grants and corrections. Each form carries its entry's key, so sending it twice posts once.

use maud::{Markup, html};
use serde::Deserialize;
use tallyhold_rules::Time;
use tallyhold_rules::commands::{Command, Correct, Grant, Reply};
use tallyhold_rules::time::DAY;

use super::head::OpenAccount;
use super::ledger;
use crate::console::input::{Fields, amount, filled, parse, random_hex, required_text};
use crate::console::ui::{self, Done, Failure, Page};

const MAX_REASON_CHARS: usize = 500;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Adjustment {
    key: String,
    amount: String,
    reason: String,
    /// For a grant.
    feature: String,
    last_day: String,
    /// For a correction.
    of: String,
}

impl Adjustment {
    fn with_new_key(self) -> Adjustment {
        Adjustment { key: format!("console-{}", random_hex::<8>()), ..self }
    }

    fn key_and_reason_fields(&self) -> Markup {
        html! {
            input type="hidden" name="key" value=(self.key);
            label {
                "Reason" input name="reason" value=(self.reason) required maxlength=(MAX_REASON_CHARS);
                small { "It stays in the ledger for good." }
            }
        }
    }

    fn grant(&self) -> Result<Command, Failure> {
        let day_after = |day: &str| match format!("{day}T00:00:00Z").parse::<Time>() {
            Ok(start) => Ok(start + DAY),
            Err(_) => Err(Failure::invalid("The last day must be a date such as 2027-01-31.")),
        };
        Ok(Command::Grant(Grant {
            key: parse("The key", &self.key)?,
            feature: self.feature.clone(),
            amount: amount(&self.amount)?,
            expires_at: filled(&self.last_day).map(day_after).transpose()?,
            reason: Some(required_text("The reason", &self.reason, MAX_REASON_CHARS)?),
        }))
    }

    fn correction(&self) -> Result<Command, Failure> {
        Ok(Command::Correct(Correct {
            key: parse("The key", &self.key)?,
            of: parse("The entry", &self.of)?,
            amount: filled(&self.amount).map(amount).transpose()?,
            reason: required_text("The reason", &self.reason, MAX_REASON_CHARS)?,
        }))
    }
}

fn grant_page(open: &OpenAccount, form: &Adjustment) -> Page {
    let fields = html! {
        label { "Feature" select name="feature" {
            @for name in open.gated_features() { option selected[*name == form.feature] { (name) } }
        } }
        label { "Amount" input type="number" name="amount" value=(form.amount) min="1" required autofocus; }
        label {
            "Last day of use" input type="date" name="last_day" value=(form.last_day);
            small { "They expire when this UTC day ends. Leave it blank for credits that last." }
        }
        (form.key_and_reason_fields())
        button.primary { "Add credits" }
    };
    open.page("Grant", ui::card("Grant credits", html! {}, open.session.form(&open.address("/grant"), fields)))
}

fn correction_page(open: &OpenAccount, form: &Adjustment) -> Page {
    let fields = html! {
        p.muted { "The entry stays. A negative one is added to its cycle, and undoes overage, then credits, then allowance." }
        label { "Entry" input name="of" value=(form.of) required placeholder="hold:job-1"; }
        label {
            "Amount" input type="number" name="amount" value=(form.amount) min="1" autofocus;
            small { "Leave it blank to undo all that is left of the entry." }
        }
        (form.key_and_reason_fields())
        button.primary { "Add correction" }
    };
    let form = open.session.form(&open.address("/correct"), fields);
    open.page("Correction", ui::card("Correct an entry", html! {}, form))
}

async fn post(open: &OpenAccount, command: Result<Command, Failure>) -> Result<Done, Failure> {
    let Reply::Entry { entry, created, .. } = open.app.run(&open.id, command?).await? else {
        unreachable!("grants and corrections answer with their entry");
    };
    let feature = entry.feature.as_deref().unwrap_or_default();
    let notice = match (created, &entry.of) {
        (false, _) => format!("This form was sent before, as {}. Nothing was added again.", entry.id),
        (true, Some(of)) => format!("Took {} {feature} off {of}.", ui::number(-entry.tally.used)),
        (true, None) => format!("Granted {} {feature}.", ui::number(entry.credits)),
    };
    Ok(Done { to: ledger::address(open, entry.cycle_start, None), notice })
}

pub async fn show_grant(open: OpenAccount) -> Page {
    grant_page(&open, &Adjustment::default().with_new_key())
}

pub async fn grant(open: OpenAccount, Fields(form): Fields<Adjustment>) -> Result<Done, Page> {
    post(&open, form.grant()).await.map_err(|failure| grant_page(&open, &form).refusing(&failure))
}

pub async fn show_correction(open: OpenAccount, Fields(form): Fields<Adjustment>) -> Page {
    correction_page(&open, &form.with_new_key())
}

pub async fn correct(open: OpenAccount, Fields(form): Fields<Adjustment>) -> Result<Done, Page> {
    post(&open, form.correction()).await.map_err(|failure| correction_page(&open, &form).refusing(&failure))
}
