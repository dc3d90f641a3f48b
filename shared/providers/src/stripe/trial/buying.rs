//! Packs, bought on invoices with Stripe's test cards.

use async_trait::async_trait;

use super::{StripeShopper, id_in};
use crate::call::segment;
use crate::fields;
use crate::stripe::NAME;
use crate::stripe::api::Form;
use crate::stripe::payments::TOP_UP_KEY;
use crate::trial::{Buyer, Refund, Stop, TestCard, TopUpInvoices};

#[async_trait]
impl Buyer for StripeShopper<'_> {
    async fn save_card(&mut self, card: TestCard) -> Result<(), Stop> {
        let test_card = match card {
            TestCard::Pays => "pm_card_visa",
            TestCard::Declines => "pm_card_chargeCustomerFail",
            TestCard::FailsRefunds => "pm_card_refundFail",
        };
        let (customer, path) = (&self.customer().id, format!("/v1/payment_methods/{test_card}/attach"));
        let card = id_in(&self.post(&path, Form::default().set("customer", customer)).await?)?;
        let path = format!("/v1/customers/{}", segment(customer));
        self.post(&path, Form::default().set("invoice_settings[default_payment_method]", &card)).await?;
        self.card = Some(card);
        Ok(())
    }

    async fn buy(&mut self, pack: &str) -> Result<(), Stop> {
        let price = self.stripe.api().await?.price(&self.trial.catalog.packs[pack].sold_as[&NAME][0]).await?;
        let (mut draft, mut item) = (self.form(), Form::default());
        price["currency"].as_str().map(|currency| draft.set("currency", currency));
        self.card.as_ref().map(|card| draft.set("default_payment_method", card));
        let invoice = id_in(&self.post("/v1/invoices", draft.set("auto_advance", false)).await?)?;
        item.set("customer", &self.customer().id).set("invoice", &invoice).set("pricing[price]", id_in(&price)?);
        self.post("/v1/invoiceitems", item.set("quantity", 1)).await?;
        for step in ["finalize", "pay"] {
            self.post(&format!("/v1/invoices/{}/{step}", segment(&invoice)), &Form::default()).await?;
        }
        self.invoice = Some(invoice);
        Ok(())
    }

    async fn refund_half(&self) -> Result<Refund, Stop> {
        let id = self.invoice.as_ref().expect("it buys first");
        let invoice = self.stripe.api().await?.get(&format!("/v1/invoices/{}", segment(id)), &[]).await?;
        let no_intent = || Stop::Failed("the paid invoice lists no payment intent, so no refund finds its pack".into());
        let intent = self.stripe.intent_of(&invoice, Some(id)).await?.ok_or_else(no_intent)?;
        let paid = fields::whole(&invoice["amount_paid"]).unwrap_or(0);
        self.post("/v1/refunds", Form::default().set("payment_intent", intent).set("amount", paid / 2)).await?;
        Ok(Refund { returned: paid / 2, paid, failure_event: "refund.failed" })
    }

    async fn top_ups(&self) -> Result<TopUpInvoices, Stop> {
        let mut found = TopUpInvoices::default();
        for invoice in self.own("invoices", None).await?.iter().filter(|it| it["metadata"][TOP_UP_KEY].is_string()) {
            match invoice["status"].as_str() {
                Some("paid") => found.paid += 1,
                Some("void") => found.void += 1,
                _ => found.payable += 1,
            }
        }
        Ok(found)
    }
}
