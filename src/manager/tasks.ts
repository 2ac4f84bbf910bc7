import type { Client } from "../client/client.js";
import type { CurrentRun } from "../controller/loop/wiring.js";
import { ignore, LinkedAbort } from "../core/async.js";
import { toError, UsageError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { checkBoolean, checkOptions } from "../core/options.js";
import type { Tenure } from "../core/tenure.js";
import type { Leadership } from "./leadership.js";

/** What a task or a server works through. */
export interface TaskContext {
  /** An uncached client. A leader-only task's client refuses writes once the Lease is lost. */
  readonly client: Client;
  /** The logger to write to. */
  readonly log: Logger;
  /** Aborts when the task must end. The client works on while the manager drains. */
  readonly signal: AbortSignal;
}

/** Background work that starts once caches have synced. It may return early. If it throws, the manager stops. */
export interface Task {
  /** The name for logs and errors. */
  readonly name: string;
  /** Runs on one replica only, and only while that leads. Default: true. */
  readonly leaderOnly?: boolean | undefined;
  /** Does the work, and must end when its signal aborts. */
  readonly run: (context: TaskContext) => unknown;
}

export function checkTask(task: Task): void {
  const { name, run, leaderOnly } = (task as Partial<Record<keyof Task, unknown>> | undefined) ?? {};
  if (typeof run !== "function" || typeof name !== "string" || !name) {
    throw new UsageError(
      "manager.add takes a controller from defineController, a task { name, run }, or a server. " +
        "Webhooks go into webhookServer({ webhooks }).",
    );
  }
  checkOptions(`Task "${name}"`, task, ["name", "leaderOnly", "run"]);
  checkBoolean(`Task "${name}"`, "leaderOnly", leaderOnly);
}

interface TasksOptions {
  readonly client: Client;
  readonly logger: Logger;
  readonly currentRun: CurrentRun;
  /** Given for the tasks that run only while this replica leads. */
  readonly leadership?: Leadership;
  readonly onFailure: (error: Error) => void;
}

/** Runs a group of tasks, each under the signal that says when it must end. */
export class Tasks {
  readonly #options: TasksOptions;
  readonly #draining = new LinkedAbort();
  readonly #aborting = new LinkedAbort();
  readonly #running = new Map<Promise<void>, string>();

  constructor(options: TasksOptions) {
    this.#options = options;
  }

  get unfinished(): string[] {
    return [...this.#running.values()];
  }

  start(task: Task): void {
    const { leadership } = this.#options;
    if (leadership) leadership.singletons().join((tenure) => this.#run(task, tenure));
    else void this.#run(task, undefined);
  }

  async drain(): Promise<void> {
    this.#draining.abort();
    // A task that stops the manager in its first step is not registered until that step is over.
    await Promise.resolve();
    await Promise.all(this.#running.keys());
  }

  /** Ends the tasks' requests too. */
  abort(reason: Error): void {
    this.#aborting.abort(reason);
  }

  async #run(task: Task, tenure: Tenure | undefined): Promise<void> {
    const { signal } = new LinkedAbort(this.#draining.signal, tenure?.draining);
    if (signal.aborted) return;
    const done = this.#attempt(task, tenure, signal);
    this.#running.set(done, task.name);
    await done;
    this.#running.delete(done);
  }

  async #attempt(task: Task, tenure: Tenure | undefined, signal: AbortSignal): Promise<void> {
    const { client: parent, logger, currentRun, onFailure } = this.#options;
    const client = parent
      .derive({ signal: tenure?.lost, guard: tenure ? () => tenure.assertHeld() : ignore })
      .derive({ signal: this.#aborting.signal });
    const log = logger.child({ task: task.name });
    const current: { signal: AbortSignal | undefined } = { signal };
    try {
      await currentRun.run(current, () => task.run({ client, log, signal }));
    } catch (thrown) {
      const err = toError(thrown);
      if (!signal.aborted) onFailure(new Error(`Task "${task.name}" failed: ${err.message}`, { cause: err }));
      else if (err.name !== "AbortError" && err !== signal.reason) log.error({ err }, "Failed while ending");
    }
    current.signal = undefined;
  }
}
