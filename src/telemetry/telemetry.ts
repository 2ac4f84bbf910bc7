import type { Cache } from "../cache/cache.js";
import type { Client } from "../client/client.js";
import type { Loop } from "../controller/loop/loop.js";
import type { ShardStatus } from "../coordination/shards.js";
import { ignore } from "../core/async.js";
import type { EventSink } from "../core/instruments.js";

export type TelemetryOptions = object;

export const telemetryOptionNames: string[] = [];

/** What telemetry may look at in a manager. */
export interface Runtime {
  readonly client: Client;
  readonly cache: Cache;
  readonly loops: () => readonly Loop[];
  readonly shards: () => ShardStatus | undefined;
  readonly phase: () => "starting" | "started" | "stopping";
}

/** Where the manager listens, once it has started. */
export interface Urls {
  readonly metrics?: string;
  readonly health?: string;
  readonly inspector?: string;
}

export class Telemetry {
  readonly events: EventSink = ignore;
  readonly urls: Urls = {};
  readonly options: TelemetryOptions;
  readonly runtime: Runtime;

  constructor(options: TelemetryOptions, runtime: Runtime) {
    this.options = options;
    this.runtime = runtime;
  }

  /** Called first of all as the manager starts. */
  start(): Promise<void> {
    return Promise.resolve();
  }

  /** Called last of all as it stops, while the client is still open, and even if `start` never was. */
  close(): Promise<void> {
    return Promise.resolve();
  }
}
