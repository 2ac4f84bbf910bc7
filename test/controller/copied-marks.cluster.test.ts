import { ConfigMap, Endpoints, Secret, Service } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, namesOf, stage } from "../support/stage.js";

const cluster = useCluster();

const deletes = (s) => s.writes().filter((write) => write.startsWith("delete"));

/** Copies are neither listed as owned, nor pruned, nor deleted with the owner. `copy` makes them from the child. */
async function expectCopiesSpared({ kind, body, copyKind, copy }) {
  const s = await stage(cluster);
  const far = { namespace: await cluster.namespace(), name: "far" };
  let owned;
  await s.parent("a");
  await s.start({
    owns: [...new Set([kind, copyKind])].map((resource) => ({ resource, namespace: far.namespace })),
    async reconcile(_, ctx) {
      await ctx.apply(kind, { ...body, metadata: far });
      owned = namesOf(await ctx.owned(copyKind));
      await ctx.prune();
    },
  });
  await s.settle();
  const { labels, annotations } = (await s.get(kind, far)).metadata;
  await s.create(copyKind, { metadata: { ...far, ...copy({ labels, annotations }) } });
  await s.caughtUp();
  await s.poke("a");
  await s.settle();
  expect([owned, deletes(s)]).toEqual([kind === copyKind ? ["far"] : [], []]);
  await s.delete(ConfigMap, "a");
  await s.settle();
  expect([await s.get(ConfigMap, "a"), deletes(s)]).toEqual([undefined, [`delete ${kind.plural}/far`]]);
}

const service = { kind: Service, body: { spec: { clusterIP: "None" } } };

test("Endpoints with their Service's labels are not children", () =>
  expectCopiesSpared({ ...service, copyKind: Endpoints, copy: ({ labels }) => ({ labels }) }));

test("an object of another kind with a child's name, labels and annotations is not a child", () =>
  expectCopiesSpared({ ...service, copyKind: Secret, copy: (marks) => marks }));

test("a copy of a child under another name is not a child", () =>
  expectCopiesSpared({ kind: Secret, copyKind: Secret, copy: (marks) => ({ ...marks, name: "copy" }) }));

test("an apply gives a child the annotations back that someone has removed", async () => {
  const s = await stage(cluster);
  const far = { namespace: await cluster.namespace(), name: "far" };
  await s.parent("a");
  await s.start({
    owns: [{ resource: Secret, namespace: far.namespace }],
    reconcile: (_, ctx) => ctx.apply(Secret, child("far", "", far)),
  });
  await s.settle();
  const annotations = async () => (await s.get(Secret, far)).metadata.annotations;
  const marks = await annotations();
  await s.edit(Secret, far, { metadata: { annotations: null } });
  await expect.poll(annotations).toEqual(marks);
  expect(s.log.text("error")).toBe("");
});

test("children with the first release's marks or a generated name are known, whatever the transform", async () => {
  const s = await stage(cluster);
  const namespace = await cluster.namespace();
  const { uid } = (await s.parent("a", {}, { finalizers: ["keelson.dev/children-test"] })).metadata;
  const labels = { "keelson.dev/owner-uid": uid, "keelson.dev/controller": "test" };
  const annotations = { "keelson.dev/owner": `ConfigMap/${s.namespace}/a` };
  await s.secret("old", "", { namespace, labels, annotations });
  // That release passes on a mark that it does not know, when a body has the annotations of another owner's child.
  const passedOn = { ...annotations, "keelson.dev/child": "other-uid/Secret/there/source" };
  await s.secret("passed-on", "", { namespace, labels, annotations: passedOn });
  let made, owned;
  const transform = (secret) => ({ ...secret, metadata: { ...secret.metadata, annotations: undefined } });
  await s.start({
    owns: [{ resource: Secret, namespace, transform }],
    async reconcile(_, ctx) {
      made ??= await ctx.create(Secret, child(undefined, "", { namespace, generateName: "generated-" }));
      owned = namesOf(await ctx.owned(Secret));
    },
  });
  await s.settle();
  expect(owned).toEqual([made.metadata.name, "old", "passed-on"]);
  await s.delete(ConfigMap, "a");
  await s.settle();
  expect(await s.client.list(Secret, { namespace })).toEqual([]);
});
