import { ConfigMap, Deployment, Namespace, PriorityClass, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, gate, stage } from "../support/stage.js";

const cluster = useCluster();

const secrets = { resource: "secrets" };
const applyX = (parent, ctx) => ctx.apply(Secret, child("x", parent.data?.value));
const controllerOf = async (s, name) => (await s.get(Secret, name)).metadata.ownerReferences?.[0].name;

test("a child gets its namespace and owner, and drift and deletion are repaired with one write each", async () => {
  const s = await stage(cluster);
  const { metadata } = await s.parent("a", { value: "1" });
  await s.start({ reconcile: applyX });
  await s.reset();
  expect((await s.get(Secret, "x")).metadata.ownerReferences).toEqual([
    {
      apiVersion: "v1",
      kind: "ConfigMap",
      name: "a",
      uid: metadata.uid,
      controller: true,
      blockOwnerDeletion: true,
    },
  ]);
  for (const change of [() => s.setSecret("x", "drift"), () => s.delete(Secret, "x")]) {
    await change();
    await s.settle();
    expect([await s.value("x"), s.writes(), s.ran()]).toEqual(["1", ["apply secrets/x"], ["a"]]);
    await s.reset();
  }
});

test("a field that the first apply set and the next leaves out is removed", async () => {
  const s = await stage(cluster);
  await s.parent("a", { one: "", two: "" });
  await s.start({ reconcile: ({ data }, ctx) => ctx.apply(Secret, { metadata: { name: "x" }, data }) });
  await s.settle();
  await s.edit(ConfigMap, "a", { data: { two: null } });
  await s.settle();
  expect((await s.get(Secret, "x")).data).toEqual({ one: "" });
});

test("values that the server drops or normalises cause no further writes, and drift is still repaired", async () => {
  const s = await stage(cluster);
  const labels = { app: "x" };
  const containers = [
    { name: "x", image: "x", env: [{ name: "A", value: "" }], resources: { limits: { cpu: "1000m" } } },
  ];
  const spec = {
    replicas: 0,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers } },
  };
  await s.parent("a");
  await s.start({
    owns: [Deployment],
    reconcile: (_, ctx) => ctx.apply(Deployment, { metadata: { name: "x" }, spec }),
  });
  for (let round = 0; round < 10; round++) {
    await s.settle();
    await s.poke(round % 2 ? "a" : "x", round % 2 ? ConfigMap : Deployment);
  }
  await s.settle();
  expect(s.runs.length).toBeGreaterThan(10);
  expect(s.writes()).toEqual(["apply deployments/x"]);
  await s.edit(Deployment, "x", { spec: { replicas: 1 } });
  await expect.poll(async () => (await s.get(Deployment, "x")).spec.replicas).toBe(0);
});

test.for([
  ["metadataOnly", { metadataOnly: true }],
  ["transformed", { transform: ({ data, ...rest }) => rest }],
])("drift that a %s cache cannot show is repaired", async ([, options]) => {
  const s = await stage(cluster);
  await s.parent("a", { value: "1" });
  await s.start({ owns: [{ resource: Secret, ...options }], reconcile: applyX });
  await s.reset();
  await s.poke("a");
  await s.settle();
  expect(s.writes()).toEqual([]);
  await s.setSecret("x", "drift");
  await s.settle();
  expect(await s.value("x")).toBe("1");
});

test("a second parent cannot take a name, even before the cache shows it, and gets it once it is free", async () => {
  const s = await stage(cluster);
  const second = gate();
  await s.start({
    async reconcile(parent, ctx) {
      if (!parent.data.done) await applyX(parent, ctx);
    },
  });
  s.relay.beforeRequest({ verb: "apply", times: 1 }, second.pass);
  await s.parent("b", { value: "b" });
  await second.reached;
  await s.parent("a", { value: "a" });
  await expect.poll(() => s.value("x")).toBe("a");
  second.open();
  await expect
    .poll(() => s.log.text("error"))
    .toMatch(/Secret \S+\/x already exists.*Its controller is ConfigMap a/);
  expect([await s.value("x"), await controllerOf(s, "x")]).toEqual(["a", "a"]);

  await s.edit(ConfigMap, "a", { data: { done: "yes" } });
  await s.caughtUp();
  await s.delete(Secret, "x");
  await s.settle();
  expect(await controllerOf(s, "x")).toBe("b");
});

test("an owner that is behind cannot replace another as controller", async () => {
  const s = await stage(cluster);
  const late = gate();
  await s.parent("a", { value: "a" });
  await s.start({
    reconcile: (_parent, ctx) => ctx.apply(Secret, child("x", _parent.data.value), { adopt: true }),
  });
  await s.settle();
  s.relay.beforeRequest({ verb: "apply", times: 1 }, late.pass);
  await s.edit(ConfigMap, "a", { data: { value: "late" } });
  await late.reached;
  await s.edit(Secret, "x", { metadata: { ownerReferences: null } });
  await s.parent("b", { value: "b" });
  await expect.poll(() => controllerOf(s, "x")).toBe("b");
  late.open();
  await expect.poll(() => s.log.text("error")).toContain("Its controller is ConfigMap b");
  expect(await s.value("x")).toBe("b");
});

test("a cache miss does not let an apply overwrite a stranger's object", async () => {
  const s = await stage(cluster);
  await s.start({ reconcile: applyX });
  s.relay.holdEvents(secrets);
  await s.secret("x", "theirs");
  await s.parent("a", { value: "ours" });
  await expect.poll(() => s.log.text("error")).toMatch(/x already exists.*adopt: true/);
  expect(await s.value("x")).toBe("theirs");
});

test("an apply does not land on a namesake of the child", async () => {
  const s = await stage(cluster);
  await s.parent("a", { value: "1" });
  await s.start({ reconcile: applyX });
  await s.settle();
  s.relay.holdEvents(secrets);
  await s.delete(Secret, "x");
  await s.secret("x", "theirs");
  await s.edit(ConfigMap, "a", { data: { value: "2" } });
  await expect.poll(() => s.log.text("error")).toContain("x already exists");
  expect(await s.value("x")).toBe("theirs");
});

test("adoption takes an object that has no controller", async () => {
  const s = await stage(cluster);
  await Promise.all([s.parent("a"), s.secret("x", "theirs")]);
  await s.start({ reconcile: (_parent, ctx) => ctx.apply(Secret, child("x", "ours"), { adopt: true }) });
  await s.settle();
  expect([await s.value("x"), await controllerOf(s, "x"), s.ran()]).toEqual(["ours", "a", ["a"]]);
});

test.for([
  ["rebuilt", (s) => s.delete(Secret, "x")],
  ["adopted again", (s) => s.edit(Secret, "x", { metadata: { ownerReferences: null } })],
])("a deleted owner's child is not %s while the cache still holds the owner", async ([, loseChild]) => {
  const s = await stage(cluster);
  await s.parent("a", {}, { finalizers: ["other.test/hold"] });
  await s.start({ reconcile: (_parent, ctx) => ctx.apply(Secret, child("x"), { adopt: true }) });
  await s.reset();
  s.relay.holdEvents({ resource: "configmaps" });
  await s.delete(ConfigMap, "a");
  await loseChild(s);
  await expect.poll(() => s.runs.length).toBeGreaterThan(0);
  await s.idle();
  expect(s.writes()).toEqual([]);
});

test("a body with server-set metadata is refused", async () => {
  const s = await stage(cluster);
  let outcome;
  await s.parent("a");
  await s.start({
    reconcile: async (parent, ctx) =>
      (outcome = await ctx.apply(Secret, await applyX(parent, ctx)).catch(String)),
  });
  await s.settle();
  expect(outcome).toContain("the server sets metadata.uid, metadata.resourceVersion");
});

test("children elsewhere and cluster-scoped ones are repaired, pruned, and deleted with their owner", async () => {
  const s = await stage(cluster);
  const namespace = await cluster.namespace();
  const [far, spare, wide] = [
    { namespace, name: "far" },
    { namespace, name: "spare" },
    { name: s.namespace },
  ];
  const { metadata } = await s.parent("a", { spare: "yes" });
  await s.start({
    owns: [
      { resource: Secret, namespace },
      { resource: PriorityClass, fields: `metadata.name=${wide.name}` },
    ],
    async reconcile({ data }, ctx) {
      await Promise.all([
        ctx.apply(Secret, child("far", "1", far)),
        data?.spare && ctx.apply(Secret, child("spare", "1", spare)),
        ctx.apply(PriorityClass, { metadata: wide, value: 1 }),
      ]);
      await ctx.prune();
    },
  });
  await s.settle();
  // Three children, the finalizer, and the record of a second place that has one.
  expect([s.writes().length, s.ran()]).toEqual([5, ["a"]]);
  expect((await s.get(Secret, far)).metadata).not.toHaveProperty("ownerReferences");
  await s.setSecret(far, "drift");
  await s.settle();
  await s.edit(ConfigMap, "a", { data: null });
  await s.settle();
  expect([await s.value(far), await s.value(spare)]).toEqual(["1", undefined]);

  // Another controller's dependent, to which Kubernetes has copied our child's labels.
  const keeper = await s.parent("keeper", {}, { namespace });
  const ownerReferences = [
    { apiVersion: "v1", kind: "ConfigMap", name: "keeper", uid: keeper.metadata.uid, controller: true },
  ];
  await s.secret("copy", "", {
    namespace,
    ownerReferences,
    labels: { "keelson.dev/owner-uid": metadata.uid },
  });
  await s.delete(ConfigMap, "a");
  await expect.poll(() => s.get(ConfigMap, "a")).toBeUndefined();
  expect([await s.value(far), await s.get(PriorityClass, wide)]).toEqual([undefined, undefined]);
  expect(await s.value({ namespace, name: "copy" })).toBe("");
});

test("an owner is released with its last child elsewhere, and one that turns up later is pruned", async () => {
  const s = await stage(cluster);
  const far = { namespace: await cluster.namespace(), name: "far" };
  const finalizers = async () => (await s.get(ConfigMap, "a")).metadata.finalizers;
  await s.parent("a", { want: "apply" });
  await s.start({
    owns: [{ resource: Secret, namespace: [s.namespace, far.namespace] }],
    async reconcile({ data }, ctx) {
      await ctx.apply(Secret, child("near"));
      if (data.want === "apply") await ctx.apply(Secret, child("far", "1", far));
      if (data.want === "keep") ctx.keep(Secret, far);
      await ctx.prune();
    },
  });
  await s.settle();
  const { labels, annotations } = (await s.get(Secret, far)).metadata;
  await s.edit(ConfigMap, "a", { data: { want: "keep" } });
  await s.settle();
  expect(await finalizers()).toEqual(["keelson.dev/children-test"]);

  await s.edit(Secret, far, { metadata: { finalizers: ["controller.test/slow"] } });
  await s.edit(ConfigMap, "a", { data: { want: "none" } });
  await s.settle();
  expect(await finalizers()).toEqual(["keelson.dev/children-test"]);
  await s.edit(Secret, far, { metadata: { finalizers: null } });
  await s.settle();
  expect([await finalizers(), await s.value(far), await s.value("near")]).toEqual([undefined, undefined, ""]);

  await s.secret("far", "late", { ...far, labels, annotations });
  await s.settle();
  expect([await finalizers(), await s.value(far)]).toEqual([undefined, undefined]);
});

test("an owner is held again when a child elsewhere comes back into scope", async () => {
  const s = await stage(cluster);
  const far = { namespace: await cluster.namespace(), name: "far" };
  const label = (name, value) =>
    s.edit(Namespace, { name }, { metadata: { labels: { [s.namespace]: value } } });
  const finalizers = async () => (await s.get(ConfigMap, "a")).metadata.finalizers;
  await Promise.all([label(s.namespace, "in"), label(far.namespace, "in"), s.parent("a")]);
  let made;
  await s.start(
    { reconcile: (_, ctx) => (made ??= ctx.create(Secret, child("far", "1", far))) },
    { namespace: { labels: { [s.namespace]: "in" } } },
  );
  await s.settle();
  await label(far.namespace, null);
  await s.settle();
  await s.poke("a");
  await s.settle();
  expect(await finalizers()).toBeUndefined();

  await label(far.namespace, "in");
  await s.settle();
  expect(await finalizers()).toEqual(["keelson.dev/children-test"]);
  await s.delete(ConfigMap, "a");
  await s.settle();
  expect(await s.value(far)).toBeUndefined();
});

test("a cluster-scoped owner has namespaced children, and must say where", async () => {
  const s = await stage(cluster);
  let outcome;
  await s.start({
    for: { resource: Namespace, fields: `metadata.name=${s.namespace}` },
    async reconcile({ metadata }, ctx) {
      outcome = await ctx.get(Secret, "x").catch(String);
      await ctx.apply(Secret, child("x", "1", { namespace: metadata.name }));
    },
  });
  await s.settle();
  await s.delete(Secret, "x");
  await s.settle();
  expect(await controllerOf(s, "x")).toBe(s.namespace);
  expect(outcome).toContain("say in which namespace");
});
