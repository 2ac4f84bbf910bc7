import type { Clock } from "../core/clock.js";
import type { Instruments } from "../core/instruments.js";
import type { Logger } from "../core/logger.js";
import type { WriteObserver } from "../core/writes.js";
import type { Discovery } from "./discovery/discovery.js";
import type { Identity } from "./identity/identity.js";
import type { RateLimiter } from "./call/rate-limiter.js";
import type { Warnings } from "./call/warnings.js";

/** What it takes to send a request. */
export interface Sender {
  readonly identity: Identity;
  readonly clock: Clock;
  readonly instruments: Instruments;
  readonly warnings: Warnings;
  readonly timeoutMs: number;
  readonly userAgent: string;
  readonly limiter: RateLimiter | undefined;
  readonly signals: readonly AbortSignal[];
  readonly guards: readonly (() => void)[];
}

/** The whole state of a Client. Deriving a client copies it with a few fields changed. */
export interface Caller extends Sender {
  readonly logger: Logger;
  readonly discovery: Discovery;
  readonly fieldManager: string | undefined;
  readonly author: object | undefined;
  /** One set for a root client and everything derived from it. */
  readonly observers: Set<WriteObserver>;
  readonly onWrite: readonly WriteObserver[];
}
