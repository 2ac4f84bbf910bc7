import { defineController, defineResource } from "keelson";
import { defineMutator, defineValidator, webhookServer } from "keelson/webhook";
import { beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";

const cluster = useCluster();
const group = "old.webhook.test";
const define = (spec) =>
  defineResource({
    group,
    version: "v1",
    kind: "Disk",
    plural: "disks",
    spec: z.object({ size: z.int(), ...spec }),
  });
const Installed = define({ zone: z.string().optional() });
const Disk = define({ zone: z.string().optional(), retain: z.boolean().default(true) });
beforeAll(() => cluster.serve(Installed));

const [ours, theirs] = ["example.com/ours", "example.com/theirs"];
const validator = (validate) => defineValidator({ name: `rule.${group}`, for: Disk, validate });
const mutator = (mutate) => defineMutator({ name: `edit.${group}`, for: Disk, mutate });
const limit = ({ spec }, ctx) => void (spec.size > 10 && ctx.deny("too large"));
const isStranger = ({ user }) => user.username.endsWith(":stranger");
const holds = (object, name) => object.metadata.finalizers?.includes(name) ?? false;
const guard = (disk, ctx) =>
  void (isStranger(ctx) && holds(ctx.oldObject, ours) && !holds(disk, ours) && ctx.deny("not yours"));

/** Stores a disk that is too large, and only then registers the webhooks. */
async function withOldDisk(webhooks, finalizers) {
  const s = await stage(cluster);
  await s.create(Installed, { metadata: { name: "a", finalizers }, spec: { size: 20 } });
  const stranger = s.ownClient({ config: await s.account("stranger") });
  await s.grant("stranger", { apiGroups: [group], resources: ["disks"], verbs: ["patch"] });
  const edit = (metadata) => stranger.patch(Disk, s.ref("a"), { merge: { metadata } });
  await expect.poll(() => edit({}).then(Boolean, () => false)).toBe(true);
  const server = webhookServer({ webhooks, port: 0 });
  const manager = s.newManager().add(server);
  await Promise.all([manager.start(), server.register({ name: s.namespace, namespace: s.namespace })]);
  const finalizer = { name: ours, cleanup() {} };
  const operate = () => s.start(defineController({ name: "disks", for: Disk, finalizer, reconcile() {} }));
  return { s, edit, operate, manager, finalizer };
}

test.each([
  ["a validator denies it", [validator(limit)]],
  ["a validator looks at the user first", [validator((...given) => [guard(...given), limit(...given)])]],
  ["a validator throws for it", [validator(({ spec }) => void spec.zone.length)]],
])("the operator takes and releases an old object though %s", async (_, webhooks) => {
  const { s, operate } = await withOldDisk(webhooks);
  await expect(s.poke("a", Disk)).rejects.toThrow("denied the request");
  await operate();
  await expect.poll(async () => holds(await s.get(Disk, "a"), ours)).toBe(true);
  await s.delete(Disk, "a");
  await expect.poll(() => s.get(Disk, "a")).toBeUndefined();
});

test("a mutator neither turns a release into an update, nor puts the operator's finalizer back", async () => {
  const mutate = ({ metadata, spec }) => {
    spec.zone ??= "a";
    metadata.finalizers = [ours];
  };
  const { s, edit, operate } = await withOldDisk([mutator(mutate), validator(limit)], [ours, theirs]);
  await s.delete(Disk, "a");
  expect(await edit({ finalizers: [] })).toMatchObject({ metadata: { finalizers: [ours] } });
  await operate();
  await expect.poll(() => s.get(Disk, "a")).toBeUndefined();
});

test("another party releases an old object, but cannot take a guarded finalizer or change more", async () => {
  const validate = (...given) => [limit(...given), guard(...given)];
  const { s, edit } = await withOldDisk([validator(validate)], [ours, theirs]);
  await expect(edit({ finalizers: [ours] })).rejects.toThrow("too large");
  await s.delete(Disk, "a");
  await expect(edit({ finalizers: [theirs] })).rejects.toThrow("denied the request: not yours");
  await expect(edit({ finalizers: [ours], labels: { a: "b" } })).rejects.toThrow("too large");
  expect((await edit({ finalizers: [ours] })).metadata.finalizers).toEqual([ours]);
  expect(s.log.text("warn")).toContain("Waived, since only finalizers change: too large");
});

test("a guard behind an early return still keeps others from taking the operator's finalizer", async () => {
  const validate = (disk, ctx) => (disk.spec.size > 10 ? limit(disk, ctx) : guard(disk, ctx));
  const { s, edit, operate } = await withOldDisk([validator(validate)]);
  await operate();
  await s.settle();
  await s.stop();
  await s.delete(Disk, "a");
  await expect(edit({ finalizers: [] })).rejects.toThrow("too large");
});

test("a controller with a service account of its own counts as the operator", async () => {
  const { s, manager, finalizer } = await withOldDisk([validator(limit)]);
  await s.account("disks");
  await s.grant("disks", { apiGroups: [group], resources: ["disks"], verbs: ["get", "patch"] });
  const serviceAccount = { name: "disks", namespace: s.namespace };
  manager.engine.start(
    defineController({ name: "disks", for: Disk, serviceAccount, finalizer, reconcile() {} }),
  );
  await expect.poll(async () => holds(await s.get(Disk, "a"), ours)).toBe(true);
  await s.delete(Disk, "a");
  await expect.poll(() => s.get(Disk, "a")).toBeUndefined();
});

test.each([
  ["who asks", (_, ctx) => void (isStranger(ctx) && ctx.deny("hands off"))],
  ["a deleted object", ({ metadata }, ctx) => void (metadata.deletionTimestamp && ctx.deny("hands off"))],
])("a rule about %s still guards finalizers", async (_, validate) => {
  const { s, edit } = await withOldDisk([validator(validate)], [ours]);
  await s.delete(Disk, "a");
  await expect(edit({ finalizers: [] })).rejects.toThrow("hands off");
});

test("webhooks see the defaults that the installed CRD lacks, and a mutator does not send them", async () => {
  const seen = [];
  const see = ({ spec }, { oldObject }) => void seen.push([spec.retain, oldObject.spec.retain]);
  const { s } = await withOldDisk([mutator(see), validator(see)]);
  expect((await s.poke("a", Disk)).spec).toEqual({ size: 20 });
  expect(seen).toEqual([
    [true, true],
    [true, true],
  ]);
});
