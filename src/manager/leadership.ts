import type { NamespaceGate } from "../cache/namespaces.js";
import type { Client } from "../client/client.js";
import { runElection } from "../coordination/election/election.js";
import type { Coordination } from "../coordination/options.js";
import { runShards, type ShardingOptions, type ShardStatus } from "../coordination/shards/shards.js";
import { abortable, deferred, ignore, LinkedAbort, whenAborted } from "../core/async.js";
import { LeaseLostError } from "../core/errors.js";
import { Ownership } from "../core/ownership.js";
import type { Tenure, TenureWork } from "../core/tenure.js";
import type { ManagerOptions } from "./options.js";

/** The Lease of the controllers and tasks that stay on one replica while the rest is sharded. */
export function singletonLease(sharding: ShardingOptions, leaderElection: ManagerOptions["leaderElection"]) {
  const { shards, by, ...lease } = sharding;
  return leaderElection ?? lease;
}

/** Decides what this replica works on: everything, everything while it leads, or its shards. */
export class Leadership {
  /** For work that is divided by key. */
  readonly keys = new Ownership();
  /** Present when sharding is by namespace. */
  readonly gate: NamespaceGate | undefined;
  shards: ShardStatus | undefined;
  readonly #options: Pick<ManagerOptions, "leaderElection" | "sharding">;
  readonly #client: Client;
  readonly #singletons = new Ownership();
  readonly #singletonsWanted = deferred();
  readonly #joined = deferred();
  readonly #held = new Set<Tenure>();
  readonly #gateListeners = new Set<() => void>();
  readonly #leaving = new LinkedAbort();
  readonly #abandoned = new LinkedAbort();

  constructor(client: Client, options: Pick<ManagerOptions, "leaderElection" | "sharding">) {
    this.#options = options;
    this.#client = client.derive({ qps: 0, signal: this.#abandoned.signal });
    if (options.sharding?.by !== "namespace") return;
    this.gate = {
      admits: (namespace) => [...this.#held].some((tenure) => tenure.covers(`${namespace}/`)),
      onChange: (listener) => {
        this.#gateListeners.add(listener);
        return () => this.#gateListeners.delete(listener);
      },
    };
  }

  /** Resolves once a shard group has accepted this replica, or at once without sharding. */
  get joined(): Promise<void> {
    return this.#options.sharding ? this.#joined.promise : Promise.resolve();
  }

  /** For work that must run on one replica only. With sharding, the first call starts an election for it. */
  singletons(): Ownership {
    this.#singletonsWanted.resolve();
    return this.#options.sharding ? this.#singletons : this.keys;
  }

  /** Resolves after `leave`, once the work has settled and the Leases are released. */
  async run(): Promise<void> {
    const { sharding, leaderElection } = this.#options;
    if (this.#leaving.signal.aborted) return;
    if (sharding) await this.#runSharded(sharding);
    else if (leaderElection) await runElection(leaderElection, this.#coordination(this.keys.serve));
    else await this.#coordination(this.keys.serve).work(this.#soleTenure());
  }

  leave(): void {
    this.#leaving.abort();
  }

  /** For work that will not settle: its Leases are neither renewed nor released, and so expire. */
  abandon(): void {
    this.#abandoned.abort();
  }

  async #runSharded(sharding: ShardingOptions): Promise<void> {
    const parts = [
      runShards(sharding, {
        ...this.#coordination((tenure) => this.#serveShard(tenure)),
        onJoined: this.#joined.resolve,
        onStatus: (status) => (this.shards = status),
      }),
      this.#electForSingletons(sharding),
    ];
    await Promise.all(parts).finally(() => {
      this.leave();
      return Promise.allSettled(parts);
    });
  }

  /** Losing this Lease ends no more than losing a shard does. */
  async #electForSingletons(sharding: ShardingOptions): Promise<void> {
    // A replica that the group refuses must do no work at all.
    const isDue = Promise.all([this.#singletonsWanted.promise, this.#joined.promise]);
    await abortable(isDue, this.#leaving.signal).catch(ignore);
    const lease = singletonLease(sharding, this.#options.leaderElection);
    while (!this.#leaving.signal.aborted) {
      await runElection(lease, this.#coordination(this.#singletons.serve)).catch((error: unknown) => {
        if (!(error instanceof LeaseLostError)) throw error;
      });
    }
  }

  async #serveShard(tenure: Tenure): Promise<void> {
    const notify = () => [...this.#gateListeners].forEach((listener) => listener());
    this.#held.add(tenure);
    notify();
    await this.keys.serve(tenure);
    this.#held.delete(tenure);
    notify();
  }

  #coordination(serve: TenureWork): Coordination {
    const { logger, clock, instruments } = this.#client;
    const work: TenureWork = async (tenure) => {
      const waiting = new LinkedAbort(this.#abandoned.signal);
      await Promise.race([serve(tenure), whenAborted(waiting.signal)]).finally(() => waiting.release());
    };
    return { client: this.#client, logger, clock, instruments, signal: this.#leaving.signal, work };
  }

  /** With no Lease there was no earlier holder to catch up with. */
  #soleTenure(): Tenure {
    const { signal: draining } = this.#leaving;
    const { signal: lost } = this.#abandoned;
    return { name: "sole replica", since: -Infinity, draining, lost, covers: () => true, assertHeld: ignore };
  }
}
