// The sandbox's stand-ins, all at once and in many sandboxes at once.
import { defineController } from "keelson";
import { ConfigMap, Job, Lease, PersistentVolumeClaim, Pod, StatefulSet } from "keelson/kinds";
import { explore, startSandbox } from "keelson/testing";
import { expect, test } from "vitest";
import { silence } from "../../src/core/logger.js";
import { useCluster } from "../support/cluster.js";

const { hasControllerManager } = useCluster();
const day = 86_400_000;
const labels = { app: "db" };
const storage = (size) => ({ resources: { requests: { storage: size } } });

/** It replaces outdated Pods one by one after a checkpoint, grows claims, and makes a backup each day. */
const database = ({ manager }) => [
  defineController({
    name: "database",
    for: ConfigMap,
    owns: [StatefulSet, Job],
    reads: [Pod, PersistentVolumeClaim],
    permissions: [
      { resource: Pod, verbs: ["delete"] },
      { resource: Pod, subresource: "exec", verbs: ["get", "create"] },
      { resource: PersistentVolumeClaim, verbs: ["patch"] },
    ],
    async reconcile({ data: { image, size } }, ctx) {
      const containers = [{ name: "main", image }];
      await ctx.apply(StatefulSet, {
        metadata: { name: "db" },
        spec: {
          replicas: 2,
          selector: { matchLabels: labels },
          updateStrategy: { type: "OnDelete" },
          template: { metadata: { labels }, spec: { containers } },
          volumeClaimTemplates: [
            { metadata: { name: "data" }, spec: { accessModes: ["ReadWriteOnce"], ...storage("1Gi") } },
          ],
        },
      });
      const now = manager.env.clock.date();
      const backup = { containers: [{ name: "main", image: "backup" }], restartPolicy: "Never" };
      await ctx.apply(Job, {
        metadata: { name: `backup-${now.getUTCDate()}` },
        spec: { template: { spec: backup } },
      });
      ctx.requeueAfter(day - (now.getTime() % day));

      for (const { metadata, spec, status } of await ctx.list(PersistentVolumeClaim)) {
        if (status.phase !== "Bound" || spec.resources.requests.storage === size) continue;
        await ctx.client.patch(PersistentVolumeClaim, metadata, { merge: { spec: storage(size) } });
      }
      const pods = await ctx.list(Pod, { labels });
      const isUp = ({ metadata, status }) => status.phase === "Running" && !metadata.deletionTimestamp;
      const outdated = pods.find(({ spec }) => spec.containers[0].image !== image);
      if (!outdated || pods.filter(isUp).length < 2) return;
      await ctx.client.exec(outdated.metadata, ["checkpoint"]);
      await ctx.client.delete(Pod, outdated.metadata, { preconditions: { uid: outdated.metadata.uid } });
    },
  }),
];

test.skipIf(!hasControllerManager)(
  "a stateful operator is explored under its RBAC",
  { timeout: 300_000 },
  async () => {
    const checkpoints = new Map();
    const ends = [];
    const { passed } = await explore({
      controllers: database,
      rbac: true,
      kubelet: {
        exec({ pod }) {
          checkpoints.set(pod.namespace, new Set(checkpoints.get(pod.namespace)).add(pod.name));
        },
      },
      async scenario(t) {
        await t.setDate(new Date("2030-01-01T12:00Z"));
        await t.client.create(ConfigMap, { metadata: { name: "db" }, data: { image: "db:1", size: "1Gi" } });
        await t.runPods();
        await t.client.patch(ConfigMap, "db", { merge: { data: { image: "db:2", size: "2Gi" } } });
        await t.bindClaims();
        await t.runPods();
        await t.advance(day / 2);
        await t.finishJobs();
      },
      async outside({ client, namespace }) {
        const list = (kind, options) => client.list(kind, { namespace, ...options });
        ends.push({
          checkpoints: [...checkpoints.get(namespace)].sort(),
          images: (await list(Pod, { labels })).map(({ spec }) => spec.containers[0].image),
          sizes: (await list(PersistentVolumeClaim)).map(({ status }) => status.capacity.storage),
          backups: (await list(Job)).map(({ metadata, status }) => `${metadata.name} ${status.succeeded}`),
        });
        return ends.at(-1);
      },
      only: ["crash:delete:pods", "down"],
      onProgress: () => {},
    });
    expect(passed.length).toBe(4);
    expect(ends[0]).toEqual({
      checkpoints: ["db-0", "db-1"],
      images: ["db:2", "db:2"],
      sizes: ["2Gi", "2Gi"],
      backups: ["backup-1 1", "backup-2 1"],
    });
  },
);

test("an exec without its permission fails the test", async () => {
  const reconcile = (pod, ctx) => ctx.client.exec(pod.metadata, ["ls"]).catch(() => {});
  const controllers = [defineController({ name: "shell", for: Pod, reconcile })];
  await using t = await startSandbox({ controllers, rbac: true, logger: silence });
  await t.client.create(Pod, {
    metadata: { name: "a" },
    spec: { containers: [{ name: "main", image: "db" }] },
  });
  await expect(t.settle()).rejects.toThrow(/generated RBAC.*\n.*resource "pods\/exec"/);
});

test.each([
  { leaderElection: { name: "lead", retryMs: 100 } },
  { sharding: { name: "lead", shards: 1, retryMs: 100 } },
])("Leases go on being renewed while the date stands and jumps: %j", async (manager) => {
  await using t = await startSandbox({ manager, rbac: true });
  const versions = async () =>
    (await t.client.list(Lease, { namespace: t.namespace }))
      .map(({ metadata }) => metadata.resourceVersion)
      .join();
  for (const year of ["2040", "2001"]) {
    await t.setDate(new Date(year));
    for (let renewals = 0; renewals < 3; renewals++) await expect.poll(versions).not.toBe(await versions());
  }
  await t.settle();
});
