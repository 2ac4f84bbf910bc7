import { setTimeout } from "node:timers/promises";
import { Cache } from "keelson";
import { Deployment, Secret } from "keelson/kinds";
import { WebApp } from "../../examples/webapp/operator.js";
import { benchCluster, inParallel } from "../lib/cluster.js";
import { launch, peers } from "../lib/processes.js";
import { quantile } from "../lib/results.js";

const [namespace, secrets, changes] = ["default", 100, 300];

/** Each run has a cluster of its own, with WebApps and their Secrets but no children. */
export async function measureWebApp(results, { runs, objects }) {
  const total = objects / 5;
  await results.collect(
    `The WebApp operator, ${total.toLocaleString("en")} objects`,
    peers.webapp,
    runs,
    async (peer) => {
      await using cluster = await benchCluster([WebApp]);
      const { client } = cluster;
      await inParallel(secrets, 16, (at) =>
        client.create(Secret, {
          metadata: { namespace, name: `secret-${at}` },
          stringData: { key: `value-${at}` },
        }),
      );
      await inParallel(total, 16, (at) =>
        client.create(WebApp, {
          metadata: { namespace, name: `app-${at}` },
          spec: { image: `app-${at}:1`, secret: `secret-${at % secrets}` },
        }),
      );
      await using cache = new Cache(client);
      const [apps, deployments] = [
        cache.informer(WebApp),
        cache.informer(Deployment, { metadataOnly: true }),
      ];
      await Promise.all([apps.synced, deployments.synced]);

      const before = await requestCount(client);
      await using operator = launch(peer, [], cluster.kubeconfigPath);
      while (!apps.list().every(({ status }) => status?.observedGeneration === 1)) await setTimeout(250);
      // Runs that are woken by the operator's own writes are part of its cost.
      let requests = await requestCount(client);
      for (let earlier; earlier !== requests; requests = await requestCount(client)) {
        earlier = requests;
        await setTimeout(1000);
      }
      const { cpuMs } = await operator.ask();

      const latencies = [];
      for (let at = 0; at < Math.min(changes, total); at++)
        latencies.push(await timeChange(client, deployments, `app-${at}`));
      return { cpuMs, requests: requests - before, p99Ms: quantile(latencies, 0.99) };
    },
  );
}

/** From sending the change until a watch shows the Deployment's new generation. */
async function timeChange(client, deployments, name) {
  const { promise: written, resolve } = Promise.withResolvers();
  const unsubscribe = deployments.subscribe(({ type, object }) => {
    if (type === "update" && object.metadata.name === name) resolve(performance.now());
  });
  const began = performance.now();
  await client.patch(WebApp, { namespace, name }, { merge: { spec: { image: `${name}:2` } } });
  const tookMs = (await written) - began;
  unsubscribe();
  // One change at a time: this leaves room for the status write.
  await setTimeout(25);
  return tookMs;
}

/** By the server's own count. It lists Services now and then itself, so lists and watches are left out. */
async function requestCount(client) {
  const metrics = await (await client.request("/metrics")).text();
  return metrics
    .split("\n")
    .filter((line) =>
      /^apiserver_request_total.*resource="(webapps|deployments|services|secrets)"/.test(line),
    )
    .filter((line) => !/verb="(LIST|WATCH)"/.test(line))
    .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}
