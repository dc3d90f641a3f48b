//! A running total: one conditional update of the hold, and nothing else.

use std::collections::HashMap;

use aws_sdk_dynamodb::operation::update_item::UpdateItemError;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use aws_sdk_dynamodb::types::{ReturnValue, ReturnValuesOnConditionCheckFailure};
use tallyhold_rules::hold::Hold;
use tallyhold_rules::rates::Quantities;
use tallyhold_rules::time::CLOCK_SKEW_MS;
use tallyhold_rules::{AccountId, Key, RequestId, Time};

use crate::items::{LEASE, RENEWED_UNTIL, REPORTED, lease_partition, running_total};
use crate::record::from_row;
use crate::row::{DUE, Item, Row, VERSION, WORK, due_key, number, number_of, text};
use crate::{CommitError, Record, Store, StoreError};

/// The request id of the request that charges wait for. It is outside the version, and any put of the hold drops it.
const PAUSED_BY: &str = "paused_by";

pub enum Charged {
    /// The hold as it now is. One that has ended took no charge.
    Hold(Box<Hold>),
    Missing,
    /// Nothing was written: see [`Store::pause_charges`].
    Paused {
        by: RequestId,
        renewed_at: Time,
    },
}

pub struct RunningTotal {
    used: i64,
    attributes: Vec<(String, i64)>,
}

impl RunningTotal {
    pub fn of_units(used: i64) -> RunningTotal {
        RunningTotal { used, attributes: vec![(REPORTED.into(), used)] }
    }

    pub fn of_quantities(hold: &Hold, used: i64, quantities: &Quantities) -> RunningTotal {
        RunningTotal { used, attributes: running_total(hold, used, Some(quantities)) }
    }
}

enum Renewal {
    Answered(Charged),
    /// The hold runs, and has a higher total.
    Outdated,
}

impl Store {
    /// Keeps the highest total and renews the lease. Safe to repeat.
    pub async fn charge(
        &self,
        account: &AccountId,
        key: &Key,
        total: &RunningTotal,
        now: Time,
    ) -> Result<Charged, CommitError> {
        // A total that arrived out of order still shows that the worker lives.
        for total in [Some(total), None] {
            if let Renewal::Answered(charged) = self.renew(account, key, total, now).await? {
                return Ok(charged);
            }
        }
        Err(CommitError::Stale(Vec::new()))
    }

    /// Keeps charges off a running hold until it is next written, or [`Store::resume_charges`].
    pub async fn pause_charges(&self, account: &AccountId, key: &Key, by: RequestId) -> Result<(), CommitError> {
        let update = self.update_hold(account, key).update_expression(format!("SET {PAUSED_BY} = :by"));
        send_pause(update.condition_expression(format!("attribute_exists({WORK})")), by).await
    }

    pub async fn resume_charges(
        &self,
        account: &AccountId,
        key: &Key,
        paused_by: RequestId,
    ) -> Result<(), CommitError> {
        let update = self.update_hold(account, key).update_expression(format!("REMOVE {PAUSED_BY}"));
        send_pause(update.condition_expression(format!("{PAUSED_BY} = :by")), paused_by).await
    }

    /// Only ever later, since an extend may have made the lease longer meanwhile.
    pub async fn sweep_at_lease_end(&self, hold: &Hold) -> Result<(), StoreError> {
        self.move_due(hold, '<').await
    }

    /// To the lease's end, if it `compares` so with that. The version stays, so that no settle goes stale.
    async fn move_due(&self, hold: &Hold, compares: char) -> Result<(), StoreError> {
        let update = self
            .update_hold(&hold.account, &hold.key)
            .update_expression(format!("SET {DUE} = :due"))
            .condition_expression(format!("{DUE} {compares} :due"))
            .expression_attribute_values(":due", due_key(hold.lease_until, Some(hold.created_at)));
        match self.retried(|| update.clone().send(), CommitError::of).await {
            // It has ended or been extended.
            Ok(_) | Err(StoreError::Contended) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn update_hold(&self, account: &AccountId, key: &Key) -> UpdateItemFluentBuilder {
        let key = Hold::key_of(&(account.clone(), key.clone()));
        self.client.update_item().table_name(self.table()).set_key(Some(key.to_item()))
    }

    async fn renew(
        &self,
        account: &AccountId,
        key: &Key,
        total: Option<&RunningTotal>,
        now: Time,
    ) -> Result<Renewal, CommitError> {
        let mut update = format!("SET {RENEWED_UNTIL} = {LEASE} + :now, {VERSION} = {VERSION} + :one");
        // No change, except to a hold of the first release, whose sweeper must no longer find it.
        update += &format!(", {WORK} = :work");
        // Only a running hold is in the work index.
        let mut condition = format!("attribute_exists({WORK}) AND attribute_not_exists({PAUSED_BY})");
        let mut values = Item::from([(":now".into(), number(now.millis())), (":one".into(), number(1))]);
        values.insert(":work".into(), text(&lease_partition(account, key)));
        let mut names = HashMap::new();
        if let Some(RunningTotal { used, attributes }) = total {
            for (place, (name, value)) in attributes.iter().enumerate() {
                update += &format!(", #n{place} = :n{place}");
                names.insert(format!("#n{place}"), name.clone());
                values.insert(format!(":n{place}"), number(value));
            }
            condition += &format!(" AND {REPORTED} <= :used");
            values.insert(":used".into(), number(used));
        }
        let sent = self
            .update_hold(account, key)
            .update_expression(update)
            .condition_expression(condition)
            .set_expression_attribute_names(total.map(|_| names))
            .set_expression_attribute_values(Some(values))
            .return_values(ReturnValue::AllNew)
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld)
            .send()
            .await;
        let (was_applied, item) = match sent {
            Ok(answer) => (true, answer.attributes),
            Err(error) => match error.as_service_error() {
                Some(UpdateItemError::ConditionalCheckFailedException(failed)) => (false, failed.item.clone()),
                _ => return Err(CommitError::of(&error)),
            },
        };
        let Some(item) = item.filter(|item| !item.is_empty()) else { return Ok(Renewal::Answered(Charged::Missing)) };
        let paused_by = number_of(&item, PAUSED_BY).map(RequestId);
        let hold = Row::from_item(item).and_then(|row| from_row::<Hold>(&row).inspect(|_| self.remember(&row)));
        let mut hold = hold.map_err(|error| CommitError::Invalid(error.to_string()))?;
        // A due time from a wrong clock would keep a dead worker's hold until then.
        if was_applied && hold.lease_until > now + hold.lease_ms + CLOCK_SKEW_MS {
            hold.lease_until = now + hold.lease_ms;
            self.move_due(&hold, '>').await.map_err(|error| CommitError::InDoubt(error.to_string()))?;
        }
        Ok(match paused_by {
            Some(by) => Renewal::Answered(Charged::Paused { by, renewed_at: hold.lease_until - hold.lease_ms }),
            None if was_applied || !hold.is_running() => Renewal::Answered(Charged::Hold(Box::new(hold))),
            None => Renewal::Outdated,
        })
    }
}

/// A failed condition means that there is nothing to pause or resume.
async fn send_pause(update: UpdateItemFluentBuilder, by: RequestId) -> Result<(), CommitError> {
    match update.expression_attribute_values(":by", number(by.0)).send().await.map_err(|error| CommitError::of(&error))
    {
        Ok(_) | Err(CommitError::Stale(_)) => Ok(()),
        Err(error) => Err(error),
    }
}
