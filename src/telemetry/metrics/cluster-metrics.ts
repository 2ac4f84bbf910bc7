import type { SharedInformer } from "../../cache/shared-informer.js";
import type { Instruments } from "../../core/instruments.js";
import { groupKindOf } from "../../core/kind.js";
import type { Runtime } from "../runtime.js";
import type { Families, Sample } from "./families.js";

const waitBuckets = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5];
const watchStates = ["starting", "watching", "failing", "missing"] as const;

/** Informers are added up by kind, since there may be one for each of thousands of namespaces or objects. */
export function cacheMetrics(families: Families, { cache, otherCaches }: Runtime): Instruments {
  const informers = () => [cache, ...otherCaches()].flatMap(({ sharedInformers }) => sharedInformers);
  const byKind = (valueOf: (informer: SharedInformer) => number, labels = {}): Sample[] =>
    informers().map((each) => [{ kind: groupKindOf(each.selection.kind), ...labels }, valueOf(each)]);

  families.sampled("keelson_cache_objects", "Objects in the cache.", ["kind"], () =>
    byKind(({ store }) => store.size),
  );
  families.sampled("keelson_watches", "Watches, by state.", ["kind", "state"], () =>
    watchStates.flatMap((state) => byKind(({ health }) => Number(health.state === state), { state })),
  );
  // Informers come and go, and the total must not fall while its kind has any left.
  const counted = new WeakMap<SharedInformer, number>();
  let failures = new Map<string, number>();
  families.sampledTotal("keelson_watch_failures_total", "Failed lists and watches.", ["kind"], () => {
    const earlier = failures;
    failures = new Map();
    for (const informer of informers()) {
      const kind = groupKindOf(informer.selection.kind);
      failures.set(
        kind,
        (failures.get(kind) ?? earlier.get(kind) ?? 0) +
          informer.health.failures -
          (counted.get(informer) ?? 0),
      );
      counted.set(informer, informer.health.failures);
    }
    return [...failures].map(([kind, total]): Sample => [{ kind }, total]);
  });
  const waits = families.histogram(
    "keelson_read_wait_seconds",
    "Waits for the cache to reach this process's own write, by what then served the read.",
    ["kind", "served_by"],
    waitBuckets,
  );
  return { readWaited: (kind, ms, servedBy) => waits.observe({ kind, served_by: servedBy }, ms / 1000) };
}

export function leaseMetrics(families: Families, { shards }: Runtime): Instruments {
  const held = families.gauge("leader_election_master_status", "1 while this replica holds the Lease.", [
    "name",
  ]);
  const slow = families.counter("leader_election_slowpath_total", "Renewals that had to fetch first.", [
    "name",
  ]);

  families.sampled("keelson_shards", "Shards, as this replica sees them.", ["state"], () => {
    const status = shards();
    if (!status) return [];
    const { held, draining, unassigned } = status;
    return [
      [{ state: "held" }, held.length - draining.length],
      [{ state: "draining" }, draining.length],
      [{ state: "unassigned" }, unassigned.length],
      [{ state: "elsewhere" }, Math.max(0, status.shards - held.length - unassigned.length)],
    ];
  });
  families.sampled("keelson_shard_members", "Replicas in the shard group.", ["state"], () => {
    const members = shards()?.members;
    if (!members) return [];
    const leaving = members.filter((member) => member.leaving).length;
    return [
      [{ state: "active" }, members.length - leaving],
      [{ state: "leaving" }, leaving],
    ];
  });
  return {
    leaseHeld: (name, isHeld) => held.set({ name }, Number(isHeld)),
    leaseSlowPath: (name) => slow.inc({ name }),
  };
}
