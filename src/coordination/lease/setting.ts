import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { timingOf, type Coordination, type LeaseOptions, type Timing } from "../options.js";
import { leaseStore, type LeaseStore } from "./store.js";

/** What the Lease logic runs on. It knows no client, so that whole fleets can be simulated. */
export interface Setting extends Omit<Coordination, "client"> {
  readonly store: LeaseStore;
  readonly timing: Timing;
  readonly newIdentity: () => string;
}

/** Puts the Lease logic on a real client. */
export async function openSetting(options: LeaseOptions, coordination: Coordination): Promise<Setting> {
  const { client, clock, instruments, logger, signal, work } = coordination;
  const timing = timingOf(options);
  const namespace = options.namespace ?? (await client.config()).namespace;
  // A renewal must not queue behind reconciles for the client's rate limit.
  const store = leaseStore(client.derive({ qps: 0 }), namespace, clock, timing.requestMs);
  return { clock, instruments, logger, signal, work, store, timing, newIdentity };
}

/** In client-go's form. */
function newIdentity(): string {
  return `${hostname()}_${randomUUID()}`;
}
