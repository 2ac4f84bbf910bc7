import { Client } from "../../client/client.js";
import type { Controller } from "../../controller/definition.js";
import { ignore } from "../../core/async.js";
import { toError } from "../../core/errors.js";
import type { LogFields, Logger, LogMethod } from "../../core/logger.js";
import { Manager } from "../../manager/manager.js";
import type { ManagerOptions } from "../../manager/options.js";
import type { Server } from "../../manager/servers.js";
import type { Task } from "../../manager/tasks.js";
import type { Site } from "./site.js";

type Additions = readonly (Controller | Task | Server)[];

/** A function is called at each start of the operator. It may also add handlers to the manager. */
export type Controllers = Additions | ((start: { manager: Manager; namespace: string }) => Additions);

export type SandboxManagerOptions = Omit<ManagerOptions, "config" | "client" | "cache" | "logger">;

interface OperatorOptions {
  readonly controllers?: Controllers | undefined;
  readonly manager?: SandboxManagerOptions | undefined;
  readonly logger?: Logger | undefined;
}

/** One life of the operator under test, as one process of it would be. */
export class Operator {
  readonly manager: Manager;
  readonly additions: Additions;
  isStarted = false;
  /** Why the manager stopped by itself. */
  failure: Error | undefined;
  readonly #client: Client;
  readonly #lastErrors = new Map<string, Error>();

  constructor(
    { namespace, relay, journal }: Site,
    { controllers = [], manager = {}, logger }: OperatorOptions,
  ) {
    const { config } = relay;
    const { qps, burst, clock } = manager;
    this.#client = new Client({ config, qps, burst, clock, logger: this.#listen(logger, {}) });
    this.#client.observeWrites(journal.observer("operator"));
    this.manager = new Manager({ namespace, drainMs: 0, ...manager, client: this.#client });
    this.additions =
      typeof controllers === "function" ? controllers({ manager: this.manager, namespace }) : controllers;
    this.manager.add(...this.additions);
  }

  /** Does not wait, so that whoever waits can say what holds the start up. */
  start(): void {
    this.manager.start().then(() => (this.isStarted = true), ignore);
    this.manager.stopped.catch((error: unknown) => (this.failure = toError(error)));
  }

  lastError(controller: string, key: string): Error | undefined {
    return this.#lastErrors.get(`${controller} ${key}`);
  }

  /** From this call on, nothing that it does reaches the cluster. */
  async crash(): Promise<void> {
    const stopped = this.manager.stop();
    for (const loop of this.manager.loops) loop.abort(new Error("The operator crashed."));
    await Promise.all([this.#client.close(), stopped]);
  }

  async stop(): Promise<void> {
    await this.manager.stop().finally(() => this.#client.close());
  }

  #listen(logger: Logger | undefined, bound: LogFields): Logger {
    const at =
      (level: "debug" | "info" | "warn" | "error"): LogMethod =>
      (first: LogFields | string, message?: string) => {
        const { controller, object, err } = typeof first === "string" ? bound : { ...bound, ...first };
        if (typeof controller === "string" && typeof object === "string" && err instanceof Error) {
          this.#lastErrors.set(`${controller} ${object}`, err);
        }
        if (typeof first === "string") logger?.[level](first);
        else logger?.[level](first, message ?? "");
      };
    const child = (fields: LogFields) => this.#listen(logger?.child(fields), { ...bound, ...fields });
    return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error"), child };
  }
}
