//! The provider bills a batch where it is stamped. When a late event moves a period's end back, the batches stamped
//! after it are no longer that period's.

use tallyhold_rules::Time;
use tallyhold_rules::meter::Adoption;
use tallyhold_rules::time::{MINUTE, Span};
use tallyhold_runtime::Error;
use tallyhold_store::Write;

use crate::session::Session;

impl Session<'_> {
    pub(super) async fn follow_moved_ends(&mut self) -> Result<(), Error> {
        for index in 0..self.slots.len() {
            if let Some(former_end) = self.slots[index].period.stamped_until {
                self.pass_on_batches(index, former_end).await?;
            }
        }
        Ok(())
    }

    /// A period that turns out to be unpaid bills nothing, so what was carried into it goes back.
    pub(super) async fn return_carried_usage(&mut self) -> Result<(), Error> {
        for index in 0..self.slots.len() {
            let period = self.slots[index].period.clone();
            for (start, amount) in period.carried_from.into_iter().filter(|_| !period.is_billed) {
                if let Some(source) = self.slots.iter().position(|slot| slot.period.id.start == start) {
                    self.carry(source, index, -amount);
                    self.save(&[index, source], Vec::new()).await?;
                }
            }
        }
        Ok(())
    }

    async fn pass_on_batches(&mut self, index: usize, former_end: Time) -> Result<(), Error> {
        let review = self.settle_stray_doubt(index).await?;
        let (end, now) = (self.slots[index].period.end, self.now());
        let cut = Span { start: end.floor(MINUTE), end: end.ceil(MINUTE) };
        let beyond = Span { start: cut.end, end: former_end.ceil(MINUTE) };
        let (in_cut, gone) = (self.stamped_in(index, cut).await?, self.stamped_in(index, beyond).await?);
        let mut heirs = Vec::new();
        for (heir, slot) in self.slots.iter().enumerate().skip(index + 1) {
            if slot.period.whole_minutes().overlaps(beyond) {
                let minutes = slot.period.whole_minutes().within(beyond);
                heirs.push((heir, minutes, self.stamped_in(index, minutes).await?));
            }
        }
        let period = &mut self.slots[index].period;
        let recent = period.recent.clone();
        period.recent.retain(|(_, stamp, _)| !beyond.contains(*stamp));
        period.sent -= gone;
        period.cut_minute = (!cut.is_empty()).then_some((cut.start, in_cut));
        (period.stamped_until, period.adjusted_at) = (None, Some(now));
        let mut changed = vec![index];
        for (heir, minutes, amount) in heirs {
            let period = &mut self.slots[heir].period;
            period.recent.extend(recent.iter().filter(|(_, stamp, _)| minutes.contains(*stamp)));
            period.sent += amount;
            (period.adoption, period.adjusted_at) = (Adoption::Written, Some(now));
            changed.push(heir);
        }
        self.save(&changed, review).await
    }

    /// A batch in doubt has to be counted where it is stamped, so it is made certain first.
    async fn settle_stray_doubt(&mut self, index: usize) -> Result<Vec<Write>, Error> {
        let (period, now) = (&self.slots[index].period, self.now());
        let Some(mut batch) = period.doubt.clone().filter(|batch| batch.stamp >= period.whole_minutes().end) else {
            return Ok(Vec::new());
        };
        let mut review = Vec::new();
        if now - batch.first_tried_at < self.route.semantics.resend_ms && !self.route.dry_run {
            let meter = self.batch_meter().await?;
            self.lock.confirm(self.meters).await?;
            meter.send(&self.customer.id, &batch, self.meters.runtime.new_request_id()).await?;
            batch.last_tried_at = now;
        } else {
            review = self.assume_arrived(index, format!("a batch of {}", batch.value)).await?;
        }
        let period = &mut self.slots[index].period;
        period.doubt = Some(batch);
        period.confirm_batch(self.route.semantics.lag_ms, now);
        Ok(review)
    }

    /// What this period's batches put into `minutes`. The latest are remembered; older ones no longer lag, and
    /// are read from the provider unless other accounts' batches lie among them.
    async fn stamped_in(&self, index: usize, minutes: Span) -> Result<i64, Error> {
        let recent = &self.slots[index].period.recent;
        let remembered = recent.iter().filter(|(_, stamp, _)| minutes.contains(*stamp)).map(|(.., value)| value).sum();
        let older = Span { end: recent.iter().map(|(_, stamp, _)| *stamp).fold(minutes.end, Time::min), ..minutes };
        if older.is_empty() || !self.is_only_writer(older.start).await? {
            return Ok(remembered);
        }
        Ok(remembered + self.batches_in(older).await?)
    }
}
