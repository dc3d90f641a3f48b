//! Makes the stand-in providers send signed events.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use tallyhold_platform::Problem;
use tallyhold_platform::auth::AdminKey;
use tallyhold_platform::extract::JsonBody;
use tallyhold_sandbox::{Signed, Trigger};

use super::Dev;

pub(super) async fn trigger(
    _: AdminKey,
    State(dev): State<Dev>,
    JsonBody(trigger): JsonBody<Trigger>,
) -> Result<Json<Value>, Problem> {
    if !dev.has_stand_ins {
        return Err(Problem::invalid("this catalog names real providers; start dev with --stand-ins to rehearse it"));
    }
    let catalog = dev.services.catalogs.current().await?;
    let (Signed { provider, headers, body }, customer) = dev.stand_ins.trigger(&trigger, &catalog)?;
    dev.stand_ins.stock(&catalog);
    dev.save_stand_ins();
    // The catalog's `account_from` may read none of the fields that the stand-ins fill.
    dev.services.links.link_customer(&trigger.account, customer).await?;
    let delivery = dev.services.intake.receive(provider, &headers, body.as_bytes()).await;
    let id = delivery?.id.to_string();
    dev.run_function("apply", Value::Null).await.transpose()?;
    Ok(Json(json!({"events": [id]})))
}
