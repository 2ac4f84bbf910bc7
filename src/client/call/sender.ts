import type { Clock } from "../../core/clock.js";
import type { InstrumentList } from "../../core/instrument-list.js";
import type { Identity } from "../identity/identity.js";
import type { RateLimiter } from "./rate-limiter.js";
import type { Warnings } from "./warnings.js";

/** What it takes to send a request. */
export interface Sender {
  readonly identity: Identity;
  readonly clock: Clock;
  readonly instruments: InstrumentList;
  readonly warnings: Warnings;
  readonly timeoutMs: number;
  readonly userAgent: string;
  /** The id of the fleet's member that the request goes to, which its errors name. */
  readonly member?: string | undefined;
  readonly limiter: RateLimiter | undefined;
  readonly signals: readonly AbortSignal[];
  readonly guards: readonly (() => void)[];
}
