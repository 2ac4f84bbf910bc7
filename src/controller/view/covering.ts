import { settlesWithin } from "../../core/async.js";
import { UsageError } from "../../core/errors.js";
import { describeKind } from "../../core/kind.js";
import { keyOf } from "../../core/refs.js";
import type { RunInCluster } from "../loop/run-in-cluster.js";
import type { DeclaredKind } from "../wake/declared-kinds.js";
import { assertAvailable } from "./availability.js";

/**
 * The first entry that watches a namespace, where `undefined` stands for all. It waits briefly for an informer
 * that is still listing. If that is not enough, the read that follows says so. `blamed` is named if there is none.
 */
export async function covering(
  run: RunInCluster,
  entries: readonly DeclaredKind[],
  namespace: string | undefined,
  blamed: DeclaredKind,
): Promise<{ entry: DeclaredKind; namespace: string | undefined }> {
  const { env, signal, controller } = run;
  for (const entry of entries) {
    const { informer } = entry;
    if (!informer.isAvailable) await settlesWithin(env.clock, run.patienceMs, informer.available, signal);
    if (!informer.isNamespaced) return { entry, namespace: undefined };
    if (!informer.isAvailable) return { entry, namespace };
    const member = informer.memberFor(namespace);
    if (member && run.lags(member)) await assertAvailable(run, [member]);
    // The namespace may have left the scope during that wait.
    if (informer.covers(namespace) || namespace === undefined) return { entry, namespace };
  }
  const { kind, informer } = blamed;
  const remedy = informer.withheld.has(namespace ?? "")
    ? "Sharding gives it to another replica. Give the entry a namespace option of its own"
    : `Add it to the namespaces of the entry or ${run.member ? "the manager's fleet.namespace" : "the manager"}`;
  const place = run.member ? ` of the cluster ${keyOf(run.member)}` : "";
  throw new UsageError(
    `Controller "${controller}" does not watch ${describeKind(kind)} in the namespace ` +
      `"${namespace ?? ""}"${place}. ${remedy}, or go through ${run.clientName ?? "ctx.client"}.`,
  );
}
