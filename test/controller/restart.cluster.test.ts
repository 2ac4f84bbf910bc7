import { ConfigMap, Deployment, Secret, Service } from "keelson/kinds";
import { expect, test } from "vitest";
import { WebApp, webapp } from "../../examples/webapp/operator.js";
import { systemClock } from "../../src/core/clock.js";
import { lateSyncMs } from "../../src/controller/loop/run.js";
import { sturdyLease } from "../manager/support.js";
import { useCluster } from "../support/cluster.js";
import { child, stage } from "../support/stage.js";

const cluster = useCluster();
const apps = ["a", "b", "c"];

async function withApps() {
  const s = await stage(cluster);
  await s.secret("shop");
  for (const name of apps)
    await s.create(WebApp, { metadata: { name }, spec: { image: "shop:1", secret: "shop", replicas: 0 } });
  const isReady = async (name) => (await s.get(WebApp, name)).status?.conditions?.[0]?.status === "True";
  const ready = async () => {
    if (cluster.hasControllerManager)
      await expect.poll(() => Promise.all(apps.map(isReady))).not.toContain(false);
  };
  return { s, ready };
}

/** Converges, lets `meanwhile` happen while the operator is down, and starts `next`. */
async function restart(s, controller, { meanwhile = () => undefined, next = controller } = {}) {
  await s.start(controller);
  await s.settle();
  await s.stop();
  s.relay.clearRequests();
  await meanwhile();
  await s.start(next);
  await s.settle();
}

const applying = (body, options, entry = Secret) => ({
  owns: [entry],
  reconcile: (_parent, ctx) => ctx.apply(Secret, body, options),
});
const isClaimList = ({ query }) => !!query.labelSelector?.includes("keelson.dev/controller=");
const reads = (s, resource) => [
  s.relay.requests({ verb: "list", resource, when: isClaimList }).length,
  s.relay.requests({ verb: "get", resource }).length,
];

test("a converged WebApp operator restarts with no write and one list for each kind, and repairs drift", async () => {
  const { s, ready } = await withApps();
  await s.start(webapp);
  await ready();
  await restart(s, webapp);
  expect([s.relay.writes(), reads(s, "services")]).toEqual([[], [1, 0]]);

  const meanwhile = async () => {
    await s.edit(Service, "a", { spec: { selector: { extra: "1" } } });
    await s.edit(Service, "b", { spec: { ports: [{ port: 80, targetPort: 1 }] } });
    await s.edit(Deployment, "c", { metadata: { labels: { theirs: "1" } }, spec: { minReadySeconds: 1 } });
  };
  await restart(s, webapp, { meanwhile });
  expect(
    s
      .writes()
      .filter((write) => !write.endsWith("/status"))
      .sort(),
  ).toEqual(["apply services/a", "apply services/b"]);
  expect((await s.get(Service, "a")).spec.selector).toEqual({ app: "a" });
  expect((await s.get(Service, "b")).spec.ports[0].targetPort).toBe(8080);
});

test.for([
  ["leader", { leaderElection: { name: "lease", ...sturdyLease } }],
  ["shard", { sharding: { name: "group", shards: 2, by: "key", ...sturdyLease } }],
])("a replica that becomes a converged WebApp operator's %s writes only Leases", async ([, options]) => {
  const { s, ready } = await withApps();
  const first = s.newManager({ config: s.direct, ...options }).add(webapp);
  await first.start();
  await expect.poll(async () => (await s.client.list(Service, { namespace: s.namespace })).length).toBe(3);
  await ready();
  const starting = s.start(webapp, options);
  await expect.poll(() => s.watches("services")).toBe(1);
  await first.stop();
  await starting;
  await expect.poll(() => s.manager.loops[0].tenures.size).toBe(options.sharding?.shards ?? 1);
  await s.settle();
  expect(s.writes().filter((write) => !write.includes(" leases"))).toEqual([]);
  expect(reads(s, "services")).toEqual([1, 0]);
});

const secret = { metadata: { name: "x" }, stringData: { a: "1", b: "2" } };

test.for([
  ["is plain", applying(secret)],
  ["is retained", applying(secret, { retain: true })],
  ["hands a field over", applying(secret, { handOver: ["data.b"] })],
  ["is cached as metadata", applying(secret, {}, { resource: Secret, metadataOnly: true })],
  ["is trimmed", applying(secret, {}, { resource: Secret, transform: () => ({ metadata: {} }) })],
  [
    "is the owner",
    { reconcile: (_, ctx) => ctx.apply(ConfigMap, { metadata: { name: "a" }, data: { b: "1" } }) },
  ],
])("a restart writes nothing to a child that %s", async ([, controller]) => {
  const s = await stage(cluster);
  await s.parent("a");
  await restart(s, controller);
  expect(s.relay.writes()).toEqual([]);
});

test.for([
  ["whole", Secret],
  ["as metadata", { resource: Secret, metadataOnly: true }],
])("a build that drops a field, or changes one, applies a child that is cached %s", async ([, entry]) => {
  const s = await stage(cluster);
  await s.parent("a");
  const build = (stringData) => applying({ ...secret, stringData }, {}, entry);
  await restart(s, build({ a: "1", b: "2" }), { next: build({ a: "1" }) });
  expect((await s.get(Secret, "x")).data).toEqual({ a: btoa("1") });
  await s.start(build({ a: "2" }));
  await s.settle();
  expect((await s.get(Secret, "x")).data).toEqual({ a: btoa("2") });
});

test.for([
  ["in a way that does not matter is read, and not applied", { metadata: { labels: { theirs: "1" } } }, []],
  ["for the worse is applied", { data: { value: btoa("drift") } }, ["apply secrets/x"]],
])("a child that changes before the list %s", async ([, change, writes]) => {
  const s = await stage(cluster);
  await s.parent("a");
  const meanwhile = () =>
    s.relay.beforeRequest({ verb: "list", when: isClaimList }, () => s.edit(Secret, "x", change));
  await restart(s, applying(child("x", "1")), { meanwhile });
  expect([s.writes(), reads(s, "secrets"), await s.value("x")]).toEqual([writes, [1, 1], "1"]);
});

const asMetadata = { resource: Secret, metadataOnly: true };
const labelled = (value) => ({ metadata: { labels: { ours: value } } });

test.for([
  ["as metadata", asMetadata, {}],
  ["as metadata, with a field handed over", asMetadata, { handOver: ["data.b"] }],
  ["trimmed", { resource: Secret, transform: ({ data, ...rest }) => rest }, {}],
])("a child that is cached %s is not applied for a harmless change just before it is read", async (row) => {
  const [, entry, options] = row;
  const s = await stage(cluster);
  await s.parent("a");
  const meanwhile = () =>
    s.relay.beforeRequest({ verb: "get", resource: "secrets", times: 1 }, () =>
      s.edit(Secret, "x", { metadata: { labels: { theirs: "1" } } }),
    );
  await restart(s, applying(secret, options, entry), { meanwhile });
  expect([s.writes(), (await s.get(Secret, "x")).metadata.labels.theirs]).toEqual([[], "1"]);
});

test("a run is not given a partial copy with drift that somebody has undone since", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  const body = { ...secret, metadata: { name: "x", labels: { ours: "1" } } };
  const given = new Set();
  await s.start({
    owns: [asMetadata],
    async reconcile(_parent, ctx) {
      given.add((await ctx.apply(Secret, body, { handOver: ["data.b"] })).metadata.labels.ours);
    },
  });
  await s.reset();
  s.relay.beforeRequest({ verb: "get", resource: "secrets", times: 1 }, () =>
    s.edit(Secret, "x", labelled("1")),
  );
  await s.edit(Secret, "x", labelled("drift"));
  await s.settle();
  expect([...given]).toEqual(["1"]);
});

test("if the list fails the child is read, and if that fails too it is applied", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await restart(s, applying(secret), { meanwhile: () => s.relay.fail({ when: isClaimList }, 403) });
  expect([s.writes(), reads(s, "secrets")]).toEqual([[], [1, 1]]);
  await s.stop();
  s.relay.fail({ verb: "get", resource: "secrets" }, 403);
  await s.start(applying(secret));
  await s.settle();
  expect(s.writes()).toEqual(["apply secrets/x"]);
});

test("a list that takes too long is given up", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start(applying(secret));
  await s.reset();
  let expire;
  const after = (ms, callback) => {
    if (ms === lateSyncMs) expire = callback;
    return systemClock.after(ms, callback);
  };
  s.relay.holdRequests({ when: isClaimList });
  await s.start(applying(secret), { clock: { ...systemClock, after } });
  await expect.poll(() => reads(s, "secrets")).toEqual([1, 0]);
  expire();
  await s.settle();
  expect([s.writes(), reads(s, "secrets")]).toEqual([[], [1, 1]]);
});

test("one child among many objects is read by itself", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await Promise.all(Array.from({ length: 50 }, (_, at) => s.secret(`other-${at}`)));
  await restart(s, applying(secret));
  expect([s.writes(), reads(s, "secrets")]).toEqual([[], [0, 1]]);
});
