import { ignore, LinkedAbort, settlesWithin } from "../core/async.js";
import { toError } from "../core/errors.js";
import type { builtInChecks, HealthCheck, HealthOptions } from "./options.js";
import { heldLeases, type Leases, type Runtime } from "./runtime.js";
import type { Answer, Route } from "./serve.js";

interface Verdict {
  readonly ok: boolean;
  /** Anyone who can reach the port reads this, so it holds names and never an error's message. */
  readonly detail?: string | undefined;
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
  const [live, ready] = [userChecks(runtime, options.live), userChecks(runtime, options.ready)];
  const checksOf = (probe: string): Check[] => [
    check("ping"),
    ...(probe === "readyz" ? [check("started"), check("shutdown")] : []),
    check("watches", probe === "healthz" || runtime.hasServers()),
    ...(runtime.shards() ? [check("shards", true)] : leases.size > 0 ? [check("leases", true)] : []),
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
      const waiting = runtime.cache.watchStates.filter(({ isSynced }) => !isSynced);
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

/** A kind that is not served is waited for, which is ordinary in the engine. It is named but fails nothing. */
function judgeWatches({ cache, client }: Runtime): Verdict {
  const [failing, missing]: [string[], string[]] = [[], []];
  for (const { health, selection, namespace } of cache.watchStates) {
    const forMs = client.clock.now() - health.since;
    if (health.state === "missing") missing.push(`${selection.describe(namespace)} is not served`);
    if (health.state === "failing" && forMs >= toleratedFailingMs) {
      failing.push(`${selection.describe(namespace)} has been failing for ${Math.floor(forMs / 1000)} s`);
    }
  }
  return { ok: failing.length === 0, detail: listOf([...failing, ...missing]) };
}

function listOf(names: readonly string[]): string {
  const more = names.length - mostWatchesNamed;
  return [...names.slice(0, mostWatchesNamed), ...(more > 0 ? [`and ${more} more`] : [])].join("; ");
}

function userChecks({ client }: Runtime, checks: Readonly<Record<string, HealthCheck>> = {}): Check[] {
  const attempt = async (check: HealthCheck): Promise<Error | undefined> => {
    const limit = new LinkedAbort();
    const result = Promise.resolve().then(() => check({ signal: limit.signal }));
    if (await settlesWithin(client.clock, checkTimeoutMs, result)) {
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
      if (err && wasOk) client.logger.warn({ err, check: name }, "A health check fails");
      if (!err && !wasOk) client.logger.info({ check: name }, "A health check passes again");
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
  const lines = await Promise.all(
    checks.map(async ({ name, run, isAdvisory }) => {
      if (excluded.includes(name)) return `[+]${name} excluded: ok`;
      const { ok, detail } = await run();
      if (ok) return `[+]${name} ok${detail ? `: ${detail}` : ""}`;
      return `${isAdvisory ? `[!]${name} warning` : `[-]${name} failed`}: ${detail ?? "reason withheld"}`;
    }),
  );
  const hasFailed = lines.some((line) => line.startsWith("[-]"));
  if (!hasFailed && !query.has("verbose")) return { status: 200, body: "ok" };

  const unknown = excluded.filter((name) => !checks.some((check) => check.name === name));
  if (unknown.length > 0) {
    const quoted = unknown.map((name) => JSON.stringify(name)).join(",");
    lines.push(`warn: some health checks cannot be excluded: no matches for ${quoted}`);
  }
  lines.push(`healthz check ${hasFailed ? "failed" : "passed"}`, "");
  return { status: hasFailed ? 500 : 200, body: lines.join("\n") };
}
