import type { Cache } from "../cache/cache.js";
import type { Namespaces } from "../cache/informer.js";
import { checkNamespaces } from "../cache/namespaces.js";
import type { Client } from "../client/client.js";
import { checkInjection } from "../cluster/clusters.js";
import { checkFleetOptions, type FleetOptions } from "../cluster/fleet.js";
import type { ConfigSource } from "../config/config.js";
import { checkElectionOptions, type LeaderElectionOptions } from "../coordination/election/election.js";
import { checkShardingOptions, type ShardingOptions } from "../coordination/shards/shards.js";
import type { Clock } from "../core/clock.js";
import { UsageError } from "../core/errors.js";
import { checkKind, type Kind } from "../core/kind.js";
import type { Logger } from "../core/logger.js";
import { checkNumber, checkOptions } from "../core/options.js";
import { telemetryOptionNames, type TelemetryOptions } from "../telemetry/telemetry.js";

/** The options of `new Manager`. */
export interface ManagerOptions extends TelemetryOptions {
  /** The cluster and the credentials. Default: what `loadConfig()` finds. */
  readonly config?: ConfigSource | undefined;
  /**
   * Which controllers run: `name`, `-name`, and `*` for all that are on by default. It applies to those given to `add`.
   * The first item that names a controller decides, wherever `*` stands, and a name that matches none fails the start.
   * A controller that is off starts no informer. Default: `["*"]`.
   */
  readonly enabled?: readonly string[] | undefined;
  /** Where the other clusters come from, for controllers that have `fleet` or `runsIn: "fleet"`. Default: none. */
  readonly fleet?: FleetOptions | undefined;
  /** Lets only one replica work at a time. Default: off. */
  readonly leaderElection?: LeaderElectionOptions | undefined;
  /** Divides the work among all replicas. Default: off. */
  readonly sharding?: ShardingOptions | undefined;
  /**
   * Where controllers and handlers watch, unless an entry says otherwise. Cluster-scoped kinds ignore it. Choosing by
   * label needs `list` and `watch` on Namespaces. When a namespace loses its label, no cleanup runs and no handler is
   * told of a deletion. Default: everywhere.
   */
  readonly namespace?: Namespaces | undefined;
  /** How often every object is reconciled though nothing changed. 0 is never. Default: 10 hours. */
  readonly resyncMs?: number | undefined;
  /** How many objects are reconciled at once, for controllers and handler chains that name no number. Default: 8. */
  readonly workers?: number | undefined;
  /** The workers of particular kinds' handler chains. 0 runs none. Default: `workers`. */
  readonly handlerWorkers?: readonly { readonly resource: Kind; readonly workers: number }[] | undefined;
  /** The manager's own limit, in requests a second. Each controller gets a tenth of it, plus one. Default: none. */
  readonly qps?: number | undefined;
  /**
   * How many requests may exceed `qps` at once. Each controller gets a tenth of it plus one, rounded down. Without
   * this option, a controller's burst is its own rate, rounded up. Default: `qps`.
   */
  readonly burst?: number | undefined;
  /** How long a stop waits for runs and tasks before it aborts them. Default: 15,000. */
  readonly drainMs?: number | undefined;
  /** Receives the log. A pino logger fits. Default: standard error. */
  readonly logger?: Logger | undefined;
  /** A client of your own, in place of `config` and `logger`. The manager leaves it open. */
  readonly client?: Client | undefined;
  /** A cache of your own, with its client. The manager starts it and leaves it open. */
  readonly cache?: Cache | undefined;
  /** @internal */
  readonly clock?: Clock | undefined;
}

const optionNames = [
  "config",
  "enabled",
  "fleet",
  "leaderElection",
  "sharding",
  "namespace",
  "resyncMs",
  "workers",
  "handlerWorkers",
  "qps",
  "burst",
  "drainMs",
  "logger",
  "client",
  "cache",
  "clock",
] satisfies (keyof ManagerOptions)[];

export function checkManagerOptions(options: ManagerOptions): void {
  const where = "new Manager";
  checkOptions(where, options, [...optionNames, ...telemetryOptionNames]);
  const enabled: unknown = options.enabled ?? [];
  if (!Array.isArray(enabled) || !enabled.every((name) => typeof name === "string")) {
    throw new UsageError(`${where}: enabled must be an array of names, like ["*", "-backup"].`);
  }
  if (options.leaderElection !== undefined) checkElectionOptions(options.leaderElection);
  if (options.sharding !== undefined) checkShardingOptions(options.sharding);
  if (options.fleet !== undefined) checkFleetOptions(options.fleet);
  checkNamespaces(where, options.namespace);
  checkNumber(where, "resyncMs", options.resyncMs);
  checkNumber(where, "drainMs", options.drainMs);
  checkNumber(where, "workers", options.workers, { min: 1, integer: true });
  checkNumber(where, "qps", options.qps);
  checkNumber(where, "burst", options.burst, { integer: true });
  if (!Array.isArray(options.handlerWorkers ?? [])) {
    throw new UsageError(`${where}: handlerWorkers must be an array, like [{ resource: Pod, workers: 20 }].`);
  }
  for (const chain of options.handlerWorkers ?? []) {
    checkOptions(`${where}, handlerWorkers`, chain, ["resource", "workers"]);
    checkKind(`${where}, handlerWorkers`, chain.resource);
    checkNumber(`${where}, handlerWorkers`, "workers", chain.workers, { integer: true });
  }

  const { client, cache } = options;
  checkInjection(where, { client, cache });
  if (client && cache && cache.client !== client) {
    throw new UsageError(`${where}: the cache was made with another client. Give only the cache.`);
  }
  const ignored = (["config", "logger"] as const).find(
    (name) => (client ?? cache) && options[name] !== undefined,
  );
  if (ignored)
    throw new UsageError(`${where}: with a client or cache of your own, give ${ignored} to the client.`);
}
