import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Client } from "../../client/client.js";
import { ignore } from "../../core/async.js";
import { UsageError } from "../../core/errors.js";
import { defineKind } from "../../core/kind.js";
import type { Logger } from "../../core/logger.js";
import { checkNumber, checkOptions } from "../../core/options.js";
import { Namespace } from "../../kinds/core.js";
import type { Manager } from "../../manager/manager.js";
import type { CrdSource } from "../control-plane/install-crds.js";
import { joinCluster } from "../control-plane/share-cluster.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import type { Relay } from "../relay/relay.js";
import { startRelay } from "../relay/start-relay.js";
import { declaredCrds } from "./declared-crds.js";
import { Journal } from "./journal.js";
import { type Manifest, readManifests } from "./manifests.js";
import { type Controllers, Operator, type SandboxManagerOptions } from "./operator.js";
import { isCrd, type Manner, settle, type SettleOptions } from "./settle.js";

export interface SandboxOptions {
  /** What `manager.add` takes, or a function that gives it anew at each start. Default: none. */
  readonly controllers?: Controllers | undefined;
  /** CRDs, or files of them, to install first. Those that controllers declare need no mention. Default: none. */
  readonly crds?: readonly (CrdSource | string | URL)[] | undefined;
  /** Default: the one that `shareCluster` started. */
  readonly cluster?: Cluster | undefined;
  /** For `new Manager`. Default: it watches only the sandbox's namespace. */
  readonly manager?: SandboxManagerOptions | undefined;
  /** Receives the operator's log. Default: none. */
  readonly logger?: Logger | undefined;
  /** Abandons the start. */
  readonly signal?: AbortSignal | undefined;
}

const sandboxOptionNames = ["controllers", "crds", "cluster", "manager", "logger", "signal"];

/** Runs controllers in a new namespace of a real cluster, and resolves once they are at work. */
export function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  return Sandbox.start(options, 60_000);
}

/** One test's namespace, with the operator running in it. */
export class Sandbox implements AsyncDisposable {
  readonly namespace: string;
  readonly cluster: Cluster;
  /** For the test's own calls. No fault touches it, and its default namespace is the sandbox's. */
  readonly client: Client;
  /** All the operator's requests go through it. */
  readonly relay: Relay;
  /** @internal */
  readonly journal: Journal;
  /** @internal Exploration steps in here, at each of the scenario's waits. */
  atWait: ((wait: () => Promise<void>, isPlain: boolean) => Promise<void>) | undefined;
  readonly #timeoutMs: number;
  readonly #options: SandboxOptions;
  readonly #ended: Promise<void>[] = [];
  #operator: Operator | undefined;
  #stopped: Promise<void> | undefined;

  /** @internal */
  static async start(options: SandboxOptions, timeoutMs: number): Promise<Sandbox> {
    checkSandboxOptions("startSandbox", options);
    const { signal, crds = [] } = options;
    const cluster = options.cluster ?? (await joinCluster({ signal }));
    let sandbox: Sandbox | undefined;
    try {
      const namespace = `test-${randomBytes(5).toString("hex")}`;
      await cluster.client.create(Namespace, { metadata: { name: namespace } }, { signal });
      const kubeconfigPath = join(dirname(cluster.kubeconfigPath), `kubeconfig-${namespace}`);
      const relay = await startRelay({ ...cluster.config, namespace }, { kubeconfigPath });
      sandbox = new Sandbox(options, cluster, relay, timeoutMs);
      const operator = sandbox.#renewOperator();
      if (crds.length > 0) await cluster.install(await readCrds(crds), { signal });
      const declared = await declaredCrds(cluster.client, operator);
      if (declared.length > 0) await cluster.install(declared, { signal });
      operator.start();
      await sandbox.wait({ signal, excuses: () => true });
      return sandbox;
    } catch (error) {
      if (sandbox) await sandbox.stop().catch(ignore);
      else if (!options.cluster) await cluster.stop();
      throw error;
    }
  }

  private constructor(options: SandboxOptions, cluster: Cluster, relay: Relay, timeoutMs: number) {
    const { namespace } = relay.config;
    this.namespace = namespace;
    this.cluster = cluster;
    this.relay = relay;
    this.client = new Client({ config: { ...cluster.config, namespace }, fieldManager: "keelson-testing" });
    this.journal = new Journal(namespace);
    this.client.observeWrites(this.journal.observer("test"));
    this.#options = options;
    this.#timeoutMs = timeoutMs;
  }

  /** `restart` replaces it. */
  get manager(): Manager {
    return this.#current().manager;
  }

  /** Applies the objects in a YAML or JSON file, or in a text of several lines. CRDs among them come first. */
  async load(source: string | URL, options: { signal?: AbortSignal | undefined } = {}): Promise<void> {
    checkOptions("load", options, ["signal"]);
    const { signal } = options;
    const manifests = await readManifests(source);
    const crds = crdsAmong(manifests);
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

  /** Stops the operator. The namespace stays until the cluster goes, as deleting it would cost seconds. */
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
    const next = this.#renewOperator();
    this.#ended.push(ended);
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
    const { controllers = [], manager = {}, logger } = this.#options;
    const onWrite = this.journal.observer("operator");
    return (this.#operator = new Operator({
      config: this.relay.config,
      controllers,
      manager,
      logger,
      onWrite,
    }));
  }

  async #stop(): Promise<void> {
    this.relay.heal();
    try {
      await Promise.all([this.#operator?.stop(), ...this.#ended]);
    } finally {
      const joined = this.#options.cluster ? undefined : this.cluster;
      await Promise.all([
        this.client.close(),
        joined?.stop(),
        rm(this.relay.kubeconfigPath, { force: true }),
      ]);
      await this.relay.stop();
    }
  }
}

export function checkSandboxOptions(
  where: string,
  options: SandboxOptions,
  more: readonly string[] = [],
): void {
  checkOptions(where, options, [...sandboxOptionNames, ...more]);
  const { controllers = [], crds = [], manager = {} } = options;
  if (!Array.isArray(controllers) && typeof controllers !== "function") {
    throw new UsageError(`${where}: controllers must be an array, or a function that gives one.`);
  }
  if (!Array.isArray(crds)) throw new UsageError(`${where}: crds must be an array.`);
  const taken = ["config", "client", "cache", "logger"].find((name) => name in manager);
  if (taken) throw new UsageError(`${where}: the sandbox sets manager.${taken} itself. Remove it.`);
}

function crdsAmong(manifests: readonly Manifest[]): CrdSource[] {
  return manifests.filter(isCrd).map((crd) => ({ ...crd, spec: crd.spec ?? {} }));
}

async function readCrds(sources: NonNullable<SandboxOptions["crds"]>): Promise<CrdSource[]> {
  const read = async (source: (typeof sources)[number]) => {
    if (typeof source !== "string" && !(source instanceof URL)) return [source];
    const crds = crdsAmong(await readManifests(source));
    if (crds.length === 0)
      throw new UsageError("crds: a file holds no CRD. Apply other objects with load().");
    return crds;
  };
  return (await Promise.all(sources.map(read))).flat();
}

function checkSettleOptions(where: string, options: SettleOptions): void {
  checkOptions(where, options, ["timeoutMs", "signal"]);
  checkNumber(where, "timeoutMs", options.timeoutMs);
}
