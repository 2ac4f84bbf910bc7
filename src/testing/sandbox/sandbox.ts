import type { Client } from "../../client/client.js";
import { ignore } from "../../core/async.js";
import { UsageError } from "../../core/errors.js";
import { defineKind } from "../../core/kind.js";
import { type CallOptions, checkNumber, checkOptions } from "../../core/options.js";
import { defaultLogger } from "../../logging/default-logger.js";
import type { Manager } from "../../manager/manager.js";
import type { WebhookServer } from "../../webhook/server.js";
import { definitionOf, isCrd } from "../control-plane/crd-sources.js";
import { joinCluster } from "../control-plane/share-cluster.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import { readManifests } from "../manifests.js";
import type { Relay } from "../relay/relay.js";
import { declaredCrds, missingKinds } from "./declared-crds.js";
import type { Journal } from "./journal.js";
import { Operator } from "./operator.js";
import { checkSandboxOptions, checkSettleOptions, type SandboxOptions } from "./options.js";
import { type Manner, settle, type SettleOptions } from "./settle.js";
import { openSite, type Site } from "./site.js";
import { serveWebhooks } from "./webhooks.js";

/** Runs controllers in a new namespace of a real cluster, and resolves once they are at work. */
export function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  return Sandbox.start(options, 60_000);
}

/** One test's namespace, with the operator running in it. */
export class Sandbox implements AsyncDisposable {
  /** New, and this sandbox's alone. */
  readonly namespace: string;
  /** The control plane, which other sandboxes may share. */
  readonly cluster: Cluster;
  /** For the test's own calls. No fault touches it, and its default namespace is the sandbox's. */
  readonly client: Client;
  /** All the operator's requests go through it. */
  readonly relay: Relay;
  /** @internal */
  readonly journal: Journal;
  /** @internal Exploration steps in here, at each of the scenario's waits. */
  atWait: ((wait: () => Promise<void>, isPlain: boolean) => Promise<void>) | undefined;
  readonly #site: Site;
  readonly #timeoutMs: number;
  readonly #options: SandboxOptions;
  readonly #ended: Promise<void>[] = [];
  #operator: Operator | undefined;
  #webhooks: WebhookServer | undefined;
  #stopped: Promise<void> | undefined;

  /** @internal */
  static async start(given: SandboxOptions, timeoutMs: number): Promise<Sandbox> {
    checkSandboxOptions("startSandbox", given);
    const options = { ...given, logger: given.logger ?? defaultLogger("warn", true) };
    const { signal, crds = [] } = options;
    const cluster = options.cluster ?? (await joinCluster({ signal }));
    let sandbox: Sandbox | undefined;
    try {
      const site = await openSite(cluster, signal);
      sandbox = new Sandbox(options, cluster, site, timeoutMs);
      const operator = sandbox.#renewOperator();
      if (crds.length > 0) await cluster.install(crds, { signal });
      const declared = await declaredCrds(cluster.client, operator);
      if (declared.length > 0) await cluster.install(declared, { signal });
      sandbox.#webhooks = await serveWebhooks(options, site, cluster.client);
      operator.start();
      const missing = () => missingKinds(operator, site.journal);
      await sandbox.wait({ signal, excuses: () => true, isHeldUp: () => missing().length > 0 });
      if (missing().length > 0) {
        throw new UsageError(
          `startSandbox: the cluster does not serve ${missing().join(", ")}. Give the CRD's file in "crds".`,
        );
      }
      return sandbox;
    } catch (error) {
      if (sandbox) await sandbox.stop().catch(ignore);
      else if (!options.cluster) await cluster.stop();
      throw error;
    }
  }

  private constructor(options: SandboxOptions, cluster: Cluster, site: Site, timeoutMs: number) {
    this.namespace = site.namespace;
    this.cluster = cluster;
    this.client = site.client;
    this.relay = site.relay;
    this.journal = site.journal;
    this.#site = site;
    this.#options = options;
    this.#timeoutMs = timeoutMs;
  }

  /** `restart` replaces it. */
  get manager(): Manager {
    return this.#current().manager;
  }

  /** Applies the objects in a YAML or JSON file, or in a text of several lines. CRDs among them come first. */
  async load(source: string | URL, options: CallOptions = {}): Promise<void> {
    checkOptions("load", options, ["signal"]);
    const { signal } = options;
    const manifests = await readManifests("load", source);
    const crds = manifests.filter(isCrd).map(definitionOf);
    if (crds.length > 0) await this.cluster.install(crds, { signal });
    for (const manifest of manifests.filter((each) => !isCrd(each))) {
      const kind = defineKind({ apiVersion: manifest.apiVersion, kind: manifest.kind });
      const object = { ...manifest, metadata: { ...manifest.metadata, namespace: undefined } };
      if (object.metadata.name) await this.client.apply(kind, object, { force: true, signal });
      else await this.client.create(kind, object, { signal });
    }
  }

  /**
   * Resolves when the caches equal the server, no key is queued, running or failing, and garbage collection and the
   * workload controllers have done their part. Otherwise it rejects with what is busy. Timers do not count.
   */
  async settle(options: SettleOptions = {}): Promise<void> {
    checkSettleOptions("settle", options);
    await this.#step(() => this.wait(options), true);
  }

  /** Settles, and meanwhile marks each Pending Pod in the namespace as running and ready, so rollouts finish. */
  async runPods(options: SettleOptions = {}): Promise<void> {
    checkSettleOptions("runPods", options);
    await this.#step(() => this.wait({ ...options, runsPods: true }), false);
  }

  /** Brings every key's timer this much closer, and settles. Each fires at most once, and `Date` is unchanged. */
  async advance(ms: number, options: SettleOptions = {}): Promise<void> {
    checkNumber("advance", "ms", Number.isFinite(ms) ? ms : NaN);
    checkSettleOptions("advance", options);
    await this.#step(async () => {
      // A run that is still to come would set its timer too late to be moved.
      await this.wait({ ...options, excuses: () => false });
      for (const { queue } of this.manager.loops) queue.fastForward(ms);
      await this.wait(options);
    }, false);
  }

  /** Kills the operator without a drain, starts another, and settles. */
  async restart(options: SettleOptions = {}): Promise<void> {
    checkSettleOptions("restart", options);
    await this.#step(() => {
      this.crash()();
      return this.wait(options);
    }, false);
  }

  /** The operator's writes since the last call, like `"apply Deployment shop"`. Events and Leases are left out. */
  takeWrites(): string[] {
    return this.journal.lines.splice(0);
  }

  /** Stops the operator and its webhooks. The namespace stays until the cluster goes, as deleting it would cost seconds. */
  stop(): Promise<void> {
    return (this.#stopped ??= this.#stop());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** @internal */
  wait(manner: Manner): Promise<void> {
    const { client, journal, cluster } = this;
    const { hasControllerManager } = cluster;
    const { timeoutMs = this.#timeoutMs } = manner;
    return settle(
      { client, journal, hasControllerManager, operator: () => this.#current() },
      { ...manner, timeoutMs },
    );
  }

  /** @internal The result starts the next operator, once the runs of this one have ended. */
  crash(): () => void {
    const ended = this.#current().crash().catch(ignore);
    this.#ended.push(ended);
    const next = this.#renewOperator();
    return () => void ended.then(() => next.start());
  }

  #step(wait: () => Promise<void>, isPlain: boolean): Promise<void> {
    return this.atWait ? this.atWait(wait, isPlain) : wait();
  }

  #current(): Operator {
    if (!this.#operator || this.#stopped) throw new UsageError("This sandbox has stopped.");
    return this.#operator;
  }

  #renewOperator(): Operator {
    return (this.#operator = new Operator(this.#site, this.#options));
  }

  async #stop(): Promise<void> {
    this.relay.heal();
    try {
      await Promise.all([this.#operator?.stop(), ...this.#ended]);
    } finally {
      const joined = this.#options.cluster ? undefined : this.cluster;
      await Promise.resolve(this.#webhooks?.close())
        .finally(() => this.#site.close())
        .finally(() => joined?.stop());
    }
  }
}
