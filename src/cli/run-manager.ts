import { abortable } from "../core/async.js";
import type { Manager } from "../manager/manager.js";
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
    await manager?.run({ signal });
  } finally {
    termination.abort();
  }
}
