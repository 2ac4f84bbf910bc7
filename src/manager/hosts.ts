import { AsyncLocalStorage } from "node:async_hooks";
import { Cache } from "../cache/cache.js";
import { Client } from "../client/client.js";
import type { ControllerSettings } from "../controller/definition.js";
import type { CurrentRun, Host } from "../controller/host.js";
import { controllerFieldManager } from "../controller/marks.js";
import { UsageError } from "../core/errors.js";
import { checkOptions } from "../core/options.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import type { Leadership } from "./leadership.js";
import type { ManagerOptions } from "./options.js";

/** For a controller that works through another client, perhaps on another cluster. */
export interface Injection {
  /** Given alone, it gets a cache of its own. */
  readonly client?: Client | undefined;
  /** Given alone, its client is used. */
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

/** A host, and the way to close what was made for it alone. */
export interface LentHost {
  readonly host: Host;
  readonly release: () => Promise<void>;
}

interface Shared {
  readonly options: ManagerOptions;
  readonly client: Client;
  readonly cache: Cache;
  readonly leadership: Leadership;
  readonly adopt: Telemetry["adopt"];
}

const defaultResyncMs = 10 * 60 * 60_000;

/** Gives each controller its identity, its share of the rate limit, and the rest of what it runs on. */
export class Hosts {
  readonly currentRun: CurrentRun = new AsyncLocalStorage();
  readonly #shared: Shared;

  constructor(shared: Shared) {
    this.#shared = shared;
  }

  lend(
    settings: Pick<ControllerSettings, "name" | "serviceAccount" | "qps" | "burst" | "singleton">,
    injected: Injection = {},
  ): LentHost {
    const { options, leadership, adopt } = this.#shared;
    const { name, serviceAccount, singleton } = settings;
    const parent = injected.client ?? injected.cache?.client ?? this.#shared.client;
    const client = parent.derive({
      serviceAccount,
      qps: settings.qps ?? (options.qps ? options.qps / 10 + 1 : undefined),
      burst: settings.burst ?? (options.burst ? Math.floor(options.burst / 10) + 1 : undefined),
      userAgent: name,
      fieldManager: controllerFieldManager(name),
    });
    const ownCache = injected.cache || parent === this.#shared.client ? undefined : new Cache(parent);
    const cache = injected.cache ?? ownCache ?? this.#shared.cache;
    const stopObserving = cache.client === parent ? undefined : cache.observe(parent);
    const adopted = adopt(parent);
    return {
      host: {
        client,
        cache,
        events: adopted.events,
        ownership: singleton ? leadership.singletons() : leadership.keys,
        gate: singleton ? undefined : leadership.gate,
        currentRun: this.currentRun,
        namespaces: options.namespace,
        resyncMs: options.resyncMs ?? defaultResyncMs,
        workers: options.workers ?? 8,
      },
      release: async () => {
        stopObserving?.();
        adopted.release();
        await Promise.all([ownCache?.close(), client.close()]);
      },
    };
  }
}
