import { checkOptions } from "../../core/options.js";
import { openSetting } from "../lease/setting.js";
import { checkLeaseOptions, leaseOptionNames, type Coordination, type LeaseOptions } from "../options.js";
import { Campaign } from "./campaign.js";

/**
 * The options of leader election, with which one replica works at a time. It needs `get`, `create` and `update` on the
 * Lease. In each `retryMs` the leader sends one update, and a standby one get.
 *
 * After a release, a standby leads within 1.2 times `retryMs`. If somebody changes the holder, the leader stops at its
 * next renewal. If somebody deletes the Lease, the leader creates it again, and standbys that had seen it wait for
 * `leaseMs`.
 */
export interface LeaderElectionOptions extends LeaseOptions {
  /** The Lease's name. Of the replicas that share it, one leads. */
  readonly name: string;
}

export function checkElectionOptions(options: LeaderElectionOptions): void {
  checkOptions("leaderElection", options, leaseOptionNames);
  checkLeaseOptions("leaderElection", options, 253);
}

/**
 * Stands by until it wins the Lease, then calls `work` once. When the signal aborts it drains, releases and
 * resolves. It rejects with a `LeaseLostError` if the Lease is lost, and with the work's error if that fails.
 */
export async function runElection(options: LeaderElectionOptions, coordination: Coordination): Promise<void> {
  checkElectionOptions(options);
  await new Campaign(options.name, await openSetting(options, coordination)).run();
}
