import { Controller } from "../controller/definition.js";
import type { Loop } from "../controller/loop/loop.js";
import { RunningController } from "../controller/running-controller.js";
import { abortable, deferred, ignore, LinkedAbort, whenAborted } from "../core/async.js";
import { toError, UsageError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { type CallOptions, checkOptions } from "../core/options.js";
import { ControllerHandle } from "./controller-handle.js";
import { checkInjection, type Hosts, type Injection } from "./hosts.js";
import { Succession } from "./succession.js";

/** A life is known by this object and never by its name, so one that is ending cannot touch its replacement. */
interface Life {
  readonly controller: Controller;
  readonly running: RunningController;
  readonly handle: ControllerHandle;
  readonly release: () => Promise<void>;
  /** Present once started. It settles when `shouldStart` has been answered. */
  started?: Promise<void>;
  ended?: Promise<void>;
  /** The reason with which its runs were aborted. */
  stopReason?: Error;
  onCrash?: (error: Error) => void;
}

/** The errors of the oldest crashed names go first, so that names that never return do not pile up. */
const mostErrorsKept = 1000;

/** Starts and stops controllers while the manager runs. They share its informers, election and shards. */
export class Engine {
  readonly #hosts: Hosts;
  readonly #log: Logger;
  readonly #byName = new Map<string, Life>();
  /** Those that are ending too. */
  readonly #lives = new Set<Life>();
  readonly #succession = new Succession();
  readonly #errors = new Map<string, Error>();
  #isClosed = false;

  /** @internal */
  constructor(hosts: Hosts, log: Logger) {
    this.#hosts = hosts;
    this.#log = log;
  }

  /** Does not wait: work begins after election and sync. It does nothing if a controller of that name runs. */
  start(controller: Controller, injection: Injection = {}): ControllerHandle {
    const life = this.#lifeFor(controller, injection);
    this.#start(life);
    return life.handle;
  }

  /** Makes a controller and leaves the start to its handle. For a name that runs, it gives that one's handle. */
  create(controller: Controller, injection: Injection = {}): ControllerHandle {
    return this.#lifeFor(controller, injection).handle;
  }

  /**
   * Frees the name at once, aborts the controller's runs, and resolves when they have settled. A run that stops
   * its own controller is not kept waiting for itself, and one that was stopped cannot stop its replacement.
   */
  stop(name: string, options: CallOptions = {}): Promise<void> {
    checkOptions("engine.stop", options, ["signal"]);
    // Not only the one that holds the name: while the manager drains, none does.
    const lives = [...this.#lives].filter(({ controller }) => controller.name === name);
    const callerReason: unknown = this.#hosts.currentRun.getStore()?.signal?.reason;
    if (lives.some(({ stopReason }) => stopReason && stopReason === callerReason)) return Promise.resolve();
    const ended = Promise.all(lives.map((life) => this.#end(life)));
    return abortable(this.#unlessCallerAborts(ended), options.signal);
  }

  /** True from the start until a stop or a crash, on a standby too. */
  isRunning(name: string): boolean {
    return this.#byName.get(name)?.started !== undefined;
  }

  /** What made a controller crash. Starting it again clears this. */
  error(name: string): Error | undefined {
    return this.#errors.get(name);
  }

  /** The running controllers, those added to the manager among them. */
  list(): ControllerHandle[] {
    return [...this.#byName.values()]
      .filter(({ started }) => started !== undefined)
      .map(({ handle }) => handle);
  }

  /** @internal */
  get controllers(): RunningController[] {
    return [...this.#lives].map(({ running }) => running);
  }

  /** @internal */
  get loops(): Loop[] {
    return this.controllers.flatMap(({ loop }) => loop ?? []);
  }

  /** @internal Starts a controller that the manager cannot do without. */
  async startEssential(controller: Controller, onCrash: (error: Error) => void): Promise<void> {
    if (this.#byName.has(controller.name)) {
      throw new UsageError(
        `The engine runs a controller named "${controller.name}" already. Choose another name.`,
      );
    }
    const life = this.#lifeFor(controller, {});
    life.onCrash = onCrash;
    this.#start(life);
    await life.started;
  }

  /** @internal Lets the runs under way finish. */
  async drain(): Promise<void> {
    this.#isClosed = true;
    for (const life of this.#byName.values()) void this.#retire(life);
    await Promise.all(this.#succession.all);
  }

  #lifeFor(controller: Controller, injection: Injection): Life {
    if (!(controller instanceof Controller)) {
      throw new UsageError(
        "The engine takes a controller from defineController. To start a handle from engine.create, call its start().",
      );
    }
    checkInjection(`Controller "${controller.name}"`, injection);
    if (this.#isClosed) throw new UsageError(`Cannot start "${controller.name}": the manager has stopped.`);
    const present = this.#byName.get(controller.name);
    if (present?.started || present?.controller === controller) return present;
    if (present) void this.#end(present);

    const { host, release } = this.#hosts.lend(controller.definition, injection);
    const running = new RunningController(host, controller.definition);
    const handle = new ControllerHandle(running, {
      start: () => this.#start(life),
      stop: () => this.#unlessCallerAborts(this.#end(life)),
    });
    const life: Life = { controller, running, handle, release };
    this.#byName.set(controller.name, life);
    this.#lives.add(life);
    return life;
  }

  #start(life: Life): void {
    const { running, controller } = life;
    if (life.ended)
      throw new UsageError(`This "${controller.name}" has stopped. Start a new one with engine.start.`);
    if (life.started) return;
    this.#errors.delete(controller.name);
    const crash = (error: unknown) => this.#crash(life, toError(error));
    const begin = () => running.start(this.#succession.predecessorOf(controller.name));
    void running.crashed.then(crash);

    if (controller.definition.shouldStart) {
      life.started = running
        .isWilling()
        .then((isWilling) => (isWilling ? begin() : this.#end(life)))
        .catch(crash);
      return;
    }
    life.started = Promise.resolve();
    try {
      begin();
    } catch (error) {
      crash(error);
      throw error;
    }
  }

  #crash(life: Life, err: Error): void {
    if (life.ended) return;
    const { name } = life.controller;
    this.#errors.set(name, err);
    for (const oldest of [...this.#errors.keys()].slice(0, -mostErrorsKept)) this.#errors.delete(oldest);
    this.#log.error({ err, controller: name }, "The controller crashed and has stopped");
    void this.#end(life);
    life.onCrash?.(err);
  }

  #end(life: Life): Promise<void> {
    const ended = this.#retire(life);
    life.running.abort((life.stopReason ??= new Error(`Controller "${life.controller.name}" was stopped.`)));
    return ended;
  }

  #retire(life: Life): Promise<void> {
    if (life.ended) return life.ended;
    const { name } = life.controller;
    const { promise, resolve, reject } = deferred();
    life.ended = promise;
    if (this.#byName.get(name) === life) this.#byName.delete(name);
    const finish = async () => {
      await life.running.drain();
      await life.release();
      this.#lives.delete(life);
    };
    this.#succession.retire(name, finish).then(resolve, reject);
    return promise;
  }

  /** An aborted run must return, or a controller that stops itself, or two that stop each other, would deadlock. */
  async #unlessCallerAborts(ended: Promise<unknown>): Promise<void> {
    const caller = new LinkedAbort(this.#hosts.currentRun.getStore()?.signal);
    await Promise.race([ended, whenAborted(caller.signal)]).catch(ignore);
    caller.release();
  }
}
