import { ignore } from "../../core/async.js";
import { UsageError } from "../../core/errors.js";
import { durationOf, holderOf, sight, type Sighting } from "../lease/candidate.js";
import type { Setting } from "../lease/setting.js";
import type { Lease } from "../lease/store.js";
import {
  groupLabel,
  isLeaving,
  isMemberLease,
  otherLayoutOf,
  shardLeaseName,
  type Layout,
} from "./format.js";

export interface Member extends Sighting {
  readonly identity: string;
  readonly leaving: boolean;
  /** Whether it shares our layout. One that does not is about to be refused. */
  readonly fits: boolean;
}

export interface Shard {
  readonly name: string;
  /** Missing before the first claim, and if someone deleted it. */
  readonly lease: Lease | undefined;
  /** Who may be working on it. */
  readonly holder: string | undefined;
  /** From when another replica may claim it. Never, while its holder is a member. */
  readonly freeAt: number;
}

/**
 * A group's Leases at one point of their history.
 *
 * Shard Leases are not renewed. A holder's one member Lease stands for all of them, so a shard can be taken from
 * it only once that Lease has been deleted, which no renewal can undo, and its last renewal has run out.
 */
export class GroupView {
  /** Called for every change but a plain renewal. */
  onChange = ignore;
  /** Called with a shard Lease as it now is. */
  onShard: (name: string, lease: Lease | undefined) => void = ignore;
  readonly #layout: Layout;
  readonly #setting: Setting;
  /** By shard number. */
  readonly #names: readonly string[];
  readonly #members = new Map<string, Member>();
  readonly #shards = new Map<string, Lease>();
  /** By identity, when the last renewal of a deleted member Lease runs out. */
  readonly #departed = new Map<string, number>();
  /** By name, shard Leases that were deleted while a holder may have been at work. */
  readonly #deleted = new Map<string, Omit<Shard, "name" | "lease">>();

  constructor(layout: Layout, setting: Setting) {
    this.#layout = layout;
    this.#setting = setting;
    this.#names = Array.from({ length: layout.shards }, (_, shard) => shardLeaseName(layout, shard));
  }

  put(lease: Lease): void {
    const { name } = lease.metadata;
    if (!isMemberLease(this.#layout, lease)) {
      this.#shards.set(name, lease);
      this.#deleted.delete(name);
      this.onShard(name, lease);
      this.onChange();
      return;
    }
    const before = this.#members.get(name);
    const member = {
      lease,
      expiresAt: sight(lease, before, this.#setting).expiresAt,
      identity: holderOf(lease) ?? name,
      leaving: isLeaving(lease),
      fits: otherLayoutOf(this.#layout, lease) === undefined,
    };
    this.#members.set(name, member);
    const isRenewal =
      before?.identity === member.identity &&
      before.leaving === member.leaving &&
      before.fits === member.fits;
    if (!isRenewal) this.onChange();
  }

  /** For a deletion seen on the watch, which has shown us every renewal before it. */
  remove({ metadata: { name } }: Lease): void {
    const { clock, timing } = this.#setting;
    const member = this.#members.get(name);
    const shard = this.#shards.get(name);
    if (member) this.#departed.set(member.identity, member.expiresAt);
    if (shard) {
      const freeAt = clock.now() + Math.max(timing.leaseMs, durationOf(shard, timing));
      this.#deleted.set(name, { holder: holderOf(shard), freeAt });
      this.onShard(name, undefined);
    }
    this.#members.delete(name);
    this.#shards.delete(name);
    this.onChange();
  }

  replace(leases: readonly Lease[]): void {
    const listed = new Set(leases.map(({ metadata }) => metadata.name));
    // These may have renewed unseen before they went, so `shards` starts their time afresh.
    for (const name of this.#members.keys()) if (!listed.has(name)) this.#members.delete(name);
    for (const [name, shard] of this.#shards) if (!listed.has(name)) this.remove(shard);
    for (const lease of leases) this.put(lease);
    this.onChange();
  }

  members(): Member[] {
    return [...this.#members.values()].sort((a, b) => (a.identity < b.identity ? -1 : 1));
  }

  /** By shard number. It also forgets departed members that no shard names any more. */
  shards(): Shard[] {
    const present = new Set([...this.#members.values()].map(({ identity }) => identity));
    const shards = this.#names.map((name): Shard => {
      const lease = this.#shards.get(name);
      const holder = holderOf(lease);
      if (!lease) return { name, lease, holder, freeAt: -Infinity, ...this.#deleted.get(name) };
      if (holder === undefined) return { name, lease, holder, freeAt: -Infinity };
      return { name, lease, holder, freeAt: present.has(holder) ? Infinity : this.#goneAt(holder, lease) };
    });
    for (const identity of this.#departed.keys()) {
      if (!shards.some(({ holder }) => holder === identity)) this.#departed.delete(identity);
    }
    return shards;
  }

  /**
   * Why this replica may not take part, if so. Shard Leases decide. Before there are any, members do: of two
   * replicas that join at once with different layouts, the later one sees the other.
   */
  refusal({ joining }: { joining: boolean }): UsageError | undefined {
    const deciding =
      joining && this.#shards.size === 0 ? this.members().map(({ lease }) => lease) : this.#shards.values();
    for (const lease of deciding) {
      const other = otherLayoutOf(this.#layout, lease);
      if (other === undefined) continue;
      const { name, shards, by } = this.#layout;
      const { namespace } = this.#setting.store;
      return new UsageError(
        `sharding: this replica is set to ${shards} shards by ${by}, but the Lease ` +
          `${namespace}/${lease.metadata.name} records ${other}. Mixing them would give a key two owners. ` +
          `Restore the old settings, or migrate: (1) stop every replica of "${name}"; ` +
          `(2) run "kubectl delete leases -n ${namespace} -l ${groupLabel}=${name}"; ` +
          `(3) start the replicas with the new settings.`,
      );
    }
    return undefined;
  }

  #goneAt(holder: string, shard: Lease): number {
    const { clock, timing } = this.#setting;
    const at = this.#departed.get(holder) ?? clock.now() + durationOf(shard, timing);
    this.#departed.set(holder, at);
    return at;
  }
}
