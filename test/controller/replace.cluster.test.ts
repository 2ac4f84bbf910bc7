import { ConfigMap, Job, PersistentVolumeClaim, Pod, Secret, Service, StatefulSet } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, stage } from "../support/stage.js";
import { collectorKnows } from "./support.js";

const cluster = useCluster();

const metadata = { name: "x" };
const labels = { app: "x" };
const podSpec = (image) => ({ containers: [{ name: "c", image }] });
const setOf = (serviceName, spec = {}) => ({
  metadata,
  spec: {
    serviceName,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: podSpec("i") },
    ...spec,
  },
});
const bodies = [
  [Secret, (text) => ({ ...child("x", text), immutable: true })],
  [Job, (text) => ({ metadata, spec: { template: { spec: { ...podSpec(text), restartPolicy: "Never" } } } })],
  [
    Service,
    (text) => ({ metadata, spec: { ports: [{ port: 80 }], ...(text === "two" && { clusterIP: "None" }) } }),
  ],
  [StatefulSet, setOf],
].map(([kind, bodyOf]) => ({ kind, name: kind.kind, bodyOf }));

/** Starts a controller whose child follows its owner's `text`, and gives the first child. */
async function begin(s, kind, bodyOf, replace, options = {}) {
  const reconcile = ({ data }, ctx) => ctx.apply(kind, bodyOf(data.text), { replace });
  await s.put("a", { text: "one" });
  await s.start({ owns: [kind], reconcile, ...options });
  await s.reset();
  return s.get(kind, "x");
}
const uidOf = async (s, kind, name = "x") => (await s.get(kind, name))?.metadata.uid;
const deletions = (s) => s.writes().filter((write) => write.startsWith("delete"));

test.for(bodies)("a $name whose immutable field changes is replaced", async ({ kind, bodyOf }) => {
  const s = await stage(cluster);
  const old = await begin(s, kind, bodyOf, true);
  await s.put("a", { text: "two" });
  await s.settle();
  const made = await s.get(kind, "x");
  expect(made).toMatchObject(bodyOf("two"));
  expect(made.metadata.uid).not.toBe(old.metadata.uid);
  expect([deletions(s).length, s.log.text("warn", "error")]).toEqual([1, ""]);
  expect(s.log.text("info")).toContain("cannot be changed in place");
});

test("the note of a replacement names the field, though the server blames the whole spec", async () => {
  const s = await stage(cluster);
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1024Mi" } } };
  const bodyOf = (text) =>
    setOf("one", {
      replicas: 0,
      minReadySeconds: text === "one" ? 1 : 2,
      volumeClaimTemplates: [{ metadata: { name: "data", labels: { text } }, spec }],
    });
  await begin(s, StatefulSet, bodyOf, true);
  await s.put("a", { text: "two" });
  await expect.poll(() => s.log.text("info")).toContain("Replacing");
  expect(s.log.text("info")).toContain("as spec.volumeClaimTemplates cannot be changed");
});

test("a change that the server accepts replaces nothing, and takes one request", async () => {
  const s = await stage(cluster);
  await begin(s, Secret, (text) => child("x", text), true);
  await s.put("a", { text: "two" });
  await s.settle();
  expect(s.relay.requests({ resource: "secrets" }).map(({ verb }) => verb)).toEqual(["apply"]);
});

test("a body that is invalid too costs no working child", async () => {
  const s = await stage(cluster);
  const old = await begin(s, StatefulSet, (text) => setOf(text, { replicas: text === "one" ? 1 : -1 }), true);
  await s.put("a", { text: "two" });
  await expect.poll(() => s.log.text("error")).toContain("spec.replicas");
  expect([await uidOf(s, StatefulSet), deletions(s)]).toEqual([old.metadata.uid, []]);
});

test("a policy's refusal, which names no field, is not got around", async () => {
  const s = await stage(cluster);
  await begin(s, Secret, (text) => child("x", text), true);
  s.relay.fail({ verb: "apply" }, { code: 422, reason: "Invalid", message: "denied by a policy" });
  await s.put("a", { text: "two" });
  await expect.poll(() => s.log.text("error")).toContain("denied by a policy");
  expect(deletions(s)).toEqual([]);
});

test("Orphan keeps a StatefulSet's Pods, and the old set's end brings the run that makes the new one", async () => {
  const s = await stage(cluster);
  await begin(s, StatefulSet, setOf, { propagationPolicy: "Orphan" }, { retry: { minMs: 3_600_000 } });
  await expect.poll(() => uidOf(s, Pod, "x-0")).toBeDefined();
  const pod = await uidOf(s, Pod, "x-0");
  await collectorKnows(s, Pod, { spec: { containers: [{ name: "app", image: "app:1" }] } });
  await s.put("a", { text: "two" });
  await expect.poll(async () => (await s.get(StatefulSet, "x"))?.spec.serviceName).toBe("two");
  const ownerOfPod = async () => (await s.get(Pod, "x-0")).metadata.ownerReferences?.[0].uid;
  await expect.poll(ownerOfPod).toBe(await uidOf(s, StatefulSet));
  expect([await uidOf(s, Pod, "x-0"), s.log.text("warn", "error")]).toEqual([pod, ""]);
});

test.for([false, true])(
  "the wait for a child that lingers holds no worker (restart: %s)",
  async (restarts) => {
    const s = await stage(cluster);
    const controller = {
      workers: 1,
      retry: { minMs: 3_600_000 },
      reconcile: ({ data }, ctx) => data && ctx.apply(Secret, bodies[0].bodyOf(data.text), { replace: true }),
    };
    await s.put("a", { text: "one" });
    await s.start(controller);
    await s.settle();
    await s.edit(Secret, "x", { metadata: { finalizers: ["other.test/hold"] } });
    await s.put("a", { text: "two" });
    await expect.poll(async () => (await s.get(Secret, "x")).metadata.deletionTimestamp).toBeDefined();
    if (restarts) await s.start(controller);
    await s.parent("b");
    await expect.poll(s.ran).toContain("b");

    await s.edit(Secret, "x", { metadata: { finalizers: null } });
    await expect.poll(() => s.value("x")).toBe("two");
    expect([deletions(s), s.log.text("warn", "error")]).toEqual([["delete secrets/x"], ""]);
  },
);

test("a namesake that takes the child's place before the deletion is not deleted", async () => {
  const s = await stage(cluster);
  await begin(s, Secret, bodies[0].bodyOf, true);
  s.relay.beforeRequest({ verb: "delete", times: 1 }, async () => {
    await s.delete(Secret, "x");
    await s.secret("x", "theirs");
  });
  await s.put("a", { text: "two" });
  await expect.poll(() => s.log.text("error")).toContain("is not controlled by");
  expect(await s.value("x")).toBe("theirs");
});

test("a StatefulSet that would take its claims with it is not replaced", async () => {
  const s = await stage(cluster);
  const policy = { replicas: 0, persistentVolumeClaimRetentionPolicy: { whenDeleted: "Delete" } };
  await begin(s, StatefulSet, (text) => setOf(text, policy), true);
  await s.put("a", { text: "two" });
  await expect.poll(() => s.log.text("error")).toContain("would delete its claims");
  expect(deletions(s)).toEqual([]);
});

test("a kind that holds data, the owner itself and a misspelt policy are refused before any request", async () => {
  const s = await stage(cluster);
  const messages = [];
  await s.start({
    owns: [Secret, PersistentVolumeClaim],
    async reconcile(_, ctx) {
      for (const call of [
        () => ctx.apply(PersistentVolumeClaim, { metadata }, { replace: true }),
        () => ctx.apply(ConfigMap, { metadata: { name: "a" } }, { replace: true }),
        () => ctx.apply(Secret, { metadata }, { replace: { propagationPolicy: "orphan" } }),
        () => ctx.apply(Secret, { metadata }, { retain: "yes" }),
        () => ctx.delete(Secret, "x", { propagationPolicy: "orphan" }),
      ])
        await call().catch(({ message }) => messages.push(message));
    },
  });
  await s.parent("a");
  await s.settle();
  expect(messages).toEqual(
    ["deletes data", "for children", '"Orphan"', "retain", '"Orphan"'].map((text) =>
      expect.stringContaining(text),
    ),
  );
  expect(s.writes()).toEqual([]);
});

test("ctx.delete with Orphan leaves the object's own children", async () => {
  const s = await stage(cluster);
  const { uid } = (await s.secret("x")).metadata;
  await s.secret("inner", "", { ownerReferences: [{ apiVersion: "v1", kind: "Secret", name: "x", uid }] });
  await s.start({ reconcile: (_, ctx) => ctx.delete(Secret, "x", { propagationPolicy: "Orphan" }) });
  await s.parent("a");
  await expect.poll(s.secrets).not.toContain("x");
  expect((await s.get(Secret, "inner")).metadata.ownerReferences).toBeUndefined();
});

test("a run that deletes a child which lingers comes back when it has gone", async () => {
  const s = await stage(cluster);
  const found = [];
  await s.secret("x", "", { finalizers: ["other.test/hold"] });
  await s.start({
    async reconcile(_, ctx) {
      const secret = await ctx.get(Secret, "x");
      found.push(!!secret);
      if (secret) await ctx.delete(Secret, secret.metadata);
    },
  });
  await s.parent("a");
  await s.settle();
  await s.edit(Secret, "x", { metadata: { finalizers: null } });
  await s.settle();
  expect(found.at(-1)).toBe(false);
});
