//! Packs that a paid session or invoice has among its lines.

use std::collections::BTreeMap;

use serde_json::Value;
use tallyhold_rules::billing::{Checkout, Order, Sale};
use tallyhold_rules::catalog::Role;
use tallyhold_rules::{Catalog, Key, Time};
use tallyhold_runtime::{Error, ProviderError};

use super::checkout::{is_paid, named_pack};
use super::events::{check_origin, subscription_of};
use super::subscription::{customer, named_account, time};
use super::{NAME, Stripe};
use crate::call::segment;
use crate::fields;

/// Of 100 lines each. An invoice has at most 250 of its own.
const MAX_PAGES: usize = 5;

impl Stripe {
    pub(super) async fn sale_in_event(&self, event: &Value, catalog: &Catalog) -> Result<Sale, Error> {
        let (object, at) =
            (&event["data"]["object"], time(&event["created"]).filter(|_| check_origin(event, &self.settings).is_ok()));
        match (event["type"].as_str(), at) {
            (Some("checkout.session.completed" | "checkout.session.async_payment_succeeded"), Some(at)) => {
                self.sale_in_session(object, at, catalog).await
            }
            (Some("invoice.paid" | "invoice.payment_succeeded"), Some(at)) => {
                self.sale_in_invoice(object, at, catalog).await
            }
            _ => Ok(Sale::default()),
        }
    }

    pub(super) async fn sale_in_session(&self, session: &Value, at: Time, catalog: &Catalog) -> Result<Sale, Error> {
        let is_sold = sells_packs(catalog) && is_paid(session) && session["mode"] != "setup";
        let Some(id) = fields::id(&session["id"]).filter(|_| is_sold) else { return Ok(Sale::default()) };
        let lines =
            self.lines(&session["line_items"], &format!("/v1/checkout/sessions/{}/line_items", segment(&id))).await?;
        let (packs, has_other_lines) = self.packs_among(&lines, catalog).await?;
        let replaces_named_pack =
            !packs.is_empty() && named_pack(session).is_none_or(|named| packs.contains_key(&named) || !has_other_lines);
        // The invoice names the payment, so that its own event grants nothing again. One that is still to come grants alone.
        let invoice = fields::id(&session["invoice"]);
        if packs.is_empty()
            || (invoice.is_none()
                && (session["mode"] == "subscription" || session["invoice_creation"]["enabled"] == true))
        {
            return Ok(Sale { replaces_named_pack, ..Sale::default() });
        }
        let order = Order {
            pack: String::new(),
            quantity: 0,
            paid: fields::whole(&session["amount_total"]).unwrap_or(0),
            currency: fields::currency(&session["currency"]),
            paid_at: at,
            intent: self.intent_of(session, invoice.as_ref()).await?,
            also_known_as: invoice.iter().chain(Some(&id).filter(|_| replaces_named_pack)).cloned().collect(),
        };
        let named = named_account(session, &self.settings)?;
        let buyer = Checkout {
            provider: NAME,
            session: invoice.unwrap_or(id),
            customer: customer(session),
            named,
            unused_field: super::subscription::unused_field(session, &self.settings),
            subscription: fields::id(&session["subscription"]),
            order: Ok(order),
        };
        Ok(Sale { purchases: buyer.for_each_pack(packs), replaces_named_pack, ..Sale::default() })
    }

    async fn sale_in_invoice(&self, invoice: &Value, at: Time, catalog: &Catalog) -> Result<Sale, Error> {
        let Some(id) = fields::id(&invoice["id"]).filter(|_| sells_packs(catalog)) else { return Ok(Sale::default()) };
        let lines = self.lines(&invoice["lines"], &format!("/v1/invoices/{}/lines", segment(&id))).await?;
        let (packs, _) = self.packs_among(&lines, catalog).await?;
        if packs.is_empty() {
            return Ok(Sale::default());
        }
        let ((subscription, details), intent) = (subscription_of(invoice), self.intent_of(invoice, Some(&id)).await?);
        let named_in = |object| named_account(object, &self.settings);
        let mut named = named_in(invoice)?.or(named_in(details)?);
        // A session does not copy its metadata to the invoice that it makes.
        if let Some(intent) = intent.as_ref().filter(|_| named.is_none() && subscription.is_none()) {
            let sessions = self.optional_list("/v1/checkout/sessions", ("payment_intent", intent)).await?;
            let session = sessions.iter().find(|it| it["payment_intent"] == intent.as_str());
            named = named_account(session.unwrap_or(&Value::Null), &self.settings)?;
        }
        let (paid, paid_at) = (
            fields::whole(&invoice["amount_paid"]).unwrap_or(0),
            time(&invoice["status_transitions"]["paid_at"]).unwrap_or(at),
        );
        let currency = fields::currency(&invoice["currency"]);
        let order = Order {
            pack: String::new(),
            quantity: 0,
            paid,
            currency,
            paid_at,
            intent,
            also_known_as: vec![id.clone()],
        };
        let buyer = Checkout {
            provider: NAME,
            session: id,
            customer: customer(invoice),
            named,
            unused_field: None,
            subscription,
            order: Ok(order),
        };
        Ok(Sale { purchases: buyer.for_each_pack(packs), ..Sale::default() })
    }

    /// `embedded` if it is the whole list.
    async fn lines(&self, embedded: &Value, path: &str) -> Result<Vec<Value>, Error> {
        if let Some(lines) = embedded["data"].as_array().filter(|_| embedded["has_more"] != true) {
            return Ok(lines.clone());
        }
        let (api, mut lines, mut after) = (self.api().await?, Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let page = api.list(path, &[], after.as_deref()).await?;
            lines.extend(page.objects);
            let Some(next) = page.next else { return Ok(lines) };
            after = Some(next);
        }
        Err(Error::invalid(format!("the payment has more than {} lines; grant its packs by hand", 100 * MAX_PAGES)))
    }

    /// Each pack's quantity, and whether there are other lines too.
    async fn packs_among(&self, lines: &[Value], catalog: &Catalog) -> Result<(BTreeMap<String, i64>, bool), Error> {
        let is_lookup_key = |name: &String| !name.starts_with("price_") && !name.starts_with("prod_");
        let has_lookup_keys =
            catalog.packs.values().filter_map(|pack| pack.sold_as.get(&NAME)).flatten().any(is_lookup_key);
        let (mut packs, mut has_other_lines) = (BTreeMap::<String, i64>::new(), false);
        for line in lines {
            let details = &line["pricing"]["price_details"];
            let mut price = [&line["price"], &details["price"], &line["plan"]]
                .into_iter()
                .find(|it| !it.is_null())
                .cloned()
                .unwrap_or_default();
            // From 2025-03-31 an invoice's line has only the price's id.
            if let Some(id) = fields::id(&price)
                .filter(|id| has_lookup_keys && price.is_string() && catalog.role_of(NAME, [id.as_str()]).is_none())
            {
                price = self.api().await?.get(&format!("/v1/prices/{}", segment(&id)), &[]).await?;
            }
            let names = [
                &price,
                &price["id"],
                &price["lookup_key"],
                &price["product"],
                &price["product"]["id"],
                &details["product"],
            ];
            let parent = &line["parent"];
            let is_proration = [line, &parent["subscription_item_details"], &parent["invoice_item_details"]]
                .iter()
                .any(|it| it["proration"] == true);
            let is_bought = !is_proration && fields::whole(&line["amount"]).is_none_or(|amount| amount >= 0);
            match catalog.role_of(NAME, names.into_iter().filter_map(Value::as_str)) {
                Some(Role::Pack(pack)) if is_bought => {
                    let quantity = packs.entry(pack.clone()).or_default();
                    *quantity = quantity.saturating_add(fields::whole(&line["quantity"]).unwrap_or(1).max(0));
                }
                _ => has_other_lines = true,
            }
        }
        packs.retain(|_, quantity| *quantity > 0);
        Ok((packs, has_other_lines))
    }

    /// Refunds and disputes name nothing else. From 2025-03-31 an invoice no longer has it.
    pub(super) async fn intent_of(&self, object: &Value, invoice: Option<&Key>) -> Result<Option<Key>, Error> {
        let paid = |payments: &[Value]| {
            payments
                .iter()
                .filter(|it| it["status"].is_null() || it["status"] == "paid")
                .find_map(|it| fields::id(&it["payment"]["payment_intent"]))
        };
        let known = fields::id(&object["payment_intent"]).or_else(|| paid(object["payments"]["data"].as_array()?));
        match invoice.filter(|_| known.is_none()) {
            Some(invoice) => Ok(paid(&self.optional_list("/v1/invoice_payments", ("invoice", invoice)).await?)),
            None => Ok(known),
        }
    }

    /// Stripe's not knowing the object must not keep a paid pack back.
    async fn optional_list(&self, path: &str, (field, id): (&str, &Key)) -> Result<Vec<Value>, Error> {
        match self.api().await?.list(path, &[(field, id.as_str())], None).await {
            Err(ProviderError::Rejected { status: 404, .. }) => Ok(Vec::new()),
            listed => Ok(listed?.objects),
        }
    }
}

pub(super) fn sells_packs(catalog: &Catalog) -> bool {
    catalog.packs.values().any(|pack| pack.sold_as.get(&NAME).is_some_and(|prices| !prices.is_empty()))
}
