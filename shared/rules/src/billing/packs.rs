//! Packs: granted once per payment, and taken back in proportion to the money returned.

use std::collections::{BTreeMap, BTreeSet};

use crate::commands::PackChange;
use crate::time::MINUTE;
use crate::{AccountId, Key, Time};

/// The identity of a grant: it exists once the session's credits are in the ledger.
#[derive(Clone, Debug, PartialEq)]
pub struct Purchase {
    pub session: Key,
    pub account: AccountId,
    pub pack: String,
    pub feature: String,
    pub credits: i64,
    pub paid: i64,
    pub currency: Option<String>,
    /// Near its entry's time. `None` from an earlier release.
    pub granted_at: Option<Time>,
    pub taken_back: i64,
    pub expires_at: Option<Time>,
}

impl Purchase {
    /// What takes the ledger from `before` to this.
    pub fn change_since(&self, before: Option<&Purchase>) -> PackChange {
        let Purchase { session, pack, feature, credits, taken_back, expires_at, .. } = self.clone();
        let (granted, taken_back) = before.map_or((credits, taken_back), |before| (0, taken_back - before.taken_back));
        PackChange { session, pack, feature, granted, taken_back, expires_at, customer: None }
    }

    /// That change in words.
    pub fn describe_since(&self, before: Option<&Purchase>) -> String {
        let PackChange { feature, granted, taken_back, .. } = self.change_since(before);
        let change = match taken_back {
            _ if before.is_none() => format!("granted {granted} {feature}"),
            0 => "the credits stay as they are".into(),
            1.. => format!("took back {taken_back} {feature}"),
            _ => format!("gave back {} {feature}", -taken_back),
        };
        match self.taken_back {
            0 => change,
            in_all => format!("{change}; {in_all} of {} are taken back", self.credits),
        }
    }
}

/// In the order that settles a tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DisputeStatus {
    Inquiry,
    Open,
    Lost,
    Won,
    /// Settled by a refund before it became a chargeback. Its time is the dispute's own, not an event's.
    Refunded,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ReturnFact {
    /// A charge's cumulative refunded amount.
    Refunded {
        at: Time,
        total: i64,
        charged: Option<i64>,
    },
    Refund {
        id: Key,
        at: Time,
        created: Time,
        amount: i64,
        has_failed: bool,
    },
    Dispute {
        id: Key,
        at: Time,
        amount: i64,
        status: DisputeStatus,
    },
    /// Disputed money that came back, told without its dispute. One that was itself undone has the amount 0.
    Reversal {
        id: Key,
        amount: i64,
    },
    /// A refund of tax alone, which lowers what was paid and takes nothing back. One that failed has the amount 0.
    Tax {
        id: Key,
        amount: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Refund {
    pub created: Time,
    pub amount: i64,
    pub failed_at: Option<Time>,
}

/// The money returned on one payment. It can be written before the purchase is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Payment {
    pub intent: Key,
    pub session: Option<Key>,
    /// Its further purchases, when it paid for several packs.
    pub more: BTreeSet<Key>,
    /// A Checkout session answers for its pack, granted or not.
    pub is_from_checkout: bool,
    /// The charge's own amount, which is in the refunds' currency.
    pub charged: Option<i64>,
    pub refunded: Option<(Time, i64)>,
    pub refunds: BTreeMap<Key, Refund>,
    pub disputes: BTreeMap<Key, (Time, DisputeStatus, i64)>,
    pub reversals: BTreeMap<Key, i64>,
    pub tax_refunds: BTreeMap<Key, i64>,
}

impl Payment {
    pub fn new(intent: Key) -> Payment {
        let (refunds, disputes, reversals, tax_refunds) = Default::default();
        Payment {
            intent,
            session: None,
            more: BTreeSet::new(),
            is_from_checkout: false,
            charged: None,
            refunded: None,
            refunds,
            disputes,
            reversals,
            tax_refunds,
        }
    }

    pub fn purchases(&self) -> impl Iterator<Item = &Key> {
        self.session.iter().chain(&self.more)
    }

    pub fn add_purchase(&mut self, id: &Key) {
        if self.session.get_or_insert(id.clone()) != id {
            self.more.insert(id.clone());
        }
    }

    /// Each merge takes a maximum or a minimum, so order and repeats make no difference.
    pub fn learn(&mut self, fact: &ReturnFact) {
        match *fact {
            ReturnFact::Refunded { at, total, charged } => {
                self.refunded = self.refunded.max(Some((at, total)));
                self.charged = self.charged.max(charged);
            }
            ReturnFact::Refund { ref id, at, created, amount, has_failed } => {
                let refund = self.refunds.entry(id.clone()).or_insert(Refund { created, amount, failed_at: None });
                (refund.created, refund.amount) = (refund.created.min(created), refund.amount.max(amount));
                if has_failed {
                    refund.failed_at = Some(refund.failed_at.map_or(at, |known| known.min(at)));
                }
            }
            ReturnFact::Dispute { ref id, at, amount, status } => {
                let order = |(at, status, amount)| {
                    (status == DisputeStatus::Refunded, status >= DisputeStatus::Lost, at, status, amount)
                };
                let known = self.disputes.entry(id.clone()).or_insert((at, status, amount));
                if order((at, status, amount)) > order(*known) {
                    *known = (at, status, amount);
                }
            }
            ReturnFact::Reversal { ref id, amount } => keep_least(&mut self.reversals, id, amount),
            ReturnFact::Tax { ref id, amount } => keep_least(&mut self.tax_refunds, id, amount),
        }
    }

    /// One refund may be told as itself, in the charge's total and as a dispute, so these are never added.
    fn returned(&self) -> i128 {
        let sum = |keep: &dyn Fn(&Refund) -> bool| -> i128 {
            self.refunds.values().filter(|refund| keep(refund)).map(|refund| i128::from(refund.amount)).sum()
        };
        let by_charge = self.refunded.map_or(0, |(at, total)| {
            i128::from(total)
                - sum(&|refund| refund.created <= at && refund.failed_at.is_some_and(|failed| failed >= at))
        });
        let resolved = self.disputes.values().filter(|(_, status, _)| *status == DisputeStatus::Refunded);
        let by_dispute = resolved.clone().map(|(at, ..)| *at).min().map_or(0, |opened| {
            let earlier = sum(&|refund| refund.failed_at.is_none() && refund.created < opened - MINUTE);
            earlier + resolved.map(|it| i128::from(it.2)).sum::<i128>()
        });
        let refunded = by_charge.max(by_dispute).max(sum(&|refund| refund.failed_at.is_none()));
        refunded + self.disputed()
    }

    /// A won dispute may be told as itself and as a reversal, and comes back once.
    fn disputed(&self) -> i128 {
        let sum = |wanted: DisputeStatus| -> i128 {
            self.disputes.values().filter(|(_, status, _)| *status == wanted).map(|it| i128::from(it.2)).sum()
        };
        let of_those_not_yet_won = (total(&self.reversals) - sum(DisputeStatus::Won)).max(0);
        (sum(DisputeStatus::Open) + sum(DisputeStatus::Lost) - of_those_not_yet_won).max(0)
    }

    /// The credits that should be taken back in all: rounded down, and never more than the pack.
    pub fn to_take_back(&self, purchase: &Purchase) -> i64 {
        let paid = i128::from(if purchase.paid > 0 { purchase.paid } else { self.charged.unwrap_or(0) });
        let paid = paid - total(&self.tax_refunds);
        if paid <= 0 {
            return 0;
        }
        (i128::from(purchase.credits) * self.returned().clamp(0, paid) / paid) as i64
    }
}

fn keep_least(amounts: &mut BTreeMap<Key, i64>, id: &Key, amount: i64) {
    amounts.entry(id.clone()).and_modify(|known| *known = amount.min(*known)).or_insert(amount);
}

fn total(amounts: &BTreeMap<Key, i64>) -> i128 {
    amounts.values().copied().map(i128::from).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn credits_go_back_in_proportion_in_either_order() {
        let refunded = |total| ReturnFact::Refunded { at: day(3), total, charged: None };
        let refund =
            |at, has_failed| ReturnFact::Refund { id: id("re"), at: day(at), created: day(2), amount: 30, has_failed };
        let dispute = |at, status| ReturnFact::Dispute { id: id("dp"), at: day(at), amount: 100, status };
        let again = ReturnFact::Dispute { id: id("again"), at: day(12), amount: 40, status: DisputeStatus::Lost };
        let reversal = |amount| ReturnFact::Reversal { id: id("back"), amount };
        let tax = |amount| ReturnFact::Tax { id: id("vat"), amount };
        let rows = [
            (vec![tax(20)], 0),
            (vec![tax(20), refunded(80)], 500),
            (vec![tax(20), tax(0), refunded(80)], 400),
            (vec![dispute(2, DisputeStatus::Lost), reversal(100)], 0),
            (vec![dispute(2, DisputeStatus::Lost), reversal(100), reversal(0)], 500),
            (vec![refunded(30), reversal(100)], 150),
            (vec![dispute(9, DisputeStatus::Won), reversal(100), again], 200),
            (vec![refunded(30), refund(2, false)], 150),
            (vec![refunded(30), refund(4, true)], 0),
            (vec![dispute(2, DisputeStatus::Inquiry)], 0),
            (vec![refunded(30), dispute(4, DisputeStatus::Open)], 500),
            (vec![dispute(2, DisputeStatus::Open), dispute(9, DisputeStatus::Won)], 0),
        ];
        let (pack, feature) = ("small".into(), "tokens".into());
        let purchase = Purchase {
            currency: None,
            granted_at: None,
            session: id("cs"),
            account: id("acme"),
            pack,
            feature,
            credits: 500,
            paid: 100,
            taken_back: 0,
            expires_at: None,
        };
        for (mut facts, taken_back) in rows {
            for _ in 0..2 {
                let mut payment = Payment::new(id("pi"));
                facts.reverse();
                facts.iter().for_each(|fact| payment.learn(fact));
                assert_eq!(payment.to_take_back(&purchase), taken_back, "{facts:?}");
            }
        }
    }
}
