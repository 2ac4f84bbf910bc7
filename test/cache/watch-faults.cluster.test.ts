import { ConfigMap, Role, RoleBinding, ServiceAccount } from "keelson/kinds";
import { describe, expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import {
  cacheBehindRelay,
  configMaps,
  hurried,
  listen,
  names,
  pagedLists,
  streamedLists,
  WatchedClock,
  watches,
  watching,
} from "./support.js";

const cluster = useCluster();
const start = async (options) => watching(cluster, await cluster.namespace(), options);

describe.each([
  ["HTTP/2", true],
  ["HTTP/1.1", false],
])("over %s", (_, http2) => {
  test("a dead connection is noticed within 30 s", async () => {
    const { relay, clock, maps, heard } = await start({ http2, clock: hurried() });
    relay.stallConnections();
    await maps.create("b");
    await clock.advance(http2 ? 24_000 : 25_000);
    await expect.poll(() => heard).toEqual(["add b"]);
    expect(relay.requests(pagedLists)).toHaveLength(1);
  });

  test("a watch that goes silent on a live connection is reopened", async () => {
    const { relay, clock, client, maps, heard, log } = await start({ http2, clock: hurried() });
    relay.stallWatches();
    await maps.create("b");
    for (let left = http2 ? 90_000 : 25_000; left > 0; left -= 5000) {
      expect(heard).toEqual([]);
      await client.get(ConfigMap, "keeps-the-connection-busy");
      await clock.advance(5000);
    }
    await expect.poll(() => heard).toEqual(["add b"]);
    expect(log.text()).toBe("");
  });

  test("a busy watch outlives every request deadline", async () => {
    const { relay, clock, maps, heard, log } = await start({ http2, clock: hurried() });
    for (let round = 1; round <= 18; round++) {
      await maps.patch("a", { data: { round: String(round) } });
      await expect.poll(() => heard, { interval: 2 }).toHaveLength(round);
      await clock.advance(5000);
    }
    expect(relay.requests(watches)).toHaveLength(1);
    expect(log.text()).toBe("");
  });

  test("a quiet watch is no failure", async () => {
    const { relay, clock, client, cache, maps, heard, log } = await start({ http2, clock: hurried() });
    for (let passedMs = 0; passedMs < 85_000; passedMs += 5000) {
      await client.get(ConfigMap, "keeps-the-connection-busy");
      await clock.advance(5000);
      // A timer longer than any other shows that the reflector is following a stream again.
      const isFollowing = () => clock.waits.some((ms) => ms === 25_000 || ms === 90_000);
      await expect.poll(isFollowing, { interval: 2 }).toBe(true);
    }
    await maps.create("b");
    await expect.poll(() => heard).toEqual(["add b"]);
    expect(relay.requests(watches).length).toBeLessThanOrEqual(http2 ? 1 : 4);
    expect(relay.requests(pagedLists)).toHaveLength(1);
    expect(cache.sharedInformers[0].health.failures).toBe(0);
    expect(log.text()).toBe("");
  });

  test("a cut watch resumes from its version, with no list", async () => {
    const { relay, maps, heard } = await start({ http2 });
    const { metadata } = await maps.create("b");
    await expect.poll(() => heard).toEqual(["add b"]);
    relay.clearRequests();
    relay.cutWatches();
    await maps.create("c");
    await expect.poll(() => heard).toEqual(["add b", "add c"]);
    expect(relay.requests({ verb: "list" })).toEqual([]);
    const { query } = relay.requests(watches)[0];
    expect(query.allowWatchBookmarks).toBe("true");
    expect(Number(query.resourceVersion)).toBeGreaterThanOrEqual(Number(metadata.resourceVersion));
  });
});

test("over HTTP/1.1, kept-alive sockets that died with the watch's are not waited for", async () => {
  const { relay, clock, client, maps, heard, log } = await start({ http2: false, clock: hurried() });
  await client.get(ConfigMap, "leaves-an-idle-socket");
  relay.stallConnections();
  await maps.create("b");
  await clock.advance(25_000);
  await clock.skip(4000);
  await expect.poll(() => heard).toEqual(["add b"]);
  expect(log.text("warn")).toMatch(/Retrying to watch v1 ConfigMap.*no answer/);
});

test("a 410 inside a stream leads, after a pause, to a list whose differences are reported", async () => {
  const { relay, clock, maps, informer, heard, log } = await start({ clock: new WatchedClock() });
  for (const name of ["changed", "deleted", "replaced"]) await maps.create(name);
  await expect.poll(() => heard).toHaveLength(3);
  heard.length = 0;
  const unchanged = informer.get("a");

  await relay.forceRelist({}, async () => {
    await maps.patch("changed", { data: { now: "different" } });
    await maps.delete("deleted");
    await maps.delete("replaced");
    await maps.create("replaced");
    await maps.create("new");
  });
  await clock.skip(250);
  await expect
    .poll(() => heard)
    .toEqual(["delete deleted", "update changed", "add new", "delete replaced", "add replaced"]);
  expect(informer.get("a")).toBe(unchanged);
  expect(log.text()).toBe("");
});

test("a relist keeps objects whose transform leaves undefined fields", async () => {
  const transform = (object) => ({ ...object, data: undefined });
  const { relay, maps, informer, heard } = await start({ clock: hurried(), informer: { transform } });
  const unchanged = informer.get("a");
  await relay.forceRelist({}, () => maps.create("b"));
  await expect.poll(() => heard).toEqual(["add b"]);
  expect(informer.get("a")).toBe(unchanged);
});

test("whoever is slow to hear of an add still hears of the delete that a relist reveals", async () => {
  const { relay, maps, informer } = await start({ clock: hurried() });
  let unblock;
  const blocked = new Promise((resolve) => (unblock = resolve));
  const heard = [];
  informer.subscribe(({ type, object }) => blocked.then(() => heard.push(`${type} ${object.metadata.name}`)));
  await maps.create("x");
  await expect.poll(() => informer.get("x")).toBeDefined();
  await relay.forceRelist({}, () => maps.delete("x"));
  await expect.poll(() => informer.get("x")).toBeUndefined();
  unblock();
  await expect.poll(() => heard).toEqual(["add a", "add x", "delete x"]);
});

test.each([
  ["paged", pagedLists],
  ["streamed", streamedLists],
])("a throttled %s list waits as told and keeps the old cache", async (_, lists) => {
  const options = { http2: false, clock: new WatchedClock(), streams: lists === streamedLists };
  const { relay, clock, maps, informer, heard } = await start(options);
  const throttle = relay.throttle({ ...lists, times: 3 }, 7000);
  await relay.forceRelist({}, () => maps.create("b"));
  await clock.skip(250);
  for (let hits = 1; hits <= 3; hits++) {
    await expect.poll(() => clock.waits).toContain(7000);
    await maps.create(`during-${hits}`);
    expect(throttle.hits).toBe(hits);
    expect(names(informer.list())).toEqual(["a"]);
    await clock.advance(7000);
  }
  await expect.poll(() => heard).toEqual(["add b", "add during-1", "add during-2", "add during-3"]);
});

test("failures back off from 250 ms to 15 s with jitter, and a working watch resets that", async () => {
  const clock = new WatchedClock({ random: () => 0.5 });
  const { relay, maps, informer, heard, log } = await start({ http2: false, clock });
  const lift = relay.fail({}, 503);
  relay.expireWatches();
  for (const ms of [250, 500, 1000, 2000, 4000, 8000, 15_000]) await clock.skip(ms * 1.5);
  await expect.poll(() => clock.waits).toContain(22_500);
  expect(names(informer.list())).toEqual(["a"]);
  expect(log.text()).toMatch(/^warn Retrying to watch v1 ConfigMap in test-.*503[^\n]*$/);

  lift();
  await clock.advance(22_500);
  await expect.poll(() => log.text("info")).toMatch(/Watching v1 ConfigMap in \S+ again/);
  await maps.create("b");
  await expect.poll(() => heard).toEqual(["add b"]);
  relay.expireWatches();
  await expect.poll(() => clock.waits).toContain(375);
});

test("a first list that fails is not taken for an empty one", async () => {
  const namespace = await cluster.namespace();
  await configMaps(cluster.client, namespace).create("a");
  const { relay, cache, log } = await cacheBehindRelay(cluster, { clock: hurried() });
  const lift = relay.fail({ verb: ["list", "watch"] });
  const informer = cache.informer(ConfigMap, { namespace });
  const heard = listen(informer);
  await expect.poll(() => log.text("warn")).toContain("Retrying to watch");
  expect(() => informer.list()).toThrow("has not synced");
  lift();
  await informer.synced;
  expect(heard).toEqual(["add a initial"]);
});

test("a server that cannot stream a list is paged, and half a list changes nothing", async () => {
  const { relay, clock, maps, informer, heard } = await start({ clock: new WatchedClock() });
  expect(relay.requests().map(({ verb }) => verb)).toEqual(["watch", "list", "watch"]);
  const secondPage = relay.fail({ when: ({ query }) => Boolean(query.continue), times: 1 }, 403);
  await relay.forceRelist({}, async () => {
    await maps.delete("a");
    for (let batch = 0; batch < 17; batch++) {
      await Promise.all(Array.from({ length: 30 }, (_, at) => maps.create(`many-${batch}-${at}`)));
    }
  });
  await clock.skip(250);
  await expect.poll(() => clock.waits).toContain(500);
  expect(secondPage.hits).toBe(1);
  expect([heard, names(informer.list())]).toEqual([[], ["a"]]);
  await clock.advance(500);
  await expect.poll(() => heard).toHaveLength(511);
  expect(informer.list()).toHaveLength(510);
});

test("watches that only ever end at once are reported, and lists take their place", async () => {
  const { relay, clock, maps, heard, log } = await start({ http2: false, clock: hurried() });
  const ended = relay.endWatches({ ...watches, times: Infinity });
  await maps.create("b");
  await expect.poll(() => ended.hits).toBeGreaterThan(55);
  relay.endWatches();
  const hold = relay.holdRequests(watches);
  await expect.poll(() => hold.hits).toBe(1);
  clock.stall(81_000);
  hold();
  await expect.poll(() => heard).toEqual(["add b"]);
  expect(log.text("warn")).toContain("Every watch ends at once");
});

test("a missing watch permission is named, and granting it is enough", async () => {
  const namespace = await cluster.namespace();
  const metadata = { namespace, name: "reader" };
  const rules = (verbs) => [{ apiGroups: [""], resources: ["configmaps"], verbs }];
  await cluster.client.create(ServiceAccount, { metadata });
  await cluster.client.create(Role, { metadata, rules: rules(["list"]) });
  await cluster.client.create(RoleBinding, {
    metadata,
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "reader" },
    subjects: [{ kind: "ServiceAccount", ...metadata }],
  });
  const clock = hurried();
  const { cache, log } = await cacheBehindRelay(cluster, { clock, derive: { serviceAccount: metadata } });
  const heard = listen(cache.informer(ConfigMap, { namespace }));
  await expect.poll(() => cache.sharedInformers[0].health.failures).toBeGreaterThan(3);
  expect(log.text()).toMatch(/^warn Waiting for permission to list and watch v1 ConfigMap in test-[^\n]*$/);

  await cluster.client.update(Role, { metadata, rules: rules(["list", "watch"]) });
  await expect.poll(() => log.text("info")).toContain("again");
  await configMaps(cluster.client, namespace).create("a");
  await expect.poll(() => heard).toEqual(["add a"]);
});
