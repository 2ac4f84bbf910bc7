// What it costs to fill a cache: in pages from a real API server, and as a stream from the replay server.
import { benchCluster } from "../lib/cluster.js";
import { Database, uidOf } from "../lib/objects.js";
import { peers, rivals } from "../lib/peers.js";
import { figuresOf } from "../lib/processes.js";
import { load, recorded, startReplay } from "../lib/recordings.js";
import { count } from "../lib/results.js";

export async function measurePaged(results, { runs, objects }) {
  await using cluster = await benchCluster([Database]);
  for (const set of ["similar", "distinct", "databases"]) await load(cluster, set, objects);
  const { kubeconfigPath: kubeconfig } = cluster;
  const paged = (what, among, ...args) =>
    results.collect(`${count(objects)} ${what}, paged`, among, runs, (peer) =>
      sync(peer, args, kubeconfig, objects),
    );
  const withBothForms = [...rivals, peers["go-unstripped"]];

  await paged("Pods", Object.values(peers), "pods", "similar", "sync");
  // Timing the event loop costs CPU, so stalls have runs of their own.
  await paged("Pods", [peers.keelson, peers["client-node"]], "pods", "similar", "stall");
  await paged("unlike Pods", withBothForms, "pods", "distinct", "sync");
  await paged("custom objects", [...withBothForms, peers["client-node"]], "databases", "", "sync");
}

export async function measureStreamed(results, { runs, objects }) {
  const [similar, distinct] = [await recorded("similar", objects), await recorded("distinct", objects)];
  await stream(results, runs, "Pods", similar, objects);
  await stream(results, runs, "shuffled Pods", shuffled(similar), objects);
  await stream(results, runs, "unlike Pods", distinct, objects);
}

export async function measureLarge(results, { runs, objects }) {
  await stream(results, runs, "Pods", tenfold(await recorded("similar", objects)), objects * 10);
}

/** It has one run whatever `--runs` says, because it is slow and is compared with no peer. */
export async function measureRelist(results, { objects }) {
  await using replay = await startReplay(tenfold(await recorded("similar", objects)));
  await results.collect(`${count(objects * 10)} Pods, listed again`, [peers.keelson], 1, (peer) =>
    figuresOf(peer.relist, [], replay.kubeconfig),
  );
}

/** client-node and the naive client are left out, because they cannot take a list as a stream. */
async function stream(results, runs, what, pods, total) {
  await using replay = await startReplay(pods);
  await results.collect(`${count(total)} ${what}, streamed`, rivals, runs, (peer) =>
    sync(peer, ["pods", "", "sync"], replay.kubeconfig, total),
  );
}

async function sync(peer, args, kubeconfig, expected) {
  const { objects, ...figures } = await figuresOf(peer.cache, args, kubeconfig);
  if (objects !== expected) throw new Error(`${peer.name} synced ${objects} of ${expected}`);
  return figures;
}

/** Orders Pods by a hash of their names, so that the order is the same each time and neighbours are rarely replicas. */
function shuffled(pods) {
  return pods
    .map((pod) => ({ pod, rank: uidOf(pod.metadata.name) }))
    .sort((a, b) => (a.rank < b.rank ? -1 : 1))
    .map(({ pod }) => pod);
}

/** Each copy is in a namespace of its own, so the whole is still in the order of a list. */
function* tenfold(pods) {
  for (let copy = 0; copy < 10; copy++) {
    for (const object of pods) {
      yield {
        ...object,
        metadata: { ...object.metadata, namespace: `copy-${copy}`, uid: uidOf(object.metadata.uid + copy) },
      };
    }
  }
}
