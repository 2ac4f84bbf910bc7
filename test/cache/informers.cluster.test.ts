import { defineKind, draft } from "keelson";
import { ConfigMap, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod } from "keelson/kinds";
import { describe, expect, onTestFinished, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { cacheBehindRelay, listen, names, pagedLists, WatchedClock, watches, watching } from "./support.js";

const cluster = useCluster();
const start = async (options) => watching(cluster, await cluster.namespace(), options);
const storage = { storage: "1Gi" };
const accessModes = ["ReadWriteOnce"];

test.each([
  ["Pod", Pod, { spec: { containers: [{ name: "app", image: "app" }] } }],
  [
    "PersistentVolumeClaim",
    PersistentVolumeClaim,
    { spec: { accessModes, resources: { requests: storage } } },
  ],
  ["Namespace", Namespace, {}],
  ["Node", Node, {}],
  [
    "PersistentVolume",
    PersistentVolume,
    { spec: { accessModes, capacity: storage, hostPath: { path: "/data" } } },
  ],
])("one watch across the cluster serves every lister of %s", async (_, kind, body) => {
  const { cache, relay } = await cacheBehindRelay(cluster);
  const home = await cluster.namespace();
  const namespace = kind.scope === "Namespaced" ? home : undefined;
  const [name, labels] = [`${home}-object`, { home }];
  expect(relay.requests()).toEqual([]);
  const [one, other] = [cache.informer(kind), cache.informer(kind)];
  await other.synced;

  await cluster.client.create(kind, { metadata: { namespace, name, labels }, ...body });
  if (kind === Node) onTestFinished(() => cluster.client.delete(Node, name));
  await expect.poll(() => names(one.list({ labels }))).toEqual([name]);
  expect(other.get({ namespace, name })).toBe(one.list({ labels })[0]);
  expect(other.get({ namespace, name })).toMatchObject({ apiVersion: "v1", kind: kind.kind });
  expect(names(one.byIndex("namespace", home))).toEqual(namespace ? [name] : []);
  expect(relay.openWatches()).toMatchObject([{ resource: kind.plural, namespace: "" }]);
});

describe("sharing", () => {
  test("equal options share a watch, however they are written, until the last handle closes", async () => {
    const { cache, relay, namespace, maps, informer } = await start({ informer: { labels: "!x,!y" } });
    const matchExpressions = ["y", "x"].map((key) => ({ key, operator: "DoesNotExist" }));
    const twin = cache.informer(ConfigMap, {
      namespace: [namespace],
      labels: { matchExpressions },
      resyncMs: 1e6,
    });
    expect(twin.get("a")).toBe(informer.get("a"));
    await informer.close();
    await informer.close();
    expect(() => informer.list()).toThrow("is closed");
    await maps.create("b");
    await expect.poll(() => twin.get("b")).toBeDefined();
    expect(relay.requests(pagedLists)).toHaveLength(1);

    void twin.close();
    const successor = cache.informer(ConfigMap, { namespace, labels: "!x,!y" });
    await successor.synced;
    expect(relay.requests(pagedLists)).toHaveLength(2);
    await successor.close();
    await expect.poll(() => relay.openWatches()).toEqual([]);
  });

  test("any difference gives a watch of its own, with the selectors passed on", async () => {
    const { cache, relay, namespace } = await start();
    const transform = (object) => object;
    const variants = [
      { labels: { app: "web" } },
      { fields: { "metadata.name": "a" } },
      { metadataOnly: true },
      { managedFields: true },
      { transform },
      { transform: (object) => object },
      { shared: false },
      { shared: false },
    ];
    for (const options of [...variants, { transform }]) cache.informer(ConfigMap, { namespace, ...options });
    await expect.poll(() => relay.openWatches(watches)).toHaveLength(variants.length + 1);
    expect(cache.sharedInformers).toHaveLength(variants.length + 1);
    const selectors = relay
      .openWatches(watches)
      .flatMap(({ query }) => query.labelSelector ?? query.fieldSelector ?? []);
    expect(selectors.sort()).toEqual(["app=web", "metadata.name=a"]);
  });

  test("a held cache asks nothing until it is started, and then starts later informers too", async () => {
    const { cache, relay, client } = await cacheBehindRelay(cluster, { cacheOptions: { autoStart: false } });
    const namespace = await cluster.namespace();
    const held = cache.informer(ConfigMap, { namespace });
    const abandoned = cache.informer(Pod, { namespace });
    cache.informer(defineKind({ apiVersion: "v1", kind: "Secret" }), { namespace });
    await abandoned.close();
    await expect(abandoned.synced).rejects.toThrow("is closed");
    await client.get(Namespace, namespace);
    expect(relay.requests()).toHaveLength(1);
    expect(() => held.get("a")).toThrow("has not synced");

    cache.start();
    cache.start();
    await Promise.all([cache.started, held.synced, cache.informer(Node).synced]);
    expect(relay.requests({ resource: "pods" })).toEqual([]);
    await cache.close();
    expect(() => cache.informer(Node)).toThrow("the cache is closed");
  });
});

describe("objects", () => {
  test("are deeply frozen, lack managedFields unless asked, and can be drafted", async () => {
    const { cache, namespace, maps, informer } = await start();
    await maps.create("b", { app: "web" }, { key: "value" });
    await expect.poll(() => informer.get("b")).toBeDefined();
    const cached = informer.get(`${namespace}/b`);
    expect(() => (cached.data.key = "edited")).toThrow(TypeError);
    expect(() => (cached.metadata.labels.more = "edited")).toThrow(TypeError);
    draft(cached).data.key = "edited";
    informer.list().length = 0;
    expect(informer.get("b").data).toEqual({ key: "value" });
    expect(cached.metadata).not.toHaveProperty("managedFields");

    const whole = cache.informer(ConfigMap, { namespace, managedFields: true });
    const bare = cache.informer(ConfigMap, { namespace, metadataOnly: true });
    await Promise.all([whole.synced, bare.synced]);
    expect(whole.get("b")).toEqual(await cluster.client.get(ConfigMap, cached.metadata));
    expect(bare.get("b")).toEqual({ apiVersion: "v1", kind: "ConfigMap", metadata: cached.metadata });
    await maps.patch("b", { data: { key: "next" } });
    await expect.poll(() => bare.get("b").metadata.resourceVersion).not.toBe(cached.metadata.resourceVersion);
    expect(Object.keys(bare.get("b"))).toEqual(["apiVersion", "kind", "metadata"]);
  });

  test("pass through a transform, which touches neither their identity nor other handles", async () => {
    const { cache, namespace, maps, informer, log } = await start();
    const transform = ({ metadata, data }) => {
      if (metadata.name === "throws") throw new Error("no");
      if (metadata.name === "async") return Promise.reject(new Error("too late"));
      return { data: { keys: Object.keys(data ?? {}).join() } };
    };
    const trimmed = cache.informer(ConfigMap, { namespace, transform });
    await trimmed.synced;
    for (const name of ["throws", "async", "b"]) await maps.create(name, {}, { large: "value" });
    await expect
      .poll(() => trimmed.get("b") && informer.get("b"))
      .toMatchObject({ data: { large: "value" } });
    const { uid, resourceVersion } = informer.get("b").metadata;
    expect(trimmed.get("b")).toEqual({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { namespace, name: "b", uid, resourceVersion },
      data: { keys: "large" },
    });
    for (const name of ["throws", "async"]) expect(trimmed.get(name).data).toEqual({ large: "value" });
    expect(log.text("error")).toMatch(/A transform failed.*throws[^]*cannot be async/);
  });

  test("that enter and leave a selector are added and deleted, and a new UID is a new object", async () => {
    const { maps, informer, heard } = await start({ informer: { labels: "!hidden" } });
    const events = [];
    informer.subscribe((event) => events.push(event));
    await maps.patch("a", { metadata: { labels: { hidden: "yes" } } });
    await maps.patch("a", { metadata: { labels: null } });
    await maps.patch("a", { data: { key: "value" } });
    await maps.delete("a");
    await maps.create("a");
    await expect.poll(() => heard).toEqual(["delete a", "add a", "update a", "delete a", "add a"]);
    expect(events[3].previous).toBe(events[2].object);
    expect(events[5].object.metadata.uid).not.toBe(events[4].object.metadata.uid);
  });
});

test("indexes belong to their handle, follow changes, and are current when any subscriber hears", async () => {
  const { cache, namespace, maps, informer, log } = await start();
  const other = cache.informer(ConfigMap, { namespace });
  const seen = [];
  await maps.create("b", {}, { red: "", green: "" });
  await expect.poll(() => informer.get("b")).toBeDefined();
  other.addIndex("colour", ({ data }) => Object.keys(data));
  informer.addIndex("colour", () => "none");
  informer.subscribe(({ reason }) => reason ?? seen.push(names(other.byIndex("colour", "red"))));
  expect(names(other.byIndex("colour", "green"))).toEqual(["b"]);
  expect(names(informer.byIndex("colour", "none"))).toEqual(["a", "b"]);
  expect(log.text("error")).toMatch(/An index function failed.*\/a"/);

  await maps.patch("a", { data: { red: "" } });
  await maps.patch("b", { data: { red: null } });
  await maps.delete("a");
  await expect.poll(() => seen).toEqual([["a", "b"], ["a"], []]);
  expect(() => other.addIndex("colour", () => "")).toThrow("already");
  expect(() => other.byIndex("color", "red")).toThrow('no index named "color"');
});

describe("subscribers", () => {
  test("may come late, leave, throw or be slow, and disturb nobody", async () => {
    const { maps, informer, heard, log } = await start();
    const [left, slow] = [[], []];
    const leaving = new AbortController();
    const gates = [];
    informer.subscribe(() => {
      throw new Error("thrown");
    });
    informer.subscribe(() => Promise.reject(new Error("rejected")));
    informer.subscribe(({ object }) => left.push(object.metadata.name))();
    informer.subscribe(({ object }) => left.push(object.metadata.name), { signal: leaving.signal });
    leaving.abort();
    informer.subscribe(() => left.push("never"), { signal: leaving.signal });
    const stopSlow = informer.subscribe(({ object }) => {
      slow.push(object.metadata.name);
      return new Promise((resolve) => gates.push(resolve));
    });

    await maps.create("b");
    await maps.create("c");
    await expect.poll(() => heard).toEqual(["add b", "add c"]);
    expect([left, slow]).toEqual([["a", "a"], ["a"]]);
    gates[0]();
    await expect.poll(() => slow).toEqual(["a", "b"]);
    stopSlow();
    gates[1]();
    await maps.create("d");
    await expect
      .poll(() => log.text("error").match(/A subscriber failed (thrown|rejected)/g))
      .toHaveLength(8);
    expect(slow).toEqual(["a", "b"]);
  });

  test("that join during an event hear of its object once", async () => {
    const { maps, informer } = await start();
    let late;
    informer.subscribe(({ object }) => {
      if (object.metadata.name === "b") late = listen(informer);
    });
    await maps.create("b");
    await maps.create("c");
    await expect.poll(() => late).toEqual(["add a initial", "add b initial", "add c"]);
  });

  test("get resyncs at their own handle's period, with no request", async () => {
    const { cache, relay, clock, namespace, heard } = await start({
      clock: new WatchedClock(),
      cacheOptions: { resyncMs: 3000 },
    });
    const often = cache.informer(ConfigMap, { namespace, resyncMs: 1000 });
    const events = [];
    often.subscribe((event) => events.push(event));
    const never = listen(cache.informer(ConfigMap, { namespace, resyncMs: 0 }));
    relay.clearRequests();
    await clock.advance(3000);
    const object = often.get("a");
    expect(events.slice(1)).toEqual(
      Array(3).fill({ type: "update", object, previous: object, reason: "resync" }),
    );
    expect([heard, never]).toEqual([["update a resync"], ["add a initial"]]);
    expect(relay.requests()).toEqual([]);
    await cache.close();
    await expect.poll(() => clock.pendingTimers).toBe(0);
  });
});
