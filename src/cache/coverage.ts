import type { Client } from "../client/client.js";
import { pause } from "../core/clock.js";
import type { Env } from "../core/env.js";
import { KindNotServedError, toError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import { defineKind, describeKind, type Kind, type Scope } from "../core/kind.js";
import type { Informer, InformerOptions, Namespaces } from "./informer.js";
import type { NamespaceGate } from "./namespaces.js";
import { WatchHealth } from "./watch/watch-health.js";

// The kind is defined here, so that the cache loads nothing from kinds/.
const namespaceKind = defineKind({
  apiVersion: "v1",
  kind: "Namespace",
  plural: "namespaces",
  scope: "Cluster",
});

/** The namespaces that need a watch each. `undefined` is the one watch across the cluster. */
type Watched = readonly (string | undefined)[];

interface CoverageOptions {
  readonly kind: Kind;
  readonly namespaces: Namespaces | undefined;
  readonly gate: NamespaceGate | undefined;
  /** The kind's scope, if the caller knows it. */
  readonly scope: Scope | undefined;
  /** Whether the scope must be known even where one watch across the cluster would do. */
  readonly needsScope: boolean;
  readonly client: Client;
  readonly env: Env;
  readonly open: (kind: Kind, options: InformerOptions) => Informer;
  /** Takes the namespaces to watch as soon as they are known, which may be synchronously, and after each change. */
  readonly report: (watched: Watched) => void;
}

/** Works out where a handle must watch, and follows that as namespaces are labelled and unlabelled. */
export class Coverage {
  /** The kind's scope. It is unknown only while a kind that does not state it has not been discovered. */
  scope: Scope | undefined;
  /** The health of the search for the scope, while that search lasts. */
  health: WatchHealth | undefined;
  /** The chosen namespaces that the gate does not admit. The set is replaced, never changed. */
  withheld: ReadonlySet<string> = new Set();
  readonly #options: CoverageOptions;
  #namespaces: Informer | undefined;
  #leaveGate: (() => void) | undefined;

  constructor(options: CoverageOptions) {
    this.#options = options;
    this.scope = options.kind.scope ?? options.scope;
  }

  /** Makes the first report and arranges the later ones. It rejects only if the handle is closed meanwhile. */
  async follow(started: Promise<void>, signal: AbortSignal): Promise<void> {
    const { namespaces, gate, needsScope, open, report } = this.#options;
    const isRestricted = namespaces !== undefined || gate !== undefined;
    if (isRestricted || needsScope) this.scope ??= await started.then(() => this.#discoverScope(signal));
    signal.throwIfAborted();
    if (!isRestricted || this.scope === "Cluster") {
      report([undefined]);
      return;
    }

    let candidates: () => readonly string[];
    const update = () => {
      const names = candidates();
      this.withheld = new Set(gate && names.filter((name) => !gate.admits(name)));
      report(names.filter((name) => !this.withheld.has(name)));
    };
    if (namespaces === undefined || isRecord(namespaces)) {
      const informer = (this.#namespaces = open(namespaceKind, {
        labels: namespaces?.labels,
        metadataOnly: true,
      }));
      await informer.synced;
      signal.throwIfAborted();
      candidates = () => informer.list().map(({ metadata }) => metadata.name);
      informer.subscribe(({ type, reason }) => {
        if (type !== "update" && !reason) update();
      });
    } else {
      candidates = () => [namespaces].flat();
    }
    this.#leaveGate = gate?.onChange(update);
    update();
  }

  async close(): Promise<void> {
    this.#leaveGate?.();
    await this.#namespaces?.close();
  }

  async #discoverScope(signal: AbortSignal): Promise<Scope> {
    const { client, env, kind } = this.#options;
    const health = (this.health = new WatchHealth(describeKind(kind), env.clock, env.logger));
    for (let fresh = false; ; fresh = true) {
      try {
        const { scope } = await client.discovery.resolve(kind, { fresh, signal });
        this.health = undefined;
        return scope;
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof KindNotServedError) health.missing(error, { wasServed: false });
        else health.failed(toError(error));
        await pause(env.clock, 1000 * (1 + env.clock.random()), signal);
      }
    }
  }
}
