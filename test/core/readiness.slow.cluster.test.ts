import { defineResource, readiness, TerminalError } from "keelson";
import { DaemonSet, Deployment, Job, Pod, ReplicaSet, StatefulSet } from "keelson/kinds";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";

const cluster = useCluster();
const patience = { timeout: 20_000, interval: 25 };

const labels = { app: "x" };
const templateOf = (image, more = {}) => ({
  metadata: { labels },
  spec: { containers: [{ name: "app", image }], ...more },
});
const base = { selector: { matchLabels: labels }, template: templateOf("app:1") };

/** Creates a workload in a namespace of its own. Its Pods become ready only when the test says so. */
async function create(kind, spec) {
  const { client } = cluster;
  const ref = { namespace: await cluster.namespace(), name: "x" };
  const { namespace } = ref;
  const created = await client.create(kind, { metadata: ref, spec });
  expect(readiness(created).state).toBe("InProgress");
  const reason = async () => readiness(await client.get(kind, ref)).reason;
  const pods = () => client.list(Pod, { namespace });
  const patchStatus = ({ metadata }, status) =>
    client.patch(Pod, metadata, { merge: { status } }, { subresource: "status" });
  const startPods = async () => {
    const conditions = [{ type: "Ready", status: "True" }];
    for (const pod of await pods()) {
      if (pod.status.phase === "Pending") await patchStatus(pod, { phase: "Running", conditions });
    }
  };
  return {
    pods,
    reason,
    reaches: (wanted) => expect.poll(reason, patience).toBe(wanted),
    hasStatus: (status) => expect.poll(() => client.get(kind, ref), patience).toMatchObject({ status }),
    async runsUntil(wanted) {
      await expect.poll(() => startPods().then(reason), patience).toBe(wanted);
    },
    async change(changes) {
      expect(readiness(await client.patch(kind, ref, { merge: { spec: changes } })).state).toBe("InProgress");
    },
    async setPod(status) {
      await expect.poll(pods, patience).not.toEqual([]);
      return patchStatus((await pods())[0], status);
    },
  };
}

const imagesOf = (pods) => pods.map(({ spec }) => spec.containers[0].image).sort();

describe.runIf(cluster.hasControllerManager)("with the real controllers", () => {
  test.each([Deployment, StatefulSet, ReplicaSet])(
    "a $kind is ready only while its Pods are",
    async (kind) => {
      const w = await create(kind, { ...base, replicas: 2 });
      await w.hasStatus({ observedGeneration: 1 });
      expect(await w.reason()).toBe("WaitingForPods");
      await w.runsUntil("Ready");
      expect(readiness(...(await w.pods())).state).toBe("Ready");

      if (kind !== ReplicaSet) {
        await w.change({ template: templateOf("app:2") });
        await w.runsUntil("Ready");
        expect(imagesOf(await w.pods())).toEqual(["app:2", "app:2"]);
      }

      await w.setPod({ conditions: [{ type: "Ready", status: "False" }] });
      await w.reaches("WaitingForPods");
      await w.change({ replicas: 0 });
      await w.reaches("Ready");
      expect(await w.pods()).toEqual([]);
    },
  );

  test("a Deployment fails at its deadline, recovers, and is not ready while a pause holds a change", async () => {
    const w = await create(Deployment, { ...base, progressDeadlineSeconds: 1 });
    await w.reaches("ProgressDeadlineExceeded");
    await w.runsUntil("Ready");
    await w.change({ paused: true, template: templateOf("app:2") });
    await w.reaches("Paused");
  });

  test("an OnDelete StatefulSet is ready once its Pods are ready and have been replaced", async () => {
    const w = await create(StatefulSet, { ...base, replicas: 2, updateStrategy: { type: "OnDelete" } });
    await w.hasStatus({ observedGeneration: 1 });
    expect(await w.reason()).toBe("WaitingForPods");
    await w.runsUntil("Ready");
    await w.change({ template: templateOf("app:2") });
    await w.reaches("PodsOutdated");
    for (const { metadata } of await w.pods()) await cluster.client.delete(Pod, metadata);
    await w.runsUntil("Ready");
    expect(imagesOf(await w.pods())).toEqual(["app:2", "app:2"]);
  });

  test("a partitioned StatefulSet is ready when the Pods from the partition on are updated", async () => {
    const updateStrategy = { type: "RollingUpdate", rollingUpdate: { partition: 1 } };
    const w = await create(StatefulSet, { ...base, replicas: 2, updateStrategy });
    await w.runsUntil("Ready");
    await w.change({ template: templateOf("app:2") });
    await w.runsUntil("Ready");
    expect(imagesOf(await w.pods())).toEqual(["app:1", "app:2"]);
  });

  test("a DaemonSet that fits no Node is ready once its controller has seen it", async () => {
    const template = templateOf("app:1", { nodeSelector: { "example.com/nowhere": "true" } });
    await (await create(DaemonSet, { ...base, template })).reaches("Ready");
  });

  test.each([
    ["Succeeded", "Ready", "Ready"],
    ["Failed", "Failed", "BackoffLimitExceeded"],
  ])("a Job is in progress until its Pod has %s", async (phase, podState, reason) => {
    const w = await create(Job, {
      backoffLimit: 0,
      template: templateOf("app:1", { restartPolicy: "Never" }),
    });
    await w.hasStatus({ active: 1 });
    expect(await w.reason()).toBe("NotFinished");
    expect(readiness(await w.setPod({ phase })).state).toBe(podState);
    await w.reaches(reason);
  });
});

test("one of keelson's own resources is judged by what its runs did", async () => {
  const Probe = defineResource({
    group: "readiness.example.com",
    version: "v1",
    kind: "Probe",
    plural: "probes",
    spec: z.object({ mode: z.string() }),
    status: z.object({}),
    startsInProgress: true,
  });
  await cluster.serve(Probe);
  const s = await stage(cluster);
  await s.start({
    name: "probe",
    for: Probe,
    pausable: true,
    reconcile({ spec }, ctx) {
      if (spec.mode === "terminal") throw new TerminalError("no");
      if (spec.mode === "failing") throw new Error("not now");
      ctx.setCondition("Ready", true, "Probed");
    },
  });
  const reaches = (reason) =>
    expect.poll(async () => readiness(await s.get(Probe, "x")).reason, patience).toBe(reason);
  const { metadata, ...created } = await s.create(Probe, { metadata: { name: "x" }, spec: { mode: "fine" } });
  expect(readiness({ metadata, ...created }).state).toBe("InProgress");
  await reaches("Ready");
  for (const [merge, reason] of [
    [{ spec: { mode: "terminal" } }, "TerminalError"],
    [{ spec: { mode: "failing" } }, "ProgressingWithRetry"],
    [{ spec: { mode: "fine" } }, "Ready"],
    [{ spec: { mode: "other" }, metadata: { annotations: { "keelson.dev/paused": "true" } } }, "Paused"],
  ]) {
    expect(readiness(await cluster.client.patch(Probe, metadata, { merge })).state).toBe("InProgress");
    await reaches(reason);
  }
});
