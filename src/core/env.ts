import type { Clock } from "./clock.js";
import type { InstrumentList } from "./instrument-list.js";
import type { Logger } from "./logger.js";

/**
 * What a part of keelson needs from its surroundings, whichever cluster it talks to. It is passed as a value, so
 * that a test can supply its own and a part that sends no request needs no client.
 */
export interface Env {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly instruments: InstrumentList;
}
