import type { Client } from "../../client/client.js";
import type { Member } from "../../cluster/member.js";
import { ForbiddenError } from "../../core/errors.js";
import type { ReadRecord, WriteRecord } from "../../core/instruments.js";
import type { Run } from "./run.js";

/** A run as it meets one cluster, which is all that a view needs of it. */
export interface RunInCluster extends Pick<
  Run,
  | "id"
  | "key"
  | "ref"
  | "env"
  | "controller"
  | "signal"
  | "heldSince"
  | "client"
  | "member"
  | "dry"
  | "wake"
  | "log"
  | "assertOpen"
  | "excuse"
  | "waitFor"
  | "handedOut"
  | "lags"
  | "startAfter"
> {
  /** What the user's code calls `client`. Default: `ctx.client`. */
  readonly clientName?: string;
  /** How long a read may wait for a list that is under way. */
  readonly patienceMs: number;
  readonly reads: { push(read: ReadRecord): unknown };
  readonly writes: { push(write: WriteRecord): unknown };
}

/**
 * A run in another cluster than its object's. Its calls there also end with `usable`. No tenure has brought that
 * cluster's watches up to date, so each must show a list that is newer than the tenure.
 */
export function runIn(run: Run, member: Member, client: Client, usable: AbortSignal): RunInCluster {
  const { id: cluster, isHome } = member;
  const { id, key, ref, env, controller, heldSince, wake, reads, writes } = run;
  return {
    ...{ id, key, ref, env, controller, heldSince, wake },
    ...run.reach(cluster, client, usable),
    get log() {
      return run.log.child({ cluster });
    },
    member: isHome ? undefined : member,
    clientName: isHome ? "ctx.home.client" : "cluster.client",
    patienceMs: 0,
    reads: { push: (read) => reads.push({ ...read, cluster }) },
    writes: { push: (write) => writes.push({ ...write, object: { ...write.object, cluster } }) },
    lags: (member) => !member.isCurrent(heldSince) || member.health.error instanceof ForbiddenError,
    assertOpen: run.assertOpen.bind(run),
    excuse: run.excuse.bind(run),
    waitFor: run.waitFor.bind(run),
    handedOut: run.handedOut.bind(run),
    startAfter: run.startAfter.bind(run),
  };
}
