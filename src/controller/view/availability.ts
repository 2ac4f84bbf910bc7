// What a run does about a namespace whose watch lags: one that is forbidden, or still being listed. Its store must
// never pass for the truth, so a read of it waits briefly and then throws, and the key runs again when it recovers.
import type { SharedInformer } from "../../cache/shared-informer.js";
import { ignore, LinkedAbort, settlesWithin } from "../../core/async.js";
import type { RunInCluster } from "../loop/run-in-cluster.js";

/** Waits for those of some watches that are listing, and returns the ones that still lag. */
export async function lagging(
  run: RunInCluster,
  members: readonly SharedInformer[],
): Promise<SharedInformer[]> {
  const late = members.filter(run.lags);
  if (late.length === 0) return late;
  const waiting = new LinkedAbort(run.signal);
  const lists = late.map(async (member) => {
    while (run.lags(member) && !member.health.error && !member.isStopped)
      await member.nextNews(waiting.signal);
  });
  // The time counts from when the lag began, so that a list which hangs holds workers only once.
  const since = late.reduce((latest, { health }) => Math.max(latest, health.since), run.heldSince);
  const waitMs = Math.max(0, since + run.patienceMs - run.env.clock.now());
  await settlesWithin(run.env.clock, waitMs, Promise.all(lists).catch(ignore), run.signal).finally(() =>
    waiting.abort(),
  );
  const left = late.filter((member) => run.lags(member) && !member.isStopped);
  for (const member of left) run.startAfter(member);
  return left;
}

/** Throws unless all of some watches can be read. */
export async function assertAvailable(run: RunInCluster, members: readonly SharedInformer[]): Promise<void> {
  const late = await lagging(run, members);
  const member = late.find(({ health }) => health.error) ?? late[0];
  if (!member) return;
  const name = member.selection.describe(member.namespace);
  const cause = member.health.error;
  if (cause) throw new Error(`Cannot read ${name}, as its watch fails. ${cause.message}`, { cause });
  const error = new Error(`Cannot read ${name}, which has not synced yet.`);
  run.excuse(error, { isWait: true });
  throw error;
}
