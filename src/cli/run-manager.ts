import { abortable } from "../core/async.js";
import type { Manager } from "../manager/manager.js";
import type { Server } from "../manager/servers.js";
import { untilTerminated } from "../manager/signals.js";

/**
 * Sets a manager up and runs it until SIGTERM or SIGINT. It listens for those from the start, because the kernel drops
 * a signal that the first process of a container has no handler for, and imports and `setup` can take seconds.
 */
export async function runManager(setUp: () => Promise<Manager>): Promise<void> {
  const termination = untilTerminated(undefined);
  const { signal } = termination;
  try {
    const manager = await abortable(setUp(), signal).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
    await manager?.add(announcer(manager)).run({ signal });
  } finally {
    termination.abort();
  }
}

/**
 * Logs the manager's addresses, which nothing else tells if a port was 0. It is a server because those start as soon
 * as the ports are open, whereas the start itself may wait for a CRD, which is just when the inspector is wanted.
 */
function announcer(manager: Manager): Server {
  return {
    name: "addresses",
    listen() {
      const { metrics, health, inspector } = manager.urls;
      for (const [what, url] of Object.entries({
        metrics,
        "health checks": health,
        "the inspector": inspector,
      }))
        if (url) manager.env.logger.info({ url }, `Serving ${what}`);
      return Promise.resolve();
    },
    close: () => Promise.resolve(),
  };
}
