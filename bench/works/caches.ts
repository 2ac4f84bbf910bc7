import { open } from "node:fs/promises";
import { Namespace, Pod } from "keelson/kinds";
import { writeKubeconfig } from "../../src/testing/kubeconfig.js";
import { benchCluster, createWithStatus, inParallel } from "../lib/cluster.js";
import { Database, database, pod, timeOf, uidOf } from "../lib/objects.js";
import { benchPath, figuresOf, launch, peers } from "../lib/processes.js";

const count = (number) => number.toLocaleString("en");

/** Syncs from a real API server, and then replays its objects where it could not keep up. */
export async function measureCaches(results, { runs, objects }) {
  const sync = (work, among, args, kubeconfig, expected) =>
    results.collect(work, among, runs, async (peer) => {
      const figures = await figuresOf(peer, [...args, "0"], kubeconfig);
      if (figures.objects !== expected)
        throw new Error(`${peer.name} synced ${figures.objects} of ${expected}`);
      return figures;
    });

  const recorded = { similar: [], distinct: [], databases: [] };
  {
    await using cluster = await benchCluster([Database]);
    const { client, kubeconfigPath: kubeconfig } = cluster;
    const load = async (namespace, kind, make) => {
      console.error(`Creating ${count(objects)} objects in the namespace ${namespace}`);
      await client.create(Namespace, { metadata: { name: namespace } });
      await inParallel(objects, 16, async (number) => {
        recorded[namespace].push(await createWithStatus(client, kind, make(namespace, number)));
      });
    };
    await load("similar", Pod, (namespace, number) => pod(namespace, number, `shared-${number % 100}`));
    await load("distinct", Pod, (namespace, number) => pod(namespace, number, `own-${number}`));
    await load("databases", Database, database);
    await sync(`Sync ${count(objects)} Pods`, peers.cache, ["pods", "similar"], kubeconfig, objects);
    await sync(`Sync ${count(objects)} unlike Pods`, peers.cache, ["pods", "distinct"], kubeconfig, objects);
    await sync(`Sync ${count(objects)} custom objects`, peers.cache, ["databases", ""], kubeconfig, objects);
  }

  {
    // client-node and the floor are left out: they would hold the whole list as one string, past V8's limit.
    const streaming = peers.cache.filter(
      ({ name }) => name === "keelson" || name.startsWith("controller-runtime"),
    );
    await using replay = await startReplay(await save("pods", tenfold(recorded.similar)));
    await sync(`Sync ${count(objects * 10)} Pods`, streaming, ["pods", ""], replay.kubeconfig, objects * 10);
    await results.collect(`Relist ${count(objects * 10)} Pods`, peers.relist, runs, (peer) =>
      figuresOf(peer, [], replay.kubeconfig),
    );
  }

  const updates = objects * 5;
  await using replay = await startReplay(
    await save("databases", recorded.databases),
    await save("updates", statusUpdates(recorded.databases, updates)),
  );
  await results.collect("Watch churn, custom objects", peers.cache, runs, (peer) =>
    figuresOf(peer, ["databases", "", String(updates)], replay.kubeconfig),
  );
}

/** Each copy is in a namespace of its own, in the order of a list. */
function* tenfold(pods) {
  const sorted = pods.toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  for (let copy = 0; copy < 10; copy++) {
    for (const object of sorted) {
      yield {
        ...object,
        metadata: { ...object.metadata, namespace: `copy-${copy}`, uid: uidOf(object.metadata.uid + copy) },
      };
    }
  }
}

function* statusUpdates(databases, total) {
  for (let at = 0; at < total; at++) {
    const object = databases[(at * 7919) % databases.length];
    const status = { ...object.status, readyReplicas: at % 5, lastBackup: timeOf(at) };
    yield { ...object, metadata: { ...object.metadata, resourceVersion: String(100_000_001 + at) }, status };
  }
}

async function save(name, objects) {
  const path = benchPath(`out/${name}.ndjson`);
  await using file = await open(path, "w");
  for (const object of objects) await file.write(`${JSON.stringify(object)}\n`);
  return path;
}

async function startReplay(objectsFile, updatesFile = "") {
  const server = launch({ command: [benchPath("out/replay")] }, [
    "-objects",
    objectsFile,
    "-updates",
    updatesFile,
  ]);
  const kubeconfig = benchPath("out/replay.kubeconfig");
  await writeKubeconfig(kubeconfig, { ...(await server.next()), token: "unchecked" });
  return { kubeconfig, [Symbol.asyncDispose]: server[Symbol.asyncDispose] };
}
