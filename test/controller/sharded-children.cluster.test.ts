import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, stage } from "../support/stage.js";
import { deleteOwner, split } from "./split-owner.js";
import { useThing } from "./support.js";

const cluster = useCluster();
const Thing = useThing(cluster, "sharded");

test.for(["named", "labelled"])(
  "a child in another replica's %s namespace goes with its owner",
  async (scope) => {
    const scene = await split(cluster, Thing, scope);
    expect(await deleteOwner(Thing, scene)).toEqual(new Set([scene.far.namespace]));
  },
);

test("such a child holds the finalizer, and is pruned only by a run that could have wanted it", async () => {
  const { s, far, done, want, finalizers } = await split(cluster, Thing, "labelled");
  await want("list");
  done.keep = false;
  await want("keep");
  expect([await s.value(far), await finalizers()]).toEqual(["", ["keelson.dev/children-test"]]);

  await want("none");
  expect(await s.value(far)).toBeUndefined();
  await expect.poll(finalizers).toBeUndefined();
});

test("a child is not pruned because its namespace has yet to be listed for the kind that the run chose it from", async () => {
  const s = await stage(cluster);
  const namespace = { labels: { tenant: s.namespace } };
  const join = (name) => s.edit(Namespace, { name }, { metadata: namespace });
  const [far, owner] = await Promise.all([
    cluster.namespace(),
    s.create(Thing, { metadata: { name: "a" }, spec: { value: "" } }),
    join(s.namespace),
  ]);
  const labels = { "keelson.dev/owner-uid": owner.metadata.uid, "keelson.dev/controller": "test" };
  const annotations = { "keelson.dev/owner": `Thing.${owner.apiVersion.split("/")[0]}/${s.namespace}/a` };
  await s.put("source", {}, far);
  await s.secret("copy", "", { namespace: far, labels, annotations });
  let hasSeenCopy = false;
  await s.start({
    for: Thing,
    owns: [{ resource: Secret, namespace }],
    reads: [{ resource: ConfigMap, namespace }],
    async reconcile(_, ctx) {
      const owned = await ctx.owned(Secret);
      hasSeenCopy ||= owned.length > 0;
      for (const { metadata } of await ctx.list(ConfigMap, { allNamespaces: true }))
        if (metadata.name === "source")
          await ctx.apply(Secret, child("copy", "", { namespace: metadata.namespace }));
      await ctx.prune();
    },
  });
  await s.settle();
  s.relay.holdRequests({ resource: "configmaps", namespace: far });
  await join(far);
  await expect.poll(() => hasSeenCopy).toBe(true);
  s.relay.heal();
  await s.settle();
  expect(s.writes()).not.toContain("delete secrets/copy");

  await s.delete(ConfigMap, { namespace: far, name: "source" });
  await expect.poll(() => s.get(Secret, { namespace: far, name: "copy" })).toBeUndefined();
});
