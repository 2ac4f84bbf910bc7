// What a relist of an unchanged kind costs. It reaches inside the cache, as gaining a Lease does.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";
import { Cache, Client } from "keelson";
import { Pod } from "keelson/kinds";
import { liveHeap, print } from "./measure.mjs";

const cache = new Cache(new Client());
await cache.informer(Pod).synced;
const relist = () => cache.sharedInformers[0].catchUp(performance.now(), new AbortController().signal);

const stalls = monitorEventLoopDelay({ resolution: 5 });
stalls.enable();
await relist();
await setTimeout(20);
const stallMs = stalls.max / 1e6;

// Weighing the heap stalls the loop, so it gets a relist of its own.
const before = liveHeap();
let [peak, isDone] = [before, false];
void relist().then(() => (isDone = true));
while (!isDone) {
  peak = Math.max(peak, liveHeap());
  await setTimeout(700);
}
print({ stallMs, heapGrowthPercent: (peak / before - 1) * 100 });
