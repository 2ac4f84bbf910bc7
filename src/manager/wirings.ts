import { AsyncLocalStorage } from "node:async_hooks";
import type { Clusters, Injection } from "../cluster/clusters.js";
import type { Fleet } from "../cluster/fleet.js";
import { controllerFieldManager } from "../controller/children/marks.js";
import type { Definition } from "../controller/define/definition.js";
import type { Loop } from "../controller/loop/loop.js";
import type { Planner } from "../controller/loop/planner.js";
import type { CurrentRun, Wiring } from "../controller/loop/wiring.js";
import { UsageError } from "../core/errors.js";
import { Tenures } from "../core/tenure.js";
import type { Leadership } from "./leadership.js";
import type { ManagerOptions } from "./options.js";

const defaultResyncMs = 10 * 60 * 60_000;

/** Gives each controller and handler chain its identity, its share of the rate limit, and the manager's defaults. */
export class Wirings {
  readonly currentRun: CurrentRun = new AsyncLocalStorage();
  /** Present under `keelson plan`. */
  planner: Planner | undefined;
  readonly #options: ManagerOptions;
  readonly #clusters: Clusters;
  readonly #leadership: Leadership;
  readonly #fleet: Fleet | undefined;
  readonly #loops: () => readonly Loop[];

  /** `loops` gives those of the controllers, and not those of the handler chains. */
  constructor(
    options: ManagerOptions,
    clusters: Clusters,
    leadership: Leadership,
    loops: () => readonly Loop[],
    fleet: Fleet | undefined,
  ) {
    this.#fleet = fleet;
    this.#loops = loops;
    this.#options = options;
    this.#clusters = clusters;
    this.#leadership = leadership;
  }

  /** `release` closes what was made for this controller alone. */
  open(
    settings: Pick<
      Definition,
      "name" | "serviceAccount" | "qps" | "burst" | "singleton" | "runsIn" | "plannable"
    > & {
      readonly away?: readonly unknown[];
    },
    injected: Injection = {},
  ): { readonly wiring: Wiring; readonly release: () => Promise<void> } {
    const [options, leadership] = [this.#options, this.#leadership];
    const { name, singleton } = settings;
    const { planner } = this;
    // A plan is made as the person who asks for it, since the new build's accounts may not exist yet.
    const serviceAccount = planner ? undefined : settings.serviceAccount;
    const fleet = this.#fleet;
    if (!fleet && (settings.runsIn === "fleet" || settings.away?.length)) {
      throw new UsageError(
        `Controller "${name}" works in other clusters, but the manager has none. Give it the fleet option, such as { fleet: { secrets: { labels } } }.`,
      );
    }
    const identity = {
      serviceAccount,
      qps: settings.qps ?? (options.qps ? options.qps / 10 + 1 : undefined),
      burst: settings.burst ?? (options.burst ? Math.floor(options.burst / 10) + 1 : undefined),
      userAgent: name,
      fieldManager: controllerFieldManager(name),
    };
    const { cluster, env, release } = this.#clusters.connect(identity, injected);
    const isLeftOut = planner && !settings.plannable;
    if (isLeftOut) planner.leaveOut(name);
    const wiring: Wiring = {
      env,
      cluster,
      planner,
      tenures: isLeftOut ? new Tenures() : singleton ? leadership.singletons() : leadership.keys,
      gate: singleton ? undefined : leadership.gate,
      currentRun: this.currentRun,
      // Only the loop of the object's own cluster holds an object with its UID.
      controllersOwing: (object) =>
        this.#loops().flatMap((loop) => (loop.owesRun(object) ? [loop.name] : [])),
      namespaces: options.namespace,
      resyncMs: options.resyncMs ?? defaultResyncMs,
      workers: options.workers ?? 8,
      fleet: fleet && {
        fleet,
        // A member's credentials are those of its kubeconfig.
        identity: { ...identity, serviceAccount: undefined },
        homeNamespaces: options.namespace,
        isShardedByCluster: options.sharding?.by === "cluster" && !singleton,
      },
    };
    return { wiring, release };
  }
}
