import type { SharedInformer } from "../../cache/shared-informer.js";
import { groupOf } from "../../core/kind.js";
import { heldLeases, type Leases, loopsOf, type Runtime } from "../runtime.js";
import type { Activity } from "./activity.js";
import type { InformerView, Overview, ShardsView } from "./model.js";
import { formatCount } from "./wording.js";

const worstFirst = ["failing", "missing", "starting", "watching"];

export function overviewOf(runtime: Runtime, leases: Leases, activity: Activity): Omit<Overview, "uptimeMs"> {
  return {
    phase: runtime.phase(),
    controllers: loopsOf(runtime).map(({ name, kind, workers, queue, tenures }) => ({
      name,
      kind: kind.kind,
      isWorking: tenures.size > 0,
      workers,
      running: queue.stats.running.size,
      samples: activity.samplesOf(name),
    })),
    informers: informersOf(runtime),
    leases: heldLeases(leases),
    shards: shardsOf(runtime),
  };
}

function informersOf({ cache, client }: Runtime): InformerView[] {
  const rank = ({ health }: SharedInformer) => worstFirst.indexOf(health.state);
  const groups = new Map<string, [SharedInformer, ...SharedInformer[]]>();
  for (const informer of [...cache.sharedInformers].sort((a, b) => rank(a) - rank(b))) {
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
      objects: group.reduce((sum, { store }) => sum + store.size, 0),
      state: health.state,
      sinceMs: client.clock.now() - health.since,
      error: health.error?.message,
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
