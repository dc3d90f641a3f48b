//! Sets and frees the things that a gauge counts.

use super::{posting, room};
use crate::account::add_to;
use crate::books::{Books, Halt, Need};
use crate::catalog::FeatureKind;
use crate::commands::Context;
use crate::entry::{Entry, EntryId, EntryKind};
use crate::gauge::Thing;
use crate::refusal::{Reason, Shortfall};
use crate::{Key, Limit, Refusal, Total};

#[derive(Clone, Debug, PartialEq)]
pub struct SetGauge {
    pub feature: String,
    pub key: Key,
    /// `None` frees the thing.
    pub amount: Option<Total>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GaugeReply {
    pub thing: Option<Thing>,
    pub created: bool,
    pub limit: Limit,
    pub used: i64,
}

pub(super) fn set(
    books: &mut Books,
    SetGauge { feature, key, amount }: &SetGauge,
    context: Context<'_>,
) -> Result<GaugeReply, Halt> {
    context.catalog.require(feature, &[FeatureKind::Gauge])?;
    let id = (feature.clone(), key.clone());
    let before = books.things.get(&id).ok_or_else(|| Need::Thing(feature.clone(), key.clone()))?.clone();
    let (limit, used) = (books.caps(context.catalog, feature)?.limit, books.account.gauge(feature));
    let growth = amount.map_or(0, Total::get) - before.as_ref().map_or(0, |it| it.amount);
    let available = limit.less(used).cap(growth);
    if available < growth {
        let (feature, limit) = (feature.clone(), limit.finite());
        let short = Shortfall {
            feature,
            member: None,
            needed: growth,
            available,
            limit,
            used,
            held: 0,
            reason: Reason::Exhausted,
            resets_at: None,
        };
        return Err(Refusal::LimitExceeded(Box::new(short)).into());
    }
    room::check("amount", used, growth)?;
    let thing = amount.map(|amount| match before {
        Some(same) if growth == 0 => same,
        before => Thing {
            account: books.account.id.clone(),
            feature: feature.clone(),
            key: key.clone(),
            amount: amount.get(),
            created_by: before.map_or(context.request_id, |it| it.created_by),
            updated_at: context.now,
        },
    });
    if books.things.insert(id, thing.clone()) != Some(thing.clone()) {
        // Also for a thing of no size: a thing's version follows the account's.
        books.account.next_seq();
    }
    if growth != 0 {
        add_to(&mut books.account.gauges, feature, growth);
        let blank = Entry::blank(
            EntryId::numbered(EntryKind::Gauge, books.account.seq + 1),
            context.now,
            context.now,
            books.account.cycle.start,
        );
        posting::append(
            books,
            Entry {
                feature: Some(feature.clone()),
                gauge: growth,
                limit: limit.finite(),
                reason: Some(key.to_string()),
                ..blank
            },
        );
    }
    Ok(GaugeReply {
        created: thing.as_ref().is_some_and(|it| it.created_by == context.request_id),
        thing,
        limit,
        used: used + growth,
    })
}
