/** Seconds on a clock that never jumps. */
export function now(): number {
  return performance.now() / 1000;
}

/** Calls `listener` on abort, at once if that has happened. Returns the way to stop listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  else signal?.addEventListener("abort", listener, { once: true });
  return () => signal?.removeEventListener("abort", listener);
}

/** Rejects with the signal's reason as soon as it aborts. */
export async function untilAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  let unlisten = (): void => {};
  // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- the reason is the caller's
  const aborted = new Promise<never>((_, reject) => (unlisten = onAbort(signal, () => reject(signal?.reason))));
  try {
    return await Promise.race([aborted, work]);
  } finally {
    unlisten();
  }
}

export async function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  let timer: number | undefined;
  try {
    await untilAborted(new Promise((resolve) => (timer = setTimeout(resolve, seconds * 1000))), signal);
  } finally {
    clearTimeout(timer);
  }
}
