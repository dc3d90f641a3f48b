//! Reviews for prices and plan keys that the catalog lacks.

use std::collections::BTreeSet;

use tallyhold_rules::billing::{History, News, Origin, Snapshot, Subscription};
use tallyhold_rules::ids::quoted;
use tallyhold_rules::review::ReviewKind;
use tallyhold_rules::{AccountId, Catalog, Key};

use crate::reviews::{Concern, review_id};

/// Leaves room in the transaction. A replay closes any other.
const MAX_MENDED: usize = 10;

/// The review that `news` calls for, if any.
pub(super) fn concern(
    subscription: &Subscription,
    news: &News,
    account: &AccountId,
    catalog: &Catalog,
) -> Option<Concern> {
    let (what, names) = match (&subscription.history, news) {
        (History::Stripe(history), News::Snapshot(added)) => {
            // A fetch of the same second may list the items that the event left out.
            let asked = history.snapshots.iter().find(|it| it.at == added.at && it.origin == Origin::Asked);
            ("price", unknown_prices(asked.or(history.snapshots.iter().find(|it| it.id == added.id))?)?)
        }
        (History::Kinde(history), news) => {
            let named = match news {
                News::Kinde { fact: Some(fact), .. } => fact.plan_key.as_deref(),
                News::Nothing => None,
                _ => return None,
            };
            let unknown = named.filter(|key| catalog.plan_for_kinde(key).is_none());
            ("plan key", quoted(unknown.or(history.unknown_plan_key())?))
        }
        _ => return None,
    };
    let name = subscription.name();
    let detail = format!("the catalog has no plan for {what} {names} of {name}; add it, then replay the event or sync");
    Some(Concern::new(ReviewKind::UnknownPrice, subject(subscription, &names), Some(account), detail))
}

/// The reviews of what was unknown `before` and is known `after`, whichever event or sync found that out.
pub(super) fn mended(before: Option<&Subscription>, after: &Subscription, raised: Option<&Concern>) -> Vec<Key> {
    let (before, still) = (before.map(reviews).unwrap_or_default(), reviews(after));
    before.difference(&still).filter(|id| raised.is_none_or(|it| it.id() != **id)).take(MAX_MENDED).cloned().collect()
}

fn reviews(subscription: &Subscription) -> BTreeSet<Key> {
    let names: Vec<String> = match &subscription.history {
        History::Stripe(history) => history.snapshots.iter().filter_map(unknown_prices).collect(),
        History::Kinde(history) => history.unknown_plan_keys().map(quoted).collect(),
    };
    names.iter().map(|names| review_id(&subject(subscription, names))).collect()
}

fn unknown_prices(snapshot: &Snapshot) -> Option<String> {
    let names = snapshot.items.iter().map(|item| quoted(&item.price)).collect::<Vec<_>>().join(", ");
    snapshot.has_unknown_price().then(|| if names.is_empty() { "(none is listed)".into() } else { names })
}

fn subject(subscription: &Subscription, names: &str) -> String {
    format!("unknown {} {names}", subscription.name())
}
