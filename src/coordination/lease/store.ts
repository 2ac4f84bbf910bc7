import type { Client } from "../../client/client.js";
import { LinkedAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import type { StoredMeta, StringMap } from "../../core/object.js";
import { Lease as LeaseKind } from "../../kinds/coordination.js";

export interface Lease extends LeaseKind {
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
  create(lease: LeaseKind, signal?: AbortSignal): Promise<Lease>;
  /** Conditional on the UID and the resource version. */
  update(lease: Lease, signal?: AbortSignal): Promise<Lease>;
  delete(name: string, resourceVersion?: string, signal?: AbortSignal): Promise<void>;
  /** A consistent read. */
  list(labels: StringMap, signal: AbortSignal): Promise<{ items: Lease[]; resourceVersion: string }>;
  watch(labels: StringMap, resourceVersion: string, signal: AbortSignal): AsyncIterable<LeaseEvent>;
}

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
    get: (name, parent) =>
      limited(parent, (signal) => client.get(LeaseKind, { namespace, name }, { signal })),
    create: (lease, parent) =>
      limited(parent, (signal) =>
        client.create(LeaseKind, { ...lease, metadata: { ...lease.metadata, namespace } }, { signal }),
      ),
    update: (lease, parent) => limited(parent, (signal) => client.update(LeaseKind, lease, { signal })),
    delete: (name, resourceVersion, parent) =>
      limited(parent, async (signal) => {
        const condition = resourceVersion === undefined ? {} : { preconditions: { resourceVersion } };
        await client.delete(LeaseKind, { namespace, name }, { ...condition, signal });
      }),
    list: (labels, parent) =>
      limited(parent, async (signal) => {
        const items: Lease[] = [];
        let resourceVersion = "";
        for await (const page of client.pages(LeaseKind, { namespace, labels, signal })) {
          items.push(...page.items);
          resourceVersion = page.resourceVersion;
        }
        return { items, resourceVersion };
      }),
    watch: (labels, resourceVersion, signal) =>
      client.watch(LeaseKind, { namespace, labels, resourceVersion, signal }),
  };
}
