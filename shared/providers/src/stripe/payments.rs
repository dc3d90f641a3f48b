//! Top-ups as invoices. Stripe pays an invoice at most once, so no step rests on an idempotency key.

use async_trait::async_trait;
use serde_json::Value;
use tallyhold_rules::billing::{Checkout, Order};
use tallyhold_rules::ids::quoted;
use tallyhold_rules::top_up::TopUp;
use tallyhold_rules::{Catalog, CustomerRef, Key};
use tallyhold_runtime::{Error, ProviderError};

use super::api::{Form, StripeApi};
use super::hosted_pages::url_of;
use super::prices::{buys, id_of};
use super::{NAME, Stripe};
use crate::call::segment;
use crate::{Collection, InvoiceState, Payments, Purchasing, fields};

pub(super) const TOP_UP_KEY: &str = "tallyhold_top_up";

impl StripeApi {
    async fn pack_price(&self, pack: &str, catalog: &Catalog) -> Result<Value, Error> {
        let refuse = |why: &str| Error::invalid(format!("top_up: the pack {} {why}", quoted(pack)));
        let prices = catalog.packs.get(pack).ok_or_else(|| refuse("is not in the catalog"))?.sold_as.get(&NAME);
        let name = prices.and_then(|it| it.first()).ok_or_else(|| refuse("has no Stripe price in the catalog"))?;
        match self.price(name).await? {
            price if !price["recurring"].is_null() => Err(refuse("needs a one-time price")),
            price if !buys(&price, prices.map_or(&[], Vec::as_slice), catalog) => {
                Err(refuse("has a price that the catalog gives to something else"))
            }
            price => Ok(price),
        }
    }

    /// Checkout puts a subscription's card on the subscription, and a payment's on nothing but the customer's list.
    async fn saved_card(&self, customer: &Key) -> Result<Option<String>, Error> {
        let card = |field: &Value| Some(id_of(field).to_owned()).filter(|id| !id.is_empty());
        let own = match self.customer(customer).await {
            Err(ProviderError::Rejected { status: 404, .. }) => return Ok(None),
            Ok(own) if own["deleted"] == true => return Ok(None),
            own => own?,
        };
        if let Some(default) = card(&own["invoice_settings"]["default_payment_method"]) {
            return Ok(Some(default));
        }
        let subscriptions = self.list("/v1/subscriptions", &[("customer", customer.as_str())], None).await?.objects;
        if let Some(default) = subscriptions.iter().find_map(|it| card(&it["default_payment_method"])) {
            return Ok(Some(default));
        }
        Ok(self
            .list(&format!("/v1/customers/{}/payment_methods", segment(customer)), &[], None)
            .await?
            .objects
            .iter()
            .find_map(card))
    }
}

impl Stripe {
    async fn step(&self, path: &str, form: &Form) -> Result<Value, Error> {
        Ok(self.api().await?.create(path, form, self.outside.runtime.new_request_id()).await?)
    }

    /// The same purchase as the invoice's own event makes, so that the two grant once between them.
    async fn purchase(
        &self,
        top_up: &TopUp,
        (customer, id): &(CustomerRef, Key),
        invoice: &Value,
    ) -> Result<InvoiceState, Error> {
        let order = Order {
            pack: String::new(),
            quantity: 0,
            paid: fields::whole(&invoice["amount_paid"]).unwrap_or(0),
            currency: fields::currency(&invoice["currency"]),
            paid_at: super::subscription::time(&invoice["status_transitions"]["paid_at"])
                .unwrap_or(self.outside.runtime.now()),
            intent: self.intent_of(invoice, Some(id)).await?,
            also_known_as: vec![id.clone()],
        };
        let buyer = Checkout {
            provider: NAME,
            session: id.clone(),
            customer: Some(customer.clone()),
            named: Some(top_up.account.clone()),
            unused_field: None,
            subscription: None,
            order: Ok(order),
        };
        Ok(InvoiceState::Paid(Box::new(
            buyer.for_each_pack([(top_up.pack.clone(), quantity_of(invoice))].into()).remove(0),
        )))
    }
}

/// The payment's own lines say what was paid for.
fn quantity_of(invoice: &Value) -> i64 {
    invoice["lines"]["data"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|line| fields::whole(&line["quantity"]).unwrap_or(1))
        .sum()
}

fn has_only_its_line(invoice: &Value, top_up: &TopUp, price: &Value) -> bool {
    let Some([line]) = invoice["lines"]["data"].as_array().map(Vec::as_slice) else { return false };
    id_of(&line["pricing"]["price_details"]["price"]) == id_of(price) && quantity_of(invoice) == top_up.quantity
}

#[async_trait]
impl Payments for Stripe {
    async fn checkout(&self, order: &Purchasing, customer: Option<&Key>, catalog: &Catalog) -> Result<String, Error> {
        self.checkout_url(order, customer, catalog).await
    }

    async fn portal(&self, customer: &Key, return_url: &str) -> Result<String, Error> {
        url_of(
            &self
                .step(
                    "/v1/billing_portal/sessions",
                    Form::default().set("customer", customer).set("return_url", return_url),
                )
                .await?,
        )
    }

    async fn payer(&self, customers: &[Key], pack: &str, catalog: &Catalog) -> Result<Key, Error> {
        let api = self.api().await?;
        api.pack_price(pack, catalog).await?;
        for customer in customers {
            if api.saved_card(customer).await?.is_some() {
                return Ok(customer.clone());
            }
        }
        Err(Error::invalid(
            "top_up: the account has no Stripe customer with a saved card; send it through Checkout first",
        ))
    }

    async fn draft(&self, top_up: &TopUp, customer: &Key, catalog: &Catalog) -> Result<Key, Error> {
        let (api, mut form) = (self.api().await?, Form::default());
        // An earlier try may have made one, and lost the reply.
        if top_up.tries > 1 {
            let drafts =
                api.list("/v1/invoices", &[("customer", customer.as_str()), ("status", "draft")], None).await?;
            let own = drafts.objects.iter().find(|it| it["metadata"][TOP_UP_KEY] == top_up.id.as_str());
            if let Some(id) = own.and_then(|it| fields::id(&it["id"])) {
                return Ok(id);
            }
        }
        api.pack_price(&top_up.pack, catalog).await?["currency"]
            .as_str()
            .map(|currency| form.set("currency", currency));
        form.set("customer", customer).set("auto_advance", false).set("pending_invoice_items_behavior", "exclude");
        for key in self.settings.account_keys() {
            form.set(format!("metadata[{key}]"), &top_up.account);
        }
        form.set(format!("metadata[{TOP_UP_KEY}]"), &top_up.id);
        api.saved_card(customer).await?.map(|card| form.set("default_payment_method", card));
        self.settings.automatic_tax.then(|| form.set("automatic_tax[enabled]", true));
        let invoice = self.step("/v1/invoices", &form).await?;
        Ok(fields::id(&invoice["id"]).ok_or_else(|| ProviderError::unexpected("the invoice has no id"))?)
    }

    async fn advance(&self, top_up: &TopUp, collection: Collection, catalog: &Catalog) -> Result<InvoiceState, Error> {
        let Some(stored @ (customer, id)) = &top_up.invoice else { return Ok(InvoiceState::Void) };
        let (api, path, none) = (self.api().await?, format!("/v1/invoices/{}", segment(id)), Form::default());
        let invoice = match api.get(&path, &[]).await {
            // Only a draft can be deleted.
            Err(ProviderError::Rejected { status: 404, .. }) => return Ok(InvoiceState::Void),
            invoice => invoice?,
        };
        let (status, quantity) = (invoice["status"].as_str().unwrap_or_default(), quantity_of(&invoice));
        let taken = match (status, collection) {
            // Someone has emptied it, so nothing was charged.
            ("paid", _) if quantity == 0 => return Ok(InvoiceState::Void),
            ("paid", _) => return self.purchase(top_up, stored, &invoice).await,
            ("void", _) => return Ok(InvoiceState::Void),
            ("draft", Collection::Unwanted) => return Ok(api.delete(&path).await.map(|_| InvoiceState::Advanced)?),
            (_, Collection::Unwanted) => {
                return self.step(&format!("{path}/void"), &none).await.map(|_| InvoiceState::Advanced);
            }
            ("draft", _) if quantity == 0 => {
                let (price, mut item) = (api.pack_price(&top_up.pack, catalog).await?, Form::default());
                item.set("customer", &customer.id).set("invoice", id).set("pricing[price]", id_of(&price));
                self.step("/v1/invoiceitems", item.set("quantity", top_up.quantity)).await
            }
            // A line whose reply was lost may arrive beside its repeat. Once it is finalized, no other can.
            _ if !has_only_its_line(&invoice, top_up, &api.pack_price(&top_up.pack, catalog).await?) => {
                return Ok(InvoiceState::Failed("invoice_changed".into()));
            }
            ("draft", _) => self.step(&format!("{path}/finalize"), &none).await,
            _ => self.step(&format!("{path}/pay"), &none).await,
        };
        match taken {
            Ok(now) if status != "draft" && now["status"] != "paid" => Ok(InvoiceState::Processing),
            Ok(_) => Ok(InvoiceState::Advanced),
            // Also when it has just been paid: voiding it then fails, and the next read shows that.
            Err(Error::Provider(ProviderError::Rejected { message, .. })) => Ok(InvoiceState::Failed(message)),
            Err(error) => Err(error),
        }
    }
}
