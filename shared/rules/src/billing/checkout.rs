//! What a checkout bought.

use std::collections::BTreeMap;

use super::causes;
use crate::billing::{Purchase, ReturnFact};
use crate::review::{NewReview, ReviewKind};
use crate::{AccountId, Amount, Catalog, CustomerRef, Key, ProviderName, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    pub provider: ProviderName,
    /// Names the purchase: the session's id, or for a pack sold by its price, the payment's and the pack's.
    pub session: Key,
    pub customer: Option<CustomerRef>,
    pub named: Option<AccountId>,
    /// A field that may name its account, and that `account_from` leaves out.
    pub unused_field: Option<String>,
    pub subscription: Option<Key>,
    /// The pack that was paid for, or why there is none.
    pub order: Result<Order, String>,
}

/// What a paid Checkout session bought.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub pack: String,
    pub quantity: i64,
    /// In the currency's smallest unit.
    pub paid: i64,
    pub currency: Option<String>,
    /// What its refunds and disputes name: the payment, or its line of the payment.
    pub intent: Option<Key>,
    /// The payment's other objects, which may name its pack too.
    pub also_known_as: Vec<Key>,
    pub paid_at: Time,
}

/// A pack that is named on something other than a Checkout session of the mode `payment`.
#[derive(Clone, Debug, PartialEq)]
pub struct StrayPack {
    /// The object that names it.
    pub on: Key,
    pub pack: String,
}

/// What an event says of a payment's lines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sale {
    /// The packs that they name by their prices.
    pub purchases: Vec<Checkout>,
    /// Whether a pack that its metadata names is among them, and so must not be granted as well.
    pub replaces_named_pack: bool,
    /// Why a line that was paid for gives nothing.
    pub doubt: Option<NewReview>,
    /// Money that went back, by the `intent` of each line's order.
    pub returns: Vec<(Key, ReturnFact)>,
}

impl Checkout {
    /// One purchase of each pack, named after this payment.
    pub fn for_each_pack(&self, quantities: BTreeMap<String, i64>) -> Vec<Checkout> {
        let purchase = |(pack, quantity): (String, i64)| {
            // A pack's name has at most 64 characters, and a key 200.
            let session =
                format!("{:.135}:{pack}", self.session.as_str()).parse().expect("two keys and a colon are a key");
            Checkout {
                session,
                order: self.order.clone().map(|order| Order { pack, quantity, ..order }),
                ..self.clone()
            }
        };
        quantities.into_iter().map(purchase).collect()
    }

    /// What its paid `order` grants to `account`, or why it grants nothing.
    pub fn purchase(
        &self,
        order: &Order,
        account: Option<&AccountId>,
        catalog: &Catalog,
    ) -> Result<Purchase, Box<NewReview>> {
        let session = self.session.clone();
        let by_hand = |cause: &str| {
            let cause = format!("{cause}; grant the credits by hand");
            causes::unreadable(ReviewKind::UnreadableEvent, &format!("paid session {session}"), &cause, account)
        };
        let nameless = || match &self.unused_field {
            Some(field) => causes::unused_field(self.provider, field),
            None => by_hand("it names no account and has no customer"),
        };
        let owner = account.ok_or_else(nameless)?.clone();
        let pack = catalog.packs.get(&order.pack).ok_or_else(|| causes::unknown_pack(&order.pack, account))?;
        let credits = pack.amount.get().checked_mul(order.quantity).and_then(Amount::new);
        let credits = credits.ok_or_else(|| by_hand("its quantity gives more than 10^15 credits"))?.get();
        let expires_at = pack.expires_after.map(|life| order.paid_at + life.millis());
        let (pack, feature) = (order.pack.clone(), pack.feature.clone());
        let (paid, currency) = (order.paid, order.currency.clone());
        Ok(Purchase {
            session,
            account: owner,
            pack,
            feature,
            credits,
            paid,
            currency,
            granted_at: None,
            taken_back: 0,
            expires_at,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::ReviewKind::*;
    use crate::testing::*;

    #[test]
    fn a_paid_order_grants_its_pack_or_names_why_not() {
        let rows = [
            ("small", 3, Some("acme"), None, Ok(1_500)),
            ("gone", 1, Some("acme"), None, Err(UnknownPack)),
            ("small", i64::MAX, Some("acme"), None, Err(UnreadableEvent)),
            ("small", 1, None, None, Err(UnreadableEvent)),
            ("small", 1, None, Some("reference"), Err(UnlinkedCustomer)),
        ];
        for (pack, quantity, account, unused_field, expected) in rows {
            let order = Order {
                pack: pack.into(),
                quantity,
                paid: 100,
                currency: None,
                intent: None,
                also_known_as: Vec::new(),
                paid_at: day(1),
            };
            let unused_field = unused_field.map(str::to_owned);
            let checkout = Checkout {
                provider: PROVIDER,
                session: id("cs"),
                customer: None,
                named: None,
                unused_field,
                subscription: None,
                order: Ok(order.clone()),
            };
            let purchase = checkout.purchase(&order, account.map(id).as_ref(), &catalog());
            assert_eq!(purchase.map(|it| it.credits).map_err(|review| review.kind), expected);
        }
    }
}
