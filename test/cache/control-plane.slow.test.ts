import { Cache, Client } from "keelson";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { recordingLogger } from "../support/recording-logger.js";
import {
  cacheBehindRelay,
  configMaps,
  hurried,
  listen,
  names,
  streamedLists,
  WatchedClock,
  watches,
  watching,
} from "./support.js";

// With no watch cache for ConfigMaps, their lists can stream and their history can be compacted.
let cluster;
beforeAll(async () => {
  cluster = await startCluster({
    controllerManager: false,
    apiServer: { args: ["--watch-cache-sizes=configmaps#0"] },
  });
});
afterAll(() => cluster?.stop());

const newNamespace = async () =>
  (await cluster.client.create(Namespace, { metadata: { generateName: "test-" } })).metadata.name;
const start = async (options) => watching(cluster, await newNamespace(), { streams: true, ...options });

test.each([true, false])("the first list streams, and its stream goes on (HTTP/2: %s)", async (http2) => {
  const { relay, maps, informer, heard } = await start({ http2, clock: hurried() });
  await maps.create("b");
  await expect.poll(() => heard).toEqual(["add b"]);
  expect(relay.requests()).toMatchObject([{ verb: "watch", query: { sendInitialEvents: "true" } }]);

  const unchanged = informer.get("a");
  await relay.forceRelist({}, () => maps.delete("b"));
  await expect.poll(() => heard).toEqual(["add b", "delete b"]);
  expect(informer.get("a")).toBe(unchanged);
  expect(relay.requests({ verb: "list" })).toEqual([]);
});

test.each(["endWatches", "cutWatches", "stallWatches"])(
  "a streamed list that meets %s gives way to paging",
  async (fault) => {
    const namespace = await newNamespace();
    await configMaps(cluster.client, namespace).create("a");
    const { relay, cache, clock } = await cacheBehindRelay(cluster, {
      streams: true,
      http2: false,
      clock: new WatchedClock(),
    });
    relay[fault](streamedLists);
    const informer = cache.informer(ConfigMap, { namespace });
    const heard = listen(informer);
    if (fault === "stallWatches") await clock.skip(10_000);
    await informer.synced;
    expect(heard).toEqual(["add a initial"]);
    expect(relay.requests({ verb: "list" })).toHaveLength(1);
  },
);

test("a version that etcd has compacted away leads to a new list", async () => {
  const { relay, maps, heard, log } = await start({ clock: hurried() });
  const hold = relay.holdRequests(watches);
  relay.endWatches();
  await expect.poll(() => hold.hits).toBe(1);
  await maps.delete("a");
  await maps.create("b");
  await maps.patch("b", { data: { state: "skipped over" } });
  // Some sets of binaries have no etcdctl. The relay's 410 is the nearest thing.
  if (cluster.controlPlane.binaries.etcdctl) await cluster.controlPlane.compactEtcd();
  else relay.expireWatches(watches);
  hold();
  await expect.poll(() => heard).toEqual(["delete a", "add b"]);
  expect(relay.requests(streamedLists)).toHaveLength(2);
  expect(log.text()).toBe("");
});

/** One informer straight to the server and one through an HTTP/1.1 relay, of kinds with and without a watch cache. */
async function informersOfEverySort(namespace) {
  const log = recordingLogger();
  const client = new Client({ config: cluster.config, logger: log, clock: hurried(200) });
  const cache = new Cache(client);
  onTestFinished(() => cache.close().then(() => client.close()));
  const relayed = await cacheBehindRelay(cluster, { streams: true, http2: false, clock: hurried(200) });
  const informers = [cache, relayed.cache].flatMap((each) =>
    [ConfigMap, Secret].map((kind) => each.informer(kind, { namespace })),
  );
  await Promise.all(informers.map(({ synced }) => synced));
  const create = (name) =>
    Promise.all(
      [ConfigMap, Secret].map((kind) => cluster.client.create(kind, { metadata: { namespace, name } })),
    );
  const allHold = (...wanted) =>
    expect
      .poll(() => informers.map((informer) => names(informer.list())))
      .toEqual(informers.map(() => wanted));
  return { log, client, informers, relayed, create, allHold };
}

test("informers ride out a restart of the API server", async () => {
  const { log, informers, create, allHold } = await informersOfEverySort(await newNamespace());
  await create("before");
  await allHold("before");
  const heard = informers.map(listen);

  await cluster.controlPlane.stopApiServer();
  await expect.poll(() => log.text("warn")).toContain("Retrying to watch v1 Secret");
  await allHold("before");
  await cluster.controlPlane.startApiServer();
  await create("later");
  await allHold("before", "later");
  for (const each of heard) expect(each).toEqual(["add before initial", "add later"]);
  expect(log.text("info")).toMatch(/Watching v1 Secret in \S+ again/);
});

test("after etcd is restored, informers go back with it and forget writes that are undone", async () => {
  const namespace = await newNamespace();
  const { informers, relayed, create, allHold } = await informersOfEverySort(namespace);
  await create("kept");
  const restore = await cluster.controlPlane.snapshotEtcd();
  const maps = configMaps(cluster.client, namespace);
  for (let at = 0; at < 200; at++) await maps.patch("kept", { data: { at: String(at) } });
  await create("undone");
  await allHold("kept", "undone");

  // This one sleeps through the outage, and next meets a healthy server that is behind it.
  const sleeper = await cacheBehindRelay(cluster, { streams: true, http2: false, clock: hurried() });
  const sleeping = sleeper.cache.informer(ConfigMap, { namespace });
  await sleeping.synced;
  sleeper.relay.stallWatches();
  // And this one has a write outstanding, at a version that the server will not reach for a long time.
  const outage = relayed.relay.fail({ resource: "configmaps", verb: ["list", "watch"] }, 429);
  relayed.relay.cutWatches({ resource: "configmaps" });
  await configMaps(relayed.client, namespace).create("never-seen");
  expect(informers[2].writes.has("never-seen")).toBe(true);
  const lost = relayed.relay.loseReplies({ ...watches, resource: "configmaps", times: 1 });

  relayed.clock.stall(1);
  await restore();
  outage();
  await expect.poll(() => lost.hits).toBe(1);
  await create("new");
  await allHold("kept", "new");
  expect(informers[0].get("kept").data).toBeUndefined();
  expect(informers[2].writes.has("never-seen")).toBe(false);

  for (let silences = 0; silences < 4; silences++) await sleeper.clock.skip(25_000);
  await expect.poll(() => names(sleeping.list())).toEqual(["kept", "new"]);
  expect(sleeper.log.text("warn")).toContain("The server has gone back in time");
});

test("a read between a restore and the new list does not answer from the future that was lost", async () => {
  const { relay, cache, clock, maps, informer, namespace } = await start({ clock: new WatchedClock() });
  const restore = await cluster.controlPlane.snapshotEtcd();
  await maps.create("later");
  for (let at = 0; at < 200; at++) await maps.patch("later", { data: { at: String(at) } });
  await maps.delete("a");
  await expect.poll(() => names(informer.list())).toEqual(["later"]);

  // The clock stands still, so the reflector sleeps in its backoff from here on.
  relay.fail({ ...watches, times: 1 }, 503);
  relay.cutWatches();
  await expect.poll(() => cache.sharedInformers[0].health.state).toBe("failing");
  expect(clock.waits).toContain(250);
  await restore();
  relay.holdRequests(streamedLists);

  const read = await informer.currentList({ namespace, labels: [] }, new AbortController().signal);
  expect(names(read)).toEqual(["a"]);
  expect(names(informer.list())).toEqual(["later"]);
});

test("a restore is noticed even if the server has passed the informer's version by the time it is back", async () => {
  const { cache, clock, maps, informer } = await start({ clock: new WatchedClock() });
  const restore = await cluster.controlPlane.snapshotEtcd();
  const { metadata } = await maps.create("undone");
  await expect.poll(() => names(informer.list())).toEqual(["a", "undone"]);

  // The clock stands still, so the reflector sleeps in its backoff until the server is ahead again.
  await restore();
  expect(cache.sharedInformers[0].health.state).toBe("failing");
  const version = async (at) =>
    (await maps.patch("a", { data: { at: String(at) } })).metadata.resourceVersion;
  for (let at = 0; Number(await version(at)) <= Number(metadata.resourceVersion);) at++;
  await maps.create("new");
  await clock.advance(1000);
  await expect.poll(() => names(informer.list())).toContain("new");
  expect(names(informer.list())).toEqual(["a", "new"]);
});

test("a read before the new list is right even if the restored server has passed the informer's version", async () => {
  const { cache, maps, informer, namespace } = await start({ clock: new WatchedClock() });
  const restore = await cluster.controlPlane.snapshotEtcd();
  await maps.delete("a");
  await expect.poll(() => names(informer.list())).toEqual([]);
  const [shared] = cache.sharedInformers;

  // The clock stands still, so the reflector sleeps in its backoff, and others' writes take the server past it.
  await restore();
  expect(shared.health.state).toBe("failing");
  const others = configMaps(cluster.client, await newNamespace());
  const version = async (at) => (await others.create(`other-${at}`)).metadata.resourceVersion;
  for (let at = 0; Number(await version(at)) <= Number(shared.resourceVersion);) at++;

  const read = await informer.currentList({ namespace, labels: [] }, new AbortController().signal);
  expect(names(read)).toEqual(["a"]);
  expect(names(informer.list())).toEqual([]);
});
