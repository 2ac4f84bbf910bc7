import { defineResource } from "keelson";
import { Job, PersistentVolumeClaim, Pod, Secret, StatefulSet } from "keelson/kinds";
import { explore, startSandbox } from "keelson/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { useCluster } from "../../test/support/cluster.js";
import { Database, database } from "./operator.js";

const cluster = useCluster();
const sample = new URL("sample.yaml", import.meta.url);
const dayMs = 86_400_000;

/** What `dbctl` answers, for each sandbox. The first Pod begins as the primary. */
function pretendDatabases() {
  const primaries = new Map();
  const primaryIn = (namespace) => primaries.get(namespace) ?? "orders-0";
  const exec = ({ pod, command: [, verb] }) => {
    if (verb === "promote") primaries.set(pod.namespace, pod.name);
    return { stdout: `${primaryIn(pod.namespace)}\n` };
  };
  return { primaryIn, options: { controllers: [database], rbac: true, kubelet: { exec } } };
}

/** Records each Pod that the operator deletes, and whether it was the primary at that moment. */
function watchDeletions(t, primaryIn) {
  const deleted = [];
  const stop = t.relay.afterSuccess({ verb: "delete", resource: "pods" }, ({ name }) =>
    deleted.push(name === primaryIn(t.namespace) ? `${name}, the primary` : name),
  );
  return [deleted, stop];
}

const edit = (t, spec) => t.client.patch(Database, "orders", { merge: { spec } });
const list = (t, kind, options) => t.client.list(kind, { namespace: t.namespace, ...options });
const names = async (t, kind) => (await list(t, kind)).map(({ metadata }) => metadata.name);
const uids = async (t, kind) => (await list(t, kind)).map(({ metadata }) => metadata.uid);
const pods = (t) => list(t, Pod, { labels: "example.com/database" });
const images = async (t) => (await pods(t)).map(({ spec }) => spec.containers[0].image);
async function conditions(t) {
  const { status } = await t.client.get(Database, "orders");
  return Object.fromEntries(status.conditions.map(({ type, status }) => [type, status]));
}

async function running(spec = { backup: null }) {
  const { options, primaryIn } = pretendDatabases();
  const t = await startSandbox(options);
  await t.setDate(new Date("2030-01-01T12:00Z"));
  await t.load(sample);
  await edit(t, spec);
  await t.bindClaims();
  await t.runPods();
  return Object.assign(t, { deleted: watchDeletions(t, primaryIn)[0] });
}

test("the user's template and resources reach the Pods, and the server refuses mistakes in them", async () => {
  await using t = await running();
  expect(await conditions(t)).toEqual({ Ready: "True" });
  expect((await pods(t))[0].spec).toMatchObject({
    nodeSelector: { disk: "ssd" },
    containers: [{ image: "db:1", env: [{ name: "LOG_LEVEL" }], resources: { limits: { memory: "512Mi" } } }],
  });
  await expect(edit(t, { resources: { limits: { memory: "lots" } } })).rejects.toThrow("limits.memory");
  const merge = { spec: { template: { spec: { affinity: { nodeAfinity: {} } } } } };
  const strictly = t.client.patch(Database, "orders", { merge }, { fieldValidation: "Strict" });
  await expect(strictly).rejects.toThrow("nodeAfinity");
});

test("volumes grow without a restart, and do not shrink", async () => {
  await using t = await running();
  const before = await uids(t, Pod);
  await edit(t, { storage: "2Gi" });
  await t.settle();
  expect(await conditions(t)).toEqual({ Ready: "False" });
  await t.bindClaims();
  const claims = await list(t, PersistentVolumeClaim);
  const [{ spec }] = (await t.client.get(StatefulSet, "orders")).spec.volumeClaimTemplates;
  expect([...claims.map(({ status }) => status.capacity), spec.resources.requests]).toEqual(
    Array(3).fill({ storage: "2Gi" }),
  );
  expect([await uids(t, Pod), await conditions(t)]).toEqual([before, { Ready: "True" }]);

  await edit(t, { storage: "2000Mi" });
  await t.settle();
  expect((await conditions(t)).Stalled).toBe("True");
});

test("an upgrade waits while paused, then takes the standby first, and never the primary", async () => {
  await using t = await running();
  const pause = (value) =>
    t.client.patch(Database, "orders", {
      merge: { metadata: { annotations: { "keelson.dev/paused": value } } },
    });
  await pause("true");
  await edit(t, { image: "db:2" });
  await t.runPods();
  expect([await images(t), (await conditions(t)).Paused]).toEqual([["db:1", "db:1"], "True"]);

  await pause(null);
  await t.settle();
  expect([t.deleted, (await conditions(t)).Ready]).toEqual([["orders-1"], "False"]);
  // The new standby never comes up, and a corrected image replaces it.
  await edit(t, { image: "db:3" });
  await t.settle();
  expect(await images(t)).toEqual(["db:1", "db:3"]);
  await t.runPods();
  expect([t.deleted, await images(t)]).toEqual([
    ["orders-1", "orders-1", "orders-0"],
    ["db:3", "db:3"],
  ]);
  expect(await conditions(t)).toEqual({ Ready: "True" });
});

test("each day has one backup, of which three are kept, and a last one holds the deletion", async () => {
  await using t = await running({ keepData: false });
  for (let day = 0; day < 3; day++) await t.advance(dayMs);
  await t.finishJobs();
  expect(await names(t, Job)).toEqual(["orders-2030010200", "orders-2030010300", "orders-2030010400"]);
  expect((await t.client.get(Database, "orders")).status.lastBackup).toBe("orders-2030010400");

  await t.client.delete(Database, "orders");
  await t.settle();
  expect([(await conditions(t)).BackedUp, await images(t)]).toEqual(["False", ["db:1", "db:1"]]);
  await t.finishJobs();
  for (const kind of [Database, Job, Secret, PersistentVolumeClaim]) expect(await names(t, kind)).toEqual([]);
});

test("the data outlasts a foreground deletion until its backup, and keepData can still save it", async () => {
  await using t = await running({ keepData: false });
  await t.client.delete(Database, "orders", { propagationPolicy: "Foreground" });
  await t.settle();
  expect(await names(t, Job)).toEqual(["orders-last"]);
  await edit(t, { keepData: true });
  await t.settle();
  const left = await Promise.all([Database, Secret, PersistentVolumeClaim].map((kind) => names(t, kind)));
  expect(left).toEqual([[], ["orders"], ["data-orders-0", "data-orders-1"]]);
});

test("a Database that is deleted while its StatefulSet is being replaced leaves nothing", async () => {
  await using t = await running({ backup: null, keepData: false });
  t.relay.afterSuccess({ verb: "delete", resource: "statefulsets", times: 1 }, () =>
    t.client.delete(Database, "orders"),
  );
  await edit(t, { storage: "2Gi" });
  await t.settle();
  for (const kind of [Database, StatefulSet, Pod, PersistentVolumeClaim])
    expect(await names(t, kind)).toEqual([]);
});

test("with keepData, a new Database of the same name has the old password and volumes", async () => {
  await using t = await running();
  const data = async () => [await uids(t, Secret), await uids(t, PersistentVolumeClaim)];
  const before = await data();
  await t.client.delete(Database, "orders", { propagationPolicy: "Foreground" });
  await t.settle();
  expect(await names(t, Pod)).toEqual([]);
  await t.load(sample);
  await t.runPods();
  expect([await data(), await conditions(t)]).toEqual([before, { Ready: "True" }]);
});

test("the operator survives exploration under its generated RBAC", { timeout: 1_500_000 }, async () => {
  const { options, primaryIn } = pretendDatabases();
  const deletions = new Map();
  const ends = [];
  const { passed } = await explore({
    ...options,
    async scenario(t) {
      const [deleted, stopWatching] = watchDeletions(t, primaryIn);
      deletions.set(t.namespace, deleted);
      await t.setDate(new Date("2030-01-01T12:00Z"));
      await t.load(sample);
      await t.bindClaims();
      await t.runPods();
      await edit(t, { image: "db:2", storage: "2Gi", keepData: false });
      await t.runPods();
      stopWatching();
      await t.client.delete(Database, "orders");
      await t.finishJobs();
    },
    outside({ namespace }) {
      ends.push({ primary: primaryIn(namespace), deleted: deletions.get(namespace) });
      return ends.at(-1);
    },
    onProgress: () => undefined,
  });
  expect(passed).toEqual(
    expect.arrayContaining(["crash:exec:pods:3", "crash:delete:pods:2", "crash:create:jobs:2"]),
  );
  expect(ends[0]).toEqual({ primary: "orders-1", deleted: ["orders-1", "orders-0"] });
});

test("a monitor is made once its kind is installed", async () => {
  await using t = await running();
  const PodMonitor = defineResource({
    group: "monitoring.coreos.com",
    version: "v1",
    kind: "PodMonitor",
    plural: "podmonitors",
    spec: z.looseObject({}),
  });
  await cluster.serve(PodMonitor);
  await t.settle();
  expect(await names(t, PodMonitor)).toEqual(["orders"]);
});
