import { defineController } from "keelson";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { shardOf } from "../../src/coordination/shards/format.js";
import { sturdyLease } from "../manager/support.js";
import { child, stage } from "../support/stage.js";

const sharding = { name: "group", shards: 2, by: "namespace", ...sturdyLease };

/** An owner makes a child in the other shard's namespace, and then a second replica takes one of the two shards. */
export async function split(cluster, Thing, scope) {
  const s = await stage(cluster);
  const labels = { tenant: s.namespace };
  const tenants = [];
  for (let at = 0; tenants.length < 2; at++)
    if (shardOf(sharding, `${s.namespace}-${at}/`) === tenants.length) tenants.push(`${s.namespace}-${at}`);
  for (const name of tenants) await s.client.create(Namespace, { metadata: { name, labels } });
  const [owner, far] = tenants.map((namespace) => ({ namespace, name: "a" }));

  const done = {};
  const controller = defineController({
    name: "test",
    for: Thing,
    owns: [Secret],
    reads: [ConfigMap],
    async reconcile({ metadata, spec: { value } }, ctx) {
      if (metadata.namespace !== owner.namespace) return;
      if (value === "apply") await ctx.apply(Secret, child("a", "", far));
      if (value === "keep") for (const each of await ctx.owned(Secret)) ctx.keep(Secret, each.metadata);
      if (value === "list") await ctx.list(ConfigMap, { allNamespaces: true });
      await ctx.prune();
      done[value] = true;
    },
  });
  const namespace = { all: undefined, named: tenants, labelled: { labels } }[scope];
  const join = async () => {
    const manager = s.newManager({ sharding: { ...sharding, namespace: s.namespace }, namespace });
    await manager.add(controller).start();
    return manager;
  };
  const want = async (value) => {
    await s.edit(Thing, owner, { spec: { value } });
    await expect.poll(() => done[value]).toBe(true);
  };

  const first = await join();
  await s.create(Thing, { metadata: owner, spec: { value: "apply" } });
  await expect.poll(() => done.apply).toBe(true);
  await want("keep");
  const second = await join();
  await expect.poll(() => [first, second].map(({ loops }) => loops[0].tenures.size)).toEqual([1, 1]);
  const finalizers = async () => (await s.get(Thing, owner)).metadata.finalizers;
  return { s, owner, far, done, want, finalizers };
}

/** Deletes the owner, and gives the namespaces in which its children were looked for. */
export async function deleteOwner(Thing, { s, owner, far }) {
  s.relay.clearRequests();
  await s.delete(Thing, owner);
  await expect.poll(() => s.get(Thing, owner)).toBeUndefined();
  expect(await s.get(Secret, far)).toBeUndefined();
  const when = ({ query }) => /owner-uid/.test(query.labelSelector);
  return new Set(s.relay.requests({ verb: "list", when }).map(({ namespace }) => namespace));
}
