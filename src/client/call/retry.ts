import { ApiError } from "../../core/errors.js";
import { TransportFailure } from "../transport/exchange.js";

/**
 * When a request may be sent again. Each level includes those before it.
 * - `unseen`: the server never looked at it, or did not know who sent it.
 * - `throttled`: it was refused with 429 and Retry-After.
 * - `invited`: it failed with a 5xx and Retry-After, and doing it twice is the same as doing it once.
 * - `lost`: the connection broke, and it only reads.
 */
export type Repeat = "unseen" | "throttled" | "invited" | "lost";

/** A number is the wait before the next attempt, in milliseconds. */
export type NextStep = number | "reauthenticate" | "fail";

const maxRetries = 10;
const longestRetryAfterSeconds = 60;
/** The usual cause is a kept connection that had died, so the first retry need not wait. */
const lostDelaysMs = [0, 250, 1000];
const declinedDelayMs = 50;

/** Decides what follows each failed attempt of one request. */
export class RetryBudget {
  readonly #repeat: Repeat;
  #retries = 0;
  #losses = 0;
  #declines = 0;
  #reauthenticated = false;

  constructor(repeat: Repeat) {
    this.#repeat = repeat;
  }

  after(error: unknown): NextStep {
    if (this.#retries++ >= maxRetries) return "fail";
    if (error instanceof ApiError) return error.code === 401 ? this.#reauthenticate() : this.#asTold(error);
    if (!(error instanceof TransportFailure)) return "fail";
    if (error.stage === "tls") return this.#reauthenticate();
    if (error.stage === "declined") return declinedDelayMs * this.#declines++;
    if (error.stage !== "sent" || this.#repeat !== "lost" || error.code === "ETIMEDOUT") return "fail";
    return lostDelaysMs[this.#losses++] ?? "fail";
  }

  #reauthenticate(): "reauthenticate" | "fail" {
    if (this.#reauthenticated) return "fail";
    this.#reauthenticated = true;
    return "reauthenticate";
  }

  #asTold({ code, status }: ApiError): number | "fail" {
    const seconds = status.details?.retryAfterSeconds;
    if (typeof seconds !== "number" || seconds > longestRetryAfterSeconds) return "fail";
    if (this.#repeat === "unseen") return "fail";
    return code === 429 || (code >= 500 && this.#repeat !== "throttled") ? seconds * 1000 : "fail";
  }
}
