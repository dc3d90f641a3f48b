"""Written by make_wire.py from the OpenAPI document. Times are RFC 3339, and a null limit is unlimited."""
# fmt: off
# ruff: noqa

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

T = TypeVar("T")
Time = str | datetime


class Page(TypedDict, Generic[T]):
    data: list[T]
    next_cursor: str | None


class PageQuery(TypedDict, total=False):
    limit: int
    cursor: str | None


class Pause(TypedDict):
    # What happens to the invoices: `keep_as_draft`, `mark_uncollectible` or `void`.
    behavior: str
    resumes_at: str | None


class Customer(TypedDict):
    id: str
    provider: str


class Cycle(TypedDict):
    end: str
    start: str


class Refusal(TypedDict):
    reason: str
    resets_at: str | None
    window: str | None


class Window(TypedDict):
    covers: Literal["allowance", "all"]
    limit: int
    per: str
    resets_at: str | None
    used: int


class GatedFeature(TypedDict):
    decimals: NotRequired[int]
    unit: NotRequired[str]
    available: int | None
    # What is left and can be used, like `rollover`.
    bonus: int
    credits: int
    held: int
    limit: int | None
    # Present while the provider's limit is too old to admit work.
    limit_unknown: NotRequired[bool]
    # After the spend cap.
    overage_limit: int | None
    # Present while nothing is available: the `reason` that a 402 would give.
    refusal: NotRequired[Refusal]
    rollover: int
    spend_cap: int | None
    used: int
    used_from_bonus: int
    used_from_credits: int
    used_from_rollover: int
    used_overage: int
    windows: list[Window]
    kind: Literal["gated"]


class CountedFeature(TypedDict):
    decimals: NotRequired[int]
    unit: NotRequired[str]
    available: int | None
    limit: int | None
    used: int
    kind: Literal["counted"]


class GaugeFeature(TypedDict):
    decimals: NotRequired[int]
    unit: NotRequired[str]
    available: int | None
    limit: int | None
    used: int
    kind: Literal["gauge"]


class FlagFeature(TypedDict):
    enabled: bool
    kind: Literal["flag"]


Feature = GatedFeature | CountedFeature | GaugeFeature | FlagFeature


class TopUp(TypedDict):
    below: int
    # How many were paid in this cycle.
    count: int
    max_per_cycle: int
    pack: str
    quantity: int
    status: Literal["armed", "pending", "capped", "suspended"]


class Account(TypedDict):
    # By name, with quantities.
    addons: dict[str, int]
    collection_paused: Pause | None
    # The slots that the plan caps.
    concurrency: dict[str, int]
    customers: list[Customer]
    cycle: Cycle
    ends_at: str | None
    features: dict[str, Feature]
    id: str
    lapses_at: str | None
    # `observe` or `enforce`, if it is set for this account.
    mode: str | None
    past_due_since: str | None
    payment: Literal["ok", "past_due"]
    plan: str
    plan_source: Literal["default", "subscription", "manual", "lapsed"]
    # Running holds by slot.
    running: dict[str, int]
    # The quantity of the subscription that gives the plan.
    seats: int | None
    top_up: TopUp | None


class Hold(TypedDict):
    account: str
    amount: int
    # With reserve, extend and settle; `null` is unlimited.
    available: NotRequired[int | None]
    capped: bool
    created_at: str
    ended_at: str | None
    feature: str
    key: str
    label: str | None
    lease_expires_at: str | None
    lease_seconds: int
    member: str | None
    # What the worker reported and was not charged.
    overrun: int
    # What one of each quantity cost when it was admitted.
    prices: dict[str, float] | None
    # What was reserved, and once it has ended what it ended with.
    quantities: dict[str, int] | None
    rate: str | None
    released: int
    slot: str | None
    status: Literal["running", "succeeded", "failed", "capped", "expired"]
    tags: dict[str, str]
    used: int
    # It was admitted only because its limits are being observed.
    would_refuse: bool


class Problem(TypedDict):
    # With `review_changed`: the review's amount now.
    amount: NotRequired[int]
    available: NotRequired[int]
    # Stable, for programs.
    code: str
    # What went wrong and what to do, for people.
    detail: str
    feature: NotRequired[str]
    held: NotRequired[int]
    # With `hold_ended`.
    hold: NotRequired[Hold]
    limit: NotRequired[int | None]
    member: NotRequired[str | None]
    needed: NotRequired[int]
    reason: NotRequired[Literal["held", "window", "spend_cap", "exhausted"]]
    resets_at: NotRequired[str | None]
    running: NotRequired[int]
    scope: NotRequired[Literal["account", "member"]]
    slot: NotRequired[str]
    status: int
    title: str
    type: str
    used: NotRequired[int]
    # With the reason `window`: the `per` of the last to reset.
    window: NotRequired[str]


Limits = Mapping[str, int | Literal["unlimited"] | None]


AccountMode = Literal["observe", "enforce"]


class TopUpRequest(TypedDict):
    below: int
    max_per_cycle: int
    pack: str
    quantity: NotRequired[int | None]


class AccountChanges(TypedDict):
    # By add-on: a quantity, in place of what was bought.
    addons: NotRequired[Mapping[str, int | None] | None]
    cycle_anchor: NotRequired[Time | None]
    # By flag: `true` or `false`, whatever was bought.
    flags: NotRequired[Mapping[str, bool | None] | None]
    kinde_customer: NotRequired[str | None]
    limits: NotRequired[Limits | None]
    mode: NotRequired[AccountMode | None]
    overage: NotRequired[Limits | None]
    paddle_customer: NotRequired[str | None]
    # Overrides the provider.
    plan: NotRequired[str | None]
    spend_cap: NotRequired[Limits | None]
    stripe_customer: NotRequired[str | None]
    top_up: NotRequired[TopUpRequest | None]


Change = TypedDict("Change", {'actor': str | None, 'at': str, 'field': str, 'from': Any, 'on_behalf_of': str | None, 'to': Any})


class CheckoutRequest(TypedDict):
    addon: NotRequired[str | None]
    cancel_url: NotRequired[str | None]
    pack: NotRequired[str | None]
    plan: NotRequired[str | None]
    # Which of its prices; the catalog's first by default.
    price: NotRequired[str | None]
    # Seats, add-ons or packs; 1 by default.
    quantity: NotRequired[int | None]
    success_url: str


class HostedPage(TypedDict):
    # Where to send the customer. It is short-lived, so ask for one at each click.
    url: str


class CorrectionRequest(TypedDict):
    # All that is left of the entry by default.
    amount: NotRequired[int | None]
    # An entry's id.
    of: str
    reason: str


class Posted(TypedDict):
    # The key's name, or the provider's event. `null` for what time alone did.
    actor: str | None
    at: str
    # The part of `used` that a meter with `bill = "all"` gets.
    billable: int
    credits: int
    cycle_start: str
    feature: str | None
    # The parts of `used` that the bonus and rollover paid.
    from_bonus: int
    from_rollover: int
    # `kind:key`.
    id: str
    # `hold`, `overrun`, `spend`, `usage`, `grant`, `correction`, `plan`, `pack`, `take_back`, `expiry`, `rollover` or `gauge`.
    kind: str
    label: str | None
    # The allowance then in force.
    limit: int | None
    member: str | None
    # The entry that a correction corrects.
    of: str | None
    on_behalf_of: str | None
    overage: int
    # Signed, like `used`.
    quantities: dict[str, int] | None
    rate: str | None
    reason: str | None
    recorded_at: str
    # The change to the rollover that is left.
    rollover: int
    tags: dict[str, str]
    # A signed change, like the next three.
    used: int
    # It was admitted only because its limits are being observed.
    would_refuse: bool
    account: str
    amount: int
    # With spends and grants; `null` is unlimited.
    available: NotRequired[int | None]
    # With a grant whose credits expire.
    expires_at: NotRequired[str]
    key: str


class CreditLot(TypedDict):
    # Below zero for a debt: credits that were used and then taken back.
    amount: int
    expires_at: str | None
    feature: str


class ProviderEvent(TypedDict):
    account: str | None
    attempts: int
    id: str
    next_attempt_at: str | None
    occurred_at: str | None
    provider: str
    received_at: str
    result: str | None
    seen_count: int
    status: Literal["received", "processing", "applied", "ignored", "waiting", "failed", "dead"]
    type: str


class Evidence(TypedDict):
    agreement: str | None
    at: str
    cause: str | None
    confirmed: bool
    counters_rebuilt: bool
    customer: Customer
    # The start of the provider's period.
    cycle_start: str
    error: str | None
    feature: str
    # The meter's target.
    ledger: int
    period_end: str
    provider: int | None
    read_back: int | None
    repaired: bool
    sent: int
    # How much of `ledger` no invoice has taken or will take, whatever the meter holds.
    uninvoiced: int
    verdict: Literal["match", "under_billed", "over_billed", "closed_cycle_drift", "unreadable", "pending"]


class Thing(TypedDict):
    account: str
    amount: int
    feature: str
    key: str
    updated_at: str


class GaugeRequest(TypedDict):
    # The thing's size; 1 by default.
    amount: NotRequired[int | None]


class SetThing(TypedDict):
    account: str
    amount: int
    feature: str
    key: str
    updated_at: str
    available: int | None
    limit: int | None
    used: int


class GrantRequest(TypedDict):
    amount: int
    expires_at: NotRequired[Time | None]
    feature: str
    reason: NotRequired[str | None]


class HoldFilter(TypedDict):
    # `running`, or left out for every hold.
    status: NotRequired[str]


class HoldQuery(TypedDict):
    # `running`, or left out for every hold.
    status: NotRequired[str]
    # From 1 to 1,000; 100 by default.
    limit: NotRequired[int]
    # The last page's `next_cursor`.
    cursor: NotRequired[str]


class ReserveRequest(TypedDict):
    amount: NotRequired[int | None]
    # Holds as much of `amount` as is available, if that reaches this.
    at_least: NotRequired[int | None]
    # The same, priced at `rate`.
    at_least_quantities: NotRequired[Mapping[str, int] | None]
    # It may be left out when one feature alone has the `rate`.
    feature: NotRequired[str | None]
    label: NotRequired[str | None]
    # 120 by default.
    lease_seconds: NotRequired[int | None]
    member: NotRequired[str | None]
    quantities: NotRequired[Mapping[str, int] | None]
    # With `quantities`, in place of `amount`.
    rate: NotRequired[str | None]
    # Counts it against the plan's `concurrency` of that name.
    slot: NotRequired[str | None]
    # Up to 8 pairs, of 256 bytes in all.
    tags: NotRequired[Mapping[str, str] | None]


class ChargeRequest(TypedDict):
    # In place of `used`, on a hold that has a rate.
    quantities: NotRequired[Mapping[str, int] | None]
    # The job's running total.
    used: NotRequired[int | None]


class ExtendRequest(TypedDict):
    # The hold's new total.
    amount: NotRequired[int | None]
    quantities: NotRequired[Mapping[str, int] | None]
    # With `quantities`, in place of `amount`.
    rate: NotRequired[str | None]


Outcome = Literal["succeeded", "failed"]


class SettleRequest(TypedDict):
    # Charges all of `used`, whatever the hold was.
    charge_overrun: NotRequired[bool | None]
    outcome: NotRequired[Outcome | None]
    # In place of `used`, on a hold that has a rate.
    quantities: NotRequired[Mapping[str, int] | None]
    # The highest running total by default.
    used: NotRequired[int | None]


class LedgerFilter(TypedDict):
    feature: NotRequired[str]
    # Any instant in the cycle; now by default.
    cycle: NotRequired[Time]


class LedgerQuery(TypedDict):
    feature: NotRequired[str]
    # Any instant in the cycle; now by default.
    cycle: NotRequired[Time]
    # From 1 to 1,000; 100 by default.
    limit: NotRequired[int]
    # The last page's `next_cursor`.
    cursor: NotRequired[str]


class Entry(TypedDict):
    # The key's name, or the provider's event. `null` for what time alone did.
    actor: str | None
    at: str
    # The part of `used` that a meter with `bill = "all"` gets.
    billable: int
    credits: int
    cycle_start: str
    feature: str | None
    # The parts of `used` that the bonus and rollover paid.
    from_bonus: int
    from_rollover: int
    # `kind:key`.
    id: str
    # `hold`, `overrun`, `spend`, `usage`, `grant`, `correction`, `plan`, `pack`, `take_back`, `expiry`, `rollover` or `gauge`.
    kind: str
    label: str | None
    # The allowance then in force.
    limit: int | None
    member: str | None
    # The entry that a correction corrects.
    of: str | None
    on_behalf_of: str | None
    overage: int
    # Signed, like `used`.
    quantities: dict[str, int] | None
    rate: str | None
    reason: str | None
    recorded_at: str
    # The change to the rollover that is left.
    rollover: int
    tags: dict[str, str]
    # A signed change, like the next three.
    used: int
    # It was admitted only because its limits are being observed.
    would_refuse: bool


class MemberFeature(TypedDict):
    # The lower of the member's room and the account's.
    available: int | None
    held: int
    kind: Literal["gated", "counted"]
    # `null` when the member has no cap.
    limit: int | None
    used: int
    windows: list[Window]


class Member(TypedDict):
    account: str
    features: dict[str, MemberFeature]
    id: str


class MemberChanges(TypedDict):
    limits: NotRequired[Limits | None]


class PortalRequest(TypedDict):
    return_url: str


RefusalFilter = TypedDict("RefusalFilter", {'from': NotRequired[Time], 'to': NotRequired[Time], 'from_': NotRequired[Time]})


RefusalQuery = TypedDict("RefusalQuery", {'from': NotRequired[Time], 'to': NotRequired[Time], 'limit': NotRequired[int], 'cursor': NotRequired[str], 'from_': NotRequired[Time]})


class LoggedRefusal(TypedDict):
    # The first of its feature, member and reason in that minute.
    at: str
    available: int
    # There were at least this many.
    count: int
    feature: str
    member: str | None
    needed: int
    # It was admitted all the same.
    observed: bool
    # A 402's `reason`, or else the error's `code`.
    reason: str


class SpendRequest(TypedDict):
    amount: NotRequired[int | None]
    feature: str
    label: NotRequired[str | None]
    member: NotRequired[str | None]
    quantities: NotRequired[Mapping[str, int] | None]
    # With `quantities`, in place of `amount`.
    rate: NotRequired[str | None]
    # Up to 8 pairs, of 256 bytes in all.
    tags: NotRequired[Mapping[str, str] | None]


class SyncRequest(TypedDict):
    checkout_session: NotRequired[str | None]


ReportUsageFilter = TypedDict("ReportUsageFilter", {'feature': NotRequired[str], 'from': NotRequired[str], 'to': NotRequired[str], 'group_by': NotRequired[str], 'from_': NotRequired[str]})


ReportUsageQuery = TypedDict("ReportUsageQuery", {'feature': NotRequired[str], 'from': NotRequired[str], 'to': NotRequired[str], 'group_by': NotRequired[str], 'limit': NotRequired[int], 'cursor': NotRequired[str], 'from_': NotRequired[str]})


class UsageRow(TypedDict):
    account: NotRequired[str]
    # The entries that charged something.
    count: int
    # A UTC date.
    day: NotRequired[str]
    feature: str
    member: NotRequired[str | None]
    # The plan that it was recorded under.
    plan: NotRequired[str]
    quantities: dict[str, int]
    rate: NotRequired[str | None]
    tags: NotRequired[dict[str, str | None]]
    # After corrections.
    used: int
    # The reason for which it would have been refused, had it not been observed.
    would_refuse: NotRequired[str | None]


UsageReport = TypedDict("UsageReport", {'complete_through': str | None, 'data': list[UsageRow], 'from': str, 'next_cursor': str | None, 'to': str})


class UsageEvent(TypedDict):
    account: str
    amount: NotRequired[int | None]
    at: NotRequired[Time | None]
    # False for an opening balance that was billed elsewhere.
    billable: NotRequired[bool | None]
    feature: str
    key: str
    label: NotRequired[str | None]
    member: NotRequired[str | None]
    quantities: NotRequired[Mapping[str, int] | None]
    # With `quantities`, in place of `amount`.
    rate: NotRequired[str | None]
    # Up to 8 pairs, of 256 bytes in all.
    tags: NotRequired[Mapping[str, str] | None]


class UsageRequest(TypedDict):
    # Each is read by itself, so that one bad event does not stop the others.
    events: list[UsageEvent]


class UsageResult(TypedDict):
    code: NotRequired[str]
    detail: NotRequired[str]
    status: Literal["recorded", "duplicate", "rejected"]


class UsageResults(TypedDict):
    results: list[UsageResult]


class Shortfall(TypedDict):
    available: int
    feature: str
    held: int
    limit: int | None
    member: str | None
    needed: int
    reason: Literal["held", "window", "spend_cap", "exhausted"]
    resets_at: str | None
    scope: Literal["account", "member"]
    used: int
    # With the reason `window`: the `per` of the last to reset.
    window: NotRequired[str]


class UsageThresholdNoticeData(TypedDict):
    account: str
    cycle_start: str
    feature: str
    limit: int
    percent: int
    used: int


class UsageThresholdNotice(TypedDict):
    data: UsageThresholdNoticeData
    timestamp: str
    type: Literal["usage.threshold"]


class BalanceLowNoticeData(TypedDict):
    account: str
    feature: str
    funds: int


class BalanceLowNotice(TypedDict):
    data: BalanceLowNoticeData
    timestamp: str
    type: Literal["balance.low"]


class LimitReachedNoticeData(TypedDict):
    account: str
    available: int
    feature: str
    held: int
    limit: int | None
    member: str | None
    needed: int
    reason: str
    resets_at: str | None
    scope: str
    used: int
    window: str | None


class LimitReachedNotice(TypedDict):
    data: LimitReachedNoticeData
    timestamp: str
    type: Literal["limit.reached"]


PlanChangedNoticeData = TypedDict("PlanChangedNoticeData", {'account': str, 'from': str, 'to': str})


class PlanChangedNotice(TypedDict):
    data: PlanChangedNoticeData
    timestamp: str
    type: Literal["plan.changed"]


class PaymentPastDueNoticeData(TypedDict):
    account: str


class PaymentPastDueNotice(TypedDict):
    data: PaymentPastDueNoticeData
    timestamp: str
    type: Literal["payment.past_due"]


class PaymentRecoveredNoticeData(TypedDict):
    account: str


class PaymentRecoveredNotice(TypedDict):
    data: PaymentRecoveredNoticeData
    timestamp: str
    type: Literal["payment.recovered"]


class CreditsGrantedNoticeData(TypedDict):
    account: str
    amount: int
    entry: str
    feature: str


class CreditsGrantedNotice(TypedDict):
    data: CreditsGrantedNoticeData
    timestamp: str
    type: Literal["credits.granted"]


class TopUpSucceededNoticeData(TypedDict):
    account: str
    pack: str


class TopUpSucceededNotice(TypedDict):
    data: TopUpSucceededNoticeData
    timestamp: str
    type: Literal["top_up.succeeded"]


class TopUpFailedNoticeData(TypedDict):
    account: str
    pack: str
    reason: str


class TopUpFailedNotice(TypedDict):
    data: TopUpFailedNoticeData
    timestamp: str
    type: Literal["top_up.failed"]


class ReviewOpenedNoticeData(TypedDict):
    account: str | None
    id: str
    kind: str


class ReviewOpenedNotice(TypedDict):
    data: ReviewOpenedNoticeData
    timestamp: str
    type: Literal["review.opened"]


Notice = UsageThresholdNotice | BalanceLowNotice | LimitReachedNotice | PlanChangedNotice | PaymentPastDueNotice | PaymentRecoveredNotice | CreditsGrantedNotice | TopUpSucceededNotice | TopUpFailedNotice | ReviewOpenedNotice
