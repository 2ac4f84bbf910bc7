import type { Loop } from "../controller/loop/loop.js";
import { settlesWithin } from "../core/async.js";
import type { Env } from "../core/env.js";
import type { Engine } from "./engine.js";
import type { Handlers } from "./handlers.js";
import type { Leadership } from "./leadership.js";
import type { Tasks } from "./tasks.js";

/** With two waits of `lastWaitMs`, this fits in a Pod's default 30 s and leaves time to release a Lease. */
export const defaultDrainMs = 15_000;
/** How long aborted work, and then servers, get to end. */
export const lastWaitMs = 5000;

interface Work {
  readonly env: Env;
  readonly leadership: Leadership;
  readonly engine: Engine;
  readonly handlers: Handlers;
  readonly replicaTasks: Tasks;
  readonly leaderTasks: Tasks;
}

/** Ends all of a manager's work, by force after `drainMs`. Resolves to an error if some ignored its signal. */
export async function drain(work: Work, drainMs: number): Promise<Error | undefined> {
  const { env, leadership, engine, handlers, replicaTasks, leaderTasks } = work;
  const { clock, logger } = env;
  const deadline = clock.now() + drainMs;
  const loops = (): Loop[] => [...engine.loops, ...handlers.loops];
  const unfinished = () =>
    [
      ...loops().flatMap(({ name, queue }) => [...queue.stats.running.keys()].map((key) => `${name} ${key}`)),
      ...replicaTasks.unfinished,
      ...leaderTasks.unfinished,
    ].join(", ");

  // Tasks that run on every replica may feed the controllers, so they end first. A slow one must not use up the controllers' time.
  const replicaTasksEnded = replicaTasks.drain();
  if (replicaTasks.unfinished.length > 0) await settlesWithin(clock, drainMs / 2, replicaTasksEnded);

  leadership.leave();
  const drained = Promise.all([replicaTasksEnded, leaderTasks.drain(), engine.drain(), handlers.drain()]);
  if (await settlesWithin(clock, deadline - clock.now(), drained)) return undefined;

  if (drainMs > 0) logger.warn(`Aborting what is still running after ${drainMs} ms: ${unfinished()}`);
  const reason = new Error("The manager is stopping.");
  for (const each of [...loops(), replicaTasks, leaderTasks]) each.abort(reason);
  if (await settlesWithin(clock, lastWaitMs, drained)) return undefined;
  return new Error(
    `These did not end when their signal aborted: ${unfinished()}. Pass it to whatever they await.`,
  );
}
