// Jobs, claims and StatefulSets in a sandbox, with Kubernetes' own controllers at work.
import { defineController } from "keelson";
import {
  ConfigMap,
  Job,
  PersistentVolumeClaim,
  Pod,
  PriorityClass,
  StatefulSet,
  StorageClass,
} from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { describe, expect, test } from "vitest";
import { silence } from "../../src/core/logger.js";
import { useCluster } from "../support/cluster.js";

const { hasControllerManager } = useCluster();
const containers = [{ name: "main", image: "db:1" }];
const job = (name, spec = {}, pod = {}) => ({
  metadata: { name },
  spec: { template: { spec: { containers, restartPolicy: "Never", ...pod } }, ...spec },
});
const claimSpec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
const statefulSet = (spec) => ({
  metadata: { name: "db" },
  spec: {
    replicas: 3,
    selector: { matchLabels: { app: "db" } },
    template: { metadata: { labels: { app: "db" } }, spec: { containers } },
    ...spec,
  },
});
const list = (t, kind) => t.client.list(kind, { namespace: t.namespace });
const createJobs = (t, ...jobs) => Promise.all(jobs.map((each) => t.client.create(Job, each)));

/** Each Job's last condition, or else how many Pods it has active. */
async function jobStates(t) {
  const stateOf = ({ conditions, active = 0 }) =>
    conditions?.findLast(({ status }) => status === "True")?.type ?? active;
  return Object.fromEntries(
    (await list(t, Job)).map(({ metadata, status }) => [metadata.name, stateOf(status)]),
  );
}

// The Job controller gathers its Pods' changes for a second, so these mostly wait.
describe.skipIf(!hasControllerManager).concurrent("with kube-controller-manager", () => {
  test("settle waits for a Job's Pods, runPods starts them, and finishJobs ends them", async () => {
    await using t = await startSandbox({ kubelet: {} });
    const wide = job("wide", { parallelism: 2, completions: 3 });
    await createJobs(t, job("one"), wide, job("queue", { parallelism: 2 }), job("held", { suspend: true }));
    await t.settle();
    expect(await jobStates(t)).toEqual({ one: 1, wide: 2, queue: 2, held: "Suspended" });
    await t.runPods();
    expect((await t.client.get(Job, "wide")).status).toMatchObject({ active: 2, ready: 2 });

    await t.finishJobs({ name: "one" });
    expect(await jobStates(t)).toMatchObject({ one: "Complete", wide: 2 });
    await t.finishJobs();
    expect(await jobStates(t)).toMatchObject({ wide: "Complete", queue: "Complete", held: "Suspended" });
    const pods = await list(t, Pod);
    expect(
      pods.map(({ metadata, spec, status }) => [status.phase, spec.nodeName, metadata.finalizers]),
    ).toEqual(Array(6).fill(["Succeeded", t.namespace, undefined]));
    await expect(t.finishJobs({ name: "held" })).rejects.toThrow('no Job "held" is running. None is.');
  });

  test("a Job fails through its retries without their backoff", async () => {
    await using t = await startSandbox();
    const rules = [{ action: "FailJob", onExitCodes: { operator: "In", values: [42] } }];
    const indexed = { completionMode: "Indexed", completions: 2, backoffLimitPerIndex: 1 };
    await createJobs(
      t,
      job("retried", { backoffLimit: 3 }),
      job("fatal", { podFailurePolicy: { rules } }),
      job("indexed", indexed),
    );
    // The backoffs would come to 70 s.
    await t.finishJobs({ exitCode: 42 });
    expect(await jobStates(t)).toEqual({ retried: "Failed", fatal: "Failed", indexed: "Failed" });
    expect((await list(t, Job)).map(({ status }) => status.failed)).toEqual([1, 4, 4]);
  });

  test("settle follows a Job that is suspended, resumed, robbed of its Pod and deleted", async () => {
    await using t = await startSandbox({ kubelet: {} });
    await createJobs(t, job("a"), job("b"));
    await t.runPods();
    for (const suspend of [true, false]) {
      await t.client.patch(Job, "a", { merge: { spec: { suspend } } });
      await t.settle();
      expect((await jobStates(t)).a).toBe(suspend ? "Suspended" : 1);
    }
    await t.client.deleteAll(Pod, { labels: { "job-name": "b" } });
    await t.settle();
    expect((await t.client.get(Job, "b")).status.failed).toBe(1);
    await t.client.deleteAll(Job, { propagationPolicy: "Background" });
    await t.settle();
    expect(await list(t, Pod)).toEqual([]);
  });

  test("a Job that cannot make Pods, or is another controller's, holds nothing up", async () => {
    await using t = await startSandbox();
    const foreign = job("foreign", { managedBy: "example.com/queue" });
    await createJobs(
      t,
      job("stuck", {}, { priorityClassName: "absent" }),
      foreign,
      job("idle", { parallelism: 0 }),
    );
    await t.settle();
    expect(await jobStates(t)).toEqual({ stuck: 0, foreign: 0, idle: 0 });
    await expect(t.finishJobs()).rejects.toThrow(/the Job stuck cannot make Pods.*PriorityClass/);
  });

  test("finishJobs waits for a Job whose obstacle has gone", async () => {
    await using t = await startSandbox();
    await createJobs(t, job("late", {}, { priorityClassName: t.namespace }));
    await t.settle();
    await t.cluster.client.create(PriorityClass, { metadata: { name: t.namespace }, value: 1 });
    const pod = { metadata: { name: "probe" }, spec: { containers, priorityClassName: t.namespace } };
    await expect.poll(() => t.client.create(Pod, pod, { dryRun: true })).toBeDefined();
    await t.finishJobs();
    expect(await jobStates(t)).toEqual({ late: "Complete" });
  });

  test("settle copes with a test that ends Jobs by writing statuses itself", async () => {
    await using t = await startSandbox();
    const names = ["complete", "counted", "failed", "pod-failed", "pod-succeeded"];
    await createJobs(t, ...names.map((name) => job(name)));
    await t.runPods();
    const patch = (kind, name, status) =>
      t.client.patch(kind, name, { merge: { status } }, { subresource: "status" });
    const ended = (...types) => ({
      active: 0,
      ready: 0,
      conditions: types.map((type) => ({ type, status: "True" })),
    });
    const completionTime = new Date(Date.now() + 1000).toISOString();
    await patch(Job, "complete", {
      ...ended("SuccessCriteriaMet", "Complete"),
      succeeded: 1,
      completionTime,
    });
    await patch(Job, "failed", { ...ended("FailureTarget", "Failed"), failed: 1 });
    await patch(Job, "counted", { succeeded: 1 });
    for (const { metadata } of await list(t, Pod)) {
      if (metadata.name.startsWith("pod-"))
        await patch(Pod, metadata, {
          phase: metadata.name.startsWith("pod-failed") ? "Failed" : "Succeeded",
        });
    }
    await t.settle();
    expect(await jobStates(t)).toMatchObject({
      complete: "Complete",
      counted: "Complete",
      failed: "Failed",
      "pod-succeeded": "Complete",
    });
  });

  test("finishJobs takes the Jobs that the operator is about to make, and not those that follow", async () => {
    const chain = defineController({
      name: "chain",
      for: ConfigMap,
      owns: [Job],
      async reconcile(_, ctx) {
        const first = await ctx.apply(Job, job("first"));
        if (first.status?.succeeded) await ctx.apply(Job, job("second"));
      },
    });
    await using t = await startSandbox({ controllers: [chain], logger: silence });
    t.relay.fail({ verb: "write", resource: "jobs", times: 5 });
    await t.client.create(ConfigMap, { metadata: { name: "go" } });
    await t.finishJobs();
    expect(await jobStates(t)).toEqual({ first: "Complete", second: 1 });
  });

  test.each([
    ["OrderedReady", undefined],
    ["OrderedReady", {}],
    ["Parallel", {}],
  ])(
    "settle waits for a StatefulSet (%s, kubelet %j) to replace deleted Pods",
    async (podManagementPolicy, kubelet) => {
      await using t = await startSandbox({ kubelet });
      await t.client.create(
        StatefulSet,
        statefulSet({ podManagementPolicy, updateStrategy: { type: "OnDelete" } }),
      );
      await t.runPods();
      const template = { spec: { containers: [{ name: "main", image: "db:2" }] } };
      await t.client.patch(StatefulSet, "db", { merge: { spec: { template } } });
      await t.settle();
      for (const [done, name] of ["db-2", "db-1", "db-0"].entries()) {
        await t.client.delete(Pod, name);
        await t.settle();
        const { spec, status } = await t.client.get(Pod, name);
        expect([spec.containers[0].image, status.phase]).toEqual(["db:2", "Pending"]);
        expect((await t.client.get(StatefulSet, "db")).status.updatedReplicas).toBe(done + 1);
      }
    },
  );

  test("runPods takes a rolling update on a kubelet as far as its partition", async () => {
    await using t = await startSandbox({ kubelet: {} });
    await t.client.create(StatefulSet, statefulSet({ updateStrategy: { rollingUpdate: { partition: 1 } } }));
    await t.runPods();
    const template = { spec: { containers: [{ name: "main", image: "db:2" }] } };
    await t.client.patch(StatefulSet, "db", { merge: { spec: { template } } });
    await t.runPods();
    expect(
      (await list(t, Pod)).map(({ spec, status }) => `${spec.containers[0].image} ${status.phase}`),
    ).toEqual(["db:1 Running", "db:2 Running", "db:2 Running"]);
  });

  test("claims are bound, grow at the next call, and are gone once deleted", async () => {
    await using t = await startSandbox({ kubelet: {} });
    const [named, fixed] = [`${t.namespace}-new`, `${t.namespace}-fixed`];
    await t.client.create(StorageClass, { metadata: { name: fixed }, provisioner: "example.com/disk" });
    const volumeClaimTemplates = Object.entries({ plain: undefined, named, fixed }).map(
      ([name, storageClassName]) => ({
        metadata: { name },
        spec: { ...claimSpec, storageClassName },
      }),
    );
    await t.client.create(StatefulSet, statefulSet({ replicas: 1, volumeClaimTemplates }));
    await t.runPods();
    const merge = { spec: { resources: { requests: { storage: "2048Mi" } } } };
    const grow = (name) => t.client.patch(PersistentVolumeClaim, `${name}-db-0`, { merge });
    const sizes = async () =>
      (await list(t, PersistentVolumeClaim)).map(
        ({ status }) => `${status.phase} ${status.capacity.storage}`,
      );
    await expect(grow("plain")).rejects.toThrow();

    await t.bindClaims();
    await Promise.all([grow("plain"), grow("named")]);
    await expect(grow("fixed")).rejects.toThrow("must support resize");
    await t.settle();
    expect(await sizes()).toEqual(["Bound 1Gi", "Bound 1Gi", "Bound 1Gi"]);
    await t.bindClaims();
    expect(await sizes()).toEqual(["Bound 1Gi", "Bound 2Gi", "Bound 2Gi"]);

    await t.client.deleteAll(PersistentVolumeClaim);
    await t.settle();
    expect(await sizes()).toHaveLength(3);
    await t.client.delete(StatefulSet, "db");
    await t.settle();
    expect(await sizes()).toEqual([]);
  });
});
