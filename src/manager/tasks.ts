import type { Client } from "../client/client.js";
import { ignore, LinkedAbort } from "../core/async.js";
import { toError, UsageError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { checkFunction, checkOptions } from "../core/options.js";
import type { Tenure } from "../core/tenure.js";
import type { Leadership } from "./leadership.js";

export interface TaskContext {
  /** A leader-only task's client refuses writes once the Lease is lost. */
  readonly client: Client;
  readonly log: Logger;
  /** Aborts when the task must end. */
  readonly signal: AbortSignal;
}

/** Background work that starts once caches have synced. It may return early. If it throws, the manager stops. */
export interface Task {
  readonly name: string;
  /** Runs on one replica only, and only while that leads. Default: true. */
  readonly leaderOnly?: boolean | undefined;
  readonly run: (context: TaskContext) => unknown;
}

/** Listens on every replica, from before caches sync until after they close: a list may need its conversions. */
export interface Server {
  readonly name: string;
  listen(context: TaskContext): Promise<unknown>;
  close(): Promise<unknown>;
}

export function checkTask(task: Task): void {
  if (typeof (task as Partial<Task> | undefined)?.run !== "function") {
    throw new UsageError(
      "manager.add takes a controller from defineController, a task { name, run }, or a server.",
    );
  }
  checkOptions(`Task "${task.name}"`, task, ["name", "leaderOnly", "run"]);
  checkFunction(`Task "${task.name}"`, "run", task.run);
}

/** Runs the manager's tasks, each under the signal that says when it must end. */
export class Tasks {
  readonly #client: Client;
  readonly #leadership: Leadership;
  readonly #onFailure: (error: Error) => void;
  readonly #stopping = new LinkedAbort();
  readonly #running = new Map<Promise<void>, string>();

  constructor(client: Client, leadership: Leadership, onFailure: (error: Error) => void) {
    this.#client = client;
    this.#leadership = leadership;
    this.#onFailure = onFailure;
  }

  get unfinished(): string[] {
    return [...this.#running.values()];
  }

  start(task: Task): void {
    if (task.leaderOnly ?? true) this.#leadership.singletons().join((tenure) => this.#run(task, tenure));
    else void this.#run(task, undefined);
  }

  async drain(): Promise<void> {
    this.#stopping.abort();
    await Promise.all(this.#running.keys());
  }

  async #run({ name, run }: Task, tenure: Tenure | undefined): Promise<void> {
    const ending = new LinkedAbort(this.#stopping.signal, tenure?.draining);
    if (ending.signal.aborted) return;
    const client = this.#client.derive({
      signal: tenure?.lost,
      guard: tenure ? () => tenure.assertHeld() : ignore,
    });
    const log = this.#client.logger.child({ task: name });
    const attempt = async () => {
      try {
        await run({ client, log, signal: ending.signal });
      } catch (thrown) {
        const err = toError(thrown);
        if (!ending.signal.aborted)
          this.#onFailure(new Error(`Task "${name}" failed: ${err.message}`, { cause: err }));
        else if (err.name !== "AbortError" && err !== ending.signal.reason)
          log.error({ err }, "Failed while ending");
      }
    };
    const done = attempt();
    this.#running.set(done, name);
    await done;
    this.#running.delete(done);
  }
}
