import type { RunInfo } from "../../core/instruments.js";
import { idOf } from "../../core/refs.js";
import { inMember } from "../sandbox/journal.js";
import type { Sandbox } from "../sandbox/sandbox.js";

const label = "keelson.dev/explore-edit";
/** Each edit wakes the object, so an operator whose status differs in every run would otherwise never be left alone. */
const mostEditsPerStep = 6;

/**
 * Plays another party that labels each object while it is being reconciled, and takes the label off again so that
 * the end state can be compared. It strikes as a run begins, which spoils the run's guarded writes, and again just
 * before the status is written, which is after whatever the run has done outside the cluster.
 */
export function editDuringRuns({ manager, sites }: Sandbox) {
  const edits = new Map<string, number>();
  /** The runs under way whose status write has not been disturbed yet. */
  const running = new Set<RunInfo>();
  let hasStruck = false;

  const edit = async ({ object, cluster }: RunInfo) => {
    const client = sites.find(({ name }) => name === cluster)?.client;
    const id = idOf(object) + inMember(cluster);
    const count = edits.get(id) ?? 0;
    if (!client || count >= mostEditsPerStep) return;
    edits.set(id, count + 1);
    try {
      for (const value of ["true", null])
        await client.patch(object, object, { merge: { metadata: { labels: { [label]: value } } } });
      hasStruck = true;
    } catch {
      // The object is gone, or a webhook refuses the label. The run goes on undisturbed.
    }
  };

  manager.env.instruments.subscribe({
    async aroundRun(run, work) {
      if (!run.causes.every(isOurDoing)) await edit(run);
      running.add(run);
      return work().finally(() => running.delete(run));
    },
  });
  for (const site of sites)
    site.relay.beforeRequest({ verb: "patch", subresource: "status" }, async ({ namespace, name }) => {
      for (const run of [...running]) {
        if (run.object.name !== name || (run.object.namespace ?? "") !== namespace) continue;
        if (run.cluster !== site.name) continue;
        running.delete(run);
        await edit(run);
      }
    });
  return { beforeStep: () => edits.clear(), hasStruck: () => hasStruck };
}

/** Whether a run comes only of an earlier edit, or of the conflict that it caused. */
function isOurDoing(cause: RunInfo["causes"][number]): boolean {
  if (!("fields" in cause)) return cause.type === "retry";
  return cause.type === "update" && cause.fields.every((field) => field.includes(label));
}
