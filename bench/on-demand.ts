// What reading Secrets on demand saves over caching them all, in heap and on the wire, against a real API server.
// docs/performance.md has the figures.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { defineController, Manager } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { silence } from "../src/core/logger.js";
import { benchCluster, inParallel } from "./lib/cluster.js";

const [stored, secretBytes, namespace] = [10_000, 10_000, "default"];
const heapMb = () => (globalThis.gc(), globalThis.gc(), process.memoryUsage().heapUsed / 1e6);

await using cluster = await benchCluster([]);
const { client } = cluster;
const write = (at) => ({
  metadata: { namespace, name: `s-${at}` },
  data: { value: randomBytes(secretBytes).toString("base64") },
});
await inParallel(stored, 8, (at) => client.create(Secret, write(at)));
await inParallel(2000, 8, (at) =>
  client.create(ConfigMap, { metadata: { namespace, name: `s-${at}`, labels: { at: String(at) } } }),
);

/** Passes the encrypted bytes on, and counts those from the server. */
async function meter() {
  const server = new URL(cluster.config.server);
  const counts = { bytes: 0, connections: 0 };
  const proxy = createServer((near) => {
    const far = connect(Number(server.port), server.hostname);
    counts.connections++;
    far.on("data", ({ length }) => (counts.bytes += length));
    pipeline(near.setNoDelay(), far.setNoDelay(), near, () => undefined);
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  const config = { ...cluster.config, server: `https://127.0.0.1:${proxy.address().port}` };
  return { counts, config, [Symbol.dispose]: () => proxy.close() };
}

/** An operator with `read` objects, each of which reads one Secret. */
async function measure(onDemand, read) {
  using wire = await meter();
  let runs = 0;
  const until = async (count) => {
    while (runs < count) await setTimeout(5);
  };
  const controller = defineController({
    name: "reader",
    for: { resource: ConfigMap, labels: read < 2000 ? `at in (${[...Array(read).keys()]})` : "at" },
    reads: [{ resource: Secret, onDemand }],
    async reconcile({ metadata }, ctx) {
      if (await ctx.get(Secret, metadata.name)) runs++;
    },
  });
  const [before, began] = [heapMb(), performance.now()];
  const manager = new Manager({ config: wire.config, namespace, logger: silence }).add(controller);
  await manager.start();
  await until(read);
  const seconds = (performance.now() - began) / 1000;
  await setTimeout(2000);
  const [heap, atStart] = [heapMb() - before, wire.counts.bytes];

  await inParallel(1000, 8, (at) => client.update(Secret, write(stored - 1 - at)));
  await setTimeout(2000);
  const forUnread = wire.counts.bytes - atStart;
  // Every reader must still hear of a change.
  const expected = runs + read;
  await inParallel(read, 8, (at) => client.update(Secret, write(at)));
  await until(expected);
  await manager.engine.stop("reader");
  await setTimeout(2000);
  const left = heapMb() - before;
  await manager.stop();
  return {
    entry: onDemand ? "on demand" : "full cache",
    read,
    "heap, MB": Number(heap.toFixed(1)),
    "left once stopped, MB": Number(left.toFixed(1)),
    "received at the start, MB": Number((atStart / 1e6).toFixed(2)),
    "received for 1,000 unread changes, KB": Math.round(forUnread / 1e3),
    "s until all have read": Number(seconds.toFixed(1)),
    connections: wire.counts.connections,
  };
}

// The first to run also pays for the code that is loaded on first use.
const [few, full, many] = [await measure(true, 100), await measure(false, 100), await measure(true, 2000)];
console.table([full, few, many]);
console.log(
  `On demand takes ${((100 * few["heap, MB"]) / full["heap, MB"]).toFixed(1)}% of the heap. The target is 5%.`,
);
