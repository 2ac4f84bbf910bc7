import { defineKind } from "keelson";
import { Secret } from "keelson/kinds";
import { beforeAll, expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, stage } from "../support/stage.js";

const cluster = useCluster();

const group = "versions.controller.test";
const [V1, V2] = ["v1", "v2"].map((version) =>
  defineKind({ apiVersion: `${group}/${version}`, kind: "Parent", plural: "parents", scope: "Namespaced" }),
);
const schema = { openAPIV3Schema: { type: "object" } };
beforeAll(() =>
  cluster.serve({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `parents.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind: "Parent", plural: "parents" },
      versions: ["v1", "v2"].map((name) => ({ name, served: true, storage: name === "v2", schema })),
    },
  }),
);

const versionsIn = async (s) =>
  Object.fromEntries(
    (await s.client.list(Secret, { namespace: s.namespace })).map(({ metadata }) => [
      metadata.name,
      metadata.ownerReferences[0].apiVersion.split("/")[1],
    ]),
  );
const ensure = async (ctx, name) => (await ctx.get(Secret, name)) ?? ctx.create(Secret, child(name));

async function expectQuiet(s) {
  await s.reset();
  await s.poke("a", V2);
  await s.settle();
  expect([s.writes(), s.relay.requests({ verb: "get", resource: "secrets" })]).toEqual([[], []]);
}

test("children that are created or only kept follow the owner's version, even when its runs fail", async () => {
  const s = await stage(cluster);
  await s.create(V1, { metadata: { name: "a" } });
  await s.start({
    for: V1,
    reconcile: (_, ctx) => Promise.all([ensure(ctx, "made"), ctx.apply(Secret, child("kept"))]),
  });
  await s.settle();
  await s.start({ for: V2, reconcile: (_, ctx) => ctx.keep(Secret, "kept") });
  await s.settle();
  expect([await versionsIn(s), s.ran()]).toEqual([{ made: "v2", kept: "v2" }, ["a", "a"]]);
  await expectQuiet(s);

  await s.start({ for: V1, reconcile: () => Promise.reject(new Error("Broken")) });
  await expect.poll(() => versionsIn(s)).toEqual({ made: "v1", kept: "v1" });
});

test("controllers that use different versions leave each other's references alone", async () => {
  const s = await stage(cluster);
  await s.create(V1, { metadata: { name: "a" } });
  const sibling = (name, kind) => ({
    name,
    for: kind,
    async reconcile(_, ctx) {
      await ensure(ctx, `made-${name}`);
      await ctx.apply(Secret, child(`applied-${name}`));
      if (name === "one" || (await ctx.get(Secret, "shared"))) await ctx.apply(Secret, child("shared"));
    },
  });
  await s.start([sibling("one", V1), sibling("two", V2)]);
  await s.settle();
  await expectQuiet(s);
  expect(await versionsIn(s)).toEqual({
    "made-one": "v1",
    "applied-one": "v1",
    "made-two": "v2",
    "applied-two": "v2",
    shared: "v1",
  });
});

test("another party's reference is brought up to date only if its version is not served", async () => {
  const s = await stage(cluster);
  const { uid } = (await s.create(V2, { metadata: { name: "a" } })).metadata;
  for (const version of ["v1", "v1alpha1"]) {
    const reference = { apiVersion: `${group}/${version}`, kind: "Parent", name: "a", uid, controller: true };
    await s.secret(version, "", { ownerReferences: [reference] });
  }
  await s.start({ for: V2 });
  await s.settle();
  expect(await versionsIn(s)).toEqual({ v1: "v1", v1alpha1: "v2" });
  await expectQuiet(s);
});
