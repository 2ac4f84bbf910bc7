import { setTimeout } from "node:timers/promises";
import { Cache } from "keelson";
import { Deployment, Secret } from "keelson/kinds";
import { WebApp } from "../../examples/webapp/operator.js";
import { benchCluster, inParallel } from "../lib/cluster.js";
import { startOperator, sumOf } from "../lib/operator.js";
import { rivals } from "../lib/peers.js";
import { count, quantile } from "../lib/results.js";

const [namespace, secrets, changes] = ["default", 100, 100];
/** How long an operator has no work before its steady RSS is read. */
const restMs = 10_000;
const writeVerbs = /verb="(POST|PUT|PATCH|APPLY|DELETE)"/;

/** Each run has a cluster of its own, with WebApps and their Secrets but no children. */
export async function measureWebApp(results, { runs, objects }) {
  const total = objects / 5;
  const work = `The WebApp operator, ${count(total)} objects`;
  for (let run = 0; run < runs; run++) {
    for (const peer of results.chosen(rivals)) {
      await using cluster = await benchCluster([WebApp]);
      await createApps(cluster.client, total);
      results.add(work, peer, await firstStart(peer, cluster, total));
      results.add(`${work}, restarted`, peer, await restart(peer, cluster, total));
    }
  }
}

async function createApps(client, total) {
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
}

/** The operator makes every child, follows some changes, rests, and is stopped. */
async function firstStart(peer, cluster, total) {
  const { client } = cluster;
  await using cache = new Cache(client);
  const [apps, deployments] = [cache.informer(WebApp), cache.informer(Deployment, { metadataOnly: true })];
  await Promise.all([apps.synced, deployments.synced]);
  const isConverged = () =>
    apps.list().every(({ metadata, status }) => status?.observedGeneration === metadata.generation);

  const before = await requestCounts(client);
  await using operator = await startOperator(peer, cluster);
  await operator.until("every WebApp had its status", 250, isConverged);
  const { cpuMs, requests } = await untilQuiet(operator, client, total);

  const latencies = [];
  for (let at = 0; at < Math.min(changes, total); at++)
    latencies.push(await timeChange(client, deployments, `app-${at}`));
  await operator.until("every changed WebApp had its status", 250, isConverged);
  await setTimeout(restMs);
  const memory = { peakRssMb: operator.peakRssMb(), steadyRssMb: operator.rssMb() };
  await operator.terminate();
  return {
    ...memory,
    cpuMs,
    requests: requests - before.requests,
    p50Ms: quantile(latencies, 0.5),
    p90Ms: quantile(latencies, 0.9),
  };
}

/** A new process takes over the Lease, and finds everything as it should be. */
async function restart(peer, cluster, total) {
  const before = await requestCounts(cluster.client);
  await using operator = await startOperator(peer, cluster);
  const { cpuMs, writes } = await untilQuiet(operator, cluster.client, total);
  return { peakRssMb: operator.peakRssMb(), cpuMs, writes: writes - before.writes };
}

/**
 * Waits for a second without requests, after at least a reconcile for each object. Runs that the operator's own writes
 * wake are part of its cost. A scrape costs the operator CPU, so it is scraped only once it seems to have finished.
 */
async function untilQuiet(operator, client, total) {
  let latest;
  await operator.until("its requests stopped", 1000, async () => {
    const earlier = latest;
    latest = { ...(await requestCounts(client)), cpuMs: operator.cpuMs() };
    const isQuiet = latest.requests === earlier?.requests && latest.cpuMs - earlier.cpuMs < 50;
    return isQuiet && (await operator.reconciles()) >= total;
  });
  return latest;
}

/** From sending the change until a watch shows the Deployment's new generation. */
async function timeChange(client, deployments, name) {
  const { promise: written, resolve, reject } = Promise.withResolvers();
  AbortSignal.timeout(60_000).onabort = () => reject(new Error(`The Deployment ${name} was not updated.`));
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
async function requestCounts(client) {
  const page = await (await client.request("/metrics")).text();
  const ofOperator = /^apiserver_request_total.*resource="(webapps|deployments|services|secrets)"/;
  const writes = sumOf(page, ofOperator, writeVerbs);
  return { writes, requests: writes + sumOf(page, ofOperator, /verb="GET"/) };
}
