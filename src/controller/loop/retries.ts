import { type Backoff, backoffMs, type Clock } from "../../core/clock.js";
import { RetryError } from "../../core/errors.js";
import { retryBackoff } from "../../queue/work-queue.js";

/** The delays between a failing object's retries. They double from the shortest to the longest. */
export interface RetryOptions {
  /** The delay after a first failure. Default: 5. */
  readonly minMs?: number | undefined;
  /** The longest delay. Default: about 17 minutes, or `minMs` if that is longer. */
  readonly maxMs?: number | undefined;
}

/**
 * How long a key waits after a number of failures in a row, counted from 1. Up to a tenth is added at random, so
 * that objects which failed together do not retry together, but the result stays within the controller's bounds.
 */
export function retryDelayMs(
  clock: Clock,
  retry: RetryOptions | undefined,
  failures: number,
  error?: Error,
): number {
  // A delay of 0 is what a missing Retry-After header turns into, and would retry without any pause for ever.
  if (error instanceof RetryError && error.afterMs > 0) return error.afterMs;
  const { maxMs = Infinity, minMs = Math.min(retryBackoff.firstMs, maxMs) } = retry ?? {};
  const { jitter } = retryBackoff;
  const longest = retry?.maxMs === undefined ? retryBackoff.maxMs : maxMs / (1 + jitter);
  const backoff: Backoff = { firstMs: minMs, maxMs: Math.max(minMs, longest), jitter };
  return Math.min(maxMs, backoffMs(clock, backoff, failures));
}
