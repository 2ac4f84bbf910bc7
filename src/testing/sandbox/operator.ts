import { Client } from "../../client/client.js";
import { sourceOptionNames } from "../../cluster/sources/options.js";
import type { Controller } from "../../controller/define/definition.js";
import { ignore } from "../../core/async.js";
import type { Loop } from "../../controller/loop/loop.js";
import { type Clock, systemClock } from "../../core/clock.js";
import { toError } from "../../core/errors.js";
import type { LogFields, Logger, LogMethod } from "../../core/logger.js";
import { Manager } from "../../manager/manager.js";
import type { ManagerOptions } from "../../manager/options.js";
import type { Server } from "../../manager/servers.js";
import type { Task } from "../../manager/tasks.js";
import { followLinks } from "./member-links.js";
import type { Site } from "./site.js";
import {
  actingAs,
  type Feed,
  type MemberSite,
  type OperatorIdentity,
  type SandboxFleet,
} from "./surroundings.js";

type Additions = readonly (Controller | Task | Server)[];

/** A function is called at each start of the operator. It may also add handlers to the manager. */
export type Controllers = Additions | ((start: { manager: Manager; namespace: string }) => Additions);

export type SandboxManagerOptions = Omit<ManagerOptions, "config" | "client" | "cache" | "logger">;

/** The manager's options with a sandbox's defaults, by which it watches only the sandbox's namespace in each cluster. */
export function managerOptions(
  namespace: string,
  given: SandboxManagerOptions | undefined,
  feed: Feed | undefined,
): SandboxManagerOptions {
  if (!feed) return { namespace, ...given };
  // The options may be those of production, whose sources lead to real clusters.
  const noSources = Object.fromEntries(sourceOptionNames.map((name) => [name, undefined]));
  return { namespace, ...given, fleet: { namespace, ...given?.fleet, ...noSources, source: feed.source } };
}

export function addControllers(
  manager: Manager,
  controllers: Controllers | undefined,
  namespace: string,
): Additions {
  const additions =
    typeof controllers === "function" ? controllers({ manager, namespace }) : (controllers ?? []);
  manager.add(...additions);
  return additions;
}

interface OperatorOptions {
  readonly identity?: OperatorIdentity | undefined;
  readonly controllers?: Controllers | undefined;
  readonly manager?: SandboxManagerOptions | undefined;
  readonly logger?: Logger | undefined;
  readonly fleet?: SandboxFleet | undefined;
}

/** One life of the operator under test, as one process of it would be. */
export class Operator {
  readonly manager: Manager;
  readonly additions: Additions;
  /** The clock that the manager runs on. */
  readonly clock: Clock;
  readonly members: readonly MemberSite[];
  isStarted = false;
  /** Why the manager stopped by itself. */
  failure: Error | undefined;
  readonly #client: Client;
  readonly #feed: Feed | undefined;
  readonly #crashed = new AbortController();
  readonly #lastErrors = new Map<string, Error>();

  constructor(
    { namespace, relay, journal }: Site,
    { controllers, manager = {}, logger, identity, fleet }: OperatorOptions,
  ) {
    const [config, instruments] = [actingAs(relay.config, identity), identity?.instruments];
    const { qps, burst, clock = systemClock } = manager;
    this.clock = clock;
    this.#client = new Client({ config, qps, burst, clock, instruments, logger: this.#listen(logger, {}) });
    this.#client.observeWrites(journal.observer("operator"));
    this.members = fleet?.sites ?? [];
    this.#feed = fleet?.feed();
    const options = managerOptions(namespace, manager, this.#feed);
    this.manager = new Manager({ drainMs: 0, ...options, logger: undefined, client: this.#client });
    if (this.manager.fleet) followLinks(this.manager.fleet, this.members, this.#crashed.signal);
    this.additions = addControllers(this.manager, controllers, namespace);
  }

  /** Whether its fleet, if it has one, knows of every cluster as it now is. */
  get knowsFleet(): boolean {
    return (this.manager.fleet?.knows() ?? true) && (this.#feed?.isCurrent() ?? true);
  }

  /** Does not wait, so that whoever waits can say what holds the start up. */
  start(): void {
    this.manager.start().then(() => (this.isStarted = true), ignore);
    this.manager.stopped.catch((error: unknown) => (this.failure = toError(error)));
  }

  lastError({ name, cluster = "" }: Loop, key: string): Error | undefined {
    return this.#lastErrors.get(`${name} ${key} ${cluster}`);
  }

  /** From this call on, nothing that it does reaches any cluster. */
  async crash(): Promise<void> {
    this.#crashed.abort();
    const links = this.manager.fleet?.members.flatMap(({ link }) => link ?? []) ?? [];
    const stopped = this.manager.stop();
    for (const loop of this.manager.loops) loop.abort(new Error("The operator crashed."));
    await Promise.all([this.#client.close(), ...links.map(({ client }) => client.close()), stopped]);
  }

  async stop(): Promise<void> {
    await this.manager.stop().finally(() => this.#client.close());
  }

  #listen(logger: Logger | undefined, bound: LogFields): Logger {
    const at =
      (level: "debug" | "info" | "warn" | "error"): LogMethod =>
      (first: LogFields | string, message?: string) => {
        const { controller, object, err, cluster } =
          typeof first === "string" ? bound : { ...bound, ...first };
        if (typeof controller === "string" && typeof object === "string" && err instanceof Error) {
          this.#lastErrors.set(`${controller} ${object} ${typeof cluster === "string" ? cluster : ""}`, err);
        }
        if (typeof first === "string") logger?.[level](first);
        else logger?.[level](first, message ?? "");
      };
    const child = (fields: LogFields) => this.#listen(logger?.child(fields), { ...bound, ...fields });
    return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error"), child };
  }
}
