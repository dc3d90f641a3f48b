//! What a meter held before Tallyhold's first write is its baseline.

use tallyhold_rules::Provider;
use tallyhold_rules::meter::{Adoption, Phase};

use super::session::Session;
use crate::Error;

impl Session<'_> {
    pub(super) async fn adopt(&mut self, index: usize) -> Result<(), Error> {
        let (start, is_dry_run) = (self.slots[index].period.id.start, self.route.dry_run);
        let is_adopted = self.known().any(|it| it.adoption == Adoption::Written && it.id.start <= start);
        let was_shadowing = self.known().any(|it| it.adoption == Adoption::Shadowed);
        let (is_closed, slot) = (self.phase(index) == Phase::Closed, &mut self.slots[index]);
        if is_adopted && slot.period.adoption != Adoption::Shadowed {
            return Ok(());
        }
        if (was_shadowing && slot.stored.value.is_none()) || (is_dry_run && is_closed) {
            slot.period.adoption = Adoption::Shadowed;
        }
        if is_dry_run {
            slot.period.watched_usage = slot.usage;
            if slot.period.adoption == Adoption::Shadowed {
                return Ok(());
            }
        }
        // Kinde cannot show a period that it has left.
        let is_readable = !is_closed || self.route.provider == Provider::Stripe;
        let holds = if is_readable { self.read_total(index).await? } else { slot.period.sent };
        let slot = &mut self.slots[index];
        match is_closed {
            true => slot.period.adopt_closed(holds),
            false => slot.period.adopt(holds, slot.usage, is_dry_run, self.app.now()),
        }
        self.save(&[index], Vec::new()).await
    }
}
