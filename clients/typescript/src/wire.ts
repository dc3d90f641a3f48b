/** Written by make_wire.py from the OpenAPI document. Times are RFC 3339, and a null limit is unlimited. */

export interface Page<T> {
  data: T[];
  next_cursor: string | null;
}

export interface PageQuery {
  limit?: number;
  cursor?: string;
}

export interface Pause {
  /** What happens to the invoices: `keep_as_draft`, `mark_uncollectible` or `void`. */
  behavior: string;
  resumes_at: string | null;
}

export interface Customer {
  id: string;
  provider: string;
}

export interface Cycle {
  end: string;
  start: string;
}

export interface Refusal {
  reason: string;
  resets_at: string | null;
  window: string | null;
}

export interface Window {
  covers: "allowance" | "all";
  limit: number;
  per: string;
  resets_at: string | null;
  used: number;
}

export interface GatedFeature {
  decimals?: number;
  unit?: string;
  available: number | null;
  /** What is left and can be used, like `rollover`. */
  bonus: number;
  credits: number;
  held: number;
  limit: number | null;
  /** Present while the provider's limit is too old to admit work. */
  limit_unknown?: boolean;
  /** After the spend cap. */
  overage_limit: number | null;
  /** Present while nothing is available: the `reason` that a 402 would give. */
  refusal?: Refusal;
  rollover: number;
  spend_cap: number | null;
  used: number;
  used_from_bonus: number;
  used_from_credits: number;
  used_from_rollover: number;
  used_overage: number;
  windows: Array<Window>;
  kind: "gated";
}

export interface CountedFeature {
  decimals?: number;
  unit?: string;
  available: number | null;
  limit: number | null;
  used: number;
  kind: "counted";
}

export interface GaugeFeature {
  decimals?: number;
  unit?: string;
  available: number | null;
  limit: number | null;
  used: number;
  kind: "gauge";
}

export interface FlagFeature {
  enabled: boolean;
  kind: "flag";
}

export type Feature = GatedFeature | CountedFeature | GaugeFeature | FlagFeature;

export interface TopUp {
  below: number;
  /** How many were paid in this cycle. */
  count: number;
  max_per_cycle: number;
  pack: string;
  quantity: number;
  status: "armed" | "pending" | "capped" | "suspended";
}

export interface Account {
  /** By name, with quantities. */
  addons: Record<string, number>;
  collection_paused: Pause | null;
  /** The slots that the plan caps. */
  concurrency: Record<string, number>;
  customers: Array<Customer>;
  cycle: Cycle;
  ends_at: string | null;
  features: Record<string, Feature>;
  id: string;
  lapses_at: string | null;
  /** `observe` or `enforce`, if it is set for this account. */
  mode: string | null;
  past_due_since: string | null;
  payment: "ok" | "past_due";
  plan: string;
  plan_source: "default" | "subscription" | "manual" | "lapsed";
  /** Running holds by slot. */
  running: Record<string, number>;
  /** The quantity of the subscription that gives the plan. */
  seats: number | null;
  top_up: TopUp | null;
}

export interface Hold {
  account: string;
  amount: number;
  /** With reserve, extend and settle; `null` is unlimited. */
  available?: number | null;
  capped: boolean;
  created_at: string;
  ended_at: string | null;
  feature: string;
  key: string;
  label: string | null;
  lease_expires_at: string | null;
  lease_seconds: number;
  member: string | null;
  /** What the worker reported and was not charged. */
  overrun: number;
  /** What one of each quantity cost when it was admitted. */
  prices: Record<string, number> | null;
  /** What was reserved, and once it has ended what it ended with. */
  quantities: Record<string, number> | null;
  rate: string | null;
  released: number;
  slot: string | null;
  status: "running" | "succeeded" | "failed" | "capped" | "expired";
  tags: Record<string, string>;
  used: number;
  /** It was admitted only because its limits are being observed. */
  would_refuse: boolean;
}

export interface Problem {
  /** With `review_changed`: the review's amount now. */
  amount?: number;
  available?: number;
  /** Stable, for programs. */
  code: string;
  /** What went wrong and what to do, for people. */
  detail: string;
  feature?: string;
  held?: number;
  /** With `hold_ended`. */
  hold?: Hold;
  limit?: number | null;
  member?: string | null;
  needed?: number;
  reason?: "held" | "window" | "spend_cap" | "exhausted";
  resets_at?: string | null;
  running?: number;
  scope?: "account" | "member";
  slot?: string;
  status: number;
  title: string;
  type: string;
  used?: number;
  /** With the reason `window`: the `per` of the last to reset. */
  window?: string;
}

export type Limits = Record<string, number | "unlimited" | null>;

export type AccountMode = "observe" | "enforce";

export interface TopUpRequest {
  below: number;
  max_per_cycle: number;
  pack: string;
  quantity?: number;
}

export interface AccountChanges {
  /** By add-on: a quantity, in place of what was bought. */
  addons?: Record<string, number | null> | null;
  cycle_anchor?: string | Date | null;
  /** By flag: `true` or `false`, whatever was bought. */
  flags?: Record<string, boolean | null> | null;
  kinde_customer?: string | null;
  limits?: Limits | null;
  mode?: AccountMode | null;
  overage?: Limits | null;
  paddle_customer?: string | null;
  /** Overrides the provider. */
  plan?: string | null;
  spend_cap?: Limits | null;
  stripe_customer?: string | null;
  top_up?: TopUpRequest | null;
}

export interface Change {
  /** The key's name, or the provider's event. `null` for what time alone did. */
  actor: string | null;
  at: string;
  /** Such as `plan` or `limits.tokens`. */
  field: string;
  from: unknown;
  on_behalf_of: string | null;
  to: unknown;
}

export interface CheckoutRequest {
  addon?: string;
  cancel_url?: string;
  pack?: string;
  plan?: string;
  /** Which of its prices; the catalog's first by default. */
  price?: string;
  /** Seats, add-ons or packs; 1 by default. */
  quantity?: number;
  success_url: string;
}

export interface HostedPage {
  /** Where to send the customer. It is short-lived, so ask for one at each click. */
  url: string;
}

export interface CorrectionRequest {
  /** All that is left of the entry by default. */
  amount?: number;
  /** An entry's id. */
  of: string;
  reason: string;
}

export interface Posted {
  /** The key's name, or the provider's event. `null` for what time alone did. */
  actor: string | null;
  at: string;
  /** The part of `used` that a meter with `bill = "all"` gets. */
  billable: number;
  credits: number;
  cycle_start: string;
  feature: string | null;
  /** The parts of `used` that the bonus and rollover paid. */
  from_bonus: number;
  from_rollover: number;
  /** `kind:key`. */
  id: string;
  /** `hold`, `overrun`, `spend`, `usage`, `grant`, `correction`, `plan`, `pack`, `take_back`, `expiry`, `rollover` or `gauge`. */
  kind: string;
  label: string | null;
  /** The allowance then in force. */
  limit: number | null;
  member: string | null;
  /** The entry that a correction corrects. */
  of: string | null;
  on_behalf_of: string | null;
  overage: number;
  /** Signed, like `used`. */
  quantities: Record<string, number> | null;
  rate: string | null;
  reason: string | null;
  recorded_at: string;
  /** The change to the rollover that is left. */
  rollover: number;
  tags: Record<string, string>;
  /** A signed change, like the next three. */
  used: number;
  /** It was admitted only because its limits are being observed. */
  would_refuse: boolean;
  account: string;
  amount: number;
  /** With spends and grants; `null` is unlimited. */
  available?: number | null;
  /** With a grant whose credits expire. */
  expires_at?: string;
  key: string;
}

export interface CreditLot {
  /** Below zero for a debt: credits that were used and then taken back. */
  amount: number;
  expires_at: string | null;
  feature: string;
}

export interface ProviderEvent {
  account: string | null;
  attempts: number;
  id: string;
  next_attempt_at: string | null;
  occurred_at: string | null;
  provider: string;
  received_at: string;
  result: string | null;
  seen_count: number;
  status: "received" | "processing" | "applied" | "ignored" | "waiting" | "failed" | "dead";
  type: string;
}

export interface Evidence {
  agreement: string | null;
  at: string;
  cause: string | null;
  confirmed: boolean;
  counters_rebuilt: boolean;
  customer: Customer;
  /** The start of the provider's period. */
  cycle_start: string;
  error: string | null;
  feature: string;
  /** The meter's target. */
  ledger: number;
  period_end: string;
  provider: number | null;
  read_back: number | null;
  repaired: boolean;
  sent: number;
  /** How much of `ledger` no invoice has taken or will take, whatever the meter holds. */
  uninvoiced: number;
  verdict: "match" | "under_billed" | "over_billed" | "closed_cycle_drift" | "unreadable" | "pending";
}

export interface Thing {
  account: string;
  amount: number;
  feature: string;
  key: string;
  updated_at: string;
}

export interface GaugeRequest {
  /** The thing's size; 1 by default. */
  amount?: number;
}

export interface SetThing {
  account: string;
  amount: number;
  feature: string;
  key: string;
  updated_at: string;
  available: number | null;
  limit: number | null;
  used: number;
}

export interface GrantRequest {
  amount: number;
  expires_at?: string | Date;
  feature: string;
  reason?: string;
}

export interface HoldFilter {
  /** `running`, or left out for every hold. */
  status?: string;
}

export interface HoldQuery {
  /** `running`, or left out for every hold. */
  status?: string;
  /** From 1 to 1,000; 100 by default. */
  limit?: number;
  /** The last page's `next_cursor`. */
  cursor?: string;
}

export interface ReserveRequest {
  amount?: number;
  /** Holds as much of `amount` as is available, if that reaches this. */
  at_least?: number;
  /** The same, priced at `rate`. */
  at_least_quantities?: Record<string, number>;
  /** It may be left out when one feature alone has the `rate`. */
  feature?: string;
  label?: string;
  /** 120 by default. */
  lease_seconds?: number;
  member?: string;
  quantities?: Record<string, number>;
  /** With `quantities`, in place of `amount`. */
  rate?: string;
  /** Counts it against the plan's `concurrency` of that name. */
  slot?: string;
  /** Up to 8 pairs, of 256 bytes in all. */
  tags?: Record<string, string>;
}

export interface ChargeRequest {
  /** In place of `used`, on a hold that has a rate. */
  quantities?: Record<string, number>;
  /** The job's running total. */
  used?: number;
}

export interface ExtendRequest {
  /** The hold's new total. */
  amount?: number;
  quantities?: Record<string, number>;
  /** With `quantities`, in place of `amount`. */
  rate?: string;
}

export type Outcome = "succeeded" | "failed";

export interface SettleRequest {
  /** Charges all of `used`, whatever the hold was. */
  charge_overrun?: boolean;
  outcome?: Outcome;
  /** In place of `used`, on a hold that has a rate. */
  quantities?: Record<string, number>;
  /** The highest running total by default. */
  used?: number;
}

export interface LedgerFilter {
  feature?: string;
  /** Any instant in the cycle; now by default. */
  cycle?: string | Date;
}

export interface LedgerQuery {
  feature?: string;
  /** Any instant in the cycle; now by default. */
  cycle?: string | Date;
  /** From 1 to 1,000; 100 by default. */
  limit?: number;
  /** The last page's `next_cursor`. */
  cursor?: string;
}

export interface Entry {
  /** The key's name, or the provider's event. `null` for what time alone did. */
  actor: string | null;
  at: string;
  /** The part of `used` that a meter with `bill = "all"` gets. */
  billable: number;
  credits: number;
  cycle_start: string;
  feature: string | null;
  /** The parts of `used` that the bonus and rollover paid. */
  from_bonus: number;
  from_rollover: number;
  /** `kind:key`. */
  id: string;
  /** `hold`, `overrun`, `spend`, `usage`, `grant`, `correction`, `plan`, `pack`, `take_back`, `expiry`, `rollover` or `gauge`. */
  kind: string;
  label: string | null;
  /** The allowance then in force. */
  limit: number | null;
  member: string | null;
  /** The entry that a correction corrects. */
  of: string | null;
  on_behalf_of: string | null;
  overage: number;
  /** Signed, like `used`. */
  quantities: Record<string, number> | null;
  rate: string | null;
  reason: string | null;
  recorded_at: string;
  /** The change to the rollover that is left. */
  rollover: number;
  tags: Record<string, string>;
  /** A signed change, like the next three. */
  used: number;
  /** It was admitted only because its limits are being observed. */
  would_refuse: boolean;
}

export interface MemberFeature {
  /** The lower of the member's room and the account's. */
  available: number | null;
  held: number;
  kind: "gated" | "counted";
  /** `null` when the member has no cap. */
  limit: number | null;
  used: number;
  windows: Array<Window>;
}

export interface Member {
  account: string;
  features: Record<string, MemberFeature>;
  id: string;
}

export interface MemberChanges {
  limits?: Limits | null;
}

export interface PortalRequest {
  return_url: string;
}

export interface RefusalFilter {
  from?: string | Date;
  /** Not included. */
  to?: string | Date;
}

export interface RefusalQuery {
  from?: string | Date;
  /** Not included. */
  to?: string | Date;
  /** From 1 to 1,000; 100 by default. */
  limit?: number;
  /** The last page's `next_cursor`. */
  cursor?: string;
}

export interface LoggedRefusal {
  /** The first of its feature, member and reason in that minute. */
  at: string;
  available: number;
  /** There were at least this many. */
  count: number;
  feature: string;
  member: string | null;
  needed: number;
  /** It was admitted all the same. */
  observed: boolean;
  /** A 402's `reason`, or else the error's `code`. */
  reason: string;
}

export interface SpendRequest {
  amount?: number;
  feature: string;
  label?: string;
  member?: string;
  quantities?: Record<string, number>;
  /** With `quantities`, in place of `amount`. */
  rate?: string;
  /** Up to 8 pairs, of 256 bytes in all. */
  tags?: Record<string, string>;
}

export interface SyncRequest {
  checkout_session?: string;
}

export interface ReportUsageFilter {
  /** Every gated and counted feature by default. */
  feature?: string;
  /** A UTC date, such as `2027-01-01`. */
  from?: string;
  /** A UTC date, which is not included. */
  to?: string;
  /** With commas between them. */
  group_by?: string;
}

export interface ReportUsageQuery {
  /** Every gated and counted feature by default. */
  feature?: string;
  /** A UTC date, such as `2027-01-01`. */
  from?: string;
  /** A UTC date, which is not included. */
  to?: string;
  /** With commas between them. */
  group_by?: string;
  /** From 1 to 10,000, which is the default. */
  limit?: number;
  /** The last page's `next_cursor`. Each page is added up anew. */
  cursor?: string;
}

export interface UsageRow {
  account?: string;
  /** The entries that charged something. */
  count: number;
  /** A UTC date. */
  day?: string;
  feature: string;
  member?: string | null;
  /** The plan that it was recorded under. */
  plan?: string;
  quantities: Record<string, number>;
  rate?: string | null;
  tags?: Record<string, string | null>;
  /** After corrections. */
  used: number;
  /** The reason for which it would have been refused, had it not been observed. */
  would_refuse?: string | null;
}

export interface UsageReport {
  complete_through: string | null;
  data: Array<UsageRow>;
  from: string;
  next_cursor: string | null;
  /** Not included. */
  to: string;
}

export interface UsageEvent {
  account: string;
  amount?: number;
  at?: string | Date;
  /** False for an opening balance that was billed elsewhere. */
  billable?: boolean;
  feature: string;
  key: string;
  label?: string;
  member?: string;
  quantities?: Record<string, number>;
  /** With `quantities`, in place of `amount`. */
  rate?: string;
  /** Up to 8 pairs, of 256 bytes in all. */
  tags?: Record<string, string>;
}

export interface UsageRequest {
  /** Each is read by itself, so that one bad event does not stop the others. */
  events: Array<UsageEvent>;
}

export interface UsageResult {
  code?: string;
  detail?: string;
  status: "recorded" | "duplicate" | "rejected";
}

export interface UsageResults {
  results: Array<UsageResult>;
}

export interface Shortfall {
  available: number;
  feature: string;
  held: number;
  limit: number | null;
  member: string | null;
  needed: number;
  reason: "held" | "window" | "spend_cap" | "exhausted";
  resets_at: string | null;
  scope: "account" | "member";
  used: number;
  /** With the reason `window`: the `per` of the last to reset. */
  window?: string;
}

export interface UsageThresholdNoticeData {
  account: string;
  cycle_start: string;
  feature: string;
  limit: number;
  percent: number;
  used: number;
}

export interface UsageThresholdNotice {
  data: UsageThresholdNoticeData;
  timestamp: string;
  type: "usage.threshold";
}

export interface BalanceLowNoticeData {
  account: string;
  feature: string;
  funds: number;
}

export interface BalanceLowNotice {
  data: BalanceLowNoticeData;
  timestamp: string;
  type: "balance.low";
}

export interface LimitReachedNoticeData {
  account: string;
  available: number;
  feature: string;
  held: number;
  limit: number | null;
  member: string | null;
  needed: number;
  reason: string;
  resets_at: string | null;
  scope: string;
  used: number;
  window: string | null;
}

export interface LimitReachedNotice {
  data: LimitReachedNoticeData;
  timestamp: string;
  type: "limit.reached";
}

export interface PlanChangedNoticeData {
  account: string;
  from: string;
  to: string;
}

export interface PlanChangedNotice {
  data: PlanChangedNoticeData;
  timestamp: string;
  type: "plan.changed";
}

export interface PaymentPastDueNoticeData {
  account: string;
}

export interface PaymentPastDueNotice {
  data: PaymentPastDueNoticeData;
  timestamp: string;
  type: "payment.past_due";
}

export interface PaymentRecoveredNoticeData {
  account: string;
}

export interface PaymentRecoveredNotice {
  data: PaymentRecoveredNoticeData;
  timestamp: string;
  type: "payment.recovered";
}

export interface CreditsGrantedNoticeData {
  account: string;
  amount: number;
  entry: string;
  feature: string;
}

export interface CreditsGrantedNotice {
  data: CreditsGrantedNoticeData;
  timestamp: string;
  type: "credits.granted";
}

export interface TopUpSucceededNoticeData {
  account: string;
  pack: string;
}

export interface TopUpSucceededNotice {
  data: TopUpSucceededNoticeData;
  timestamp: string;
  type: "top_up.succeeded";
}

export interface TopUpFailedNoticeData {
  account: string;
  pack: string;
  reason: string;
}

export interface TopUpFailedNotice {
  data: TopUpFailedNoticeData;
  timestamp: string;
  type: "top_up.failed";
}

export interface ReviewOpenedNoticeData {
  account: string | null;
  id: string;
  kind: string;
}

export interface ReviewOpenedNotice {
  data: ReviewOpenedNoticeData;
  timestamp: string;
  type: "review.opened";
}

export type Notice = UsageThresholdNotice | BalanceLowNotice | LimitReachedNotice | PlanChangedNotice | PaymentPastDueNotice | PaymentRecoveredNotice | CreditsGrantedNotice | TopUpSucceededNotice | TopUpFailedNotice | ReviewOpenedNotice;
