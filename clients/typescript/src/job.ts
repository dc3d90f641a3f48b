import { checkAmount, checkSeconds } from "./checks.js";
import { ApiError, HoldEnded, LimitExceeded, Unsettled, WorkStopped } from "./errors.js";
import { isTransient } from "./retry.js";
import type { Routes } from "./routes.js";
import { Schedule } from "./schedule.js";
import { now, onAbort } from "./timing.js";
import type { CallOptions } from "./transport.js";
import type { Hold, ReserveRequest } from "./wire.js";

export interface HoldOptions extends ReserveRequest {
  /** Grows the hold by this much whenever less than half of it is left. Without it the hold stays as reserved. */
  extend_by?: number;
  /** The most that the hold grows to. */
  max_amount?: number;
  /** Settles at all that was used, even past the hold. */
  charge_overrun?: boolean;
  /** The least time between two running totals; 1 by default. */
  report_seconds?: number;
  /** Cancels the work, which is then settled at what it used. */
  signal?: AbortSignal;
}

/** One attempt at some work, under a hold. */
export interface Job {
  /** The hold as the server last showed it; after the work, as it ended. */
  readonly hold: Hold;
  readonly used: number;
  /** What the hold still covers. */
  readonly remaining: number;
  /** Aborts when the work must stop. Pass it to whatever the work waits for. */
  readonly signal: AbortSignal;
  /** Adds usage that has happened. It waits only when the hold must grow, and throws `WorkStopped` if it cannot. */
  use(amount: number): Promise<void>;
  /** Like `use`, but replaces the total, as with a model's exact count. It may be lower. */
  setTotal(total: number): Promise<void>;
  /** Makes the hold cover `amount` more before that is spent, or throws `WorkStopped`. */
  ensure(amount: number): Promise<void>;
}

export interface JobContext {
  routes: Routes;
  timeoutSeconds: number;
  onUnsettled: (error: Unsettled) => void;
}

const MAX_AMOUNT = 1e15;
/** Others may take the room that a refusal showed, so asking for it can fail again. */
const EXTEND_ROUNDS = 3;

export async function startJob(context: JobContext, account: string, options: HoldOptions): Promise<RunningJob> {
  const { extend_by, max_amount = MAX_AMOUNT, charge_overrun, report_seconds = 1, signal, ...request } = options;
  checkAmount("amount", request.amount, 1);
  checkAmount("max_amount", max_amount, request.amount);
  if (extend_by !== undefined) checkAmount("extend_by", extend_by, 1);
  checkSeconds("report_seconds", report_seconds);
  signal?.throwIfAborted();

  const { routes } = context;
  const key = crypto.randomUUID();
  const askedAt = now();
  let hold: Hold;
  try {
    hold = await routes.reserve(account, key, request, { signal });
    // A repeated reserve renews nothing, so a slow one may have left little of the lease.
    if (now() - askedAt > hold.lease_seconds / 3) hold = await routes.charge(account, key, { used: 0 }, { signal });
    signal?.throwIfAborted();
  } catch (error) {
    if (!(error instanceof ApiError) || isTransient(error)) {
      // It may have been stored. If this fails too, the hold expires at 0.
      const once = { retry_seconds: 0, timeout_seconds: Math.min(2, context.timeoutSeconds) };
      await routes.settle(account, key, { used: 0, outcome: "failed" }, once).catch(() => {});
    }
    throw error;
  }
  return new RunningJob(context, hold, { extend_by, max_amount, charge_overrun, report_seconds, signal });
}

type Settings = Pick<HoldOptions, "extend_by" | "charge_overrun" | "signal"> & {
  max_amount: number;
  report_seconds: number;
};

export class RunningJob implements Job {
  readonly #context: JobContext;
  readonly #settings: Settings;
  readonly #schedule: Schedule;
  readonly #stop = new AbortController();
  readonly #upkeep = new AbortController();
  readonly #unlisten: () => void;
  #hold: Hold;
  #used = 0;
  #sent = 0;
  #yieldedAt = now();
  #isRefused = false;
  #wake = (): void => {};
  #growing: Promise<void> = Promise.resolve();
  #finishing: Promise<void> | undefined;

  constructor(context: JobContext, hold: Hold, settings: Settings) {
    this.#context = context;
    this.#hold = hold;
    this.#settings = settings;
    this.#schedule = new Schedule(hold.lease_seconds, settings.report_seconds);
    this.#unlisten = onAbort(settings.signal, () => this.stop(settings.signal?.reason));
    void this.#keepAlive();
  }

  get hold(): Hold {
    return this.#hold;
  }

  get used(): number {
    return this.#used;
  }

  get remaining(): number {
    return Math.max(0, this.#hold.amount - this.#used);
  }

  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  async use(amount: number): Promise<void> {
    checkAmount("amount", amount, 0);
    await this.setTotal(this.#used + amount);
  }

  async setTotal(total: number): Promise<void> {
    checkAmount("total", total, 0);
    const dueBefore = this.#nextChore().at;
    this.#used = total;
    if (this.#nextChore().at < dueBefore) this.#wake();
    if (dueBefore < now()) await this.#letTimersRun();
    await this.#cover(total, this.#settings.extend_by !== undefined);
  }

  async ensure(amount: number): Promise<void> {
    checkAmount("amount", amount, 0);
    await this.#cover(this.#used + amount, true);
  }

  /** The first reason stays. */
  stop(reason: unknown): void {
    this.#stop.abort(reason);
  }

  /** Settles, once. It never rejects, so that neither the work's result nor its error is lost. */
  finish(outcome: "succeeded" | "failed"): Promise<void> {
    return (this.#finishing ??= this.#settle(this.signal.aborted ? "failed" : outcome));
  }

  async #settle(outcome: "succeeded" | "failed"): Promise<void> {
    this.#unlisten();
    this.#upkeep.abort();
    this.#wake();
    const { account, key } = this.#hold;
    const body = { used: this.#used, outcome, charge_overrun: this.#settings.charge_overrun };
    try {
      this.#hold = await this.#context.routes.settle(account, key, body);
    } catch (cause) {
      this.#context.onUnsettled(new Unsettled(account, key, body.used, cause));
    }
  }

  /** Work that never waits for I/O would starve the timer that sends totals and renews the lease. */
  async #letTimersRun(): Promise<void> {
    if (now() - this.#yieldedAt < 0.05) return;
    await new Promise((resolve) => setTimeout(resolve));
    this.#yieldedAt = now();
  }

  async #cover(needed: number, mayGrow: boolean): Promise<void> {
    if (this.#upkeep.signal.aborted) this.stop(new WorkStopped("ended"));
    if (needed > this.#hold.amount && mayGrow) await (this.#growing = this.#growing.then(() => this.#growTo(needed)));
    if (needed > this.#hold.amount) this.stop(new WorkStopped("capped"));
    this.signal.throwIfAborted();
  }

  async #growTo(needed: number): Promise<void> {
    if (needed <= this.#hold.amount || this.signal.aborted) return;
    try {
      await this.#extend(needed + (this.#settings.extend_by ?? 0), { signal: this.signal });
    } catch (error) {
      if (error instanceof HoldEnded) this.#ended(error);
      if (needed <= this.#hold.amount) return;
      this.stop(new WorkStopped(error instanceof LimitExceeded ? "refused" : "unavailable", error));
    }
  }

  /** Grows towards `wanted`. If that is refused it takes what is left, and then throws the refusal. */
  async #extend(wanted: number, options: CallOptions): Promise<void> {
    const { account, key } = this.#hold;
    let amount = Math.min(wanted, this.#settings.max_amount);
    let refusal: LimitExceeded | undefined;
    for (let round = 0; round < EXTEND_ROUNDS && amount > this.#hold.amount; round++) {
      try {
        this.#saw(await this.#context.routes.extend(account, key, { amount }, options));
        this.#schedule.succeeded("extend");
      } catch (error) {
        if (!(error instanceof LimitExceeded)) throw error;
        refusal = error;
        amount -= error.needed - error.available;
      }
    }
    this.#isRefused = refusal !== undefined;
    if (refusal) throw refusal;
  }

  #nextChore(): ReturnType<Schedule["next"]> {
    const { extend_by = 0, max_amount } = this.#settings;
    const mayGrow = !this.#isRefused && !this.signal.aborted && this.#hold.amount < max_amount;
    return this.#schedule.next(this.#used > this.#sent, mayGrow && this.remaining < extend_by / 2);
  }

  /** Goes on after a stop: the work may take a while to wind down, and its hold must last until it is settled. */
  async #keepAlive(): Promise<void> {
    while (!this.#upkeep.signal.aborted && this.#hold.status === "running") {
      const { chore, at } = this.#nextChore();
      const { expiresAt, lastError } = this.#schedule;
      if (now() >= expiresAt) return this.stop(new WorkStopped("expired", lastError));
      if (at > now()) await this.#nap(Math.min(at, expiresAt) - now());
      else await this.#perform(chore);
    }
  }

  async #nap(seconds: number): Promise<void> {
    let timer: number | undefined;
    await new Promise<void>((resolve) => (timer = setTimeout((this.#wake = resolve), seconds * 1000)));
    clearTimeout(timer);
  }

  async #perform(chore: "charge" | "extend"): Promise<void> {
    const timeout_seconds = Math.min(this.#context.timeoutSeconds, this.#schedule.attemptSeconds);
    const once = { signal: this.#upkeep.signal, retry_seconds: 0, timeout_seconds };
    const { account, key, amount } = this.#hold;
    const used = this.#used;
    try {
      if (chore === "extend") return await this.#extend(Math.max(amount, used) + (this.#settings.extend_by ?? 0), once);
      this.#saw(await this.#context.routes.charge(account, key, { used }, once));
      this.#sent = Math.max(this.#sent, used);
      this.#schedule.succeeded("charge");
    } catch (error) {
      if (error instanceof HoldEnded) this.#ended(error);
      else this.#schedule.failed(chore, error);
    }
  }

  /** Replies can overtake each other, and a hold neither shrinks nor restarts. */
  #saw(hold: Hold): void {
    if (this.#hold.status === "running" && hold.amount >= this.#hold.amount) this.#hold = hold;
  }

  #ended(error: HoldEnded): void {
    if (this.#upkeep.signal.aborted) return;
    this.#saw(error.hold);
    this.stop(new WorkStopped(error.hold.status === "expired" ? "expired" : "ended", error));
  }
}
