import { Cache } from "../cache/cache.js";
import { Client } from "../client/client.js";
import { Controller } from "../controller/definition.js";
import type { Loop } from "../controller/loop/loop.js";
import { abortable, deferred, ignore, LinkedAbort, onAbort, settlesWithin } from "../core/async.js";
import { LeaseLostError, toError, UsageError } from "../core/errors.js";
import { checkOptions } from "../core/options.js";
import { Telemetry, type Urls } from "../telemetry/telemetry.js";
import { checkEnabled, isEnabled } from "./enabled.js";
import { Engine } from "./engine.js";
import { Handlers } from "./handlers.js";
import { Hosts } from "./hosts.js";
import { Leadership } from "./leadership.js";
import { checkManagerOptions, type ManagerOptions } from "./options.js";
import { untilTerminated } from "./signals.js";
import { checkTask, type Server, type Task, Tasks } from "./tasks.js";

type Waiting = { readonly signal?: AbortSignal | undefined };

/** With the wait for aborted runs, this fits in a Pod's default 30 s and leaves time to release a Lease. */
const defaultDrainMs = 15_000;
const abortedRunsMs = 5000;

/** Runs controllers, handlers, tasks and servers, and starts and stops them in a safe order. It runs once. */
export class Manager implements AsyncDisposable {
  readonly client: Client;
  /** Its informers are held until the manager starts. */
  readonly cache: Cache;
  readonly engine: Engine;
  readonly handlers: Handlers;
  /** @internal */
  readonly leadership: Leadership;

  readonly #options: ManagerOptions;
  readonly #hosts: Hosts;
  readonly #tasks: Tasks;
  readonly #telemetry: Telemetry;
  readonly #added = { controllers: [] as Controller[], tasks: [] as Task[], servers: [] as Server[] };
  readonly #listening: Server[] = [];
  readonly #stopping = new LinkedAbort();
  readonly #stopped = deferred();
  #starting: Promise<void> | undefined;
  #shutdown: Promise<void> | undefined;
  #leading: Promise<void> | undefined;
  #failure: Error | undefined;
  #isStarted = false;

  constructor(options: ManagerOptions = {}) {
    checkManagerOptions(options);
    const { config, qps, burst, logger, clock } = options;
    const client =
      options.client ?? options.cache?.client ?? new Client({ config, qps, burst, logger, clock });
    this.#options = options;
    this.client = client;
    this.cache = options.cache ?? new Cache(client, { autoStart: false });
    this.leadership = new Leadership(client, options);
    this.#telemetry = new Telemetry(options, {
      client,
      cache: this.cache,
      loops: () => this.loops,
      shards: () => this.leadership.shards,
      phase: () => (this.#shutdown ? "stopping" : this.#isStarted ? "started" : "starting"),
    });
    const { events } = this.#telemetry;
    this.#hosts = new Hosts({
      options,
      client,
      cache: this.cache,
      leadership: this.leadership,
      events,
    });
    this.#tasks = new Tasks(client, this.leadership, this.#fail);
    this.engine = new Engine(this.#hosts, client.logger);
    this.handlers = new Handlers(this.#hosts, options.handlers, client.clock);
  }

  /** Resolves when the manager has stopped, and rejects if it stopped because something failed. */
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

  /** Before the start only. Use `engine` for controllers that come later. */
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
   * permission, the others work. If the start fails or the signal aborts, the manager is stopped.
   */
  async start(options: Waiting = {}): Promise<void> {
    checkOptions("manager.start", options, ["signal"]);
    try {
      await abortable((this.#starting ??= abortable(this.#start(), this.#stopping.signal)), options.signal);
    } catch (error) {
      if (!options.signal?.aborted && !this.#stopping.signal.aborted) this.#failure ??= toError(error);
      await this.#stop().catch(ignore);
      throw this.#failure ?? error;
    }
  }

  /** Lets runs finish for up to `drainMs`, aborts the rest, and releases the Leases. It rejects if any stay stuck. */
  async stop(options: Waiting = {}): Promise<void> {
    checkOptions("manager.stop", options, ["signal"]);
    const isCalledFromRun = this.#hosts.currentRun.getStore()?.signal !== undefined;
    const stopping = this.#stop();
    if (!isCalledFromRun) await abortable(stopping, options.signal);
  }

  /** Starts, waits for SIGTERM, SIGINT or the signal, and stops. It rejects on a failure, such as a lost Lease. */
  async run(options: Waiting = {}): Promise<void> {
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

    for (const server of servers) {
      this.#listening.push(server);
      await step(
        server.listen({
          client: this.client,
          log: this.client.logger.child({ server: server.name }),
          signal,
        }),
      );
    }
    const wanted = controllers.filter((controller) => isEnabled(controller, enabled));
    await step(Promise.all(wanted.map((controller) => this.engine.startEssential(controller, this.#fail))));
    this.cache.start();

    const synced = Promise.all(this.cache.handles.map((handle) => handle.synced.catch(ignore)));
    await step(this.#untilSyncedOrStuck(synced));
    this.#leading = this.leadership.run().catch(this.#fail);
    await step(Promise.all([synced, this.leadership.joined]));
    for (const task of tasks) this.#tasks.start(task);
    this.#isStarted = true;
  }

  /** A replica takes no Lease while it is still listing, but one missing CRD must not idle every controller. */
  async #untilSyncedOrStuck(synced: Promise<unknown>): Promise<void> {
    if (!this.#options.leaderElection && !this.#options.sharding) return;
    const isListing = () =>
      this.cache.sharedInformers.some(({ isSynced, health }) => !isSynced && !health.error);
    while (!(await settlesWithin(this.client.clock, 1000, synced)) && isListing());
  }

  readonly #fail = (error: unknown): void => {
    const err = toError(error);
    if (this.#failure) return;
    this.#failure = err;
    this.client.logger.error({ err }, "Stopping the manager");
    void this.#stop();
  };

  #stop(): Promise<void> {
    if (!this.#shutdown) {
      this.#stopping.abort(this.#failure ?? new Error("The manager has stopped."));
      this.#shutdown = this.#shutDown();
      this.#shutdown.then(
        () => (this.#failure ? this.#stopped.reject(this.#failure) : this.#stopped.resolve()),
        (error: unknown) => this.#stopped.reject(this.#failure ?? error),
      );
    }
    return this.#shutdown;
  }

  async #shutDown(): Promise<void> {
    const { client: ownClient, cache: ownCache } = this.#options;
    this.leadership.leave();
    const stuck = await this.#drain();
    if (stuck) this.leadership.abandon();
    await Promise.all([ownCache ? undefined : this.cache.close(), stuck ? undefined : this.#leading]);
    for (const server of this.#listening.reverse()) {
      await server
        .close()
        .catch((err: unknown) => this.client.logger.error({ err }, `Cannot close ${server.name}`));
    }
    await this.#telemetry.close();
    if (!ownClient && !ownCache) await this.client.close();
    this.#hosts.currentRun.disable();
    if (stuck) throw stuck;
  }

  /** Resolves to an error if some work ignored its signal. */
  async #drain(): Promise<Error | undefined> {
    const { clock, logger } = this.client;
    const unfinished = () =>
      [
        ...this.loops.flatMap(({ name, queue }) =>
          [...queue.stats.running.keys()].map((key) => `${name} ${key}`),
        ),
        ...this.#tasks.unfinished,
      ].join(", ");
    const drained = Promise.all([this.#tasks.drain(), this.engine.drain(), this.handlers.drain()]);
    // Another replica may be working already, so there is nothing to finish.
    const drainMs = this.#failure instanceof LeaseLostError ? 0 : (this.#options.drainMs ?? defaultDrainMs);
    if (await settlesWithin(clock, drainMs, drained)) return undefined;

    if (drainMs > 0) logger.warn(`Aborting what is still running after ${drainMs} ms: ${unfinished()}`);
    for (const loop of this.loops) loop.abort(new Error("The manager is stopping."));
    if (await settlesWithin(clock, abortedRunsMs, drained)) return undefined;
    return new Error(
      `These did not end when their signal aborted: ${unfinished()}. Pass it to whatever they await.`,
    );
  }
}

function isServer(addition: Task | Server): addition is Server {
  return typeof (addition as Partial<Server> | undefined)?.listen === "function";
}
