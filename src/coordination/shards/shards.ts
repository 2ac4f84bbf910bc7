import { UsageError } from "../../core/errors.js";
import { checkNumber, checkOptions } from "../../core/options.js";
import { openSetting } from "../lease/setting.js";
import { checkLeaseOptions, leaseOptionNames, type Coordination, type LeaseOptions } from "../options.js";
import { joinGroup, type ShardObservers } from "./group.js";

export type { ShardStatus } from "./status.js";

/**
 * The options of sharding, with which all replicas work, each on a part of the objects. It needs `get`, `list`,
 * `watch`, `create`, `update` and `delete` on Leases. `manager.start()` resolves only once the group has accepted the
 * replica.
 *
 * Each shard has a Lease, `NAME-shard-N`, and each replica has one whose name begins with `NAME-member-`. The shards'
 * Leases stay, vacant, after the last replica has left. Singleton controllers and leader tasks run on the holder of the
 * Lease `NAME`, or that of `leaderElection` if you give both options. With sharding, losing that Lease ends only this
 * work, and the replica competes again.
 *
 * While the API server is down, all work stops after `renewDeadlineMs`. Replicas that are back within `leaseMs` of the
 * first one keep their shards. If somebody deletes a shard's Lease, its holder aborts that work and claims the shard
 * again. If somebody deletes a replica's Lease, that replica aborts its work and rejoins, and its shards rest for up to
 * `leaseMs`.
 *
 * In each `retryMs`, a replica sends one update and receives one event for each replica. By default, 100 replicas
 * therefore cause 50 writes and 5,000 events a second. Moving a shard takes two updates. A replica whose watch fails
 * lists the Leases instead, at most twice in each `retryMs`.
 *
 * Sharding by namespace needs `list` and `watch` on Namespaces, unless the manager's `namespace` names them. It does
 * not divide the caches of cluster-scoped kinds, of controllers for such kinds, of singleton controllers, of entries
 * with their own `namespace`, or of informers from `manager.cache`. An owner may have children in another replica's
 * namespaces from before a handover. `owned`, `prune` and the owner's deletion ask the server for those, in one list if
 * the manager has no `namespace`, and otherwise in one for each namespace. A run that has listed a divided kind with
 * `allNamespaces` prunes nothing in the namespaces that the list lacked.
 */
export interface ShardingOptions extends LeaseOptions {
  /**
   * Replicas that share this name divide the work. It starts the name of each of their Leases, and has at most 63
   * characters.
   */
  readonly name: string;
  /**
   * How many parts the objects fall into, from 1 to 1,024. Replicas beyond this number stand by. Changing it needs a
   * migration. Replicas' shares differ by at most one shard. Default: 32.
   */
  readonly shards?: number | undefined;
  /**
   * What is hashed. With `"key"` it is `namespace/name`, and every replica caches everything. With `"namespace"`, a
   * replica caches only the namespaces that it holds. With `"cluster"`, it is the cluster, for controllers that run in
   * the fleet. Changing it needs a migration. Cluster-scoped objects are hashed by name. With `"cluster"`, the other
   * controllers are sharded by key, and a replica connects only to the members that it holds or that its objects use.
   * Default: `"key"`.
   */
  readonly by?: "key" | "namespace" | "cluster" | undefined;
}

const defaultShards = 32;
const mostShards = 1024;

export function checkShardingOptions(options: ShardingOptions): void {
  checkOptions("sharding", options, [...leaseOptionNames, "shards", "by"]);
  // The name is also a label's value.
  checkLeaseOptions("sharding", options, 63);
  checkNumber("sharding", "shards", options.shards, { min: 1, integer: true });
  if ((options.shards ?? defaultShards) > mostShards) {
    throw new UsageError(`sharding: shards must be at most ${mostShards}, since each is a Lease.`);
  }
  if (![undefined, "key", "namespace", "cluster"].includes(options.by)) {
    throw new UsageError(
      `sharding: by must be "key", "namespace" or "cluster", but is ${JSON.stringify(options.by)}.`,
    );
  }
}

/**
 * Calls `work` once for each shard that this replica gains. When the signal aborts it drains, releases and
 * resolves. A lost shard is no failure. It rejects with a `UsageError` if the group has another shard count or
 * mode, and with the work's error if that fails; in both cases it leaves the group in good order first.
 */
export async function runShards(
  options: ShardingOptions,
  coordination: Coordination & ShardObservers,
): Promise<void> {
  checkShardingOptions(options);
  const { name, shards = defaultShards, by = "key" } = options;
  await joinGroup({ name, shards, by }, await openSetting(options, coordination), coordination);
}
