import { setImmediate as nextTurn } from "node:timers/promises";
import type { NamespaceGate } from "../cache/namespaces.js";
import type { Client } from "../client/client.js";
import { runElection } from "../coordination/election/election.js";
import type { Coordination } from "../coordination/options.js";
import { runShards, type ShardingOptions, type ShardStatus } from "../coordination/shards/shards.js";
import { abortable, deferred, ignore, LinkedAbort, whenAborted } from "../core/async.js";
import type { Env } from "../core/env.js";
import { LeaseLostError } from "../core/errors.js";
import { type Tenure, Tenures, TenureSet, type TenureWork } from "../core/tenure.js";
import type { ManagerOptions } from "./options.js";

/** The Lease of the controllers and tasks that stay on one replica while the rest is sharded. */
export function singletonLease(sharding: ShardingOptions, leaderElection: ManagerOptions["leaderElection"]) {
  const { shards, by, ...lease } = sharding;
  return leaderElection ?? lease;
}

/** Decides what this replica works on: everything, everything while it leads, or its shards. */
export class Leadership {
  /** The tenures for work that is divided by key. */
  readonly keys = new Tenures();
  /** Narrows informers to the namespaces that this replica holds, when sharding is by namespace. */
  readonly gate: NamespaceGate | undefined;
  shards: ShardStatus | undefined;
  readonly #options: Pick<ManagerOptions, "leaderElection" | "sharding">;
  readonly #client: Client;
  readonly #env: Env;
  readonly #singletons = new Tenures();
  readonly #singletonsWanted = deferred();
  readonly #joined = deferred();
  readonly #held = new TenureSet();
  readonly #gateListeners = new Set<() => void>();
  readonly #leaving = new LinkedAbort();
  readonly #abandoned = new LinkedAbort();
  #gateTold: Promise<void> | undefined;

  constructor(client: Client, env: Env, options: Pick<ManagerOptions, "leaderElection" | "sharding">) {
    this.#options = options;
    this.#env = env;
    this.#client = client.derive({ qps: 0, signal: this.#abandoned.signal });
    if (options.sharding?.by !== "namespace") return;
    this.gate = {
      admits: (namespace) => this.#held.find(`${namespace}/`) !== undefined,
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

  /** The tenures for work that must run on one replica only. With sharding, the first call starts an election for it. */
  singletons(): Tenures {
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

  /** Gives up on work that will not settle. Its Leases are neither renewed nor released, and so expire. */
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
    this.#held.add(tenure);
    await this.#tellGate();
    await this.keys.serve(tenure);
    this.#held.delete(tenure);
    await this.#tellGate();
  }

  /** Each informer then goes through all its namespaces, so the shards that come or go in one turn share a call. */
  async #tellGate(): Promise<void> {
    if (!this.gate) return;
    await (this.#gateTold ??= nextTurn().then(() => {
      this.#gateTold = undefined;
      for (const listener of [...this.#gateListeners]) listener();
    }));
  }

  #coordination(serve: TenureWork): Coordination {
    const work: TenureWork = async (tenure) => {
      const waiting = new LinkedAbort(this.#abandoned.signal);
      await Promise.race([serve(tenure), whenAborted(waiting.signal)]).finally(() => waiting.release());
    };
    return { ...this.#env, client: this.#client, signal: this.#leaving.signal, work };
  }

  /** With no Lease there was no earlier holder to catch up with. */
  #soleTenure(): Tenure {
    const { signal: draining } = this.#leaving;
    const { signal: lost } = this.#abandoned;
    return { name: "sole replica", since: -Infinity, draining, lost, covers: () => true, assertHeld: ignore };
  }
}
