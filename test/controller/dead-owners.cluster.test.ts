import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, gate, stage } from "../support/stage.js";
import { collectorKnows } from "./support.js";

const cluster = useCluster();

const deadUid = "00000000-0000-4000-8000-000000000000";
/** The garbage collector leaves a child with this reference alone, because no server has that version. */
const deadReference = { apiVersion: "v0", kind: "ConfigMap", name: "a", uid: deadUid, controller: true };
const leftover = (s, metadata = {}) =>
  s.create(Secret, {
    metadata: { name: "x", ownerReferences: [deadReference], ...metadata },
    data: { old: "" },
  });
const stateOf = async (s, name = "x") => {
  const { metadata, data } = await s.get(Secret, name);
  const owner = metadata.ownerReferences?.find(({ controller }) => controller)?.uid;
  return {
    uid: metadata.uid,
    owner: owner ?? metadata.labels?.["keelson.dev/owner-uid"],
    keys: Object.keys(data),
  };
};

test.for(["apply", "create"])("%s replaces a dead namesake's child without the collector", async (verb) => {
  const s = await stage(cluster);
  const [old, owner] = await Promise.all([leftover(s), s.parent("a")]);
  await s.start({ reconcile: (_, ctx) => ctx[verb](Secret, child("x")) });
  await s.settle();
  const state = await stateOf(s);
  expect(state).toMatchObject({ owner: owner.metadata.uid, keys: ["value"] });
  expect(state.uid).not.toBe(old.metadata.uid);
  expect([s.ran(), s.log.text("error")]).toEqual([["a"], ""]);
});

test("adopt takes over a dead namesake's child with its data", async () => {
  const s = await stage(cluster);
  const [old, owner] = await Promise.all([leftover(s), s.parent("a")]);
  await s.start({ reconcile: (_, ctx) => ctx.apply(Secret, child("x"), { adopt: true }) });
  await s.settle();
  expect(await stateOf(s)).toMatchObject({ uid: old.metadata.uid, owner: owner.metadata.uid });
  expect((await stateOf(s)).keys).toContain("value");
  expect([s.ran(), s.log.text("error")]).toEqual([["a"], ""]);
});

test.for([false, true])("an outdated owner spares its successor's child (adopt: %s)", async (adopt) => {
  const s = await stage(cluster);
  const late = gate();
  await s.start({ reconcile: (_, ctx) => late.pass().then(() => ctx.apply(Secret, child("x"), { adopt })) });
  await s.parent("a");
  await late.reached;
  s.relay.holdEvents({ resource: "configmaps" });
  await s.delete(ConfigMap, "a");
  const { uid } = (await s.parent("a")).metadata;
  const theirs = await leftover(s, { ownerReferences: [{ ...deadReference, apiVersion: "v1", uid }] });
  late.open();
  await expect.poll(async () => (await stateOf(s)).keys).toEqual(["old", "value"]);
  expect(await stateOf(s)).toMatchObject({ uid: theirs.metadata.uid, owner: uid });
  expect(s.writes().filter((write) => !write.startsWith("apply"))).toEqual([]);
});

test("a child that was orphaned is not deleted for the reference that the cache still shows", async () => {
  const s = await stage(cluster);
  const old = await leftover(s);
  await s.start({ reconcile: (_, ctx) => ctx.apply(Secret, child("x")) });
  s.relay.holdEvents({ resource: "secrets" });
  await s.edit(Secret, "x", { metadata: { ownerReferences: null } });
  await s.parent("a");
  await expect.poll(() => s.log.text("error")).toMatch(/x already exists.*adopt: true/);
  expect((await stateOf(s)).uid).toBe(old.metadata.uid);
});

test.for([
  ["apply", (ctx) => ctx.apply(Secret, child("x"))],
  ["ensure", (ctx) => ctx.ensure(Secret, "x", () => ({}))],
])("%s reports no failure for a child that its owner's deletion, not yet heard of, orphaned", async (row) => {
  const s = await stage(cluster);
  await s.start({ reconcile: (_, ctx) => row[1](ctx) });
  await s.parent("a");
  await s.reset();
  await collectorKnows(s, Secret);
  const release = s.relay.holdEvents({ resource: "configmaps" });
  await s.delete(ConfigMap, "a", { propagationPolicy: "Orphan" });
  await expect.poll(s.ran).toContain("a");
  await expect.poll(() => s.get(ConfigMap, "a")).toBeUndefined();
  release();
  await s.settle();
  expect([await s.secrets(), s.relay.writes(), s.log.text("warn", "error")]).toEqual([["x"], [], ""]);
});

test("a dead namesake's child that has another owner is not deleted", async () => {
  const s = await stage(cluster);
  const { uid } = (await s.secret("keeper")).metadata;
  const keeper = { apiVersion: "v1", kind: "Secret", name: "keeper", uid };
  await Promise.all([leftover(s, { ownerReferences: [deadReference, keeper] }), s.parent("a")]);
  await s.start({ reconcile: (_, ctx) => ctx.apply(Secret, child("x")) });
  await expect.poll(() => s.log.text("error")).toMatch(/x already exists.*adopt: true/);
  expect(s.writes()).toEqual([]);
});

/** A child in another namespace, as a restore from backup leaves it: with the marks of an owner's former UID. */
async function restored(s, { ownerName = "a", uid = deadUid, adopt }) {
  const far = { namespace: await cluster.namespace(), name: "x" };
  const old = await leftover(s, {
    ...far,
    ownerReferences: undefined,
    labels: { "keelson.dev/owner-uid": uid, "keelson.dev/controller": "test" },
    annotations: { "keelson.dev/owner": `ConfigMap/${s.namespace}/${ownerName}` },
  });
  const owner = await s.parent("a", {}, { finalizers: ["keelson.dev/children-test"] });
  await s.start({
    owns: [{ resource: Secret, namespace: far.namespace }],
    reconcile: ({ metadata }, ctx) =>
      metadata.name === "a" && ctx.apply(Secret, child("x", "", far), { adopt }),
  });
  return { far, old, owner };
}

test.for(["a", "renamed"])(
  "adopt takes a restored child elsewhere, whose owner was %s",
  async (ownerName) => {
    const s = await stage(cluster);
    const { far, old, owner } = await restored(s, { ownerName, adopt: true });
    await s.settle();
    expect(await stateOf(s, far)).toMatchObject({ uid: old.metadata.uid, owner: owner.metadata.uid });
    await s.delete(ConfigMap, "a");
    await s.settle();
    expect(await s.get(Secret, far)).toBeUndefined();
  },
);

test("without adopt, a restored or orphaned child elsewhere is left as it is", async () => {
  const s = await stage(cluster);
  await restored(s, { adopt: false });
  await expect.poll(() => s.log.text("error")).toMatch(/earlier one of that name.*adopt: true/);
  expect(s.writes()).toEqual([]);
});

test("adopt does not take a live owner's child elsewhere", async () => {
  const s = await stage(cluster);
  const { uid } = (await s.parent("b", {}, { finalizers: ["keelson.dev/children-test"] })).metadata;
  await restored(s, { ownerName: "b", uid, adopt: true });
  await expect.poll(() => s.log.text("error")).toMatch(/Its controller is ConfigMap\/\S+\/b/);
  expect(s.writes()).toEqual([]);
});
