import { checkInjection, type Injection } from "../cluster/clusters.js";
import { Controller } from "../controller/define/definition.js";
import { type ControllerLife, FleetController } from "../controller/fleet/fleet-controller.js";
import type { Loop } from "../controller/loop/loop.js";
import { RunningController } from "../controller/running-controller.js";
import { abortable, ignore, LinkedAbort, whenAborted } from "../core/async.js";
import { toError, UsageError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { type CallOptions, checkOptions } from "../core/options.js";
import { ControllerHandle } from "./controller-handle.js";
import { Registry } from "./registry.js";
import type { Wirings } from "./wirings.js";

/** One life of a controller, from `create` or `start` until it has stopped. */
interface Life {
  readonly controller: Controller;
  readonly injection: Injection;
  readonly running: ControllerLife;
  readonly handle: ControllerHandle;
  readonly release: () => Promise<void>;
  /** This is present once the life has been started, and settles when `shouldStart` has been answered. */
  started?: Promise<void>;
  /** The reason with which its runs were aborted. */
  stopReason?: Error;
  onCrash?: (error: Error) => void;
}

/** The errors of the oldest crashed names go first, so that names that never return do not pile up. */
const mostErrorsKept = 1000;

/**
 * `manager.engine` starts and stops controllers while the manager runs. They share its informers, election and shards.
 *
 * A source or `shouldStart` that throws crashes only its own controller. A source that ends is no crash, and neither is
 * a failing watch. Controllers with the same kind and options share one watch, which ends with the last of them, but
 * each has its own indexes.
 */
export class Engine {
  readonly #wirings: Wirings;
  readonly #log: Logger;
  readonly #lives = new Registry<Life>(async ({ running, release }) => {
    await running.drain();
    await release();
  });
  readonly #errors = new Map<string, Error>();

  /** @internal */
  constructor(wirings: Wirings, log: Logger) {
    this.#wirings = wirings;
    this.#log = log;
  }

  /**
   * Starts a controller and gives its handle at once, while its work waits for election and sync. For a name that runs,
   * it gives that one's handle. If the set-up fails, it throws and leaves nothing running.
   *
   * A client or cache that you pass is left open, and the controller still follows this manager's Leases and
   * `namespace`. After `create`, it throws if it is given another client or cache than `create` was.
   */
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
    const lives = this.#lives.all.filter(({ controller }) => controller.name === name);
    const callerReason: unknown = this.#wirings.currentRun.getStore()?.signal?.reason;
    if (lives.some(({ stopReason }) => stopReason && stopReason === callerReason)) return Promise.resolve();
    const ended = Promise.all(lives.map((life) => this.#end(life)));
    return abortable(this.#unlessCallerAborts(ended), options.signal);
  }

  /** Whether a controller runs. It is true from the start until a stop or a crash, on a standby too. */
  isRunning(name: string): boolean {
    return this.#lives.get(name)?.started !== undefined;
  }

  /** Gives the first error of a controller's crash, until the name starts again. The last 1,000 names are kept. */
  error(name: string): Error | undefined {
    return this.#errors.get(name);
  }

  /** Gives the handles of the running controllers, among them those that were added to the manager. */
  list(): ControllerHandle[] {
    return this.#lives.current.filter(({ started }) => started !== undefined).map(({ handle }) => handle);
  }

  /** @internal */
  get controllers(): ControllerLife[] {
    return this.#lives.all.map(({ running }) => running);
  }

  /** @internal */
  get loops(): Loop[] {
    return this.controllers.flatMap(({ loops }) => loops);
  }

  /** @internal Starts a controller that the manager cannot do without. */
  async startEssential(controller: Controller, onCrash: (error: Error) => void): Promise<void> {
    if (this.#lives.get(controller.name)) {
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
  drain(): Promise<void> {
    return this.#lives.close();
  }

  #lifeFor(controller: Controller, injection: Injection): Life {
    if (!(controller instanceof Controller)) {
      throw new UsageError(
        "The engine takes a controller from defineController. To start a handle from engine.create, call its start().",
      );
    }
    checkInjection(`Controller "${controller.name}"`, injection);
    if (this.#lives.isClosed)
      throw new UsageError(`Cannot start "${controller.name}": the manager has stopped.`);
    const present = this.#lives.get(controller.name);
    if (present?.started) return present;
    if (present?.controller === controller) {
      const differs = (part: keyof Injection) =>
        injection[part] && injection[part] !== present.injection[part];
      if (!differs("client") && !differs("cache")) return present;
      throw new UsageError(
        `Controller "${controller.name}" was created with another client or cache. Give them to engine.create, or ` +
          "call engine.stop first.",
      );
    }
    if (present) void this.#end(present);

    const { wiring, release } = this.#wirings.open(controller.definition, injection);
    const running =
      wiring.fleet && controller.definition.runsIn === "fleet"
        ? new FleetController(wiring, wiring.fleet, controller.definition)
        : new RunningController(wiring, controller.definition);
    const handle = new ControllerHandle(running, {
      start: () => this.#start(life),
      stop: () => this.#unlessCallerAborts(this.#end(life)),
    });
    const life: Life = { controller, injection, running, handle, release };
    this.#lives.add(controller.name, life);
    return life;
  }

  #start(life: Life): void {
    const { running, controller } = life;
    if (this.#lives.isRetired(life))
      throw new UsageError(`This "${controller.name}" has stopped. Start a new one with engine.start.`);
    if (life.started) return;
    this.#errors.delete(controller.name);
    const crash = (error: unknown) => this.#crash(life, toError(error));
    const begin = () => running.start(this.#lives.predecessorOf(controller.name));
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
    if (this.#lives.isRetired(life)) return;
    const { name } = life.controller;
    this.#errors.set(name, err);
    for (const oldest of [...this.#errors.keys()].slice(0, -mostErrorsKept)) this.#errors.delete(oldest);
    this.#log.error({ err, controller: name }, "The controller crashed and has stopped");
    void this.#end(life);
    life.onCrash?.(err);
  }

  #end(life: Life): Promise<void> {
    const ended = this.#lives.retire(life);
    life.running.abort((life.stopReason ??= new Error(`Controller "${life.controller.name}" was stopped.`)));
    return ended;
  }

  /** An aborted run must return, or a controller that stops itself, or two that stop each other, would deadlock. */
  async #unlessCallerAborts(ended: Promise<unknown>): Promise<void> {
    const caller = new LinkedAbort(this.#wirings.currentRun.getStore()?.signal);
    await Promise.race([ended, whenAborted(caller.signal)]).catch(ignore);
    caller.release();
  }
}
