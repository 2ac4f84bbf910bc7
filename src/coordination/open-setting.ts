import { newIdentity, type Setting } from "./candidate.js";
import { leaseStore } from "./lease-store.js";
import { timingOf, type Coordination, type LeaseOptions } from "./options.js";

/** Puts the Lease logic on a real client. */
export async function openSetting(options: LeaseOptions, coordination: Coordination): Promise<Setting> {
  const { client, clock, instruments, logger, signal, work } = coordination;
  const timing = timingOf(options);
  const namespace = options.namespace ?? (await client.config()).namespace;
  // A renewal must not queue behind reconciles for the client's rate limit.
  const store = leaseStore(client.derive({ qps: 0 }), namespace, clock, timing.requestMs);
  return { clock, instruments, logger, signal, work, store, timing, newIdentity };
}
