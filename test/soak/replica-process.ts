// One replica of the fault campaign. It answers each message from its parent with a report.
import { Manager } from "keelson";
import { answerParent, config } from "./child.js";
import { leaseMs, widgets } from "./operator.js";

const sharding = { name: "soak", shards: 8, leaseMs, renewDeadlineMs: 6000, retryMs: 1000 };
const manager = new Manager({ config, namespace: "default", sharding }).add(widgets);

function state() {
  const stats = manager.loops.map(({ queue }) => queue.stats);
  const caches = manager.cache.sharedInformers.map(({ selection, store }) => [
    selection.kind.kind,
    store.list().map(({ metadata }) => `${metadata.uid}@${metadata.resourceVersion}`),
  ]);
  return {
    shards: manager.loops[0]?.tenures.size ?? 0,
    busy: stats.reduce(
      (sum, { fresh, background, delayed, running }) => sum + fresh + background + delayed + running.size,
      0,
    ),
    caches: Object.fromEntries(caches),
  };
}

/** What a failed round is explained with: the keys whose last run failed, and everything that is cached. */
function evidence() {
  const cached = manager.cache.sharedInformers.flatMap(({ store }) => store.list());
  const failing = manager.loops.flatMap(({ queue }) => [...queue.failures.keys()]);
  return { failing, cached };
}

answerParent({ state, evidence });
await manager.run();
