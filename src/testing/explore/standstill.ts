import { pause, systemClock } from "../../core/clock.js";
import type { Sandbox } from "../sandbox/sandbox.js";

const lookEveryMs = 100;
const stillLooks = 100;

/**
 * Resolves when the operator has asked nothing and the test has written nothing for 10 s, or when the signal aborts.
 * A slow machine is no standstill: waiting for the server does not count, and looks are counted in place of time.
 */
export async function untilStandstill({ journal, relay }: Sandbox, signal: AbortSignal): Promise<void> {
  let lastProgress = "";
  for (let looks = 0; looks < stillLooks && !signal.aborted; looks++) {
    await pause(systemClock, lookEveryMs, signal);
    const requests = relay.requests({ when: ({ resource }) => resource !== "leases" });
    const progress = `${journal.activity} ${requests.length}`;
    const isWaiting = journal.inFlight > 0 || requests.some(({ status }) => status === undefined);
    if (isWaiting || progress !== lastProgress) looks = 0;
    lastProgress = progress;
  }
}
