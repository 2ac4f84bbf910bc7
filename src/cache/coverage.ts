import type { Client } from "../client/client.js";
import { pause } from "../core/clock.js";
import { KindNotServedError, toError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import { defineKind, describeKind, type Kind, type Scope } from "../core/kind.js";
import type { Informer, InformerOptions, Namespaces } from "./informer.js";
import type { NamespaceGate } from "./namespaces.js";
import { WatchHealth } from "./watch/watch-health.js";

// Not imported from kinds/, so that the cache loads none of it.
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
  readonly client: Client;
  readonly open: (kind: Kind, options: InformerOptions) => Informer;
  /** Called once the answer is known, synchronously if it is known already, and after each change. */
  readonly report: (watched: Watched) => void;
}

/** Works out where a handle must watch, and follows that as namespaces are labelled and unlabelled. */
export class Coverage {
  /** Unknown only while a kind that does not state it has not been discovered. */
  scope: Scope | undefined;
  /** Of the search for that scope, while it lasts. */
  health: WatchHealth | undefined;
  readonly #options: CoverageOptions;
  #namespaces: Informer | undefined;
  #leaveGate: (() => void) | undefined;

  constructor(options: CoverageOptions) {
    this.#options = options;
    this.scope = options.kind.scope;
  }

  /** Rejects only if it is closed meanwhile. */
  async follow(started: Promise<void>, signal: AbortSignal): Promise<void> {
    const { namespaces, gate, open, report } = this.#options;
    const isRestricted = namespaces !== undefined || gate !== undefined;
    if (isRestricted) this.scope ??= await started.then(() => this.#discoverScope(signal));
    signal.throwIfAborted();
    if (!isRestricted || this.scope === "Cluster") {
      report([undefined]);
      return;
    }

    let candidates: () => readonly string[];
    const update = () => report(candidates().filter((name) => gate?.admits(name) ?? true));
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
    const { client, kind } = this.#options;
    const health = (this.health = new WatchHealth(describeKind(kind), client.clock, client.logger));
    for (let fresh = false; ; fresh = true) {
      try {
        const { scope } = await client.discovery.resolve(kind, { fresh, signal });
        this.health = undefined;
        return scope;
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof KindNotServedError) health.missing(error, { wasServed: false });
        else health.failed(toError(error));
        await pause(client.clock, 1000 * (1 + client.clock.random()), signal);
      }
    }
  }
}
