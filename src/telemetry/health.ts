import type { Watch } from "../cache/cache.js";
import type { Fleet } from "../cluster/fleet.js";
import { ignore, LinkedAbort, settlesWithin } from "../core/async.js";
import { toError } from "../core/errors.js";
import { describeKind } from "../core/kind.js";
import { failingWatchesOf, isOfSource, isTroubled, stateOfMember } from "./members.js";
import type { builtInChecks, HealthCheck, HealthOptions } from "./options.js";
import { heldLeases, type Leases, type Runtime } from "./runtime.js";
import type { Answer, Route } from "./serve.js";

interface Verdict {
  readonly ok: boolean;
  /** Anyone who can reach the port reads this, so it holds names and never an error's message. */
  readonly detail?: string | undefined;
  /** Whether the fault harms only a part of the work, so that taking the replica out of service would spread it. */
  readonly isPartial?: boolean;
}

interface Check {
  readonly name: string;
  readonly run: () => Verdict | Promise<Verdict>;
  /** It is listed, and fails when asked for alone, but never fails the probe. */
  readonly isAdvisory?: boolean;
}

const checkTimeoutMs = 5000;
/** Long enough for an API server to restart. */
const toleratedFailingMs = 30_000;
const mostWatchesNamed = 20;

/**
 * Serves /healthz and /readyz. Liveness ignores the API server, as a restart cures no outage. Readiness ignores
 * Leases, or a rollout would wait for the old leader. It ignores caches too where there are webhooks: a list may
 * need this very Pod's conversions.
 */
export function healthRoute(runtime: Runtime, leases: Leases, options: HealthOptions): Route {
  const builtIn = builtIns(runtime, leases);
  const check = (name: keyof typeof builtIn, isAdvisory = false) => ({
    name,
    run: builtIn[name],
    isAdvisory,
  });
  const fleet = runtime.fleet?.();
  const [live, ready] = [userChecks(runtime, options.live), userChecks(runtime, options.ready)];
  const checksOf = (probe: string): Check[] => [
    check("ping"),
    ...(probe === "readyz" ? [check("started"), check("shutdown")] : []),
    check("watches", probe === "healthz" || runtime.hasServers()),
    ...(runtime.shards() ? [check("shards", true)] : leases.size > 0 ? [check("leases", true)] : []),
    ...(fleet ? [{ name: "fleet", run: () => judgeFleet(fleet), isAdvisory: probe === "healthz" }] : []),
    ...(probe === "readyz" ? ready : live),
  ];

  return ({ pathname, searchParams }) => {
    const [, probe, name] = /^\/(healthz|readyz)(?:\/([^/]*))?$/.exec(pathname) ?? [];
    if (!probe) return undefined;
    if (!name) return answerAll(checksOf(probe), searchParams);
    const wanted = checksOf(probe).find((each) => each.name === name);
    return wanted && answerOne(wanted);
  };
}

function builtIns(runtime: Runtime, leases: Leases): Record<(typeof builtInChecks)[number], () => Verdict> {
  // The manager starts its cache once its servers listen.
  let isListening = false;
  runtime.cache.started.then(() => (isListening = true), ignore);
  return {
    ping: () => ({ ok: true }),
    started() {
      if (runtime.phase() !== "starting" || (isListening && runtime.hasServers())) return { ok: true };
      const waiting = runtime.cache.watchStates.filter(
        (watch) => !watch.isSynced && !isOnDemand(watch) && !isOfSource(runtime.fleet?.(), watch),
      );
      const names = waiting.map(({ selection, namespace }) => selection.describe(namespace));
      return { ok: false, detail: names.length > 0 ? `waiting for ${listOf(names)}` : "starting" };
    },
    shutdown: () => (runtime.phase() === "stopping" ? { ok: false, detail: "stopping" } : { ok: true }),
    watches: () => judgeWatches(runtime),
    leases: () => ({ ok: true, detail: `holds ${heldLeases(leases).join(", ") || "none"}` }),
    shards() {
      const status = runtime.shards();
      if (!status?.joined) return { ok: false, detail: "its membership is not renewed" };
      const { held, shards, members, unassigned } = status;
      const counts = `${members.length} members, ${unassigned.length} unassigned`;
      return { ok: true, detail: `holds ${held.length} of ${shards} [${held.join(" ")}], ${counts}` };
    },
  };
}

/**
 * A kind that is not served is waited for, which is ordinary in the engine. It is named but fails nothing. A failure
 * is partial if other namespaces of the same informer work, or if it is that of a controller with a client of its own.
 * So is that of an object read on demand. Those are only counted, as there may be thousands, with names that tenants chose.
 * So is that of a fleet's source.
 */
function judgeWatches({ cache, otherCaches, env, fleet }: Runtime): Verdict {
  const isSource = (watch: Pick<Watch, "selection">) => isOfSource(fleet?.(), watch);
  const [failing, partial, missing]: [string[], string[], string[]] = [[], [], []];
  const isWatching = ({ health, isSynced }: Watch) => isSynced && !health.error;
  const needed = new Set<Watch>(
    // A sharded replica may hold only the namespace that fails, while other replicas hold those that work.
    cache.handles
      .filter((handle) => !isSource(handle))
      .flatMap(({ members, withheld }) => (withheld.size > 0 || members.some(isWatching) ? [] : members)),
  );
  const demanded = new Map<string, number>();
  for (const each of [cache, ...otherCaches()]) {
    for (const watch of each.watchStates) {
      const { health, selection, namespace } = watch;
      const forMs = env.clock.now() - health.since;
      if (isOnDemand(watch)) {
        const kind = describeKind(selection.kind);
        if (health.error && forMs >= toleratedFailingMs) demanded.set(kind, (demanded.get(kind) ?? 0) + 1);
        continue;
      }
      const name = `${selection.describe(namespace)}${each === cache ? "" : " (through a controller's own client)"}`;
      if (health.state === "missing") missing.push(`${name} is not served`);
      if (health.state !== "failing" || forMs < toleratedFailingMs) continue;
      const isPartial =
        each !== cache || ((namespace !== undefined || isSource(watch)) && !needed.has(watch));
      (isPartial ? partial : failing).push(`${name} has been failing for ${Math.floor(forMs / 1000)} s`);
    }
  }
  for (const [kind, count] of demanded) partial.push(`${kind} on demand has ${count} failing`);
  const detail = listOf([...failing, ...partial, ...missing]);
  return { ok: failing.length + partial.length === 0, isPartial: failing.length === 0, detail };
}

/** Every fault is partial, as no restart or rollback cures another cluster, and the others are still served. */
function judgeFleet(fleet: Fleet): Verdict {
  const troubled = fleet.members.flatMap((member) => {
    const state = stateOfMember(member);
    const [watch] = state === "degraded" ? failingWatchesOf(member) : [];
    const trouble = watch ? `cannot watch ${describeKind(watch.selection.kind)}` : `is ${state}`;
    return isTroubled(state) ? [`${member.id} ${trouble}`] : [];
  });
  const faults = [...(fleet.knows() ? [] : ["a source has yet to list its clusters"]), ...troubled.sort()];
  if (faults.length > 0) return { ok: false, isPartial: true, detail: listOf(faults) };
  return { ok: true, detail: `${fleet.members.length} listed` };
}

function isOnDemand({ selection }: Watch): boolean {
  return selection.demandedName !== undefined;
}

function listOf(names: readonly string[]): string {
  const more = names.length - mostWatchesNamed;
  return [...names.slice(0, mostWatchesNamed), ...(more > 0 ? [`and ${more} more`] : [])].join("; ");
}

function userChecks({ env }: Runtime, checks: Readonly<Record<string, HealthCheck>> = {}): Check[] {
  const attempt = async (check: HealthCheck): Promise<Error | undefined> => {
    const limit = new LinkedAbort();
    const result = Promise.resolve().then(() => check({ signal: limit.signal }));
    if (await settlesWithin(env.clock, checkTimeoutMs, result)) {
      return result.then((value) => (value === false ? new Error("It returned false") : undefined), toError);
    }
    const late = new Error(`It took longer than ${checkTimeoutMs} ms`);
    limit.abort(late);
    return late;
  };
  return Object.entries(checks).map(([name, check]) => {
    let wasOk = true;
    const run = async () => {
      const err = await attempt(check);
      if (err && wasOk) env.logger.warn({ err, check: name }, "A health check fails");
      if (!err && !wasOk) env.logger.info({ check: name }, "A health check passes again");
      wasOk = !err;
      return { ok: wasOk };
    };
    return { name, run };
  });
}

async function answerOne({ run }: Check): Promise<Answer> {
  const { ok, detail = "reason withheld" } = await run();
  return ok ? { status: 200, body: "ok" } : { status: 500, body: `internal server error: ${detail}\n` };
}

async function answerAll(checks: readonly Check[], query: URLSearchParams): Promise<Answer> {
  const excluded = query.getAll("exclude").flatMap((names) => names.split(",").map((name) => name.trim()));
  const partial = new Set<string>();
  const lines = await Promise.all(
    checks.map(async ({ name, run, isAdvisory }) => {
      if (excluded.includes(name)) return `[+]${name} excluded: ok`;
      const { ok, detail, isPartial } = await run();
      if (ok) return `[+]${name} ok${detail ? `: ${detail}` : ""}`;
      if (isPartial && !isAdvisory) partial.add(name);
      return `${isAdvisory || isPartial ? `[!]${name} warning` : `[-]${name} failed`}: ${detail ?? "reason withheld"}`;
    }),
  );
  const hasFailed = lines.some((line) => line.startsWith("[-]"));
  if (!hasFailed && partial.size === 0 && !query.has("verbose")) return { status: 200, body: "ok" };

  const unknown = excluded.filter((name) => !checks.some((check) => check.name === name));
  if (unknown.length > 0) {
    const quoted = unknown.map((name) => JSON.stringify(name)).join(",");
    lines.push(`warn: some health checks cannot be excluded: no matches for ${quoted}`);
  }
  lines.push(`healthz check ${hasFailed ? "failed" : "passed"}`, "");
  return { status: hasFailed ? 500 : 200, body: lines.join("\n") };
}
