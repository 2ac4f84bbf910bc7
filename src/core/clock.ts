/** Time and chance, injected so that tests control both. */
export interface Clock {
  /** Monotonic milliseconds from an arbitrary origin. */
  now(): number;
  /** Wall time, for timestamps only. */
  date(): Date;
  /** Calls back once after a delay. The result cancels the call. */
  after(ms: number, callback: () => void): () => void;
  /** In [0, 1). */
  random(): number;
}

/** Node fires a longer timer at once. */
const longestTimerMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  date: () => new Date(),
  random: () => Math.random(),
  after(ms, callback) {
    let timer: NodeJS.Timeout;
    const arm = (left: number) => {
      timer =
        left > longestTimerMs
          ? setTimeout(() => arm(left - longestTimerMs), longestTimerMs)
          : setTimeout(callback, Math.max(0, left));
    };
    arm(ms);
    return () => clearTimeout(timer);
  },
};

/** Resolves after a delay, or early when the signal aborts. It never rejects, so check the signal after. */
export function pause(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = () => {
      cancel();
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const cancel = clock.after(ms, finish);
    signal?.addEventListener("abort", finish);
  });
}

export interface Backoff {
  readonly firstMs: number;
  readonly maxMs: number;
  /** Up to this fraction is added at random, so that many clients do not retry in step. */
  readonly jitter: number;
}

/** The delay that follows a number of failures in a row, counted from 1. */
export function backoffMs(clock: Clock, { firstMs, maxMs, jitter }: Backoff, failures: number): number {
  return Math.min(maxMs, firstMs * 2 ** (failures - 1)) * (1 + jitter * clock.random());
}

/** A `Time` as the server writes it: whole seconds. */
export function formatTime(date: Date): string {
  return date.toISOString().replace(/\.\d+Z$/, "Z");
}

/** A `MicroTime`. The server insists on six fractional digits, and JavaScript writes three. */
export function formatMicroTime(date: Date): string {
  return date.toISOString().replace("Z", "000Z");
}
