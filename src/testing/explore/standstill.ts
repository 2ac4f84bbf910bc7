import { pause, systemClock } from "../../core/clock.js";
import type { RelayedRequest } from "../relay/request.js";
import type { Sandbox } from "../sandbox/sandbox.js";

const lookEveryMs = 100;
const stillLooks = 100;

/**
 * Resolves when the operator has asked nothing and the test has written nothing for 10 s, or when the signal aborts.
 * A slow machine is no standstill: waiting for the server does not count, and looks are counted in place of time.
 */
export async function untilStandstill({ sites }: Sandbox, signal: AbortSignal): Promise<void> {
  let lastProgress = "";
  for (let looks = 0; looks < stillLooks && !signal.aborted; looks++) {
    await pause(systemClock, lookEveryMs, signal);
    const requests = sites.flatMap(({ relay }) => relay.requests({ when: isWork }));
    const progress = `${sites.map(({ journal }) => journal.activity).join()} ${requests.length}`;
    const isWaiting =
      sites.some(({ journal }) => journal.inFlight > 0) ||
      requests.some(({ status }) => status === undefined);
    if (isWaiting || progress !== lastProgress) looks = 0;
    lastProgress = progress;
  }
}

/** Leases are renewed, and members are probed, whether or not there is work. */
function isWork({ resource, path }: RelayedRequest): boolean {
  return resource !== "leases" && path !== "/version";
}
