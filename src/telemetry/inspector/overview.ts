import type { Watch } from "../../cache/cache.js";
import { SharedInformer } from "../../cache/shared-informer.js";
import { groupOf } from "../../core/kind.js";
import { controllersOf, heldLeases, type Leases, type Runtime } from "../runtime.js";
import type { Activity } from "./activity.js";
import { clustersNamed } from "./clusters.js";
import type { InformerView, Overview, ShardsView } from "./model.js";
import { allWatches, errorOf, warningsOf } from "./watches.js";
import { formatCount } from "./wording.js";

const worstFirst = ["failing", "missing", "starting", "watching"];

export function overviewOf(runtime: Runtime, leases: Leases, activity: Activity): Omit<Overview, "uptimeMs"> {
  const [watches, now] = [allWatches(runtime), runtime.env.clock.now()];
  const fleet = runtime.fleet?.();
  return {
    phase: runtime.phase(),
    controllers: [...controllersOf(runtime)].map(([name, loops]) => ({
      name,
      kind: loops[0].kind.kind,
      isWorking: loops.some(({ tenures }) => tenures.size > 0),
      workers: loops[0].workers,
      running: loops.reduce((sum, { queue }) => sum + queue.stats.running.size, 0),
      samples: activity.samplesOf(name),
    })),
    informers: informersOf(watches, now),
    fleet: fleet && {
      ...clustersNamed(
        runtime,
        fleet.members.map(({ id }) => id),
      ),
      isListed: fleet.knows(),
    },
    leases: heldLeases(leases),
    shards: shardsOf(runtime),
    warnings: warningsOf(watches, now),
  };
}

function informersOf(watches: readonly Watch[], now: number): InformerView[] {
  const rank = ({ health }: Watch) => worstFirst.indexOf(health.state);
  const groups = new Map<string, [Watch, ...Watch[]]>();
  for (const informer of watches.toSorted((a, b) => rank(a) - rank(b))) {
    const id = informer.selection.shareKey(informer.namespace && "some");
    const group = groups.get(id);
    if (group) group.push(informer);
    else groups.set(id, [informer]);
  }
  return [...groups.values()].map((group) => {
    const [{ selection, namespace, health }] = group;
    const { labels, fields, metadataOnly } = selection.request;
    const where = namespace && group.length > 1 ? formatCount(group.length, "namespace") : namespace;
    return {
      kind: selection.kind.kind,
      scope: [where, labels, fields, metadataOnly && "metadata only", groupOf(selection.kind)]
        .filter(Boolean)
        .join(" · "),
      objects: group.reduce(
        (sum, watch) => sum + (watch instanceof SharedInformer ? watch.store.size : 0),
        0,
      ),
      state: health.state,
      sinceMs: now - health.since,
      error: errorOf(group[0]),
    };
  });
}

function shardsOf(runtime: Runtime): ShardsView | undefined {
  const status = runtime.shards();
  return (
    status && {
      count: status.shards,
      isJoined: status.joined,
      members: status.members.map((member) => ({ ...member, isSelf: member.identity === status.identity })),
      unassigned: status.unassigned,
    }
  );
}
