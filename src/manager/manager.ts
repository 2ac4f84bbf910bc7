import { Cache } from "../cache/cache.js";
import { Client } from "../client/client.js";
import { Fleet } from "../cluster/fleet.js";
import { Clusters } from "../cluster/clusters.js";
import { Controller } from "../controller/define/definition.js";
import type { Loop } from "../controller/loop/loop.js";
import type { Planner } from "../controller/loop/planner.js";
import { abortable, deferred, ignore, LinkedAbort, onAbort, settlesWithin } from "../core/async.js";
import type { Env } from "../core/env.js";
import { LeaseLostError, toError, UsageError } from "../core/errors.js";
import { type CallOptions, checkOptions } from "../core/options.js";
import { Telemetry, type Urls } from "../telemetry/telemetry.js";
import { defaultDrainMs, drain, lastWaitMs } from "./drain.js";
import { checkEnabled, isEnabled } from "./enabled.js";
import { Engine } from "./engine.js";
import { Handlers } from "./handlers.js";
import { assertManagersAllowed } from "./import-guard.js";
import { Leadership } from "./leadership.js";
import { checkManagerOptions, type ManagerOptions } from "./options.js";
import { checkServer, isServer, type Server, Servers } from "./servers.js";
import { untilTerminated } from "./signals.js";
import { checkTask, type Task, Tasks } from "./tasks.js";
import { Wirings } from "./wirings.js";

const slowNamespaceSeconds = 10;

/**
 * A manager runs controllers, handlers, tasks and servers, and starts and stops them in a safe order. It runs once. It
 * never exits the process, and after its stop nothing of it keeps the process alive. Without Leases, each controller
 * begins as soon as its own informers have synced.
 */
export class Manager implements AsyncDisposable {
  /** The manager's uncached client. Controllers' reads see its writes. */
  readonly client: Client;
  /**
   * The manager's cache. Informers that are taken from it are held until the manager starts. The start and the tasks
   * then wait for every namespace of such an informer. One that is taken after `cache.started` has resolved starts by
   * itself. A list of all namespaces leaves out one that was chosen by label later and has not been listed yet.
   */
  readonly cache: Cache;
  /** Starts and stops controllers while the manager runs. */
  readonly engine: Engine;
  /** Adds and removes handlers while the manager runs. */
  readonly handlers: Handlers;
  /** @internal */
  readonly leadership: Leadership;
  /** @internal */
  readonly env: Env;
  /** @internal */
  readonly fleet: Fleet | undefined;

  readonly #options: ManagerOptions;
  readonly #wirings: Wirings;
  readonly #replicaTasks: Tasks;
  readonly #leaderTasks: Tasks;
  readonly #servers: Servers;
  readonly #telemetry: Telemetry;
  readonly #added = { controllers: [] as Controller[], tasks: [] as Task[], servers: [] as Server[] };
  readonly #stopping = new LinkedAbort();
  readonly #stopped = deferred();
  /** Unlike `#stopped`, it rejects only if the stop itself went wrong. */
  readonly #shutdown = deferred();
  #starting: Promise<void> | undefined;
  #leading: Promise<void> | undefined;
  #failure: Error | undefined;
  #isStarted = false;

  /** Makes a manager. Nothing runs until `start` or `run`. */
  constructor(options: ManagerOptions = {}) {
    assertManagersAllowed();
    checkManagerOptions(options);
    const { config, qps, burst, logger, clock } = options;
    const client =
      options.client ?? options.cache?.client ?? new Client({ config, qps, burst, logger, clock });
    this.#options = options;
    this.client = client;
    this.env = client.env;
    this.cache = options.cache ?? new Cache(client, { autoStart: false });
    this.leadership = new Leadership(client, this.env, options);
    this.#telemetry = new Telemetry(options, {
      env: this.env,
      cache: this.cache,
      otherCaches: () => clusters.otherCaches,
      loops: () => this.loops,
      fleet: () => this.fleet,
      shards: () => this.leadership.shards,
      hasServers: () => this.#added.servers.length > 0,
      certificates: async (files) =>
        (await import("../webhook/certificates/standalone.js")).standalone(files, this.env),
      phase: () => (this.#stopping.signal.aborted ? "stopping" : this.#isStarted ? "started" : "starting"),
    });
    const clusters: Clusters = new Clusters({ client, cache: this.cache }, this.#telemetry.adopt);
    const { eventsThrough, flushEvents } = this.#telemetry;
    this.fleet =
      options.fleet &&
      new Fleet(options.fleet, { client, cache: this.cache }, { env: this.env, eventsThrough, flushEvents });
    this.#wirings = new Wirings(options, clusters, this.leadership, () => this.engine.loops, this.fleet);
    const forTasks = {
      client,
      logger: this.env.logger,
      currentRun: this.#wirings.currentRun,
      onFailure: this.#fail,
    };
    this.#replicaTasks = new Tasks(forTasks);
    this.#leaderTasks = new Tasks({ ...forTasks, leadership: this.leadership });
    this.#servers = new Servers(client, this.env.logger);
    this.engine = new Engine(this.#wirings, this.env.logger);
    this.handlers = new Handlers(this.#wirings, options.handlerWorkers, this.env.clock);
  }

  /**
   * Resolves when the manager has stopped, and rejects if it stopped because something failed. Await it if you use
   * `start`.
   */
  get stopped(): Promise<void> {
    return this.#stopped.promise;
  }

  /** Where metrics, health and the inspector are served, once the start has begun. */
  get urls(): Urls {
    return this.#telemetry.urls;
  }

  /** @internal */
  get loops(): Loop[] {
    return [...this.engine.loops, ...this.handlers.loops];
  }

  /** @internal */
  get isSendingEvents(): boolean {
    return this.#telemetry.isSendingEvents;
  }

  /** @internal Makes the controllers that start from now on rehearse their work. */
  planWith(planner: Planner): void {
    this.#wirings.planner = planner;
  }

  /** Adds controllers, tasks and servers, before the start. Use `engine` for controllers that come later. */
  add(...additions: readonly (Controller | Task | Server)[]): this {
    if (this.#starting)
      throw new UsageError("manager.add comes before the start. After it, use manager.engine.start.");
    const { controllers, tasks, servers } = this.#added;
    for (const addition of additions) {
      if (addition instanceof Controller) {
        if (controllers.some(({ name }) => name === addition.name)) {
          throw new UsageError(
            `The manager has a controller named "${addition.name}" already. Choose another name.`,
          );
        }
        controllers.push(addition);
      } else if (isServer(addition)) {
        checkServer(addition);
        servers.push(addition);
      } else {
        checkTask(addition);
        tasks.push(addition);
      }
    }
    return this;
  }

  /**
   * Resolves once caches have synced, and does not wait for leadership. While one controller waits for a CRD or a
   * permission, the others work. A namespace that a controller cannot list is not waited for, unless none can be.
   * If the start fails or the signal aborts, the manager is stopped.
   */
  async start(options: CallOptions = {}): Promise<void> {
    checkOptions("manager.start", options, ["signal"]);
    try {
      await abortable((this.#starting ??= abortable(this.#start(), this.#stopping.signal)), options.signal);
    } catch (error) {
      if (!options.signal?.aborted && !this.#stopping.signal.aborted) this.#failure ??= toError(error);
      await this.#stop().catch(ignore);
      throw this.#failure ?? error;
    }
  }

  /**
   * Lets runs finish for up to `drainMs`, aborts the rest, and releases the Leases. It rejects if any stay stuck.
   * Called from a run or a task, it does not wait, as that would be waiting for itself.
   */
  async stop(options: CallOptions = {}): Promise<void> {
    checkOptions("manager.stop", options, ["signal"]);
    const isCalledFromRun = this.#wirings.currentRun.getStore()?.signal !== undefined;
    const stopping = this.#stop();
    if (!isCalledFromRun) await abortable(stopping, options.signal);
  }

  /** Starts, waits for SIGTERM, SIGINT or the signal, and stops. It rejects on a failure, such as a lost Lease. */
  async run(options: CallOptions = {}): Promise<void> {
    checkOptions("manager.run", options, ["signal"]);
    const termination = untilTerminated(options.signal);
    const unlisten = onAbort(termination.signal, () => void this.#stop());
    try {
      await this.start().catch(ignore);
      await this.stopped;
    } finally {
      unlisten();
      termination.abort();
    }
  }

  /** Calls `stop`, at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  async #start(): Promise<void> {
    const { signal } = this.#stopping;
    const { controllers, tasks, servers } = this.#added;
    const { enabled } = this.#options;
    const step = async (work: Promise<unknown>) => {
      await work;
      signal.throwIfAborted();
    };
    signal.throwIfAborted();
    checkEnabled(
      controllers.map(({ name }) => name),
      enabled,
    );
    await step(this.client.config());
    await step(this.#telemetry.start());
    for (const server of servers) await step(this.#servers.listen(server, signal));

    const wanted = controllers.filter((controller) => isEnabled(controller, enabled));
    await step(Promise.all(wanted.map((controller) => this.engine.startEssential(controller, this.#fail))));
    this.cache.start();

    // A loop works around a namespace that fails, whereas a task may read the whole of an informer that the user opened.
    const ofLoops = new Set(this.loops.flatMap(({ informers }) => informers));
    const synced = Promise.all(
      this.cache.handles.map((handle) =>
        (ofLoops.has(handle) ? handle.settled : handle.synced).catch(ignore),
      ),
    );
    // The start waits for no cluster of the fleet, nor for their list.
    this.fleet?.start();
    const tasksStarted = synced.then(() => {
      if (signal.aborted) return;
      for (const task of tasks) if (task.leaderOnly === false) this.#replicaTasks.start(task);
      for (const task of tasks) if (task.leaderOnly !== false) this.#leaderTasks.start(task);
    });
    await step(this.#untilSyncedOrStuck(tasksStarted));
    this.#leading = this.leadership.run().catch(this.#fail);
    await step(Promise.all([tasksStarted, this.leadership.joined]));
    this.#isStarted = true;
  }

  /**
   * A replica takes no Lease while it is still listing, but one missing CRD must not idle every controller. A slow
   * namespace holds up the Lease for at most `slowNamespaceSeconds`, and the work for 3 s more. After that only its own
   * objects wait.
   */
  async #untilSyncedOrStuck(synced: Promise<unknown>): Promise<void> {
    if (!this.#options.leaderElection && !this.#options.sharding) return;
    const isListing = () => this.cache.watchStates.some(({ isSynced, health }) => !isSynced && !health.error);
    // One namespace whose list is slow must not keep the others from their leader either.
    const isEachAvailable = () =>
      this.cache.handles.every(
        ({ isAvailable, members }) => isAvailable || members.every(({ health }) => health.error),
      );
    for (
      let seconds = 1;
      !(await settlesWithin(this.env.clock, 1000, synced, this.#stopping.signal));
      seconds++
    ) {
      if (!isListing() || (seconds >= slowNamespaceSeconds && isEachAvailable())) return;
    }
  }

  readonly #fail = (error: unknown): void => {
    const err = toError(error);
    if (this.#failure) return;
    this.#failure = err;
    this.env.logger.error({ err }, "Stopping the manager");
    void this.#stop();
  };

  #stop(): Promise<void> {
    const { promise, resolve, reject } = this.#shutdown;
    if (this.#stopping.signal.aborted) return promise;
    this.#stopping.abort(this.#failure ?? new Error("The manager has stopped."));
    this.#shutDown().then(resolve, reject);
    promise.then(
      () => (this.#failure ? this.#stopped.reject(this.#failure) : this.#stopped.resolve()),
      (error: unknown) => this.#stopped.reject(this.#failure ?? error),
    );
    return promise;
  }

  async #shutDown(): Promise<void> {
    const { client, leadership, engine, handlers } = this;
    const { client: givenClient, cache: givenCache, drainMs = defaultDrainMs } = this.#options;
    const tasks = { replicaTasks: this.#replicaTasks, leaderTasks: this.#leaderTasks };
    // After a loss another replica may be working already, so there is nothing to finish.
    const isLost = this.#failure instanceof LeaseLostError;
    let stuck = await drain({ env: this.env, leadership, engine, handlers, ...tasks }, isLost ? 0 : drainMs);
    if (stuck) leadership.abandon();
    await this.fleet?.close();
    await Promise.all([givenCache ? undefined : this.cache.close(), stuck ? undefined : this.#leading]);
    if (!(await settlesWithin(this.env.clock, lastWaitMs, this.#servers.close()))) {
      const names = this.#servers.unfinished.join(", ");
      stuck ??= new Error(`These servers did not close within ${lastWaitMs} ms: ${names}.`);
    }
    try {
      await this.#telemetry.close();
    } finally {
      if (!givenClient && !givenCache) await client.close();
      this.#wirings.currentRun.disable();
    }
    if (stuck) throw stuck;
  }
}
