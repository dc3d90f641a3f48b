//! What goes wrong at a stand-in provider.

use std::collections::VecDeque;

use tallyhold_rules::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProviderMishap {
    /// A 500, and not applied.
    Failure,
    /// Applied, and then a 500.
    LostReply,
    /// A 200, and not applied.
    SilentDrop,
    RateLimit {
        reset_seconds: u32,
    },
}

/// A lasting way in which a real provider might differ from what its adapter assumes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    /// Webhooks whose type starts with this are never delivered.
    Withholds(&'static str),
    /// Stripe: writes to a path that starts with this get 400.
    Refuses(&'static str),
    RefusesNegativeEvents,
    DropsNegativeEvents,
    RewordsDuplicateError,
    CountsDuplicates,
    /// Of a customer that has never paid.
    RefusesEmptySummaries,
    CountsEndOfSummary,
    PaysInvoicesAgain,
    DeclinesTopUps,
    ChargesDecliningCards,
    ListsNoInvoicePayments,
    ListsNoEvents,
    /// Kinde: this field of an event's data, or of a meter's reading, has another name.
    Renames(&'static str),
    AnswersBadTokensWith400,
    AddsTotals,
    NeverLowersTotals,
    CarriesTotalsOver,
    KeepsOldAgreements,
    /// Paddle: an adjustment names its lines by other ids than the transaction has.
    RenamesLines,
}

/// Chances are shares of calls, from 0 to 1. Lost replies and silent drops strike writes only.
#[derive(Clone, Debug)]
pub struct ProviderFaults {
    pub is_down: bool,
    pub fail: f64,
    pub rate_limit: f64,
    pub lose: f64,
    pub silent_drop: f64,
    /// What happens to the next writes, in turn.
    pub next_writes: VecDeque<ProviderMishap>,
    /// Every call about this customer fails.
    pub failing_customer: Option<String>,
    /// Stripe: how long a meter event takes to show in totals. Kinde: how late a period rolls over.
    pub lag_ms: i64,
    /// Calls beyond this many in one second of the clock get 429.
    pub calls_per_second: Option<u32>,
    pub departures: Vec<Departure>,
    pub random: fastrand::Rng,
    /// The running second, and its calls so far.
    pub second: (i64, u32),
}

impl Default for ProviderFaults {
    fn default() -> ProviderFaults {
        ProviderFaults {
            is_down: false,
            fail: 0.0,
            rate_limit: 0.0,
            lose: 0.0,
            silent_drop: 0.0,
            next_writes: VecDeque::new(),
            failing_customer: None,
            lag_ms: 0,
            calls_per_second: None,
            departures: Vec::new(),
            random: fastrand::Rng::with_seed(0),
            second: (0, 0),
        }
    }
}

impl ProviderFaults {
    pub(crate) fn has(&self, departure: Departure) -> bool {
        self.departures.contains(&departure)
    }

    pub(crate) fn delivers(&self, event: &serde_json::Value) -> bool {
        let kind = event["type"].as_str().or(event["event_type"].as_str()).unwrap_or_default();
        !self.departures.iter().any(|it| matches!(it, Departure::Withholds(start) if kind.starts_with(start)))
    }

    pub(crate) fn refuses(&self, path: &str) -> bool {
        self.departures.iter().any(|it| matches!(it, Departure::Refuses(start) if path.starts_with(start)))
    }

    pub(crate) fn name_of(&self, field: &str) -> String {
        let is_renamed = self.departures.iter().any(|it| matches!(it, Departure::Renames(name) if *name == field));
        if is_renamed { field.to_uppercase() } else { field.into() }
    }

    pub(crate) fn strike(&mut self, customer: Option<&str>, is_write: bool, now: Time) -> Option<ProviderMishap> {
        self.second = (now.seconds(), if self.second.0 == now.seconds() { self.second.1.saturating_add(1) } else { 1 });
        if self.calls_per_second.is_some_and(|most| self.second.1 > most) {
            return Some(ProviderMishap::RateLimit { reset_seconds: 1 });
        }
        if self.is_down || (customer.is_some() && customer == self.failing_customer.as_deref()) {
            return Some(ProviderMishap::Failure);
        }
        if is_write && !self.next_writes.is_empty() {
            return self.next_writes.pop_front();
        }
        let chances = [
            (self.fail, ProviderMishap::Failure),
            (self.rate_limit, ProviderMishap::RateLimit { reset_seconds: 20 }),
            (self.lose, ProviderMishap::LostReply),
            (self.silent_drop, ProviderMishap::SilentDrop),
        ];
        let possible = chances.into_iter().take(if is_write { 4 } else { 2 });
        possible.into_iter().find(|(chance, _)| self.random.f64() < *chance).map(|(_, mishap)| mishap)
    }
}

/// A query or form as pairs.
pub(crate) struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(text: &[u8]) -> Fields {
        Fields(serde_urlencoded::from_bytes(text).unwrap_or_default())
    }

    pub fn all<'a>(&'a self, name: &str) -> Vec<&'a str> {
        self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| value.as_str()).collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).first().copied()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// The fields `name[key]`, as an object.
    pub fn table(&self, name: &str) -> serde_json::Value {
        let entry = |(field, value): &(String, String)| {
            Some((field.strip_prefix(name)?.strip_prefix('[')?.strip_suffix(']')?.to_owned(), value.as_str().into()))
        };
        serde_json::Value::Object(self.0.iter().filter_map(entry).collect())
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.get(name)?.parse().ok()
    }

    /// The page after `starting_after`, 10 long unless `size_name` says otherwise, and whether more follow.
    pub fn page(&self, all: Vec<serde_json::Value>, size_name: &str) -> (Vec<serde_json::Value>, bool) {
        let start =
            self.get("starting_after").and_then(|id| all.iter().position(|it| it["id"] == id)).map_or(0, |at| at + 1);
        let size = self.number(size_name).unwrap_or(10).clamp(1, 100) as usize;
        let has_more = all.len() > start + size;
        (all.into_iter().skip(start).take(size).collect(), has_more)
    }
}
