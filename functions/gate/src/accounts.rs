//! Accounts and members.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Deserializer};
use tallyhold_accounts::Accounts;
use tallyhold_billing::{AccountPatch, Links, Recovery};
use tallyhold_outgoing::TopUps;
use tallyhold_platform::auth::{AppKey, GateKey};
use tallyhold_platform::extract::{AccountPath, JsonBody, UncheckedAccountPath};
use tallyhold_platform::wire::{Account, Timestamp};
use tallyhold_platform::{Problem, Services, one_of};
use tallyhold_rules::commands::{Change, Changes, LimitChanges, Patch};
use tallyhold_rules::obstacle::Mode;
use tallyhold_rules::top_up::TopUpSetting;
use tallyhold_rules::{Amount, Key, Total};
use utoipa::openapi::{ObjectBuilder, OneOfBuilder, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::customers::Customers;

pub fn routes() -> OpenApiRouter<Services> {
    OpenApiRouter::new().routes(routes!(get_account, patch_account)).routes(routes!(sync_account))
}

/// A missing field keeps its value, and `null` clears it.
pub fn change<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Change<T>, D::Error> {
    Ok(Option::deserialize(input)?.map_or(Change::Clear, Change::Set))
}

/// By feature. `null` clears one.
pub struct Limits;

impl PartialSchema for Limits {
    fn schema() -> RefOr<Schema> {
        let limit = OneOfBuilder::new().item(Option::<u64>::schema()).item(Unlimited::schema());
        ObjectBuilder::new().additional_properties(Some(Schema::from(limit.build()))).into()
    }
}

impl ToSchema for Limits {}

one_of!(AccountMode: "observe", "enforce");
one_of!(Unlimited: "unlimited");

/// The settings, with a `<provider>_customer` for each provider.
pub struct AccountChanges;

impl PartialSchema for AccountChanges {
    fn schema() -> RefOr<Schema> {
        Customers::added_to(Settings::schema())
    }
}

impl ToSchema for AccountChanges {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        Settings::schemas(schemas);
    }
}

/// `null` clears a field, or one name in it.
#[derive(Default, Deserialize, ToSchema)]
struct Settings {
    /// Overrides the provider.
    #[serde(default, deserialize_with = "change")]
    #[schema(value_type = Option<String>)]
    plan: Change<String>,
    /// By feature: a number or `"unlimited"`.
    #[serde(default, deserialize_with = "change")]
    #[schema(value_type = Option<Limits>)]
    limits: LimitChanges,
    #[serde(default, deserialize_with = "change")]
    #[schema(value_type = Option<Limits>)]
    overage: LimitChanges,
    /// By feature: the most overage in a cycle. Like the next two, it survives a change of plan.
    #[serde(default, deserialize_with = "change")]
    #[schema(value_type = Option<Limits>)]
    spend_cap: LimitChanges,
    /// By flag: `true` or `false`, whatever was bought.
    #[serde(default, deserialize_with = "change")]
    #[schema(value_type = Option<BTreeMap<String, Option<bool>>>)]
    flags: Changes<bool>,
    /// By add-on: a quantity, in place of what was bought.
    #[serde(default, deserialize_with = "change")]
    #[schema(value_type = Option<BTreeMap<String, Option<u64>>>)]
    addons: Changes<Total>,
    #[serde(default, deserialize_with = "change")]
    #[schema(value_type = Option<TopUpRequest>)]
    top_up: Change<TopUpRequest>,
    #[serde(default, deserialize_with = "change")]
    #[schema(value_type = Option<AccountMode>)]
    mode: Change<Mode>,
    #[serde(default, deserialize_with = "change")]
    #[schema(value_type = Option<Timestamp>)]
    cycle_anchor: Change<Timestamp>,
    #[serde(flatten)]
    #[schema(ignore)]
    customers: Customers,
}

/// Buys the pack with the saved card whenever funds are at or below `below`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TopUpRequest {
    pack: String,
    #[schema(value_type = u64)]
    below: Total,
    #[schema(value_type = i64, minimum = 1, maximum = 1000)]
    max_per_cycle: Amount,
    #[schema(value_type = Option<i64>, minimum = 1)]
    quantity: Option<Amount>,
}

impl From<TopUpRequest> for TopUpSetting {
    fn from(TopUpRequest { pack, below, max_per_cycle, quantity }: TopUpRequest) -> TopUpSetting {
        TopUpSetting {
            pack,
            quantity: quantity.map_or(1, Amount::get),
            below: below.get(),
            max_per_cycle: max_per_cycle.get(),
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SyncRequest {
    #[schema(value_type = Option<String>)]
    checkout_session: Option<Key>,
}

/// The plan, the cycle and every feature's balance.
#[utoipa::path(get, path = "/v1/accounts/{account}", responses((status = 200, body = Account)))]
async fn get_account(
    _: GateKey,
    State(accounts): State<Accounts>,
    UncheckedAccountPath(account): UncheckedAccountPath,
) -> Result<Json<Account>, Problem> {
    Ok(Json(accounts.account(&account).await?.into()))
}

/// Sets the plan, limits, caps, flags, add-ons, top-up, mode, anchor or links by hand.
#[utoipa::path(patch, path = "/v1/accounts/{account}", request_body = AccountChanges, responses((status = 200, body = Account)))]
async fn patch_account(
    _: AppKey,
    State(accounts): State<Accounts>,
    State(links): State<Links>,
    State(top_ups): State<TopUps>,
    AccountPath(account): AccountPath,
    JsonBody(changes): JsonBody<Settings>,
) -> Result<Json<Account>, Problem> {
    let Settings { plan, limits, overage, spend_cap, flags, addons, top_up, mode, cycle_anchor, customers } = changes;
    let (cycle_anchor, top_up) = (cycle_anchor.map(|at| at.0), top_up.map(TopUpSetting::from));
    let settings =
        Patch { plan, limits, overage, spend_cap, flags, addons, top_up, mode, cycle_anchor, ..Patch::default() };
    let patch = AccountPatch { settings, customers: customers.0 };
    if let Change::Set(top_up) = &patch.settings.top_up {
        top_ups.check(&account, top_up, &patch.customers).await?;
    }
    links.patch_account(&account, patch).await?;
    Ok(Json(accounts.account(&account).await?.into()))
}

/// Reads the provider now, as a checkout return page needs.
#[utoipa::path(post, path = "/v1/accounts/{account}/sync", request_body = SyncRequest, responses((status = 200, body = Account)))]
async fn sync_account(
    _: AppKey,
    State(accounts): State<Accounts>,
    State(recovery): State<Recovery>,
    AccountPath(account): AccountPath,
    JsonBody(request): JsonBody<SyncRequest>,
) -> Result<Json<Account>, Problem> {
    recovery.sync(&account, request.checkout_session.as_ref()).await?;
    Ok(Json(accounts.account(&account).await?.into()))
}
