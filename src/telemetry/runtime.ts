import type { Cache } from "../cache/cache.js";
import type { Client } from "../client/client.js";
import type { Loop } from "../controller/loop/loop.js";
import type { ShardStatus } from "../coordination/shards/shards.js";
import type { Instruments } from "../core/instruments.js";
import type { Route } from "./serve.js";

/** What telemetry may look at in a manager. */
export interface Runtime {
  readonly client: Client;
  readonly cache: Cache;
  readonly loops: () => readonly Loop[];
  readonly shards: () => ShardStatus | undefined;
  readonly phase: () => "starting" | "started" | "stopping";
  /** Whether the manager has servers, such as webhooks, to which a Service may send traffic. */
  readonly hasServers: () => boolean;
}

/** Of a controller and its replacement, the later one. */
export function loopsOf(runtime: Runtime): Loop[] {
  return [...new Map(runtime.loops().map((loop) => [loop.name, loop])).values()];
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
