import { UsageError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import { checkFunction, checkOptions } from "../core/options.js";

export interface Address {
  /** The port to listen on. With 0 a free one is picked, which `manager.urls` tells. */
  readonly port: number;
  /**
   * The address to listen on. In a Pod, give `"0.0.0.0"`, or `"::"` to cover IPv6 too. Default: `"127.0.0.1"`.
   */
  readonly host?: string | undefined;
}

/**
 * A check for /healthz or /readyz. It fails by throwing, by returning `false`, or by taking longer than 5 seconds,
 * when its signal aborts. Its error goes to the log, and never into the answer.
 */
export type HealthCheck = (context: { readonly signal: AbortSignal }) => unknown;

/**
 * Where and how the manager serves /metrics.
 *
 * With `secure`, `health` needs a port of its own, and PEM files are read again every 10 s. An allowed token is
 * remembered for 60 s, and an unknown one (401) or a forbidden one (403) for 5 s. Up to 256 allowed and 256 refused
 * tokens are kept, as hashes. The answer is 429 while 16 other tokens are being checked, and 503 if the check fails or
 * takes over 8 s. The log then says why, once in 30 s.
 *
 * A member cluster that is not in use has no series. Those of a controller with `runsIn: "fleet"` cover all members.
 */
export interface MetricsOptions extends Address {
  /**
   * Your own metrics in Prometheus's text format, served with keelson's, such as `() => register.metrics()`. Where a
   * name is in both, yours is served. Default: none.
   */
  readonly extra?: (() => string | Promise<string>) | undefined;
  /**
   * Serves HTTPS, and only to bearer tokens that the API server allows to get `/metrics`. With `true` the certificate
   * is self-signed. PEM files are reloaded as they change. Default: plain HTTP with no login.
   */
  readonly secure?: boolean | { readonly certFile: string; readonly keyFile: string } | undefined;
}

/**
 * Where the manager serves /healthz and /readyz, and what they check.
 *
 * The built-in checks are `ping`, `started`, `shutdown`, `watches`, `fleet`, `leases` and `shards`. Only `ping` counts
 * for /healthz. `started`, `shutdown` and `watches` count for /readyz too, but `watches` only warns where there are
 * webhooks. `fleet` warns of members that are unreachable or misconfigured or have a failing watch, and of sources
 * that have yet to list. `shards` warns when membership is not renewed. A check that warns fails only when it is
 * requested alone, and names up to 20 watches or members.
 */
export interface HealthOptions extends Address {
  /** More checks for /healthz, by name. Failing one gets the Pod restarted. Default: none. */
  readonly live?: Readonly<Record<string, HealthCheck>> | undefined;
  /** More checks for /readyz, by name. Default: none. */
  readonly ready?: Readonly<Record<string, HealthCheck>> | undefined;
}

export interface TelemetryOptions {
  /** Serves /metrics. Default: off. */
  readonly metrics?: MetricsOptions | undefined;
  /** Serves /healthz and /readyz. It may have the same port as `metrics`. Default: off. */
  readonly health?: HealthOptions | undefined;
  /**
   * Serves the inspector, on loopback only, and keeps the history that it shows. That is 20 runs for each object, 25
   * causes, reads and writes for each run, and about 16 million characters in all. It answers only GET and HEAD, and
   * only as `localhost`, `127.0.0.1` or `[::1]`, so other web pages cannot read it. Default: off.
   * @shown { port: number }
   */
  readonly inspector?: Pick<Address, "port"> | undefined;
}

export const telemetryOptionNames = ["metrics", "health", "inspector"] satisfies (keyof TelemetryOptions)[];

export const builtInChecks = ["ping", "started", "shutdown", "watches", "leases", "shards"] as const;

export function hostOf({ host }: Address): string {
  return host ?? "127.0.0.1";
}

export function checkTelemetryOptions(options: TelemetryOptions & { readonly fleet?: unknown }): void {
  const { metrics, health, inspector, fleet } = options;
  // Without a fleet, a check of the user's may have that name.
  const taken = [...builtInChecks, ...(fleet ? ["fleet"] : [])];
  if (metrics !== undefined) {
    checkAddress("metrics", metrics, ["host", "extra", "secure"]);
    checkSecure(metrics, health);
    if (metrics.extra !== undefined) checkFunction("new Manager, metrics", "extra", metrics.extra);
  }
  if (health !== undefined) {
    checkAddress("health", health, ["host", "live", "ready"]);
    checkChecks("live", health.live, taken);
    checkChecks("ready", health.ready, taken);
  }
  if (metrics?.port && metrics.port === health?.port && hostOf(metrics) !== hostOf(health)) {
    throw new UsageError(
      `new Manager: metrics and health share port ${metrics.port}, so give both the same host.`,
    );
  }
  if (inspector === undefined) return;
  checkAddress("inspector", inspector, []);
  if (inspector.port !== 0 && [metrics?.port, health?.port].includes(inspector.port)) {
    throw new UsageError(
      `new Manager: the inspector cannot share port ${inspector.port}, as it stays on loopback. Give it another.`,
    );
  }
}

function checkAddress(name: string, address: Address, otherNames: readonly string[]): void {
  const where = `new Manager, ${name}`;
  checkOptions(where, address, ["port", ...otherNames]);
  const { port, host } = address;
  if (!Number.isInteger(port) || port < 0 || port > 65_535) {
    throw new UsageError(`${where}: port must be a whole number up to 65535, or 0 for any free port.`);
  }
  // Node takes an empty host for every interface.
  if (host !== undefined && (typeof host !== "string" || host === "")) {
    throw new UsageError(`${where}: host must be an address to listen on, such as "0.0.0.0".`);
  }
}

function checkSecure({ secure, port }: MetricsOptions, health: HealthOptions | undefined): void {
  const where = "new Manager, metrics.secure";
  const given: unknown = secure;
  if (given === undefined || given === false) return;
  const isPath = (path: unknown) => typeof path === "string" && path !== "";
  if (isRecord(given)) checkOptions(where, given, ["certFile", "keyFile"]);
  if (given !== true && !(isRecord(given) && isPath(given.certFile) && isPath(given.keyFile))) {
    throw new UsageError(`${where}: give true, or { certFile, keyFile } with the paths of PEM files.`);
  }
  if (port !== 0 && port === health?.port) {
    throw new UsageError(
      `${where}: probes have no login, so health cannot share port ${port}. Give it another.`,
    );
  }
}

function checkChecks(option: string, checks: unknown, taken: readonly string[]): void {
  if (checks === undefined) return;
  const where = `new Manager, health.${option}`;
  if (!isRecord(checks)) throw new UsageError(`${where}: give checks by name, like { db: () => db.ping() }.`);
  for (const [name, check] of Object.entries(checks)) {
    checkFunction(where, name, check);
    if (!/^\w[\w.-]*$/.test(name)) {
      throw new UsageError(
        `${where}: "${name}" goes in a URL, so use only letters, digits, "_", "." and "-".`,
      );
    }
    if (taken.includes(name)) {
      throw new UsageError(`${where}: keelson has a check named "${name}" already. Choose another name.`);
    }
  }
}
