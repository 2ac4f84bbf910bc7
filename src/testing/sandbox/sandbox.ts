import type { Client } from "../../client/client.js";
import { ignore } from "../../core/async.js";
import { UsageError } from "../../core/errors.js";
import { type CallOptions, checkNumber } from "../../core/options.js";
import { defaultLogger } from "../../logging/default-logger.js";
import type { Manager } from "../../manager/manager.js";
import type { WebhookServer } from "../../webhook/server.js";
import { runsController } from "../control-plane/flags.js";
import { joinCluster } from "../control-plane/share-cluster.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import { Kubelet } from "../kubelet/kubelet.js";
import type { Relay } from "../relay/relay.js";
import { type Busy, isImminent } from "./busy.js";
import { Calendar } from "./calendar.js";
import { provisionClaims } from "./claims.js";
import { installCrdsFor, missingKinds } from "./declared-crds.js";
import { checkFinishJobsOptions, type FinishJobsOptions, jobFinisher } from "./jobs.js";
import type { Journal } from "./journal.js";
import { loadManifests } from "./load.js";
import { Members, type SandboxMember } from "./members.js";
import { Operator } from "./operator.js";
import { checkSandboxOptions, checkSettleOptions, type SandboxOptions } from "./options.js";
import { type PodSite, runPendingPods } from "./pods.js";
import { needsOf, OperatorAccount } from "./rbac.js";
import { type Manner, settle, type SettleOptions } from "./settle.js";
import { type ClusterSite, openSite, type Site } from "./site.js";
import { serveWebhooks } from "./webhooks.js";

/**
 * Runs controllers in a new namespace of a real cluster, and resolves once they are at work. It installs the resources
 * that the controllers declare, and does so again when a schema has changed, unless a test has installed its own form
 * of that CRD.
 */
export function startSandbox<Member extends string = string>(
  options: SandboxOptions<Member> = {},
): Promise<Sandbox<Member>> {
  return Sandbox.start(options, 60_000);
}

/** One test's namespace, with the operator running in it. */
export class Sandbox<Member extends string = string> implements AsyncDisposable {
  /** The test's namespace, which is new and this sandbox's alone. */
  readonly namespace: string;
  /** The control plane, which other sandboxes may share. */
  readonly cluster: Cluster;
  /**
   * An administrator's client, for the test's own calls. No fault touches it, and its default namespace is the
   * sandbox's. Its `list` covers all namespaces unless it is given one.
   */
  readonly client: Client;
  /** The relay through which all the operator's requests go. */
  readonly relay: Relay;
  /** The clusters of the operator's fleet, by name. */
  readonly members = {} as Readonly<Record<Member, SandboxMember>>;
  /** @internal */
  readonly journal: Journal;
  /** @internal Exploration steps in here, at each of the scenario's waits. */
  atWait: ((wait: () => Promise<void>, isPlain: boolean) => Promise<void>) | undefined;
  readonly #site: ClusterSite;
  readonly #fleet: Members | undefined;
  readonly #timeoutMs: number;
  readonly #options: SandboxOptions;
  readonly #calendar: Calendar;
  readonly #account: OperatorAccount | undefined;
  readonly #ended: Promise<void>[] = [];
  #operator: Operator | undefined;
  #webhooks: WebhookServer | undefined;
  #kubelet: Kubelet | undefined;
  #stopped: Promise<void> | undefined;

  /** @internal */
  static async start(given: SandboxOptions, timeoutMs: number): Promise<Sandbox> {
    checkSandboxOptions("startSandbox", given);
    const options = { ...given, logger: given.logger ?? defaultLogger("warn", true) };
    const { signal } = options;
    const cluster = options.cluster ?? (await joinCluster({ signal }));
    let sandbox: Sandbox | undefined;
    try {
      const site = await openSite(cluster, signal);
      sandbox = new Sandbox(options, cluster, site, timeoutMs);
      await sandbox.#openMembers();
      const operator = sandbox.#renewOperator();
      await installCrdsFor(operator, cluster, options);
      sandbox.#webhooks = await serveWebhooks(options, site, cluster.client);
      if (options.rbac) {
        const needs = await needsOf(options, site.namespace, sandbox.#fleet?.feed());
        for (const account of sandbox.#accounts) await account.grant(needs, signal);
      }
      if (options.kubelet) {
        sandbox.#kubelet = new Kubelet(cluster.client, site.namespace);
        await sandbox.#kubelet.start(options.kubelet);
      }
      operator.start();
      const missing = () => missingKinds(operator, site.journal);
      await sandbox.#wait({ signal, excuses: () => true, isHeldUp: () => missing().length > 0 });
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
    this.#site = { ...site, cluster };
    this.#fleet = options.members && new Members();
    this.#options = options;
    this.#timeoutMs = timeoutMs;
    this.#calendar = new Calendar(options.manager?.clock);
    this.#account = options.rbac ? new OperatorAccount(cluster.client, site.namespace) : undefined;
  }

  /** The running manager, which `restart` replaces. */
  get manager(): Manager {
    return this.#current().manager;
  }

  /** @internal The home cluster's, and then each member's. */
  get sites(): readonly ClusterSite[] {
    return [this.#site, ...(this.#fleet?.sites ?? [])];
  }

  /**
   * Applies the objects in a YAML or JSON file, or in a text of several lines. CRDs among them come first. Every
   * namespaced object goes into the sandbox's namespace.
   */
  load(source: string | URL, options: CallOptions = {}): Promise<void> {
    return loadManifests(this.#site, source, options);
  }

  /**
   * Waits until nothing is left to do. Every cache then equals the server, no key is queued, running, failing or
   * waiting out a `delayMs`, and the operator's Events are written. Timers from `requeueAfter`, tasks and sources do
   * not count.
   *
   * It also waits for Kubernetes. The garbage collector has dealt with the kinds that were written in the namespace.
   * Deployments, ReplicaSets, StatefulSets and Jobs have gone as far as their Pods allow. New CRDs are established.
   * Deleted CRDs, unused claims and Pods on the sandbox's Node have gone. So has a Namespace that the operator deleted,
   * which takes five seconds, unless a finalizer holds its contents.
   *
   * It rejects with the reasons when it finds a loop, at `timeoutMs`, or when a key that has failed 9 times in a row
   * fails a last try. That try skips the backoff, and comes once nothing else is running.
   *
   * In a fleet it waits for the same in each member cluster, and until the operator knows which clusters it has and
   * can reach. It does not wait for work in a cluster that is unreachable or lacks a controller's kind, nor for the
   * next poll for an `optional` kind. Nor does it wait for a key whose run ended because a cluster is unreachable, or
   * has left under `whenLeft: "wait"`, unless your code threw an error of its own in that run.
   */
  async settle(options: SettleOptions = {}): Promise<void> {
    checkSettleOptions("settle", options);
    await this.#step(() => this.#wait(options), true);
  }

  /**
   * Settles, and meanwhile marks each Pending Pod in the namespace as running and ready, so rollouts finish. Later
   * Pods stay Pending. It covers every member cluster too.
   */
  runPods(options: SettleOptions = {}): Promise<void> {
    return this.#runPods(this.sites, options);
  }

  /**
   * Settles, ends the Pods of the Jobs that are then running in the home cluster until those Jobs finish, and settles
   * again. A Job that the operator makes in response stays running until the next call.
   *
   * Each round of Pods takes about a second, and a Job with the default `backoffLimit` needs seven rounds to fail. The
   * Pods are dated an hour back, which spares the test the backoff between retries. After any other failure, such as a
   * deleted Pod, the backoff is 10 s or more, and `settle` does not wait for it.
   *
   * It rejects with the reason if a Job cannot make Pods, and passes over a Job that another controller manages.
   * Neither holds up `settle`. Once an obstacle has gone, only this method waits for the Job controller's next
   * attempt.
   */
  async finishJobs(options: FinishJobsOptions = {}): Promise<void> {
    checkFinishJobsOptions(options);
    const { hasControllerManager, kubernetesControllers } = this.cluster;
    if (!hasControllerManager || !runsController(kubernetesControllers, "job")) {
      throw new UsageError(
        "finishJobs needs a cluster whose kube-controller-manager runs the job controller.",
      );
    }
    await this.#step(async () => {
      // A key may fail for as long as its Job is unfinished.
      await this.#wait({ ...options, excuses: () => false, awaits: ({ outlook }) => outlook !== "failing" });
      await this.#wait({ ...options, act: await jobFinisher(this.#podSite(this.#site), options) });
    }, false);
  }

  /**
   * Settles, and meanwhile binds each claim in the namespace, or grows it to the size that it now asks for. It covers
   * every member cluster too. `status.capacity` keeps the old size until the next call, so a test can look at a resize
   * that is under way.
   *
   * A claim that names no StorageClass gets `keelson-sandbox`. A class that does not exist is made, allows expansion,
   * and stays in the cluster. To test a refused resize, create the class yourself first. No PersistentVolume is made.
   */
  async bindClaims(options: SettleOptions = {}): Promise<void> {
    checkSettleOptions("bindClaims", options);
    const act = () =>
      inEach(this.sites, ({ client, cluster }) => provisionClaims(client, cluster.client, this.namespace));
    await this.#step(() => this.#wait({ ...options, act }), false);
  }

  /**
   * Brings every key's timer this much closer, and settles. Each fires at most once. `Date` is unchanged, but the
   * operator's date moves too if `setDate` has set it. A timer with `jitter` can be later than the delay that was
   * asked for, so advance by the longest that it can be.
   */
  async advance(ms: number, options: SettleOptions = {}): Promise<void> {
    checkNumber("advance", "ms", Number.isFinite(ms) ? ms : NaN);
    checkSettleOptions("advance", options);
    const awaits = this.#calendar.isSet ? isImminent : undefined;
    await this.#jump(() => this.#calendar.advance(ms), { ...options, awaits });
  }

  /**
   * Sets the date that `ctx.now()` gives, brings timers closer by a jump forward, and settles. The date then stands
   * still until this or `advance` moves it. `Date` and the server's clock are unchanged. The times that the operator
   * writes in conditions and Events follow this date, also after a restart, but the timing of Leases does not. A move
   * back leaves timers alone.
   */
  async setDate(date: Date, options: SettleOptions = {}): Promise<void> {
    const time = date instanceof Date ? date.getTime() : NaN;
    if (Number.isNaN(time))
      throw new UsageError('setDate: give a valid Date, like new Date("2030-01-01T00:00Z").');
    checkSettleOptions("setDate", options);
    await this.#jump(() => this.#calendar.set(time), { ...options, awaits: isImminent });
  }

  /**
   * Kills the operator without a drain, starts another, and settles. Webhooks stay up, and member clusters keep their
   * faults.
   */
  async restart(options: SettleOptions = {}): Promise<void> {
    checkSettleOptions("restart", options);
    await this.#step(() => {
      this.crash()();
      return this.#wait(options);
    }, false);
  }

  /**
   * Gives the operator's writes since the last call, like `"apply Deployment shop"`. Events and Leases are left out. A
   * write that the server refused ends in ` (refused)`, and one in a member cluster has ` in east` after the object's
   * name.
   */
  takeWrites(): string[] {
    return this.journal.lines.splice(0);
  }

  /** Stops the operator and its webhooks. The namespace stays until the cluster goes, as deleting it would cost seconds. */
  stop(): Promise<void> {
    return (this.#stopped ??= this.#stop());
  }

  /** Calls `stop`, at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** @internal */
  wait(manner: Manner): Promise<void> {
    const { client, journal, cluster } = this;
    const { hasControllerManager, kubernetesControllers } = cluster;
    const { timeoutMs = this.#timeoutMs } = manner;
    return settle(
      {
        client,
        journal,
        hasControllerManager,
        kubernetesControllers,
        kubelet: this.#kubelet,
        operator: () => this.#current(),
      },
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

  /** Exploration's own waits leave these failures for the scenario's, as it skips a case that throws during a fault. */
  #wait(manner: Manner): Promise<void> {
    const check = () => {
      this.#kubelet?.throwIfFailed();
      for (const account of this.#accounts) account.throwIfDenied();
    };
    return this.wait({ ...manner, check });
  }

  #step(wait: () => Promise<void>, isPlain: boolean): Promise<void> {
    return this.atWait ? this.atWait(wait, isPlain) : wait();
  }

  /** `move` gives the milliseconds that have passed. */
  #jump(move: () => number, { awaits, ...options }: Manner): Promise<void> {
    return this.#step(async () => {
      // A run that is still to come would set its timer too late to be moved.
      await this.#wait({ ...options, excuses: () => false, awaits });
      const ms = move();
      for (const { queue } of this.manager.loops) queue.fastForward(ms);
      await this.#wait(options);
    }, false);
  }

  async #openMembers(): Promise<void> {
    const fleet = this.#fleet;
    if (!fleet) return;
    await fleet.open(this.#site, this.#options);
    for (const site of fleet.sites) {
      const member = fleet.handleOf(site, (options = {}) => this.#runPods([site], options));
      Object.assign(this.members, { [site.name]: member });
    }
  }

  async #runPods(sites: readonly ClusterSite[], options: SettleOptions): Promise<void> {
    checkSettleOptions("runPods", options);
    const act = () => inEach(sites, (site) => runPendingPods(this.#podSite(site)));
    await this.#step(() => this.#wait({ ...options, act }), false);
  }

  #podSite(site: ClusterSite): PodSite {
    return { ...site, kubelet: site === this.#site ? this.#kubelet : undefined };
  }

  get #accounts(): OperatorAccount[] {
    return [{ account: this.#account }, ...(this.#fleet?.sites ?? [])].flatMap(
      ({ account }) => account ?? [],
    );
  }

  #current(): Operator {
    if (!this.#operator || this.#stopped) throw new UsageError("This sandbox has stopped.");
    return this.#operator;
  }

  #renewOperator(): Operator {
    const manager = { ...this.#options.manager, clock: this.#calendar.clock };
    return (this.#operator = new Operator(this.#site, {
      ...this.#options,
      manager,
      identity: this.#account,
      fleet: this.#fleet,
    }));
  }

  async #stop(): Promise<void> {
    for (const { relay } of this.sites) relay.heal();
    try {
      await Promise.all([this.#operator?.stop(), ...this.#ended]);
    } finally {
      const joined = this.#options.cluster ? undefined : this.cluster;
      await Promise.resolve(this.#webhooks?.close())
        .finally(() => this.#kubelet?.stop())
        .finally(() => allOf(this.#accounts.map((account) => account.revoke())))
        .finally(() => allOf(this.sites.map((site) => site.close())))
        .finally(() => joined?.stop());
    }
  }
}

async function inEach(
  sites: readonly ClusterSite[],
  act: (site: ClusterSite) => Promise<Busy[]>,
): Promise<Busy[]> {
  return (await Promise.all(sites.map(act))).flat();
}

/** Rejects only once all have ended. */
async function allOf(work: readonly Promise<void>[]): Promise<void> {
  await Promise.allSettled(work);
  await Promise.all(work);
}
