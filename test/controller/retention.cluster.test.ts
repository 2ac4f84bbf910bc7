import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, gate, namesOf, stage } from "../support/stage.js";

const cluster = useCluster();

const verbs = {
  apply: (ctx, options, metadata) => ctx.apply(Secret, child("x", "v", metadata), options),
  ensure: (ctx, options, metadata) =>
    ctx.ensure(Secret, { name: "x", ...metadata }, () => ({ data: child("x", "v").data }), options),
};
const eachVerb = test.for(Object.keys(verbs));
const byPolicy = (verb) => (owner, ctx) => verbs[verb](ctx, { retain: owner.data.keep === "yes" });

async function tieOf(s, name = "x") {
  const { ownerReferences = [], annotations = {}, labels = {} } = (await s.get(Secret, name)).metadata;
  return {
    referenced: ownerReferences.map(({ uid }) => uid),
    labelled: labels["keelson.dev/owner-uid"],
    retainedBy: annotations["keelson.dev/retained"]?.split("/")[0],
  };
}
const retainedBy = ({ metadata }) => ({ referenced: [], retainedBy: metadata.uid });
const referencedBy = ({ metadata }) => ({ referenced: [metadata.uid] });

eachVerb("%s: a retained child outlives its owner, and a namesake takes it up", async (verb) => {
  const s = await stage(cluster);
  await s.start({ reconcile: byPolicy(verb) });
  const first = await s.parent("a", { keep: "yes" });
  await s.settle();
  const { uid } = (await s.get(Secret, "x")).metadata;
  expect(await tieOf(s)).toEqual(retainedBy(first));

  await s.delete(ConfigMap, "a", { propagationPolicy: "Foreground" });
  await expect.poll(() => s.get(ConfigMap, "a")).toBeUndefined();
  const second = await s.parent("a", { keep: "yes" });
  await s.reset();
  expect(await tieOf(s)).toEqual(retainedBy(second));
  expect((await s.get(Secret, "x")).metadata.uid).toBe(uid);

  await s.poke("a");
  await s.settle();
  expect([s.writes(), s.log.text("warn", "error")]).toEqual([[], ""]);
});

eachVerb("%s: switching retain takes effect either way, whoever made the child", async (verb) => {
  const s = await stage(cluster);
  const owner = await s.parent("a", { keep: "no" });
  await s.start({ reconcile: (_, ctx) => ctx.create(Secret, child("x", "v")) });
  await s.settle();
  await s.start({ reconcile: byPolicy(verb) });
  for (const keep of ["yes", "no", "yes", "no"]) {
    await s.edit(ConfigMap, "a", { data: { keep } });
    await s.settle();
    expect(await tieOf(s)).toEqual((keep === "yes" ? retainedBy : referencedBy)(owner));
  }
  expect([await s.value("x"), s.log.text("warn", "error")]).toEqual(["v", ""]);
});

test("a retained child wakes its owner, is among its children, and is not pruned", async () => {
  const s = await stage(cluster);
  let owned;
  await s.start({
    async reconcile(owner, ctx) {
      if (owner.data.wants) await verbs.apply(ctx, { retain: true });
      await ctx.prune();
      owned = namesOf(await ctx.owned(Secret));
    },
  });
  await s.parent("a", { wants: "1" });
  await s.settle();
  await s.setSecret("x", "drift");
  await s.settle();
  expect(await s.value("x")).toBe("v");

  // A replication tool's copy has the same marks.
  await s.secret("copy", "", { annotations: (await s.get(Secret, "x")).metadata.annotations });
  await s.edit(ConfigMap, "a", { data: { wants: "" } });
  await s.settle();
  expect([await s.secrets(), owned]).toEqual([["copy", "x"], ["x"]]);
});

eachVerb("%s: a retained child in another namespace does not hold its owner", async (verb) => {
  const [s, namespace] = await Promise.all([stage(cluster), cluster.namespace()]);
  const ref = { namespace, name: "x" };
  await s.start(
    { reconcile: (owner, ctx) => verbs[verb](ctx, { retain: owner.data.keep === "yes" }, { namespace }) },
    { namespace: [s.namespace, namespace] },
  );
  const owner = await s.parent("a", { keep: "no" });
  await s.settle();
  expect((await tieOf(s, ref)).labelled).toBe(owner.metadata.uid);
  await s.edit(ConfigMap, "a", { data: { keep: "yes" } });
  await s.settle();
  expect(await tieOf(s, ref)).toEqual(retainedBy(owner));
  expect((await s.get(ConfigMap, "a")).metadata.finalizers).toBeUndefined();
  await s.remove("a");
  await s.settle();
  expect(await s.value(ref)).toBe("v");
});

eachVerb(
  "%s: another name gets a retained child only by adopting it, once its owner is gone",
  async (verb) => {
    const s = await stage(cluster);
    const errors = [];
    await s.start({
      reconcile: ({ data }, ctx) =>
        verbs[verb](ctx, { retain: true, adopt: !!data?.adopt }).catch(({ message }) => errors.push(message)),
    });
    const first = await s.parent("a");
    await s.settle();
    const second = await s.parent("b", { adopt: "1" });
    await s.settle();
    expect(errors).toEqual([expect.stringContaining(`Its controller is ConfigMap/${s.namespace}/a`)]);
    expect(await tieOf(s)).toEqual(retainedBy(first));

    await s.remove("a");
    await s.poke("b");
    await s.settle();
    expect(await tieOf(s)).toEqual(retainedBy(second));
  },
);

eachVerb("%s: a run of a deleted owner does not hand its retained child to the collector", async (verb) => {
  const s = await stage(cluster);
  const late = gate();
  await s.start({
    async reconcile(owner, ctx) {
      if (owner.data.keep === "no") await late.pass();
      await byPolicy(verb)(owner, ctx);
    },
  });
  const owner = await s.parent("a", { keep: "yes" });
  await s.settle();
  await s.edit(ConfigMap, "a", { data: { keep: "no" } });
  await late.reached;
  await s.remove("a");
  late.open();
  await s.settle();
  expect(await tieOf(s)).toEqual(retainedBy(owner));
});

test("cleanup can still retain a child", async () => {
  const s = await stage(cluster);
  const cleanup = (_, ctx) => verbs.ensure(ctx, { retain: true });
  await s.start({ reconcile: (_, ctx) => verbs.ensure(ctx), finalizer: { name: "a.test/b", cleanup } });
  const owner = await s.parent("a");
  await s.settle();
  await s.remove("a");
  await s.settle();
  expect([await s.get(ConfigMap, "a"), await tieOf(s)]).toEqual([undefined, retainedBy(owner)]);
});

eachVerb("%s: leaving retain out ends a retention", async (verb) => {
  const s = await stage(cluster);
  await s.start({ reconcile: ({ data }, ctx) => verbs[verb](ctx, data?.keep && { retain: true }) });
  const owner = await s.put("a", { keep: "yes" });
  await s.settle();
  await s.put("a", {});
  await s.settle();
  expect(await tieOf(s)).toEqual(referencedBy(owner));
});

const retaining = (_, ctx) => verbs.ensure(ctx, { retain: true });
const labelling = (_, ctx) => ctx.apply(Secret, { metadata: { name: "x", labels: { team: "a" } } });
const inTurn = (...steps) => ({ reconcile: (_, ctx) => steps[0](_, ctx).then(() => steps[1](_, ctx)) });

test.for([
  ["a later call", inTurn(retaining, labelling)],
  ["an earlier call", inTurn(labelling, retaining)],
  [
    "a sibling controller",
    [
      { name: "one", reconcile: retaining },
      { name: "two", reconcile: labelling },
    ],
  ],
])("%s that says nothing of retain does not end it", async ([, controllers]) => {
  const s = await stage(cluster);
  await s.start(controllers);
  const owner = await s.parent("a");
  // The first runs after the child is made may still add a mark.
  for (let round = 0; round < 3; round++) {
    await s.reset();
    await s.poke("a");
  }
  await s.settle();
  expect([s.writes(), await tieOf(s)]).toEqual([[], retainedBy(owner)]);
});
