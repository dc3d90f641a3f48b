//! What a person is told when a payment may have given nothing. Each subject names a cause, never an event.

use crate::billing::{Customer, Purchase, StrayPack, Subscription};
use crate::bounds::MAX_SUBSCRIPTIONS;
use crate::ids::quoted;
use crate::review::{NewReview, ReviewKind};
use crate::{AccountId, Catalog, ProviderName};

const RETRIED: &str = "What is stuck on it then applies by itself";

/// `what` is the provider's name for what was sold, such as `price "price_1"`.
pub fn unknown_price(what: &str, subscription: &Subscription) -> NewReview {
    let name = subscription.name();
    let detail = format!(
        "the catalog has no plan for {what}, first seen on {name}; add it to a plan, an add-on or ignore_prices. {RETRIED}"
    );
    NewReview::new(ReviewKind::UnknownPrice, format!("no plan for {what}"), None, detail)
}

pub fn too_many_subscriptions(account: &AccountId) -> NewReview {
    let cause = format!("account {account} has {MAX_SUBSCRIPTIONS} subscriptions, and takes no more");
    let detail =
        format!("{cause}. End some, or name another account on the new ones; then replay the event, or import again");
    NewReview::new(ReviewKind::AccountFull, cause, Some(account), detail)
}

pub fn stray_pack(StrayPack { on, pack }: &StrayPack, account: Option<&AccountId>, catalog: &Catalog) -> NewReview {
    let credits = catalog.packs.get(pack).map(|pack| format!(" ({} {} a pack)", pack.amount.get(), pack.feature));
    let detail = format!(
        "pack {} is named on {on}, and was not granted: only a Checkout session of the mode payment, or the pack's own price, buys a pack. \
         Grant the credits by hand{}, and dismiss this",
        quoted(pack),
        credits.unwrap_or_default()
    );
    NewReview::new(ReviewKind::UngrantedPack, format!("stray pack {pack}"), account, detail)
}

pub fn granted_elsewhere(
    Purchase { session, account, credits, feature, .. }: &Purchase,
    named: &AccountId,
) -> NewReview {
    let cause = format!("purchase {session} names account {named}, and its {credits} {feature} went to {account}");
    NewReview::new(
        ReviewKind::UngrantedPack,
        cause.clone(),
        Some(named),
        format!("{cause}, which its customer is linked to. Grant them by hand, and dismiss this"),
    )
}

pub fn unlinked(customer: &Customer) -> NewReview {
    if let Some(field) = &customer.unused_field {
        return unused_field(customer.id.provider, field);
    }
    let (id, provider) = (&customer.id, customer.id.provider);
    let cause =
        format!("events of customer {id} name no account, it is linked to none, and so they have given nothing");
    let advice = format!("Link it with PATCH /v1/accounts/{{account}} {{\"{provider}_customer\": \"{}\"}}", id.id);
    NewReview::new(
        ReviewKind::UnlinkedCustomer,
        format!("unlinked {id}"),
        None,
        format!("{cause}. {advice}. {RETRIED}"),
    )
}

pub fn unused_field(provider: ProviderName, field: &str) -> NewReview {
    let cause =
        format!("Checkout sessions name their account only in {field}, which is not read, so they have given nothing");
    let detail = format!(
        "{cause}. If that is the account's id, add \"{field}\" to providers.{provider}.account_from. {RETRIED}"
    );
    NewReview::new(ReviewKind::UnlinkedCustomer, format!("unused field {field}"), None, detail)
}

pub fn unknown_pack(pack: &str, account: Option<&AccountId>) -> NewReview {
    let detail = format!("pack {} was paid for, and the catalog has no such pack; add it. {RETRIED}", quoted(pack));
    NewReview::new(ReviewKind::UnknownPack, format!("no pack {pack}"), account, detail)
}

/// `price` is quoted already.
pub fn unknown_pack_price(price: &str) -> NewReview {
    let detail = format!(
        "the one-time price {price} was paid, and the catalog has no pack for it; add it to a pack or ignore_prices. {RETRIED}"
    );
    NewReview::new(ReviewKind::UnknownPack, format!("no pack for price {price}"), None, detail)
}

pub fn part_of_pack(pack: &str) -> NewReview {
    let cause = format!("a recurring price of pack {pack} was paid for part of a period");
    let detail = format!("{cause}, and gave no credits. Grant its share by hand, and dismiss this");
    NewReview::new(ReviewKind::UngrantedPack, cause, None, detail)
}

/// `first` is the first thing that it happened to, and `cause` says what to do.
pub fn unreadable(kind: ReviewKind, first: &str, cause: &str, account: Option<&AccountId>) -> NewReview {
    NewReview::new(kind, format!("{} {cause}", kind.name()), account, format!("{first} was not applied: {cause}"))
}

pub fn erased_account(event: &str) -> NewReview {
    let detail = format!(
        "{event} pays for an account that has been erased, and has given nothing; refund or cancel it at the provider"
    );
    NewReview::new(ReviewKind::ErasedAccount, format!("erased account of {event}"), None, detail)
}
