import { settlesWithin } from "../../core/async.js";
import { systemClock } from "../../core/clock.js";
import { toError } from "../../core/errors.js";
import { groupKindOf, type Kind } from "../../core/kind.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import { matches } from "../relay/match.js";
import { isExec } from "../relay/request.js";
import { informersOf } from "../sandbox/busy.js";
import { inMember } from "../sandbox/journal.js";
import type { SandboxOptions } from "../sandbox/options.js";
import { Sandbox } from "../sandbox/sandbox.js";
import { unlessUnserved } from "../sandbox/settle.js";
import type { ClusterSite } from "../sandbox/site.js";
import type { Case, ClusterTrace, Saboteur, Trace } from "./case.js";
import { removeLeftovers } from "./leftovers.js";
import { describeDifferences, differences, hideSecrets } from "./difference.js";
import { type AnyObject, type EndState, fetchObjects, flatten, nameOf, type Picture } from "./end-state.js";

export interface Script {
  readonly sandbox: SandboxOptions & { readonly cluster: Cluster };
  readonly scenario: (sandbox: Sandbox) => unknown;
  readonly outside: ((sandbox: Sandbox) => unknown) | undefined;
  /** Gathers the Secret values of all runs. */
  readonly secrets: Set<string>;
  /** Set once a run's operator is found to watch for its objects outside its sandbox, where it would meet other runs'. */
  looksAfar: boolean;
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
  script.looksAfar ||= looksAfar(sandbox);
  for (const { relay } of sandbox.sites) relay.clearRequests();
  const over = new AbortController();
  const saboteur = chosen?.arm(sandbox, over.signal) ?? {};
  try {
    const playing = playIn(sandbox, script, saboteur);
    if (await settlesWithin(systemClock, scenarioLimitMs, playing, signal)) return await playing;
    throw new Error(`The scenario did not end within ${scenarioLimitMs / 60_000} minutes.`);
  } catch (cause) {
    signal?.throwIfAborted();
    if (saboteur.isOperatorAbsent?.()) {
      return { type: "skipped", reason: "the scenario needs the operator's work at that point" };
    }
    const secrets = new Set([...script.secrets, ...sandbox.journal.secrets]);
    return { type: "failed", problem: hideSecrets(toError(cause).message, secrets) };
  } finally {
    over.abort();
    for (const secret of sandbox.journal.secrets) script.secrets.add(secret);
    await sandbox.stop().finally(async () => {
      for (const site of sandbox.sites) await removeLeftovers(site, { beganAt, isInSight: script.looksAfar });
    });
  }
}

async function playIn(sandbox: Sandbox, script: Script, saboteur: Saboteur): Promise<Outcome> {
  const { namespace, sites } = sandbox;
  const testWrites = () => sites.reduce((sum, { journal }) => sum + journal.testWrites, 0);
  const watched = new Map<string, Watched>();
  const steps: Trace["steps"][number][] = [];
  let writesBefore = 0;
  sandbox.atWait = async (wait, endsInSettle) => {
    const step = steps.push({ hasWrites: testWrites() > writesBefore, endsInSettle });
    if ((await saboteur.beforeWait?.(step)) !== "skip") await wait();
    // A member's informers end with their last use, so they may all be gone by the end.
    for (const each of watchedKinds(sandbox))
      watched.set(groupKindOf(each.kind) + inMember(each.site.name), each);
    // The engine may have started more controllers by now.
    script.looksAfar ||= looksAfar(sandbox);
    writesBefore = testWrites();
    saboteur.beforeStep?.(step + 1);
  };
  saboteur.beforeStep?.(1);
  await script.scenario(sandbox);
  await sandbox.settle();
  sandbox.atWait = undefined;
  if (saboteur.hasStruck?.() === false)
    return { type: "skipped", reason: "this run did not make that write" };
  for (const { relay } of sites) relay.heal();

  // Taken before the check for quiet, whose extra runs would repair what a missed change left wrong.
  const state = {
    namespace,
    objects: await fetchObjects(sandbox),
    outside: structuredClone(await script.outside?.(sandbox)),
  };
  const clusters = await Promise.all(sites.map((site) => traceOf(site, [...watched.values()])));
  const trace = { clusters, steps };
  const problem = await findUnrest(sandbox, state.objects);
  return problem
    ? { type: "failed", problem }
    : { type: "ended", state, trace, isIsolated: isIsolated(sandbox, script) };
}

/** Reconciling everything once more must change nothing. */
async function findUnrest(sandbox: Sandbox, before: readonly AnyObject[]): Promise<string | undefined> {
  const { journal, namespace } = sandbox;
  const activity = () => sandbox.sites.map((site) => site.journal.activity).join();
  const activityBefore = activity();
  for (const loop of sandbox.manager.loops) loop.wakeAll();
  await sandbox.wait({ excuses: () => true });
  if (activity() === activityBefore) return undefined;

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
  const details = describeDifferences(changes, journal.secrets, "change");
  return `The operator does not go quiet. With nothing new, one more reconcile changed this:${details}`;
}

interface Watched {
  readonly site: ClusterSite;
  readonly kind: Kind;
}

function watchedKinds({ manager, sites }: Sandbox): Watched[] {
  return sites.flatMap((site) => {
    const cache = site.name === undefined ? manager.cache : manager.fleet?.get(site.name)?.link?.cache;
    const informers = cache?.sharedInformers.filter(({ health }) => health.state !== "missing") ?? [];
    return informers.map(({ selection: { kind } }) => ({ site, kind }));
  });
}

async function traceOf(site: ClusterSite, watched: readonly Watched[]): Promise<ClusterTrace> {
  const { name, relay, client } = site;
  const withPlural = ({ kind }: Watched) =>
    client.discovery.resolve(kind).then(({ plural }) => [{ kind, plural }], unlessUnserved([]));
  return {
    member: name,
    writes: relay.requests({ when: (request) => isExec(request) || matches({ verb: "write" }, request) }),
    watched: (await Promise.all(watched.filter((each) => each.site === site).map(withPlural))).flat(),
  };
}

function looksAfar({ manager, namespace }: Sandbox): boolean {
  const reconciled = new Set(manager.loops.map(({ kind }) => groupKindOf(kind)));
  return informersOf(manager).some(
    (informer) => informer.namespace !== namespace && reconciled.has(groupKindOf(informer.selection.kind)),
  );
}

/** Whether two runs at once would keep out of each other's way. */
function isIsolated({ sites, namespace }: Sandbox, script: Script): boolean {
  // A webhook reviews every run's cluster-scoped objects, whatever their names.
  const hasWebhooks = Boolean(script.sandbox.webhooks?.length);
  return (
    !script.looksAfar &&
    sites
      .flatMap(({ journal }) => [...journal.strays.keys()])
      .every((id) => !hasWebhooks && id.includes(namespace))
  );
}
