//! Load, decide, commit: the one path by which an account changes.

use tallyhold_rules::books::{Books, Need, Stop};
use tallyhold_rules::commands::{self, Command, Context, Decision, Reply};
use tallyhold_rules::{AccountId, Catalog, Refusal, Ticket};
use tallyhold_store::items::Waiter;
use tallyhold_store::{CommitError, LoadedBooks, Write};

use crate::attempts::Attempts;
use crate::{App, Error};

/// A command on its way to being committed.
pub(super) struct Job<'a> {
    pub account: &'a AccountId,
    pub command: &'a Command,
    pub riders: &'a [Write],
    pub ticket: Ticket,
    pub needs: Vec<Need>,
    pub catalog: &'a Catalog,
}

/// The records that a command reads first.
pub(super) fn first_needs(command: &Command, catalog: &Catalog) -> Vec<Need> {
    let reads_limits = catalog.providers.kinde.as_ref().is_some_and(|kinde| !kinde.limits.is_empty());
    command.needs().into_iter().chain(reads_limits.then_some(Need::ProviderLimits)).collect()
}

impl App {
    /// Runs a command once, however often it is sent and however many callers race.
    pub async fn run(&self, account: &AccountId, command: Command) -> Result<Reply, Error> {
        let reply = Box::pin(self.execute(account, &command, &[], &mut Attempts::new())).await?;
        Ok(reply.expect("only riders can go stale"))
    }

    /// Commits a command together with `riders`, guarded writes to other items. `false` means that the riders
    /// may be stale: load and decide again.
    pub(crate) async fn run_with(
        &self,
        account: &AccountId,
        command: &Command,
        riders: &[Write],
        attempts: &mut Attempts,
    ) -> Result<bool, Error> {
        Ok(Box::pin(self.execute(account, command, riders, attempts)).await?.is_some())
    }

    async fn execute(
        &self,
        account: &AccountId,
        command: &Command,
        riders: &[Write],
        attempts: &mut Attempts,
    ) -> Result<Option<Reply>, Error> {
        let catalog = &*self.catalog().await?;
        let job =
            Job { account, command, riders, ticket: self.ticket(), needs: first_needs(command, catalog), catalog };
        let mut polled = None;
        loop {
            let mut loaded = match polled.take() {
                Some(loaded) => loaded,
                None => self.store().load_books(account, &job.needs, self.now()).await?,
            };
            let Some(Decision { reply, books }) = self.decide(&job, &mut loaded, attempts).await? else { continue };
            let mut writes = books.as_ref().map(|after| loaded.writes(after, self.now())).unwrap_or_default();
            let own_writes = writes.len();
            writes.extend_from_slice(riders);
            let writes_account = books.is_some_and(|after| after.account != loaded.books.account);
            let waiting = self.line_length(&loaded.books.account).filter(|_| writes_account);
            if waiting.is_none() {
                let Err(error) = self.store().commit(&writes).await else { return Ok(Some(reply)) };
                let (is_account_contended, are_riders_stale) = match &error {
                    CommitError::Stale(at) => (at.contains(&0), at.iter().any(|at| *at >= own_writes)),
                    CommitError::Contended => (true, false),
                    _ => (false, !riders.is_empty()),
                };
                if are_riders_stale || !(writes_account && is_account_contended) {
                    attempts.after(&error, self).await?;
                    if !are_riders_stale {
                        continue;
                    }
                    let was_in_doubt = matches!(error, CommitError::InDoubt(_));
                    return Ok((was_in_doubt && self.store().shows(riders).await?).then_some(reply));
                }
            }
            // The line only gets a command committed. The answer comes from deciding it again.
            polled = Some(self.wait_in_line(&job, waiting, attempts).await?);
            if !riders.is_empty() {
                return Ok(self.store().shows(riders).await?.then_some(reply));
            }
        }
    }

    /// `None` means that the books have moved: load them and ask again.
    async fn decide(
        &self,
        job: &Job<'_>,
        loaded: &mut LoadedBooks,
        attempts: &mut Attempts,
    ) -> Result<Option<Decision>, Error> {
        if wants_fresh_limits(job) {
            self.freshen_limits(loaded, job.catalog).await?;
        }
        let shard = self.next_shard();
        // One time for every round: a cycle that starts now would otherwise need another record each time.
        let context = Context { catalog: job.catalog, now: self.now(), ticket: job.ticket, shard };
        loop {
            match commands::decide(&loaded.books, job.command, context) {
                Ok(decision) => return Ok(Some(decision)),
                Err(Stop::Needs(needs)) => self.store().load_more(loaded, &needs).await?,
                Err(Stop::Behind) => {
                    self.catch_up(job.account).await?;
                    return Ok(None);
                }
                Err(Stop::Refused(refusal)) => {
                    if self.stands(&refusal, job, loaded, attempts).await? {
                        return Err(refusal.into());
                    }
                    attempts.pause(self).await?;
                    return Ok(None);
                }
            }
        }
    }

    /// Writes down a new cycle and expired credits.
    pub(super) fn catch_up<'a>(
        &'a self,
        account: &'a AccountId,
    ) -> futures::future::BoxFuture<'a, Result<Reply, Error>> {
        Box::pin(self.run(account, Command::CatchUp))
    }

    /// Makes sure that a key refused for want of room has not been admitted, and never will be by a request
    /// that came before this one.
    async fn stands(
        &self,
        refusal: &Refusal,
        job: &Job<'_>,
        loaded: &LoadedBooks,
        attempts: &mut Attempts,
    ) -> Result<bool, Error> {
        let is_passing =
            matches!(refusal, Refusal::LimitExceeded(_) | Refusal::RateLimited { .. } | Refusal::LimitUnknown { .. });
        if let Some(name) = job.command.admission_name().filter(|_| is_passing) {
            let left_behind = self.store().get::<Waiter>(&(job.account.clone(), name)).await?;
            if left_behind.value.is_some() {
                self.commit(&[left_behind.delete()], attempts).await?;
                return Ok(false);
            }
        } else if !matches!(job.command, Command::Correct(_) | Command::Grant(_)) {
            return Ok(true);
        }
        // The first read may have missed the key and still seen what its twin did to the other items.
        Ok(self.store().are_unchanged(loaded, &job.needs[..1]).await?)
    }

    /// Answers a question about the books, loading what it reaches for.
    pub(crate) async fn consult<T>(
        &self,
        loaded: &mut LoadedBooks,
        ask: impl Fn(&Books) -> Result<T, Stop>,
    ) -> Result<T, Error> {
        loop {
            match ask(&loaded.books) {
                Ok(answer) => return Ok(answer),
                Err(Stop::Needs(needs)) => self.store().load_more(loaded, &needs).await?,
                Err(Stop::Refused(refusal)) => return Err(refusal.into()),
                Err(Stop::Behind) => return Err(Error::Internal("a question cannot be behind".into())),
            }
        }
    }
}

/// Charging and settling never wait for a provider.
fn wants_fresh_limits(job: &Job<'_>) -> bool {
    let is_read = |feature: &str| job.catalog.kinde_limit_code(feature).is_some();
    match job.command {
        Command::Reserve(it) => is_read(&it.feature),
        Command::Spend(it) => is_read(&it.feature),
        Command::Record(events) => events.iter().any(|event| is_read(&event.feature)),
        Command::Extend(_) => true,
        _ => false,
    }
}
