import { UsageError } from "../../core/errors.js";
import { checkNumber, checkOptions } from "../../core/options.js";
import { openSetting } from "../lease/setting.js";
import { checkLeaseOptions, leaseOptionNames, type Coordination, type LeaseOptions } from "../options.js";
import { joinGroup, type ShardObservers } from "./group.js";

export type { ShardStatus } from "./status.js";

/** The options of sharding, with which all replicas work, each on a part of the objects. */
export interface ShardingOptions extends LeaseOptions {
  /**
   * Replicas that share this name divide the work. It starts the name of each of their Leases, and has at most 63
   * characters.
   */
  readonly name: string;
  /**
   * How many parts the objects fall into, from 1 to 1,024. Replicas beyond this number stand by. Changing it needs a
   * migration. Default: 32.
   */
  readonly shards?: number | undefined;
  /**
   * What is hashed. With `"key"` it is `namespace/name`, and every replica caches everything. With `"namespace"`, a
   * replica caches only the namespaces that it holds. With `"cluster"`, it is the cluster, for controllers that run
   * in the fleet. Changing it needs a migration. Default: `"key"`.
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
