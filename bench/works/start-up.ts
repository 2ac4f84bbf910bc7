// What the WebApp operator costs with nothing to do: to start, and then to wait.
import { setTimeout } from "node:timers/promises";
import { WebApp } from "../../examples/webapp/operator.js";
import { benchCluster } from "../lib/cluster.js";
import { startOperator } from "../lib/operator.js";
import { peers, rivals } from "../lib/peers.js";
import { figuresOf } from "../lib/processes.js";

/** V8 shrinks its heap with a few full collections, which start some 8 s after a process goes quiet. */
const settleMs = 30_000;
/** A whole number of the periods of the probes and the scrape. */
const windowMs = 20_000;

export async function measureStartUp(results, { runs }) {
  await results.collect("Importing the library", [peers.keelson, peers["client-node"]], runs, (peer) =>
    figuresOf(peer.import, []),
  );

  await using cluster = await benchCluster([WebApp]);
  let serial = 0;
  const start = async (peer) => {
    await using operator = await startOperator(peer, cluster, { name: `webapp-${serial++}` });
    return { wallMs: operator.readyMs, cpuMs: operator.cpuMs(), rssMb: operator.rssMb() };
  };
  // The first start of each reads its files from disk, and finds the API server's own caches cold.
  for (const peer of results.chosen(rivals)) await start(peer);
  await results.collect("Start-up, with imports", rivals, runs, start);
}

/** All the runs are at once, since idle processes do not compete and each has a long wait. */
export async function measureIdle(results, { runs }) {
  await using cluster = await benchCluster([WebApp]);
  await using operators = new AsyncDisposableStack();
  const forms = { "Idle, with metrics on": false, "Idle, with a Lease, probes and scrapes": true };
  const idlers = [];
  for (const [work, deployed] of Object.entries(forms)) {
    for (let run = 0; run < runs; run++) {
      for (const peer of results.chosen(rivals)) {
        const name = `webapp-${idlers.length}`;
        idlers.push({
          work,
          peer,
          operator: operators.use(await startOperator(peer, cluster, { name, deployed })),
        });
      }
    }
  }
  await setTimeout(settleMs);
  const [began, before] = [performance.now(), idlers.map(({ operator }) => operator.cpuMs())];
  await setTimeout(windowMs);
  const seconds = (performance.now() - began) / 1000;
  for (const [at, { work, peer, operator }] of idlers.entries()) {
    const idleCpu = (operator.cpuMs() - before[at]) / seconds;
    results.add(work, peer, { idleCpu, rssMb: operator.rssMb() });
  }
}
