import type { Cache } from "../cache/cache.js";
import type { Fleet } from "../cluster/fleet.js";
import type { Loop } from "../controller/loop/loop.js";
import type { ShardStatus } from "../coordination/shards/shards.js";
import type { Env } from "../core/env.js";
import type { Instruments } from "../core/instruments.js";
import type { MetricsOptions } from "./options.js";
import type { Route } from "./serve.js";

/** What telemetry may look at in a manager. */
export interface Runtime {
  readonly env: Env;
  readonly cache: Cache;
  /** The caches of engine controllers that were given a client or a cache of their own. */
  readonly otherCaches: () => readonly Cache[];
  readonly loops: () => readonly Loop[];
  readonly fleet?: () => Fleet | undefined;
  readonly shards: () => ShardStatus | undefined;
  readonly phase: () => "starting" | "started" | "stopping";
  /** Whether the manager has servers, such as webhooks, to which a Service may send traffic. */
  readonly hasServers: () => boolean;
  /** Loads the source of a server's certificates: these files, or else self-signed ones. */
  readonly certificates: (files: CertificateFiles | undefined) => Promise<CertificateSource>;
}

type CertificateFiles = Exclude<MetricsOptions["secure"], boolean | undefined>;

/** Hands over certificates as they change, until the signal aborts. It rejects only if it cannot give a first one. */
type CertificateSource = (
  use: (pair: { readonly cert: string; readonly key: string }) => void,
  signal: AbortSignal,
) => Promise<void>;

/** Tells loops apart. A controller that runs in the fleet has one for each cluster, all with its name. */
export function loopId(controller: string, cluster: string | undefined): string {
  return cluster === undefined ? controller : JSON.stringify([controller, cluster]);
}

/** Of a loop and its replacement, the later one. */
export function loopsOf(runtime: Runtime): Loop[] {
  return [...new Map(runtime.loops().map((loop) => [loopId(loop.name, loop.cluster), loop])).values()];
}

/** The loops of each controller, by its name. Those of one controller share their workers. */
export function controllersOf(runtime: Runtime): Map<string, [Loop, ...Loop[]]> {
  const controllers = new Map<string, [Loop, ...Loop[]]>();
  for (const loop of loopsOf(runtime)) {
    const loops = controllers.get(loop.name);
    if (loops) loops.push(loop);
    else controllers.set(loop.name, [loop]);
  }
  return controllers;
}

/** Something that listens to a manager's work, and serves what it heard. */
export interface Part {
  readonly instruments: Instruments;
  readonly route: Route;
  readonly close: () => void;
}

/** The Leases that this replica stands for or has held, and whether it holds each now. */
export type Leases = ReadonlyMap<string, boolean>;

export function heldLeases(leases: Leases): string[] {
  return [...leases].flatMap(([name, isHeld]) => (isHeld ? [name] : [])).sort();
}
