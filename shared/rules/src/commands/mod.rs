//! Everything that changes an account, as `(books, command, context) → (books, reply)`.
//!
//! Deciding a command that is already committed changes nothing and gives its reply again. Resends, lost
//! replies and combining all rest on that. `Patch`, `Assign`, `Pack` and `Mark` have no key of their own, and
//! commit together with a guarded item that shows that they were done.

mod admission;
mod calendar;
mod carrying;
mod corrections;
mod erasing;
mod gauges;
mod holds;
mod invariants;
mod notices;
mod observing;
mod operation;
mod posting;
mod rebuild;
mod rewind;
mod room;
mod settings;
mod spending;
mod top_ups;
mod usage;

pub use admission::shortfall;
pub use corrections::Correct;
pub use gauges::{GaugeReply, SetGauge};
pub use holds::{Expire, Extend, Reserve, Settle};
pub use notices::CountedSoFar;
pub use operation::{EntryReply, HoldReply, Operation};
pub use rebuild::{Rebuild, Repair};
pub use settings::{Assign, Change, Changes, LimitChanges, Patch, PatchMember, Retime};
pub use spending::{Grant, PackChange, Spend};
pub use top_ups::EndTopUp;
pub use usage::{CountUsage, RecordUsage, Usage, UsageOutcome};

use crate::books::{Books, Halt, Need};
use crate::entry::{EntryId, EntryKind};
use crate::history::{self, Revision};
use crate::refusal::Shortfall;
use crate::remarks::{NOBODY, Origin};
use crate::summary::unsummed;
use crate::time::CLOCK_SKEW_MS;
use crate::{Catalog, Key, RequestId, Time, bounds};

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Reserve(Reserve),
    Extend(Extend),
    Settle(Settle),
    Expire(Expire),
    Spend(Spend),
    Grant(Grant),
    Record(RecordUsage),
    /// Readies the account for [`Command::Count`] with these features, up to this time.
    Open(Vec<String>, Time),
    Count(CountUsage),
    Correct(Correct),
    SetGauge(SetGauge),
    Patch(Patch),
    PatchMember(PatchMember),
    Assign(Assign),
    Pack(PackChange),
    /// Asks the reporter to look at a feature's cycle.
    Mark(String, Time),
    Rebuild(Rebuild),
    /// What follows from a request that a limit has turned down.
    Refused(Box<Shortfall>),
    EndTopUp(EndTopUp),
    /// Like `CatchUp`, and gives the notices for counted usage.
    Recheck(CountedSoFar),
    /// Leaves a cycle that has not begun.
    Rewind,
    /// Closes the account to everything but its meters.
    Erase,
    /// Writes down what time alone has changed.
    CatchUp,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub catalog: &'a Catalog,
    pub now: Time,
    pub request_id: RequestId,
    pub origin: &'a Origin,
    /// The counter shard for counted usage.
    pub shard: u8,
}

pub struct Decision<Reply> {
    pub reply: Reply,
    /// The books to commit; `None` when the command changes nothing.
    pub books: Option<Books>,
}

impl Command {
    /// The records that it is sure to read, to be fetched together with the account.
    pub fn needs(&self, catalog: &Catalog) -> Vec<Need> {
        self.named_records().into_iter().chain(catalog.limit_source().map(|_| Need::ProviderLimits)).collect()
    }

    pub fn named_records(&self) -> Vec<Need> {
        let claim = |kind, key| Need::Claim(EntryId::new(kind, key));
        let member = |id: &Option<crate::MemberId>| id.clone().map(Need::Member);
        match self {
            Command::Reserve(it) => [Need::Hold(it.key.clone())].into_iter().chain(member(&it.member)).collect(),
            Command::Extend(Extend { key, .. })
            | Command::Settle(Settle { key, .. })
            | Command::Expire(Expire(key)) => {
                vec![Need::Hold(key.clone())]
            }
            Command::Spend(it) => [claim(EntryKind::Spend, &it.key)].into_iter().chain(member(&it.member)).collect(),
            Command::Grant(it) => vec![claim(EntryKind::Grant, &it.key)],
            Command::Record(RecordUsage(events)) => events
                .iter()
                .flat_map(|event| [claim(EntryKind::Usage, &event.key)].into_iter().chain(member(&event.member)))
                .collect(),
            Command::Count(CountUsage(events)) => {
                events.iter().map(|event| claim(EntryKind::Usage, &event.key)).collect()
            }
            Command::Correct(it) => vec![claim(EntryKind::Correction, &it.key), corrections::source_of(&it.of)],
            Command::SetGauge(it) => vec![Need::Thing(it.feature.clone(), it.key.clone())],
            Command::PatchMember(it) => vec![Need::Member(it.member.clone())],
            _ => Vec::new(),
        }
    }

    /// Whether a provider's limit may refuse it or decide what pays. Charging and settling never wait for a provider.
    pub fn wants_fresh_limits(&self, catalog: &Catalog) -> bool {
        let is_read = |feature: &str| catalog.limit_code(feature).is_some();
        match self {
            Command::Reserve(it) => is_read(&it.feature),
            Command::Spend(it) => is_read(&it.feature),
            Command::Record(RecordUsage(events)) => events.iter().any(|event| is_read(&event.feature)),
            Command::Extend(_) => true,
            _ => false,
        }
    }

    /// The running hold that it changes.
    pub fn running_hold(&self) -> Option<&Key> {
        match self {
            Command::Extend(Extend { key, .. })
            | Command::Settle(Settle { key, .. })
            | Command::Expire(Expire(key)) => Some(key),
            _ => None,
        }
    }

    /// Whether its key's item answers every repeat of it, once it is committed.
    pub fn is_final_by_its_key(&self) -> bool {
        matches!(self, Command::Reserve(_) | Command::Settle(_) | Command::Spend(_))
    }

    /// A name that a request shares with its resends, for the commands that a limit can refuse.
    pub fn admission_name(&self) -> Option<String> {
        match self {
            Command::Reserve(it) => Some(format!("reserve:{}", it.key)),
            Command::Extend(it) => Some(format!("extend:{}", it.key)),
            Command::Spend(it) => Some(format!("spend:{}", it.key)),
            Command::SetGauge(it) => Some(format!("gauge:{}#{}", it.feature, it.key)),
            _ => None,
        }
    }
}

/// The books as they stand at `now`, with all that time alone has changed.
pub fn as_of(books: &Books, catalog: &Catalog, now: Time) -> Result<Books, Halt> {
    let mut books = books.clone();
    calendar::catch_up(
        &mut books,
        Context { catalog, now, request_id: RequestId(0), origin: &NOBODY, shard: 0 },
        usize::MAX,
    )?;
    Ok(books)
}

/// Panics, in release builds too, rather than give books that break an invariant.
pub fn decide<O: Operation + ?Sized>(
    stored: &Books,
    operation: &O,
    context: Context<'_>,
) -> Result<Decision<O::Reply>, Halt> {
    let command = operation.command();
    erasing::admit(&stored.account, &command)?;
    // An instance whose clock lags must not write into a cycle that another has ended.
    let earliest = if command == Command::Rewind { Time::MIN } else { stored.account.cycle.start };
    // Nor may it charge a hold to the window before the one that admitted it.
    let hold = command.running_hold().and_then(|key| stored.holds.get(key)?.as_ref());
    let admitted_at = hold.map(|it| it.lease_until - it.lease_ms).filter(|at| *at - context.now <= CLOCK_SKEW_MS);
    let context = Context { now: context.now.max(earliest).max(admitted_at.unwrap_or_default()), ..context };
    let current = caught_up(stored, &command, context)?;
    let mut books = current.clone();
    books.origin = context.origin.clone();
    let reply = operation.apply(&mut books, context)?;
    books.origin = Origin::default();
    // What time alone has changed is worth a write only when that is the command.
    if books == *(if matches!(command, Command::CatchUp | Command::Recheck(_)) { stored } else { &current }) {
        return Ok(Decision { reply, books: None });
    }
    if books.account != stored.account {
        top_ups::follow_usage(&current, &mut books, context)?;
        notices::follow(stored, &current, &mut books, context)?;
    }
    let steps = [
        (&NOBODY, history::differences(stored, &current, context.catalog)),
        (context.origin, history::differences(&current, &books, context.catalog)),
    ];
    for (origin, fields) in steps.into_iter().filter(|(_, fields)| !fields.is_empty()) {
        let (account, origin) = (books.account.id.clone(), origin.clone());
        books.history.push(Revision { account, at: context.now, request_id: context.request_id, origin, fields });
    }
    unsummed::note_entries(stored, &mut books, context.now);
    bounds::check_growth(&current.account, &books.account)?;
    invariants::check(stored, &books, &command);
    Ok(Decision { reply, books: Some(books) })
}

fn caught_up(stored: &Books, command: &Command, context: Context<'_>) -> Result<Books, Halt> {
    let mut books = stored.clone();
    if !matches!(command, Command::Count(_))
        && calendar::catch_up(&mut books, context, calendar::EXPIRIES_PER_COMMIT)? == calendar::CaughtUp::Partly
        && *command != Command::CatchUp
    {
        return Err(Halt::Behind);
    }
    Ok(books)
}
