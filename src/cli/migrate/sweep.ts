// How a migration goes over the objects of one kind.
import { type Client, ConnectionError } from "../../client/client.js";
import { systemClock } from "../../core/clock.js";
import { ApiError, ConflictError, toError } from "../../core/errors.js";
import { assertNesting } from "../../core/json-depth.js";
import { groupKindOf, type Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { maskThrown } from "../../core/secrets.js";
import { say } from "../exit.js";

const workers = 8;
const progressEveryMs = 2000;
/** How often an object is read again while others keep writing it. */
const mostAttempts = 10;

export interface Job {
  readonly client: Client;
  /** Asks for an end. The objects that are being written are finished first. */
  readonly stop: AbortSignal;
}

/** The work on one object, with the state that it keeps from one attempt to the next. */
export interface Task {
  readonly ref: Ref;
  /** Is given the object as it now is. After a conflict it is called again. */
  attempt(object: KubeObject): Promise<void>;
  fail(message: string): void;
}

/** Lists a kind's metadata a page at a time. The work comes afterwards, since a list expires within minutes. */
export async function tasksFor(
  { client, stop }: Job,
  kind: Kind,
  taskFor: (listed: KubeObject) => Task | undefined,
): Promise<Task[]> {
  const tasks: Task[] = [];
  const onRestart = () => (tasks.length = 0);
  for await (const { items } of client.pages(kind, { metadataOnly: true, onRestart, signal: stop })) {
    for (const item of items) {
      const task = taskFor(item);
      if (task) tasks.push(task);
    }
  }
  return tasks;
}

/** Performs every task, a few at a time. One that fails is named, and only the loss of the cluster stops the rest. */
export async function sweep(job: Job, kind: Kind, what: string, tasks: readonly Task[]): Promise<void> {
  if (tasks.length === 0) return;
  let [done, reportedAt] = [0, 0];
  let fatal: Error | undefined;
  const report = () => {
    reportedAt = systemClock.now();
    say(`${groupKindOf(kind)}: ${what}, ${done} of ${tasks.length}`);
  };
  const waiting = tasks.values();
  const work = async () => {
    for (const task of waiting) {
      if (fatal ?? job.stop.aborted) return;
      await perform(job, kind, task).catch((error: unknown) => {
        if (isFatal(error)) fatal = error;
        else task.fail(`${kind.kind} ${keyOf(task.ref)}: ${reasonOf(error)}`);
      });
      if (++done === tasks.length || systemClock.now() - reportedAt > progressEveryMs) report();
    }
  };
  report();
  await Promise.all(Array.from({ length: workers }, work));
  if (fatal) throw fatal;
  job.stop.throwIfAborted();
}

async function perform({ client }: Job, kind: Kind, task: Task): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    const object = await client.get(kind, task.ref);
    if (!object) return;
    try {
      assertNesting(object);
      await task.attempt(object);
      return;
    } catch (error) {
      // A webhook may refuse with any code, so only the next read can tell that the object has gone.
      const isOutdated = error instanceof ConflictError || (error instanceof ApiError && error.code === 404);
      if (!isOutdated || attempt === mostAttempts) throw maskThrown(error, object);
    }
  }
}

/** Whether an error would meet every other request too. */
export function isFatal(error: unknown): error is Error {
  return error instanceof ConnectionError || (error instanceof ApiError && error.code === 401);
}

/** A client's message starts by naming the object, which the line has done already. */
function reasonOf(thrown: unknown): string {
  return toError(thrown).message.replace(/^Cannot (get|patch) .*?: /, "");
}
