//! Proves an account's meters against the providers.

use std::collections::BTreeSet;

use tallyhold_providers::Providers;
use tallyhold_rules::meter::{Denied, Evidence, MeterPeriod};
use tallyhold_rules::time::Span;
use tallyhold_rules::{AccountId, Time};
use tallyhold_runtime::{Error, Metric};
use tallyhold_store::{Page, PageRequest};

use crate::lock::{HeldLock, LOST};
use crate::session::Session;
use crate::visit::Meter;
use crate::{Meters, Paces};

const PAUSED: Error = Error::Busy("the provider has asked for a pause");

impl Meters {
    pub async fn evidence(&self, account: &AccountId, page: &PageRequest) -> Result<Page<Evidence>, Error> {
        Ok(self.store.evidence(account, page).await?)
    }

    /// For a period that asked for another look.
    pub async fn recheck(&self, period: MeterPeriod, paces: &Paces) -> Result<(), Error> {
        self.prove_meters(&period.id.account, Some(&period), &BTreeSet::new(), paces).await?;
        // Its meter or its customer may be gone, and then nothing else takes it off the queue.
        let unqueue = |now: Option<MeterPeriod>| {
            Some(MeterPeriod { recheck_at: None, ..now.filter(|now| now.recheck_at == period.recheck_at)? })
        };
        self.store.update(&period.id, unqueue).await.map(drop)
    }

    /// Proves the running cycle and the one before it. `rebuilt` names the features whose counters an audit has mended.
    pub async fn prove(
        &self,
        id: &AccountId,
        rebuilt: &BTreeSet<String>,
        paces: &Paces,
    ) -> Result<Vec<Evidence>, Error> {
        self.prove_meters(id, None, rebuilt, paces).await
    }

    /// With `only`, just that period's meter, and as far back as that period.
    async fn prove_meters(
        &self,
        id: &AccountId,
        only: Option<&MeterPeriod>,
        rebuilt: &BTreeSet<String>,
        paces: &Paces,
    ) -> Result<Vec<Evidence>, Error> {
        let (providers, now) = (self.catalogs.providers().await?, self.runtime.now());
        let mut routes = providers.catalog.meters();
        routes.retain(|route| {
            only.is_none_or(|it| (&it.id.feature, it.id.customer.provider) == (&route.feature, route.provider))
        });
        if routes.is_empty() {
            return Ok(Vec::new());
        }
        let mut loaded = self.store.load_books(id, &[]).await?;
        let previous = self.store.consult(&mut loaded, |books| books.cycle_at(books.cycle_at(now)?.start - 1)).await?;
        let wanted = Span { start: only.map_or(Time::MAX, |it| it.id.start).min(previous.start), end: now + 1 };
        let mut evidence = Vec::new();
        for route in &routes {
            for customer in self.metered_customers(id, route).await? {
                let proved = self.prove_meter(
                    &providers,
                    (id, route, &customer),
                    wanted,
                    rebuilt.contains(&route.feature),
                    paces,
                );
                evidence.extend(Box::pin(proved).await?);
            }
        }
        Ok(evidence)
    }

    async fn prove_meter(
        &self,
        providers: &Providers,
        meter: Meter<'_>,
        wanted: Span,
        counters_rebuilt: bool,
        paces: &Paces,
    ) -> Result<Vec<Evidence>, Error> {
        let started = paces.turn(meter.1).await.ok_or(PAUSED)?;
        let mut attempts = self.store.attempts();
        let mut lock = loop {
            match HeldLock::acquire(self, meter.2, &meter.1.name).await? {
                Ok(lock) => break lock,
                Err(Denied::Held) => attempts.pause().await.map_err(|_| LOST)?,
                Err(Denied::Until(_)) => return Err(PAUSED),
            }
        };
        let proved = async {
            let mut session = Session::open(self, providers, meter, &mut lock, wanted).await?;
            let (evidence, failure) = match session.prepare(session.with_unproved(wanted)).await {
                Ok(()) => session.prove(counters_rebuilt).await?,
                Err(error @ (Error::Provider(_) | Error::NotReady(_))) => {
                    (vec![session.prove_unreadable(&error, counters_rebuilt).await?], Some(error))
                }
                Err(error) => return Err(error),
            };
            let is_behind = session.slots.iter().any(|slot| slot.period.doubt.is_some() || slot.period.to_carry != 0);
            Ok((evidence, failure, session.is_unfinished || is_behind))
        }
        .await;
        let failure = proved.as_ref().map_or_else(Some, |(_, failure, _)| failure.as_ref());
        paces.note(meter.1, started, failure);
        let filed = self.file_visit(meter, failure).await;
        lock.release(self, failure.or(filed.as_ref().err())).await?;
        filed?;
        let (evidence, failure, is_unfinished) = proved?;
        if let Some(error) = &failure {
            tracing::error!(%error, account = %meter.0, feature = meter.1.feature, "a meter could not be proved");
            self.runtime.metric(Metric::WorkFailures, 1);
        }
        if is_unfinished {
            self.writer.mark(meter.0, &meter.1.feature, wanted.start).await?;
        }
        Ok(evidence)
    }
}
