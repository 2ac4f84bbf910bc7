// What a watch event costs a synced cache, when events come in a burst and when they come one at a time.
import { timeOf } from "../lib/objects.js";
import { peers, rivals } from "../lib/peers.js";
import { launch } from "../lib/processes.js";
import { recorded, startReplay } from "../lib/recordings.js";

const customObjects = {
  resource: "databases",
  set: "databases",
  change: (status, at) => ({ ...status, readyReplicas: at % 5, lastBackup: timeOf(at) }),
};

const pods = {
  resource: "pods",
  set: "similar",
  /** A Pod's readiness changes, as its kubelet would report it. */
  change(status, at, round) {
    const ready = round % 2 === 1;
    const transition = { lastTransitionTime: timeOf(at), status: ready ? "True" : "False" };
    return {
      ...status,
      conditions: status.conditions.map((each) =>
        ["Ready", "ContainersReady"].includes(each.type) ? { ...each, ...transition } : each,
      ),
      containerStatuses: status.containerStatuses.map((each) => ({ ...each, ready })),
    };
  },
};

export async function measureBursts(results, { runs, objects }) {
  const plan = { runs, objects, cached: objects, counted: objects * 2, isPaced: false };
  const withNodePeers = [...rivals, peers["client-node"], peers.naive];
  await measureEvents(results, "Custom-object events, in a burst", withNodePeers, customObjects, plan);
  await measureEvents(results, "Pod events, in a burst", rivals, pods, plan);
}

/** The cache is smaller here. One full collection of a large heap would outweigh a few seconds of events, or miss them. */
export async function measurePaced(results, { runs, objects }) {
  const plan = { runs, objects, cached: objects / 10, counted: Math.min(700, objects / 2), isPaced: true };
  await measureEvents(results, "Custom-object events, one each 10 ms", rivals, customObjects, plan);
  await measureEvents(results, "Pod events, one each 10 ms", rivals, pods, plan);
}

async function measureEvents(results, work, among, kind, { runs, objects, cached, counted, isPaced }) {
  const initial = (await recorded(kind.set, objects)).slice(0, cached);
  // The first events are not counted, so that the figure is that of a process which has been running for a while.
  const warmUp = objects / 5;
  const [first, last] = [warmUp + 1, warmUp + 1 + counted];
  await using replay = await startReplay(initial, updates(initial, kind, last), isPaced ? warmUp : last);
  await results.collect(work, among, runs, async (peer) => {
    const args = [kind.resource, "", "events", String(first), String(last)];
    await using cache = launch(peer.cache, args, replay.kubeconfig);
    const { objects: synced } = await cache.next();
    if (synced !== cached) throw new Error(`${peer.name} synced ${synced} of ${cached}`);
    replay.sendUpdates();
    return await cache.next();
  });
}

/** Changes the status of every object in turn, in strides of a prime, so that neighbours do not follow each other. */
function* updates(objects, { change }, total) {
  for (let at = 0; at < total; at++) {
    const object = objects[(at * 7919) % objects.length];
    const managedFields = object.metadata.managedFields.map((entry) =>
      entry.subresource === "status" ? { ...entry, time: timeOf(at) } : entry,
    );
    yield {
      ...object,
      metadata: { ...object.metadata, resourceVersion: String(100_000_001 + at), managedFields },
      status: change(object.status, at, Math.floor(at / objects.length)),
    };
  }
}
