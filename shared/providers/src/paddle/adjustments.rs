//! Refunds, credits and chargebacks, and their reversals.

use serde_json::Value;
use tallyhold_rules::Key;
use tallyhold_rules::billing::{DisputeStatus, ReturnFact};

use super::events::{items, time};
use crate::Skip;
use crate::fields::{self, odd};

/// What the adjustment does to each line of its transaction. A pending one does nothing.
pub fn returns(adjustment: &Value) -> Result<Vec<(Key, ReturnFact)>, Skip> {
    let id = fields::id(&adjustment["id"]).ok_or_else(|| odd("the adjustment's id"))?;
    let created = time(&adjustment["created_at"]).ok_or_else(|| odd("the adjustment's created_at"))?;
    let at = time(&adjustment["updated_at"]).unwrap_or(created);
    let status = match adjustment["status"].as_str() {
        Some("pending_approval") => return Ok(Vec::new()),
        Some("approved") => DisputeStatus::Lost,
        Some("reversed") => DisputeStatus::Won,
        Some("rejected") => DisputeStatus::Inquiry,
        _ => return Err(odd("the adjustment's status")),
    };
    let (stands, mut returns) = (status == DisputeStatus::Lost, Vec::new());
    for item in items(&adjustment["items"], "the adjustment's items")? {
        let line = fields::id(&item["item_id"]).ok_or_else(|| odd("an adjusted item's item_id"))?;
        let amount = fields::whole(&item["totals"]["total"]).ok_or_else(|| odd("an adjusted item's totals.total"))?;
        let (id, amount) = (id.clone(), amount.saturating_abs());
        let standing = if stands { amount } else { 0 };
        let fact = match adjustment["action"].as_str() {
            Some("refund") if item["type"] == "tax" => ReturnFact::Tax { id, amount: standing },
            Some("refund") => ReturnFact::Refund { id, at, created, amount, has_failed: !stands },
            // Each of these can be reversed by an adjustment that does not name it.
            Some("chargeback" | "chargeback_warning" | "credit") => ReturnFact::Dispute { id, at, amount, status },
            Some("chargeback_reverse" | "chargeback_warning_reverse" | "credit_reverse") => {
                ReturnFact::Reversal { id, amount: standing }
            }
            _ => return Err(odd("the adjustment's action")),
        };
        returns.push((line, fact));
    }
    Ok(returns)
}
