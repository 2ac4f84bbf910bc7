import { settlesWithin } from "../../core/async.js";
import { systemClock } from "../../core/clock.js";
import { toError } from "../../core/errors.js";
import { groupKindOf } from "../../core/kind.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import { Sandbox, type SandboxOptions } from "../sandbox/sandbox.js";
import type { Case, Saboteur, Trace } from "./cases.js";
import { describeDifferences, differences } from "./difference.js";
import { type AnyObject, type EndState, fetchObjects, flatten, nameOf, type Picture } from "./end-state.js";
import { removeStrays } from "./remove-strays.js";

export interface Script {
  readonly sandbox: SandboxOptions & { readonly cluster: Cluster };
  readonly scenario: (sandbox: Sandbox) => unknown;
  readonly outside: ((sandbox: Sandbox) => unknown) | undefined;
  /** Gathers the Secret values of all runs. */
  readonly secrets: Set<string>;
}

export type Outcome =
  | { readonly type: "ended"; readonly state: EndState; readonly trace: Trace; readonly isIsolated: boolean }
  | { readonly type: "failed"; readonly problem: string }
  | { readonly type: "skipped"; readonly reason: string };

/** Limits for a hang. Many cases at once on a busy machine are slow, and that must not pass for a bug. */
const settleLimitMs = 3 * 60_000;
const scenarioLimitMs = 10 * 60_000;

/** Runs the scenario once in a new sandbox, with a case's fault or none. */
export async function play(script: Script, chosen?: Case): Promise<Outcome> {
  const beganAt = systemClock.date().getTime();
  const sandbox = await Sandbox.start(script.sandbox, settleLimitMs);
  const { signal } = script.sandbox;
  sandbox.relay.clearRequests();
  const saboteur = chosen?.arm(sandbox) ?? {};
  try {
    const playing = playIn(sandbox, script, saboteur);
    if (await settlesWithin(systemClock, scenarioLimitMs, playing, signal)) return await playing;
    return {
      type: "failed",
      problem: `The scenario did not end within ${scenarioLimitMs / 60_000} minutes.`,
    };
  } catch (cause) {
    signal?.throwIfAborted();
    if (saboteur.isOperatorAbsent?.()) {
      return { type: "skipped", reason: "the scenario needs the operator's work at that point" };
    }
    return { type: "failed", problem: toError(cause).message };
  } finally {
    for (const secret of sandbox.journal.secrets) script.secrets.add(secret);
    await sandbox.stop().finally(() => removeStrays(sandbox, beganAt));
  }
}

async function playIn(sandbox: Sandbox, script: Script, saboteur: Saboteur): Promise<Outcome> {
  const { journal, namespace, relay } = sandbox;
  const steps: Trace["steps"][number][] = [];
  let writesBefore = 0;
  sandbox.atWait = async (wait, endsInSettle) => {
    const step = steps.push({ hasWrites: journal.testWrites > writesBefore, endsInSettle });
    if ((await saboteur.beforeWait?.(step)) !== "skip") await wait();
    writesBefore = journal.testWrites;
    saboteur.beforeStep?.(step + 1);
  };
  saboteur.beforeStep?.(1);
  await script.scenario(sandbox);
  await sandbox.settle();
  sandbox.atWait = undefined;
  if (saboteur.hasStruck?.() === false)
    return { type: "skipped", reason: "this run did not make that write" };
  relay.heal();

  // Taken before the check for quiet, whose extra runs would repair what a missed change left wrong.
  const state = {
    namespace,
    objects: await fetchObjects(sandbox),
    outside: structuredClone(await script.outside?.(sandbox)),
  };
  const trace = { writes: relay.writes(), watched: await watchedKinds(sandbox), steps };
  const problem = await findUnrest(sandbox, state.objects);
  return problem
    ? { type: "failed", problem }
    : { type: "ended", state, trace, isIsolated: isIsolated(sandbox) };
}

/** Reconciling everything once more must change nothing. */
async function findUnrest(sandbox: Sandbox, before: readonly AnyObject[]): Promise<string | undefined> {
  const { journal, namespace } = sandbox;
  const { activity } = journal;
  for (const loop of sandbox.manager.loops) loop.wakeAll();
  await sandbox.wait({ excuses: () => true });
  if (journal.activity === activity) return undefined;

  await sandbox.settle();
  const exactly = (objects: readonly AnyObject[]): Picture =>
    new Map(
      objects.map((object) => {
        const { resourceVersion, managedFields, ...metadata } = object.metadata;
        return [nameOf(object, namespace), flatten({ ...object, metadata }, (text) => text)];
      }),
    );
  const changes = differences(exactly(before), exactly(await fetchObjects(sandbox)));
  if (changes.length === 0) return undefined;
  const details = describeDifferences(changes, journal.secrets);
  return `The operator does not go quiet. With nothing new, one more reconcile changed this:${details}`;
}

async function watchedKinds({ manager }: Sandbox): Promise<Trace["watched"]> {
  const informers = manager.cache.sharedInformers.filter(({ health }) => health.state !== "missing");
  const kinds = new Map(informers.map(({ selection: { kind } }) => [groupKindOf(kind), kind]));
  return Promise.all(
    [...kinds.values()].map(async (kind) => ({
      kind,
      plural: (await manager.client.discovery.resolve(kind)).plural,
    })),
  );
}

/** Whether two runs at once would keep out of each other's way. */
function isIsolated({ manager, journal, namespace }: Sandbox): boolean {
  const reconciled = new Set(manager.loops.map(({ kind }) => groupKindOf(kind)));
  return (
    [...journal.strays.keys()].every((id) => id.includes(namespace)) &&
    manager.cache.sharedInformers.every(
      (informer) => informer.namespace === namespace || !reconciled.has(groupKindOf(informer.selection.kind)),
    )
  );
}
