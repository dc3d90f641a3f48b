//! What a transaction bought. Packs and amounts come from its lines alone, since a browser can set its custom data.

use std::collections::BTreeSet;

use serde_json::Value;
use tallyhold_rules::billing::{Checkout, Order, Sale, causes};
use tallyhold_rules::catalog::Role;
use tallyhold_rules::{Catalog, Key, Time};

use super::NAME;
use super::events::{customer, items, time};
use super::settings::PaddleSettings;
use crate::Skip;
use crate::fields::{self, odd};
use crate::items::listed;

pub struct Transaction<'a> {
    /// With no order of its own.
    pub buyer: Checkout,
    /// By id, and without credits.
    lines: Vec<Line<'a>>,
    has_recurring_price: bool,
    currency: Option<String>,
    paid_at: Time,
}

struct Line<'a> {
    /// What an adjustment names.
    id: Key,
    price: &'a str,
    product: Option<&'a str>,
    quantity: i64,
    /// With tax, as adjustments give it.
    paid: i64,
    is_one_time: bool,
    is_part_of_period: bool,
    /// The seller's own server made its product for this transaction, so no catalog could list it.
    is_custom: bool,
}

impl<'a> Transaction<'a> {
    pub fn read(object: &'a Value, settings: &PaddleSettings) -> Result<Transaction<'a>, Skip> {
        let buyer = Checkout {
            provider: NAME,
            session: fields::id(&object["id"]).ok_or_else(|| odd("the transaction's id"))?,
            customer: customer(object),
            named: settings.account_named_by(object),
            unused_field: None,
            subscription: fields::id(&object["subscription_id"]),
            order: Err("it bought no pack".into()),
        };
        let mut lines = Vec::new();
        // A change of card lists the subscription's items, and charges nothing.
        if object["status"] == "completed" && object["origin"] != "subscription_payment_method_change" {
            for line in items(&object["details"]["line_items"], "the transaction's details.line_items")? {
                lines.extend(Line::read(line, object)?);
            }
        }
        lines.sort_by(|a, b| a.id.cmp(&b.id));
        let captured = object["payments"].as_array().into_iter().flatten().filter_map(|it| time(&it["captured_at"]));
        let paid_at =
            captured.max().or(time(&object["updated_at"])).ok_or_else(|| odd("the transaction's updated_at"))?;
        let has_recurring_price = prices(object).any(|price| !price["billing_cycle"].is_null());
        Ok(Transaction {
            buyer,
            lines,
            has_recurring_price,
            currency: fields::currency(&object["currency_code"]),
            paid_at,
        })
    }

    pub fn sale(&self, catalog: &Catalog) -> Sale {
        let (mut sale, mut unknown) = (Sale::default(), BTreeSet::new());
        for (place, line) in self.lines.iter().enumerate() {
            let gives_nothing = match catalog.role_of(NAME, [line.price].into_iter().chain(line.product)) {
                Some(Role::Pack(pack)) if line.is_part_of_period => {
                    sale.doubt = sale.doubt.or((line.paid > 0).then(|| causes::part_of_pack(pack)));
                    false
                }
                Some(Role::Pack(pack)) => {
                    let earlier = self.lines[..place].iter().filter(|it| it.price == line.price).count();
                    sale.purchases.push(self.purchase(line, pack, earlier));
                    false
                }
                Some(Role::Ignored) => false,
                // A set-up fee, or else a plan for life, which only a subscription can give.
                Some(Role::Plan(_) | Role::Addon(_)) => !self.has_recurring_price,
                None => !line.is_custom,
            };
            // A recurring price is its subscription's to answer for.
            unknown.extend((gives_nothing && line.is_one_time && line.paid > 0).then_some(line.price));
        }
        let unknown = (!unknown.is_empty()).then(|| causes::unknown_pack_price(&listed(unknown)));
        Sale { doubt: unknown.or(sale.doubt), ..sale }
    }

    /// It is named after its price, so it counts once even if the catalog gives that price to another pack.
    fn purchase(&self, line: &Line<'_>, pack: &str, earlier_lines_of_price: usize) -> Checkout {
        let name = match earlier_lines_of_price {
            0 => format!("{}:{}", self.buyer.session, line.price),
            earlier => format!("{}:{}:{}", self.buyer.session, line.price, earlier + 1),
        };
        let order = Order {
            pack: pack.into(),
            quantity: line.quantity,
            paid: line.paid,
            currency: self.currency.clone(),
            intent: Some(line.id.clone()),
            also_known_as: Vec::new(),
            paid_at: self.paid_at,
        };
        Checkout { session: fields::key_for(&name).expect("it is not empty"), order: Ok(order), ..self.buyer.clone() }
    }
}

impl<'a> Line<'a> {
    /// `None` for a credit, or a free trial.
    fn read(line: &'a Value, transaction: &'a Value) -> Result<Option<Line<'a>>, Skip> {
        let id = fields::name(&line["price_id"]).ok_or_else(|| odd("a line's price_id"))?;
        let price = prices(transaction).find(|price| price["id"] == id).unwrap_or(&Value::Null);
        let read = Line {
            id: fields::id(&line["id"]).ok_or_else(|| odd("a line's id"))?,
            price: id,
            product: fields::name(&line["product"]["id"]).or(fields::name(&price["product_id"])),
            quantity: fields::whole(&line["quantity"]).ok_or_else(|| odd("a line's quantity"))?,
            paid: fields::whole(&line["totals"]["total"]).ok_or_else(|| odd("a line's totals.total"))?,
            is_one_time: price["billing_cycle"].is_null(),
            // A renewal is prorated too, at a rate of 1.
            is_part_of_period: line["proration"]["rate"].as_str().is_some_and(|rate| rate.parse() != Ok(1.0)),
            is_custom: line["product"]["type"] == "custom",
        };
        let is_free_trial = !read.is_one_time && fields::whole(&line["totals"]["subtotal"]) == Some(0);
        Ok((read.quantity > 0 && read.paid >= 0 && !is_free_trial).then_some(read))
    }
}

fn prices(transaction: &Value) -> impl Iterator<Item = &Value> {
    transaction["items"].as_array().into_iter().flatten().map(|item| &item["price"])
}
