import { ObjectIndex } from "../../src/cache/store/object-index.js";
import { Store } from "../../src/cache/store/store.js";
import { Dependents } from "../../src/controller/wake/dependents.js";
import { systemClock } from "../../src/core/clock.js";
import { parseLabels } from "../../src/core/labels.js";
import { WorkQueue } from "../../src/queue/work-queue.js";
import { peers } from "../lib/peers.js";

const events = 200_000;

/** What one event costs in the store, an index, the tracked reads and the queue, at two sizes. */
export async function measureScaling(results, { runs, objects }) {
  await costOfEvent(objects);
  for (const size of [objects, objects * 10]) {
    const work = `One event among ${size.toLocaleString("en")} objects`;
    await results.collect(work, [peers.keelson], runs, () => costOfEvent(size));
  }
}

/** Each object is read by name by one key, and by a label by another, so every event wakes two. */
async function costOfEvent(size) {
  const objects = Array.from({ length: size }, (_, at) => ({
    metadata: { namespace: "default", name: `object-${at}`, uid: `uid-${at}`, labels: { app: `app-${at}` } },
  }));
  const store = new Store();
  const index = new ObjectIndex("app", ({ metadata }) => metadata.labels.app, console);
  const dependents = new Dependents({ index: () => index });
  const queue = new WorkQueue({ workers: 64, clock: systemClock, work: () => Promise.resolve() });
  const handle = (object) => {
    store.set(object);
    index.apply({ type: "update", object });
    for (const key of dependents.of(object)) queue.add(key);
  };
  for (const object of objects) {
    const { namespace, name, labels } = object.metadata;
    handle(object);
    dependents.add(`getter/${name}`, { namespace, name });
    dependents.add(`lister/${name}`, { namespace, labels: parseLabels(labels) });
  }

  const began = process.cpuUsage();
  for (let at = 1; at <= events; at++) {
    handle(objects[(at * 7919) % size]);
    // The queue fills to its largest before it is worked off.
    while (at % size === 0 && queue.stats.fresh > 0) await new Promise(setImmediate);
  }
  const { user, system } = process.cpuUsage(began);
  return { cpuMicroseconds: (user + system) / events };
}
