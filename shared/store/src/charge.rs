//! A running total: one conditional update of the hold, and nothing else.

use aws_sdk_dynamodb::operation::update_item::UpdateItemError;
use aws_sdk_dynamodb::types::{ReturnValue, ReturnValuesOnConditionCheckFailure};
use tallyhold_rules::hold::Hold;
use tallyhold_rules::{AccountId, Key, Time};

use crate::items::{LEASE, REPORTED};
use crate::record::from_row;
use crate::row::{DUE, Item, Row, VERSION, WORK, number};
use crate::{CommitError, Record, Store};

impl Store {
    /// Keeps the highest total and renews the lease. An ended hold comes back as it is. Safe to repeat.
    pub async fn charge(
        &self,
        account: &AccountId,
        key: &Key,
        used: i64,
        now: Time,
    ) -> Result<Option<Hold>, CommitError> {
        let (was_raised, hold) = self.renew(account, key, Some(used), now).await?;
        if was_raised || !hold.as_ref().is_some_and(Hold::is_running) {
            return Ok(hold);
        }
        // A total that arrived out of order still shows that the worker lives.
        Ok(self.renew(account, key, None, now).await?.1)
    }

    async fn renew(
        &self,
        account: &AccountId,
        key: &Key,
        used: Option<i64>,
        now: Time,
    ) -> Result<(bool, Option<Hold>), CommitError> {
        let mut update = format!("SET {DUE} = {LEASE} + :now, {VERSION} = {VERSION} + :one");
        // Only a running hold is in the work index.
        let mut condition = format!("attribute_exists({WORK})");
        let mut values = Item::from([(":now".into(), number(now.millis())), (":one".into(), number(1))]);
        if let Some(used) = used {
            update += &format!(", {REPORTED} = :used");
            condition += &format!(" AND {REPORTED} <= :used");
            values.insert(":used".into(), number(used));
        }
        let sent = self
            .client
            .update_item()
            .table_name(&self.table)
            .set_key(Some(Hold::key_of(&(account.clone(), key.clone())).to_item()))
            .update_expression(update)
            .condition_expression(condition)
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
        let hold = item.filter(|item| !item.is_empty()).map(|item| from_row(&Row::from_item(item)?)).transpose();
        Ok((was_applied, hold.map_err(|error| CommitError::Rejected(error.to_string()))?))
    }
}
