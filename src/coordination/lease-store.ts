import type { Client } from "../client/client.js";
import { LinkedAbort } from "../core/async.js";
import type { Clock } from "../core/clock.js";
import { defineKind } from "../core/kind.js";
import type { ObjectMeta, StoredMeta, StringMap } from "../core/object.js";

export interface LeaseSpec {
  readonly holderIdentity?: string | undefined;
  readonly leaseDurationSeconds?: number | undefined;
  readonly acquireTime?: string | undefined;
  readonly renewTime?: string | undefined;
  readonly leaseTransitions?: number | undefined;
}

export interface NewLease {
  readonly metadata: ObjectMeta;
  readonly spec?: LeaseSpec | undefined;
}

export interface Lease extends NewLease {
  readonly metadata: StoredMeta;
}

export interface LeaseEvent {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  readonly object: Lease;
}

/** The Leases of one namespace. Every call but `watch` has a time limit. */
export interface LeaseStore {
  readonly namespace: string;
  get(name: string, signal?: AbortSignal): Promise<Lease | undefined>;
  create(lease: NewLease, signal?: AbortSignal): Promise<Lease>;
  /** Conditional on the UID and the resource version. */
  update(lease: Lease, signal?: AbortSignal): Promise<Lease>;
  delete(name: string, resourceVersion?: string, signal?: AbortSignal): Promise<void>;
  /** A consistent read. */
  list(labels: StringMap, signal: AbortSignal): Promise<{ items: Lease[]; resourceVersion: string }>;
  watch(labels: StringMap, resourceVersion: string, signal: AbortSignal): AsyncIterable<LeaseEvent>;
}

/** Carries its plural and scope, so that no renewal ever waits for discovery. */
const leases = defineKind<{ spec?: LeaseSpec | undefined }>({
  apiVersion: "coordination.k8s.io/v1",
  kind: "Lease",
  plural: "leases",
  scope: "Namespaced",
});

/** Runs requests with a signal that aborts after `ms`, or with `parent`. */
export async function within<T>(
  clock: Clock,
  ms: number,
  parent: AbortSignal | undefined,
  send: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const limit = new LinkedAbort(parent);
  const cancel = clock.after(ms, () => limit.abort(new Error(`The API server gave no answer in ${ms} ms`)));
  try {
    return await send(limit.signal);
  } finally {
    cancel();
    limit.release();
  }
}

export function leaseStore(client: Client, namespace: string, clock: Clock, requestMs: number): LeaseStore {
  const limited = <T>(parent: AbortSignal | undefined, send: (signal: AbortSignal) => Promise<T>) =>
    within(clock, requestMs, parent, send);
  return {
    namespace,
    get: (name, parent) => limited(parent, (signal) => client.get(leases, { namespace, name }, { signal })),
    create: (lease, parent) =>
      limited(parent, (signal) =>
        client.create(leases, { ...lease, metadata: { ...lease.metadata, namespace } }, { signal }),
      ),
    update: (lease, parent) => limited(parent, (signal) => client.update(leases, lease, { signal })),
    delete: (name, resourceVersion, parent) =>
      limited(parent, async (signal) => {
        const condition = resourceVersion === undefined ? {} : { preconditions: { resourceVersion } };
        await client.delete(leases, { namespace, name }, { ...condition, signal });
      }),
    list: (labels, parent) =>
      limited(parent, async (signal) => {
        const items: Lease[] = [];
        let resourceVersion = "";
        for await (const page of client.pages(leases, { namespace, labels, signal })) {
          items.push(...page.items);
          resourceVersion = page.resourceVersion;
        }
        return { items, resourceVersion };
      }),
    watch: (labels, resourceVersion, signal) =>
      client.watch(leases, { namespace, labels, resourceVersion, signal }),
  };
}
