import { Cache } from "../cache/cache.js";
import { Client, type DeriveOptions } from "../client/client.js";
import type { Env } from "../core/env.js";
import { UsageError } from "../core/errors.js";
import type { EventSink } from "../core/instruments.js";
import { checkOptions } from "../core/options.js";
import type { Cluster } from "./cluster.js";

/** For a controller that works through another client, perhaps on another cluster. */
export interface Injection {
  /**
   * Another client to work through, perhaps on another cluster. Given alone, it gets a cache of its own. Default: the
   * manager's.
   */
  readonly client?: Client | undefined;
  /** Another cache to read from. Given alone, its client is used. Default: the manager's. */
  readonly cache?: Cache | undefined;
}

export function checkInjection(where: string, injection: Injection): void {
  checkOptions(where, injection, ["client", "cache"]);
  const { client, cache } = injection;
  if (client !== undefined && !(client instanceof Client))
    throw new UsageError(`${where}: client must be a Client.`);
  if (cache !== undefined && !(cache instanceof Cache))
    throw new UsageError(`${where}: cache must be a Cache.`);
}

/** A cluster that is open for one controller. */
export interface Connection {
  readonly cluster: Cluster;
  /** That of the client which the cluster is reached through, as a user's client brings its own logger. */
  readonly env: Env;
  /** Closes what was made for this controller alone. */
  readonly release: () => Promise<void>;
}

/** Has telemetry measure a client until released, and gives the way to publish Events through it. */
type Adopt = (client: Client) => { readonly events: EventSink; readonly release: () => void };

/** The clusters that a manager's controllers work in: its own, and those whose clients users hand to the engine. */
export class Clusters {
  readonly #home: Pick<Cluster, "client" | "cache">;
  readonly #adopt: Adopt;
  readonly #open = new Set<Cluster>();

  constructor(home: Pick<Cluster, "client" | "cache">, adopt: Adopt) {
    this.#home = home;
    this.#adopt = adopt;
  }

  /** The caches that controllers are using, other than the manager's. */
  get otherCaches(): Cache[] {
    return [...new Set([...this.#open].map(({ cache }) => cache))].filter(
      (cache) => cache !== this.#home.cache,
    );
  }

  /** Opens the manager's cluster, or the injected one, under a controller's identity. */
  connect(identity: DeriveOptions, injected: Injection): Connection {
    const parent = injected.client ?? injected.cache?.client ?? this.#home.client;
    const client = parent.derive(identity);
    const ownCache = injected.cache || parent === this.#home.client ? undefined : new Cache(parent);
    const cache = injected.cache ?? ownCache ?? this.#home.cache;
    const stopObserving = cache.client === parent ? undefined : cache.observe(parent);
    const adopted = this.#adopt(parent);
    const cluster = { client, cache, events: adopted.events };
    this.#open.add(cluster);
    return {
      cluster,
      env: parent.env,
      release: async () => {
        this.#open.delete(cluster);
        stopObserving?.();
        adopted.release();
        await Promise.all([ownCache?.close(), client.close()]);
      },
    };
  }
}
