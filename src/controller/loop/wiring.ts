import type { AsyncLocalStorage } from "node:async_hooks";
import type { Namespaces } from "../../cache/informer.js";
import type { NamespaceGate } from "../../cache/namespaces.js";
import type { DeriveOptions } from "../../client/client.js";
import type { Cluster } from "../../cluster/cluster.js";
import type { Fleet } from "../../cluster/fleet.js";
import type { Member } from "../../cluster/member.js";
import type { Env } from "../../core/env.js";
import type { KubeObject } from "../../core/object.js";
import type { Tenures } from "../../core/tenure.js";
import type { WorkQueueOptions } from "../../queue/work-queue.js";
import type { Planner } from "./planner.js";

/** Tells code that is called from a run which run that is. The signal is taken out when the run ends. */
export type CurrentRun = AsyncLocalStorage<{ signal: AbortSignal | undefined }>;

/** Everything that the manager gives a controller or a handler chain to run on. */
export interface Wiring {
  readonly env: Env;
  /** The cluster that holds the objects to reconcile. */
  readonly cluster: Cluster;
  /** Says which keys this replica may work on, as it gains and loses Leases. */
  readonly tenures: Tenures;
  readonly currentRun: CurrentRun;
  /** The names of the manager's controllers that have yet to deal with an object's generation. */
  readonly controllersOwing: (object: KubeObject) => string[];
  /** Where an entry watches if it names no namespace. */
  readonly namespaces: Namespaces | undefined;
  /** Narrows `namespaces` to the shards that this replica holds, when sharding is by namespace. */
  readonly gate: NamespaceGate | undefined;
  /** How often every object is reconciled, unless the `for` entry says otherwise. */
  readonly resyncMs: number;
  /** How many keys run at once, unless the controller says otherwise. */
  readonly workers: number;
  /** Present under `keelson plan`. */
  readonly planner?: Planner | undefined;
  /** Present if the manager has a fleet. */
  readonly fleet?: FleetWiring | undefined;
  /** Present if `cluster` is a member of that fleet. The loop then shares its workers with those of the other members. */
  readonly member?:
    (Pick<Member, "id" | "name" | "namespace"> & Pick<WorkQueueOptions, "shared" | "isStalled">) | undefined;
}

export interface FleetWiring {
  readonly fleet: Fleet;
  /** How the controller presents itself in each cluster. */
  readonly identity: DeriveOptions;
  /** Where an entry for the home cluster watches if it names no namespace. */
  readonly homeNamespaces: Namespaces | undefined;
  readonly isShardedByCluster: boolean;
}
