import { ignore, LinkedAbort } from "../../core/async.js";
import { pause } from "../../core/clock.js";
import { jsonEqual } from "../../core/json.js";
import type { Setting } from "../lease/setting.js";
import type { Layout } from "./format.js";
import { GroupView } from "./group-view.js";
import { GroupWatch } from "./group-watch.js";
import { ShardHolder } from "./holder.js";
import type { ShardStatus } from "./status.js";

/** Neither callback may throw. */
export interface ShardObservers {
  /** Called once, when the replica is a member and its layout is accepted. A refusal rejects instead. */
  readonly onJoined?: (() => void) | undefined;
  /** Called whenever the status changes. */
  readonly onStatus?: ((status: ShardStatus) => void) | undefined;
}

/** Takes part in a group until the signal aborts, under a new identity each time that the last is lost. */
export async function joinGroup(layout: Layout, setting: Setting, observers: ShardObservers): Promise<void> {
  const { clock, signal, timing } = setting;
  const view = new GroupView(layout, setting);
  const watch = new GroupWatch(layout, view, setting);
  const group = { layout, view, watch, onStatus: statusReporter(setting, observers) };
  // The watch outlives the signal, since draining needs renewals.
  const done = new LinkedAbort();
  const watching = watch.run(done.signal);
  try {
    await watch.reach("", signal).catch(ignore);
    while (!signal.aborted) {
      const refusal = view.refusal({ joining: true });
      if (refusal) throw refusal;
      await new ShardHolder(group, setting).run();
      await pause(clock, timing.retryMs, signal);
    }
  } finally {
    done.abort();
    await watching;
  }
}

function statusReporter({ logger }: Setting, { onJoined, onStatus }: ShardObservers) {
  let last: ShardStatus | undefined;
  let logged: readonly number[] = [];
  let hasJoined = false;
  return (status: ShardStatus): void => {
    if (jsonEqual(status, last)) return;
    last = status;
    onStatus?.(status);
    if (status.joined && !hasJoined) onJoined?.();
    hasJoined ||= status.joined;

    const { name, shards, joined, held, draining, members, unassigned } = status;
    const counts = members.map((member) => member.shards.length);
    const isEven =
      unassigned.length + draining.length === 0 && Math.max(...counts) - Math.min(...counts) <= 1;
    if (!joined || !isEven || jsonEqual(held, logged)) return;
    logged = held;
    logger.info({ sharding: name, replicas: members.length }, `Holding ${held.length} of ${shards} shards`);
  };
}
