//! A subscription as one event or one read showed it. These types are stored.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tallyhold_rules::amount::MAX_AMOUNT;
use tallyhold_rules::cycle::{Schedule, Step};
use tallyhold_rules::time::Span;
use tallyhold_rules::{AccountId, Catalog, Key, Time};

use super::NAME;
use super::events::{customer, instant_ns, items, time};
use super::settings::PaddleSettings;
use crate::fields::{self, odd};
use crate::items::{Item, Priced};
use crate::{Skip, SubscriptionUpdate};

/// In the order that settles a tie: what favours the customer, except that nothing follows a cancellation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Paused,
    PastDue,
    Trialing,
    Active,
    Canceled,
}

/// A read settles a tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Event,
    Read,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Its own `updated_at`, so events and reads are ordered by one clock.
    pub at_ns: i64,
    pub origin: Origin,
    pub status: Status,
    pub named: Option<AccountId>,
    pub items: Vec<Item>,
    pub started_at: Option<Time>,
    pub step: Option<Step>,
    /// `None` while it is paused or canceled.
    pub period: Option<Span>,
    /// A scheduled cancellation or pause.
    pub ends_at: Option<Time>,
}

pub fn update(object: &Value, origin: Origin, settings: &PaddleSettings) -> Result<SubscriptionUpdate, Skip> {
    let id: Key = fields::id(&object["id"]).ok_or_else(|| odd("the subscription's id"))?;
    let customer = customer(object).ok_or_else(|| odd("the subscription's customer_id"))?;
    Ok(SubscriptionUpdate::new(id, customer, Snapshot::read(object, origin, settings)?))
}

impl Snapshot {
    pub fn read(object: &Value, origin: Origin, settings: &PaddleSettings) -> Result<Snapshot, Skip> {
        let status = object["status"].as_str().and_then(|_| Status::deserialize(&object["status"]).ok());
        let (cycle, period, change) =
            (&object["billing_cycle"], &object["current_billing_period"], &object["scheduled_change"]);
        let period = time(&period["starts_at"]).zip(time(&period["ends_at"])).map(|(start, end)| Span { start, end });
        let mut snapshot = Snapshot {
            at_ns: instant_ns(&object["updated_at"]).ok_or_else(|| odd("the subscription's updated_at"))?,
            origin,
            status: status.ok_or_else(|| odd("the subscription's status"))?,
            named: settings.account_named_by(object),
            items: Vec::new(),
            started_at: time(&object["started_at"]),
            step: fields::step(&cycle["interval"], &cycle["frequency"]),
            period: period.filter(|period| !period.is_empty()),
            ends_at: time(&change["effective_at"]).filter(|_| change["action"] != "resume"),
        };
        // An end needs no items.
        if snapshot.gives_plan() {
            let listed = items(&object["items"], "the subscription's items")?.iter();
            let running = listed.filter(|it| it["status"] != "inactive" && it["recurring"] != false);
            snapshot.items = running.map(read_item).collect::<Result<_, _>>()?;
            snapshot.items.sort_by(|a, b| a.price.cmp(&b.price));
        }
        Ok(snapshot)
    }

    /// There is no state before the first payment, so one that is past due has had its plan.
    pub fn gives_plan(&self) -> bool {
        matches!(self.status, Status::Active | Status::Trialing | Status::PastDue)
    }

    pub fn priced<'c>(&self, catalog: &'c Catalog) -> Priced<'_, 'c> {
        Priced { provider: NAME, items: &self.items, catalog }
    }

    /// Paddle shows no anchor, so the `earlier` one stays for as long as the periods fit it.
    pub fn schedule(&self, earlier: Option<Schedule>) -> Option<Schedule> {
        let Some(period) = self.period.filter(|_| !earlier.is_some_and(|it| self.is_extended(it))) else {
            return earlier;
        };
        let step = self.step.unwrap_or(Schedule::of_period(period).step);
        let from = |anchor| Schedule { anchor, step, day: None };
        let mut candidates = earlier.filter(|it| it.step == step).into_iter().chain([from(period.start)]);
        // A trial, or a period that was cut short, is counted back from its end.
        candidates.find(|it| it.span_at(period.start) == period).or(Some(from(period.end)))
    }

    /// Whether its next billing date was put off. Counting back from that would give a second allowance at once.
    pub fn is_extended(&self, schedule: Schedule) -> bool {
        let paid = self.period.filter(|_| self.status != Status::Trialing && self.step == Some(schedule.step));
        paid.is_some_and(|period| {
            let planned = schedule.span_at(period.start);
            planned.start == period.start && planned.end < period.end
        })
    }
}

fn read_item(item: &Value) -> Result<Item, Skip> {
    let price = &item["price"];
    Ok(Item {
        price: fields::name(&price["id"]).ok_or_else(|| odd("an item's price.id"))?.into(),
        product: fields::name(&price["product_id"]).map(str::to_owned),
        quantity: fields::whole(&item["quantity"]).map(|quantity| quantity.clamp(0, MAX_AMOUNT)),
        ..Item::default()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_anchor_stays_while_the_periods_fit_it() {
        let at = |day: &str| format!("2027-{day}T10:00:00.123456Z");
        // The earlier anchor, the period, and the anchor after it.
        let rows = [
            (None, ("01-31", "02-28"), "01-31"),
            (None, ("02-28", "03-31"), "03-31"),
            (None, ("01-10", "01-24"), "01-24"),
            (Some("01-24"), ("01-24", "02-24"), "01-24"),
            (Some("01-31"), ("02-28", "03-31"), "01-31"),
            (Some("01-31"), ("02-28", "03-28"), "02-28"),
            (Some("01-05"), ("02-05", "03-09"), "01-05"),
            (Some("01-05"), ("02-05", "02-20"), "02-20"),
            (Some("01-05"), ("02-09", "03-09"), "02-09"),
        ];
        for (earlier, (start, end), anchor) in rows {
            let object = json!({
                "status": "active", "updated_at": at(start), "items": [{"price": {"id": "pri"}}],
                "billing_cycle": {"interval": "month", "frequency": 1},
                "current_billing_period": {"starts_at": at(start), "ends_at": at(end)},
            });
            let monthly = |day| Schedule::monthly(time(&json!(at(day))).unwrap());
            let snapshot = Snapshot::read(&object, Origin::Event, &PaddleSettings::default()).unwrap();
            assert_eq!(snapshot.schedule(earlier.map(monthly)), Some(monthly(anchor)), "{start} to {end}");
        }
    }
}
