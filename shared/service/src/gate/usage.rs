//! Batches of usage that has already happened.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use tallyhold_rules::catalog::FeatureKind::{Counted, Gated};
use tallyhold_rules::commands::{Command, Reply, Usage, UsageOutcome};
use tallyhold_rules::time::DAY;
use tallyhold_rules::{AccountId, Time};

use crate::{App, Error};

pub const MAX_USAGE_EVENTS: usize = 1_000;
/// Of a transaction's 100 items, the rest is for the account, a new cycle, expiries and a place in the line.
const ITEMS_PER_COMMAND: usize = 84;
const ACCOUNTS_AT_ONCE: usize = 16;
/// More would run one account's partitions into throttling, and a cancelled transaction is paid for.
const COUNTS_AT_ONCE: usize = 4;

/// An event with its position in the request.
type Numbered = (usize, Usage);
type Outcomes = Vec<(usize, UsageOutcome)>;

impl App {
    /// One outcome per event, in order. An error means that some may be recorded: send the whole batch again.
    pub async fn record_usage(&self, events: Vec<(AccountId, Usage)>) -> Result<Vec<UsageOutcome>, Error> {
        let (catalog, now) = (self.catalog().await?, self.now());
        let mut outcomes = Outcomes::new();
        let mut by_account: BTreeMap<AccountId, Vec<(bool, Numbered)>> = BTreeMap::new();
        for (position, (account, event)) in events.into_iter().enumerate() {
            match event.check_time(now).and_then(|()| catalog.require(&event.feature, &[Gated, Counted])) {
                Ok(kind) => by_account.entry(account).or_default().push((kind == Counted, (position, event))),
                Err(refusal) => outcomes.push((position, UsageOutcome::Rejected(refusal))),
            }
        }
        let accounts: Vec<_> =
            by_account.into_iter().map(|(account, events)| self.record_for(account, events)).collect();
        outcomes.extend(stream::iter(accounts).buffer_unordered(ACCOUNTS_AT_ONCE).try_concat().await?);
        outcomes.sort_by_key(|(position, _)| *position);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }

    async fn record_for(&self, account: AccountId, events: Vec<(bool, Numbered)>) -> Result<Outcomes, Error> {
        // A key's first use in the request is the one that counts, so its repeats go after it.
        let mut seen = BTreeSet::new();
        let (firsts, repeats): (Vec<_>, Vec<_>) =
            events.into_iter().partition(|(_, (_, event))| seen.insert(event.key.clone()));
        let mut outcomes = Outcomes::new();
        for round in [firsts, repeats] {
            let of_kind =
                |counted| round.iter().filter(|it| it.0 == counted).map(|it| it.1.clone()).collect::<Vec<_>>();
            let (gated, counted) = (of_kind(false), of_kind(true));
            for chunk in chunks(gated) {
                outcomes.extend(self.record_chunk(&account, chunk, Command::Record).await?);
            }
            if !counted.is_empty() {
                self.open_for_counting(&account, &counted).await?;
                let counts: Vec<_> =
                    chunks(counted).into_iter().map(|it| self.record_chunk(&account, it, Command::Count)).collect();
                outcomes.extend(stream::iter(counts).buffer_unordered(COUNTS_AT_ONCE).try_concat().await?);
            }
        }
        Ok(outcomes)
    }

    async fn open_for_counting(&self, id: &AccountId, events: &[Numbered]) -> Result<(), Error> {
        let now = self.now();
        let features: BTreeSet<String> = events.iter().map(|(_, event)| event.feature.clone()).collect();
        let latest = events.iter().filter_map(|(_, event)| event.at).fold(now, Time::max);
        let account = self.store().load_books(id, &[], now).await?.books.account;
        let is_unpinned = latest >= account.cycle.end && account.pinned < Some(account.era.cycle_at(latest).start);
        if !features.is_subset(&account.counted) || is_unpinned {
            self.run(id, Command::Open(features.into_iter().collect(), latest)).await?;
        }
        Ok(())
    }

    async fn record_chunk(
        &self,
        account: &AccountId,
        chunk: Vec<Numbered>,
        command: fn(Vec<Usage>) -> Command,
    ) -> Result<Outcomes, Error> {
        let (positions, events): (Vec<usize>, Vec<Usage>) = chunk.into_iter().unzip();
        match self.run(account, command(events)).await? {
            Reply::Usage(outcomes) => Ok(positions.into_iter().zip(outcomes).collect()),
            _ => Err(Error::Internal("usage got the wrong kind of reply".into())),
        }
    }
}

/// Cuts events into commands that fit a transaction, by the most items that they could write.
fn chunks(events: Vec<Numbered>) -> Vec<Vec<Numbered>> {
    // No cycle but one cut short is under a day, so a day's events are allowed two cycles.
    const CYCLES_PER_DAY: usize = 2;
    let (mut chunks, mut items) = (Vec::<Vec<Numbered>>::new(), ITEMS_PER_COMMAND);
    let mut counters = BTreeSet::new();
    for (position, event) in events {
        let day = event.at.map(|at| at.floor(DAY));
        let cycles = if day.is_some() { CYCLES_PER_DAY } else { 1 };
        let names = [(None, 2), (event.member.clone(), 1)]
            .map(|(member, size)| ((event.feature.clone(), day, member), size * cycles));
        let cost = |counters: &BTreeSet<_>| {
            let touched = names.iter().take(1 + usize::from(event.member.is_some()));
            2 + touched.filter(|(name, _)| !counters.contains(name)).map(|(_, size)| size).sum::<usize>()
        };
        if items + cost(&counters) > ITEMS_PER_COMMAND {
            chunks.push(Vec::new());
            (items, counters) = (0, BTreeSet::new());
        }
        items += cost(&counters);
        counters.extend(names.map(|(name, _)| name));
        chunks.last_mut().expect("the first event starts a chunk").push((position, event));
    }
    chunks
}
