//! The list of what needs a person.

use tallyhold_providers::sha256_hex;
use tallyhold_rules::commands::Command;
use tallyhold_rules::event::EventId;
use tallyhold_rules::meter::{MeterPeriod, PeriodId};
use tallyhold_rules::review::{Resolution, Review, ReviewKind};
use tallyhold_rules::{AccountId, Key};
use tallyhold_store::{Page, PageRequest, Write};

use crate::attempts::Attempts;
use crate::{App, Error};

/// A reason to open a review.
#[derive(Clone, Debug)]
pub(crate) struct Concern {
    pub kind: ReviewKind,
    /// The same subject always gives the same review.
    pub subject: String,
    pub account: Option<AccountId>,
    pub detail: String,
    pub event: Option<EventId>,
    pub difference: Option<(PeriodId, i64)>,
}

pub(crate) fn review_id(subject: &str) -> Key {
    format!("rev_{}", &sha256_hex(subject.as_bytes())[..20]).parse().expect("hex digits are a key")
}

impl Concern {
    pub fn new(kind: ReviewKind, subject: String, account: Option<&AccountId>, detail: String) -> Concern {
        Concern { kind, subject, account: account.cloned(), detail, event: None, difference: None }
    }

    pub fn id(&self) -> Key {
        review_id(&self.subject)
    }
}

impl App {
    /// The write that opens or updates the review. What a person has dismissed stays dismissed.
    pub(crate) async fn raise(&self, concern: &Concern) -> Result<Option<Write>, Error> {
        let loaded = self.store().get::<Review>(&concern.id()).await?;
        let opened_at = match &loaded.value {
            Some(Review { resolved: Some((Resolution::Dismiss, _)), .. }) => return Ok(None),
            Some(Review { resolved: None, opened_at, .. }) => *opened_at,
            _ => self.now(),
        };
        let Concern { kind, account, detail, event, difference, .. } = concern.clone();
        let review = Review { id: concern.id(), kind, account, detail, event, difference, opened_at, resolved: None };
        Ok(loaded.put_if_changed(&review))
    }

    pub(crate) async fn open_review(&self, concern: &Concern) -> Result<(), Error> {
        let mut attempts = Attempts::new();
        while !self.commit(self.raise(concern).await?.as_slice(), &mut attempts).await? {}
        Ok(())
    }

    /// The write that closes a review whose cause has gone, if it is open.
    pub(crate) async fn mend(&self, id: &Key) -> Result<Option<Write>, Error> {
        let loaded = self.store().get::<Review>(id).await?;
        let open = loaded.value.clone().filter(|review| review.resolved.is_none());
        Ok(open.map(|review| loaded.put(&Review { resolved: Some((Resolution::Mended, self.now())), ..review })))
    }

    /// Like `mend`, for a cause that can come back: a dismissal is forgotten, so that it is raised again then.
    pub(crate) async fn retire(&self, subject: &str) -> Result<Option<Write>, Error> {
        let loaded = self.store().get::<Review>(&review_id(subject)).await?;
        let standing = loaded.value.clone().filter(|it| !matches!(it.resolved, Some((Resolution::Mended, _))));
        Ok(standing.map(|review| loaded.put(&Review { resolved: Some((Resolution::Mended, self.now())), ..review })))
    }

    pub async fn open_reviews(&self, page: &PageRequest) -> Result<Page<Review>, Error> {
        Ok(self.store().open_reviews(page).await?)
    }

    /// A review that is already resolved is answered as it is.
    pub async fn resolve_review(&self, id: &Key, resolution: Resolution) -> Result<Review, Error> {
        let mut attempts = Attempts::new();
        loop {
            let loaded = self.store().get::<Review>(id).await?;
            let mut review =
                loaded.value.clone().ok_or_else(|| Error::not_found(format!("there is no review {id}")))?;
            if review.resolved.is_some() {
                return Ok(review);
            }
            review.resolved = Some((resolution, self.now()));
            let mut writes = vec![loaded.put(&review)];
            let is_committed = match (&review.difference, resolution) {
                (Some((period, amount)), _) => {
                    writes.extend(self.settle_difference(period, *amount, resolution).await?);
                    let mark = Command::Mark(period.feature.clone(), period.start);
                    self.run_with(&period.account, &mark, &writes, &mut attempts).await?
                }
                (None, Resolution::CarryForward) => {
                    return Err(Error::invalid(
                        "action: this review has no usage to carry forward; dismiss it instead",
                    ));
                }
                (None, _) => self.commit(&writes, &mut attempts).await?,
            };
            if is_committed {
                return Ok(review);
            }
        }
    }

    /// The reporter does the carrying, under the meter's lock.
    async fn settle_difference(
        &self,
        id: &PeriodId,
        amount: i64,
        resolution: Resolution,
    ) -> Result<Option<Write>, Error> {
        let loaded = self.store().get::<MeterPeriod>(id).await?;
        let Some(mut period) = loaded.value.clone() else { return Ok(None) };
        *(if resolution == Resolution::CarryForward { &mut period.to_carry } else { &mut period.settled }) += amount;
        (period.reviews, period.is_under_review) = (period.reviews + 1, false);
        Ok(Some(loaded.put(&period)))
    }
}
