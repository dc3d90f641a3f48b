import { checkSeconds } from "./checks.js";
import type { Unsettled } from "./errors.js";
import { type HoldOptions, type Job, type JobContext, startJob } from "./job.js";
import { Recorder, type RecorderOptions } from "./recorder.js";
import { Routes } from "./routes.js";
import { MeteredIterator, type MeteredStream, type MeterOptions, type Source, toReadableStream } from "./stream.js";
import { type Connection, Transport } from "./transport.js";

export interface ClientOptions extends Connection {
  /** Hears of a hold that could not be settled. It logs by default. */
  on_unsettled?: (error: Unsettled) => void;
}

type Open<T> = (job: Job) => Source<T> | PromiseLike<Source<T>>;

export class Tallyhold extends Routes {
  readonly #context: JobContext;

  constructor({ on_unsettled = console.error, ...connection }: ClientOptions) {
    const transport = new Transport(connection);
    super(transport);
    const onUnsettled = (error: Unsettled): void => {
      try {
        on_unsettled(error);
      } catch (thrown) {
        console.error("tallyhold: on_unsettled threw", thrown, error);
      }
    };
    this.#context = { routes: this, timeoutSeconds: transport.timeoutSeconds, onUnsettled };
  }

  /**
   * Runs `work` under a hold of its own and settles at what it used, however it ends.
   * If the limit has no room it throws `LimitExceeded`, and `work` never starts.
   */
  async hold<T>(account: string, options: HoldOptions, work: (job: Job) => T | PromiseLike<T>): Promise<T> {
    const job = await startJob(this.#context, account, options);
    try {
      const result = await work(job);
      await job.finish("succeeded");
      return result;
    } catch (error) {
      await job.finish("failed");
      // Some APIs replace the signal's reason with an error of their own.
      if (error instanceof Error && error.name === "AbortError") job.signal.throwIfAborted();
      throw error;
    }
  }

  /** Reserves, then opens a source and meters its chunks. A refusal comes before the first chunk. */
  async meter<T>(account: string, options: MeterOptions<T>, open: Open<T>): Promise<MeteredIterator<T>> {
    const { cost = () => 1, idle_seconds, ...holdOptions } = options;
    if (idle_seconds !== undefined) checkSeconds("idle_seconds", idle_seconds);
    const job = await startJob(this.#context, account, holdOptions);
    try {
      return new MeteredIterator(job, await open(job), cost, idle_seconds ?? job.hold.lease_seconds);
    } catch (error) {
      await job.finish("failed");
      throw error;
    }
  }

  /** Like `meter`, as a web stream for a `Response`. */
  async meterStream<T>(account: string, options: MeterOptions<T>, open: Open<T>): Promise<MeteredStream<T>> {
    return toReadableStream(await this.meter(account, options, open));
  }

  /** Batches usage in the background. Close it before the process ends. */
  recorder(options: RecorderOptions = {}): Recorder {
    return new Recorder(this, options);
  }
}
