//! Numbers, times and names as people read them.

use maud::{Markup, html};
use tallyhold_rules::time::{DAY, Span};
use tallyhold_rules::{Limit, Time};

pub fn number(value: i64) -> String {
    let digits = value.unsigned_abs().to_string();
    let mut text = String::from(if value < 0 { "−" } else { "" });
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A change. No change is blank, so that the changes in a column stand out.
pub fn signed(change: i64) -> String {
    match change {
        0 => String::new(),
        1.. => format!("+{}", number(change)),
        _ => number(change),
    }
}

pub fn limit(limit: Limit) -> String {
    limit.finite().map_or("unlimited".into(), number)
}

pub fn date(time: Time) -> String {
    time.utc().format("%-d %b %Y").to_string()
}

pub fn moment(at: Time) -> Markup {
    html! { time datetime=(at) title=(at) { (at.utc().format("%-d %b %Y, %H:%M:%S")) } }
}

pub fn span(span: Span) -> String {
    let boundary =
        |at: Time| if at == at.floor(DAY) { date(at) } else { at.utc().format("%-d %b %Y, %H:%M").to_string() };
    format!("{} to {}", boundary(span.start), boundary(span.end))
}

/// `under_billed` as "Under billed".
pub fn sentence(name: &str) -> String {
    let mut letters = name.chars().map(|letter| if letter == '_' { ' ' } else { letter });
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}
