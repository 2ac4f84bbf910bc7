import type { Term } from "../lease/term.js";
import type { Layout } from "./format.js";
import type { Member, Shard } from "./group-view.js";

/** Who holds what, as one replica sees it. */
export interface ShardStatus extends Layout {
  /** This replica's name in the Leases. It changes when the replica rejoins after being taken for dead. */
  readonly identity: string;
  /** Whether this replica's membership is renewed in time. While it is not, the rest may be out of date. */
  readonly joined: boolean;
  /** The shards that this replica works on, those that are draining included. */
  readonly held: readonly number[];
  readonly draining: readonly number[];
  readonly members: readonly {
    readonly identity: string;
    readonly leaving: boolean;
    readonly shards: readonly number[];
  }[];
  /** The shards that no member holds. */
  readonly unassigned: readonly number[];
}

export function describeShards(
  members: readonly Member[],
  shards: readonly Shard[],
  terms: ReadonlyMap<string, Term>,
): Pick<ShardStatus, "held" | "draining" | "members" | "unassigned"> {
  const byHolder = new Map<string | undefined, number[]>(members.map(({ identity }) => [identity, []]));
  const unassigned: number[] = [];
  shards.forEach(({ lease, holder }, shard) => ((lease && byHolder.get(holder)) ?? unassigned).push(shard));
  const termOf = shards.map(({ name }) => terms.get(name));
  const held = [...shards.keys()].filter((shard) => termOf[shard]?.lost.aborted === false);
  return {
    held,
    draining: held.filter((shard) => termOf[shard]?.draining.aborted),
    members: members.map(({ identity, leaving }) => ({
      identity,
      leaving,
      shards: byHolder.get(identity) ?? [],
    })),
    unassigned,
  };
}
