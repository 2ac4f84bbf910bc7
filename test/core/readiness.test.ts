import fc from "fast-check";
import { findCondition, readiness } from "keelson";
import * as kinds from "keelson/kinds";
import { describe, expect, test } from "vitest";
import { conditionChange } from "../../src/core/conditions.js";

const allKinds = { ...kinds, Custom: { apiVersion: "example.com/v1", kind: "Custom" } };

function object(name, status, spec = {}, metadata = {}) {
  const { apiVersion, kind } = allKinds[name];
  return {
    apiVersion,
    kind,
    metadata: { namespace: "ns", name: "x", generation: 2, ...metadata },
    spec,
    status,
  };
}

/** Each is written as `Type=Status/Reason@generation`, where all but the type may be left out. */
function has(...texts) {
  const conditions = texts.map((text) => {
    const [, type, status = "True", reason, generation] = /^(\w+)(?:=(\w+))?(?:\/([^@]+))?(?:@(\d))?$/.exec(
      text,
    );
    return { type, status, reason, observedGeneration: generation && Number(generation) };
  });
  return { conditions };
}

const seen = { observedGeneration: 2 };
const two = { replicas: 2 };
const up = { ...seen, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2 };
const onDelete = { ...two, updateStrategy: { type: "OnDelete" } };
const partitioned = { ...two, updateStrategy: { rollingUpdate: { partition: 1 } } };
const halfNew = { ...up, currentRevision: "a", updateRevision: "b", currentReplicas: 1, updatedReplicas: 1 };
const daemons = {
  ...seen,
  desiredNumberScheduled: 2,
  currentNumberScheduled: 2,
  updatedNumberScheduled: 2,
  numberReady: 2,
  numberAvailable: 2,
};
const running = { phase: "Running", ...has("Ready") };
const waits = (reason) => [{ state: { waiting: { reason } } }];
const exited = (restartCount, exitCode) => [{ restartCount, state: { terminated: { exitCode } } }];
const claim = { resources: { requests: { storage: "1Gi" } } };
const bound = { phase: "Bound", capacity: { storage: "1024Mi" } };
const balancer = { type: "LoadBalancer", clusterIP: "10.0.0.1" };
const at = (point) => ({ loadBalancer: { ingress: [point] } });
const waiting = "InProgress WaitingForPods";

const replicaRows = [
  ["Ready", up, two],
  ["Ready", seen, { replicas: 0 }],
  [waiting, {}, { replicas: 0 }],
  [waiting, undefined, two],
  [waiting, seen, {}],
  [waiting, up, { replicas: 0 }],
  [waiting, { ...up, observedGeneration: 1 }, two],
  [waiting, { ...up, replicas: 3 }, two],
  [waiting, { ...up, readyReplicas: 1 }, two],
  [waiting, { ...up, availableReplicas: 1 }, two],
  [waiting, { ...up, readyReplicas: "2" }, two],
];
const refused = ["InProgress FailedCreate", { ...seen, ...has("ReplicaFailure/FailedCreate") }, two];

/** The expected state and reason, the status, and the spec. */
const table = {
  Deployment: [
    ...replicaRows,
    refused,
    [waiting, { ...up, updatedReplicas: 1 }, two],
    [waiting, { ...up, ...has("Available=False") }, two],
    ["Ready", up, { ...two, paused: true }],
    ["InProgress Paused", { ...up, updatedReplicas: 0 }, { ...two, paused: true }],
    ["Failed ProgressDeadlineExceeded", { ...seen, ...has("Progressing=False/ProgressDeadlineExceeded") }],
    [waiting, { observedGeneration: 1, ...has("Progressing=False/ProgressDeadlineExceeded") }],
  ],
  ReplicaSet: [...replicaRows, refused],
  ReplicationController: [...replicaRows, refused],
  StatefulSet: [
    ...replicaRows,
    [waiting, halfNew, two],
    ["Ready", halfNew, partitioned],
    [waiting, { ...halfNew, updatedReplicas: 0 }, partitioned],
    ["Ready", { ...halfNew, currentReplicas: 0, updatedReplicas: 2 }, onDelete],
    [waiting, { ...up, readyReplicas: 1 }, onDelete],
    ["InProgress PodsOutdated", halfNew, onDelete],
    [waiting, { ...halfNew, currentReplicas: 0 }, onDelete],
  ],
  DaemonSet: [
    ["Ready", daemons],
    ["Ready", { ...seen, desiredNumberScheduled: 0 }],
    [waiting, { desiredNumberScheduled: 0 }],
    ...Object.keys(daemons).map((field) => [waiting, { ...daemons, [field]: undefined }]),
    ["InProgress PodsOutdated", { ...daemons, updatedNumberScheduled: 1 }, onDelete],
  ],
  Job: [
    ["Ready", has("Complete")],
    ["InProgress NotFinished", { startTime: "2030-01-01T00:00:00Z", active: 1, failed: 1 }],
    ["InProgress NotFinished", has("SuccessCriteriaMet", "Complete=False")],
    ["InProgress Suspended", has("Suspended"), { suspend: true }],
    ["Failed DeadlineExceeded", has("FailureTarget/DeadlineExceeded")],
    ["Failed JobFailed", has("Failed")],
  ],
  Pod: [
    ["Ready", running],
    ["Ready", { phase: "Succeeded", observedGeneration: 1 }],
    ["Failed Evicted", { ...running, phase: "Failed", reason: "Evicted" }],
    ["InProgress PodNotReady", { ...running, phase: "Unknown" }],
    ["InProgress PodNotReady", { phase: "Running", containerStatuses: exited(0, 1) }],
    ["InProgress PodNotReady", { phase: "Pending", initContainerStatuses: exited(1, 0) }],
    ["InProgress NotObserved", { ...running, observedGeneration: 1 }],
    ["InProgress Unschedulable", { phase: "Pending", ...has("PodScheduled=False/Unschedulable") }],
    ["InProgress ImagePullBackOff", { containerStatuses: waits("ErrImagePull") }],
    ["InProgress CreateContainerConfigError", { containerStatuses: waits("CreateContainerConfigError") }],
    ["Failed InvalidImageName", { containerStatuses: waits("InvalidImageName") }],
    ["Failed CrashLoopBackOff", { initContainerStatuses: waits("CrashLoopBackOff") }],
    ["Failed CrashLoopBackOff", { containerStatuses: exited(3, 1) }],
    ["InProgress Resizing", { ...running, ...has("Ready", "PodResizeInProgress") }],
    ["Failed ResizeInfeasible", { ...running, ...has("Ready", "PodResizePending/Infeasible") }],
  ],
  PersistentVolumeClaim: [
    ["Ready", bound, claim],
    ["InProgress NotBound", { phase: "Pending" }, claim],
    ["Failed ClaimLost", { phase: "Lost" }, claim],
    ["InProgress Resizing", { ...bound, capacity: { storage: "1G" } }, claim],
    ["InProgress Resizing", { ...bound, capacity: { storage: "1e1000000000" } }, claim],
    ["InProgress Resizing", { ...bound, ...has("Resizing") }, claim],
    ["InProgress FileSystemResizePending", { ...bound, ...has("FileSystemResizePending") }, claim],
    ["Failed ResizeInfeasible", { ...bound, allocatedResourceStatuses: { storage: "NodeResizeInfeasible" } }],
    ["InProgress ModifyingVolume", bound, { ...claim, volumeAttributesClassName: "fast" }],
    ["Failed ModifyInfeasible", { ...bound, modifyVolumeStatus: { status: "Infeasible" } }, claim],
  ],
  PersistentVolume: [
    ["Ready", { phase: "Available" }],
    ["Ready", { phase: "Bound" }],
    ["InProgress NotAvailable", { phase: "Pending" }],
    ["InProgress Released", { phase: "Released" }],
    ["Failed VolumeFailed", { phase: "Failed" }],
  ],
  VolumeAttachment: [
    ["Ready", { attached: true }],
    ["InProgress NotAttached", { attached: false }],
    ["InProgress AttachError", { attached: false, attachError: {} }],
  ],
  Service: [
    ["Ready", {}, { type: "ClusterIP" }],
    ["Ready", at({ ip: "192.0.2.1" }), balancer],
    ["InProgress NoAddress", { loadBalancer: {} }, balancer],
    ["InProgress PortError", at({ ip: "192.0.2.1", ports: [{ error: "Taken" }] }), balancer],
  ],
  Ingress: [
    ["Ready", at({ hostname: "example.com" })],
    ["InProgress NoAddress", at({})],
  ],
  Namespace: [
    ["Ready", { phase: "Active" }],
    ["Terminating Terminating", { phase: "Terminating" }],
  ],
  Node: [
    ["Ready", has("Ready", "NetworkUnavailable=False")],
    ["InProgress NodeStatusUnknown", has("Ready=Unknown/NodeStatusUnknown")],
    ["InProgress NetworkUnavailable", has("Ready", "NetworkUnavailable")],
  ],
  APIService: [
    ["Ready", has("Available")],
    ["InProgress MissingEndpoints", has("Available=False/MissingEndpoints")],
  ],
  CustomResourceDefinition: [
    ["Ready", has("NamesAccepted", "Established")],
    ["InProgress NotEstablished", has("NamesAccepted", "Established=False/Installing")],
    ["Failed KindConflict", has("NamesAccepted=False/KindConflict", "Established")],
  ],
  HorizontalPodAutoscaler: [
    ["Ready", has("AbleToScale", "ScalingActive")],
    ["Ready", has("AbleToScale", "ScalingActive=False/ScalingDisabled")],
    ["InProgress NotObserved", { observedGeneration: 1, ...has("AbleToScale", "ScalingActive") }],
    ["InProgress FailedGetScale", has("AbleToScale=False/FailedGetScale", "ScalingActive")],
    ["InProgress InvalidSelector", has("AbleToScale", "ScalingActive=False/InvalidSelector")],
  ],
  CertificateSigningRequest: [
    ["Ready", { ...has("Approved"), certificate: "AAAA" }],
    ["InProgress NotApproved", {}],
    ["InProgress NotIssued", has("Approved")],
    ["Failed Denied", has("Denied")],
    ["Failed SigningFailed", has("Approved", "Failed")],
  ],
  PodDisruptionBudget: [
    ["Ready", { ...seen, currentHealthy: 1, desiredHealthy: 1, disruptionsAllowed: 0 }],
    ["InProgress NotObserved", { currentHealthy: 0, desiredHealthy: 0 }],
    ["InProgress InsufficientPods", { ...seen, currentHealthy: 0, desiredHealthy: 1 }],
    ["InProgress SyncFailed", { ...seen, ...has("DisruptionAllowed=False/SyncFailed") }],
  ],
  ResourceQuota: [
    ["Ready", { hard: { pods: "1k" }, used: { pods: "0" } }, { hard: { pods: "1e3" } }],
    ["InProgress NotObserved", { hard: { pods: "1" }, used: { pods: "0" } }, { hard: { pods: "2" } }],
    ["InProgress NotObserved", {}, { hard: { pods: "2" } }],
  ],
  ResourceClaim: [
    ["Ready", { allocation: {}, devices: [{}, has("Ready")] }],
    ["InProgress NotAllocated", {}],
    ["InProgress DeviceNotReady", { allocation: {}, devices: [has("Ready=False")] }],
  ],
  ServiceCIDR: [
    ["Ready", has("Ready")],
    ["InProgress NotReady", {}],
  ],
  FlowSchema: [
    ["Ready", has("Dangling=False")],
    ["InProgress Dangling", has("Dangling")],
    ["InProgress NotObserved", {}],
  ],
  ValidatingAdmissionPolicy: [
    ["Ready", seen],
    ["InProgress NotObserved", {}],
  ],
  CronJob: [["Ready", {}]],
  Custom: [
    ["Ready", has("Ready")],
    ["Ready", has("Available")],
    ["Ready", seen],
    ["Ready", { observedGeneration: "2" }],
    ["Ready", { ...seen, ...has("Ready@2", "Stalled=False", "Paused") }],
    ["Ready", undefined],
    ["Ready", { phase: "Pending" }],
    ["InProgress NotObserved", { observedGeneration: 0 }],
    ["InProgress NotObserved", { observedGeneration: 1, ...has("Ready") }],
    ["InProgress NotObserved", { ...seen, ...has("Ready@1") }],
    ["InProgress NotObserved", { ...seen, ...has("Ready@2", "Stalled@1") }],
    ["InProgress NotObserved", { observedGeneration: 1, ...has("Stalled") }],
    ["InProgress Paused", { observedGeneration: 1, ...has("Ready@1", "Paused@2") }],
    ["InProgress SecretMissing", has("Ready=False/SecretMissing", "Available")],
    ["InProgress NotReady", has("Ready=Unknown/no such word")],
    ["InProgress Retrying", { observedGeneration: 1, ...has("Ready@1", "Reconciling/Retrying@2") }],
    ["Failed TerminalError", { ...seen, ...has("Ready", "Reconciling", "Stalled/TerminalError") }],
  ],
};

describe.each(Object.entries(table))("%s", (name, rows) => {
  test("follows its rule", () => {
    const verdicts = rows.map(([, status, spec]) => readiness(object(name, status, spec)));
    expect(verdicts.map(({ state, reason }) => (state === "Ready" ? reason : `${state} ${reason}`))).toEqual(
      rows.map(([expected]) => expected),
    );
    for (const { message } of verdicts) expect(message).toMatch(new RegExp(`^${name} ns/x \\D+$`));
  });
});

test("a ComponentStatus has its conditions at the top", () => {
  const stateOf = (text) => readiness({ ...kinds.ComponentStatus, metadata: {}, ...has(text) }).state;
  expect([stateOf("Healthy"), stateOf("Healthy=False")]).toEqual(["Ready", "InProgress"]);
});

test("metadata alone is enough for exactly the built-in kinds that have no rule to pass", () => {
  // Reviews are answered and never stored.
  for (const [name, { apiVersion, kind }] of Object.entries(allKinds).filter(
    ([name]) => !/Review$/.test(name),
  )) {
    const needsStatus = (name in table && name !== "CronJob") || name === "ComponentStatus";
    const { reason } = readiness({ apiVersion, kind, metadata: { name: "x" } });
    expect([name, reason]).toEqual([name, needsStatus ? "MetadataOnly" : "Ready"]);
  }
});

test("kinds are matched by group and kind, at any version", () => {
  const service = object("Service", has("Ready=False"));
  expect(readiness({ ...service, apiVersion: "serving.knative.dev/v1" }).state).toBe("InProgress");
  expect(readiness({ ...object("Job", has("Complete")), apiVersion: "batch/v2" }).state).toBe("Ready");
  expect(readiness({ ...service, kind: "constructor" }).reason).toBe("NotReady");
});

test("the worst object speaks, and the first among equals", () => {
  const done = object("Job", has("Complete"));
  const busy = object("Job", {});
  const going = object("Job", has("Complete"), {}, { deletionTimestamp: "2030-01-01T00:00:00Z" });
  const broken = object("Job", has("Failed"));
  expect(readiness(done, done)).toEqual({
    state: "Ready",
    reason: "Ready",
    message: "Job ns/x is ready, and so are the others",
  });
  expect(readiness(done, busy, undefined)).toEqual(readiness(busy));
  expect(readiness(busy, going, done).state).toBe("Terminating");
  expect(readiness(going, broken, busy)).toEqual(readiness(broken));
});

test("what is absent or is no object is in progress", () => {
  const done = object("Job", has("Complete"));
  expect([
    readiness(),
    readiness(done, undefined),
    readiness([done]),
    readiness(Promise.resolve(done)),
  ]).toMatchObject(
    ["NoObjects", "NotFound", "NotAnObject", "NotAnObject"].map((reason) => ({
      state: "InProgress",
      reason,
    })),
  );
});

test("any JSON at any place gives a result that a condition accepts", () => {
  const samples = Object.entries(table).flatMap(([name, rows]) =>
    rows.map(([, status, spec]) => JSON.stringify(object(name, status, spec))),
  );
  const placesIn = (value) =>
    value && typeof value === "object"
      ? Object.keys(value).flatMap((key) => [[value, key], ...placesIn(value[key])])
      : [];
  const junk = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom({ toString: 1 }, [null], "__proto__"));
  const edits = fc.array(fc.tuple(fc.nat(), junk), { minLength: 1, maxLength: 3 });
  const property = fc.property(fc.constantFrom(...samples), edits, (sample, changes) => {
    const odd = JSON.parse(sample);
    const places = placesIn(odd);
    for (const [index, value] of changes) {
      const [parent, key] = places[index % places.length];
      parent[key] = value;
    }
    const { state, reason, message } = readiness(odd);
    expect(conditionChange("Ready", state === "Ready", reason, message)).toMatchObject({ reason, message });
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test("a workload is ready exactly when its Pods are, and says the same until then", () => {
  const flag = fc.constantFrom(true, true, true, false);
  const pod = fc.record({ isNew: flag, secondsReady: fc.constantFrom(0, 1, 60, 60, 60) });
  const property = fc.property(
    fc.constantFrom("Deployment", "StatefulSet"),
    fc.array(pod, { maxLength: 3 }),
    fc.nat(3),
    flag,
    (name, pods, replicas, isSeen) => {
      const status = {
        observedGeneration: isSeen ? 2 : 1,
        replicas: pods.length || undefined,
        updatedReplicas: pods.filter(({ isNew }) => isNew).length || undefined,
        readyReplicas: pods.filter(({ secondsReady }) => secondsReady > 0).length || undefined,
        availableReplicas: pods.filter(({ secondsReady }) => secondsReady > 10).length || undefined,
      };
      const isDone = isSeen && pods.length === replicas && pods.every((p) => p.isNew && p.secondsReady > 10);
      expect(readiness(object(name, status, { replicas }))).toEqual(
        readiness(isDone ? object(name, up, two) : object(name, undefined)),
      );
    },
  );
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("findCondition finds a condition of any state, and nothing in what has none", () => {
  const pod = object("Pod", has("Initialized", "Ready=False"));
  expect(findCondition(pod, "Ready")).toBe(pod.status.conditions[1]);
  const others = [undefined, null, { conditions: null }, { conditions: [null, "Ready"] }, has("Other")];
  for (const status of others) expect(findCondition(object("Pod", status), "Ready")).toBeUndefined();
  expect(findCondition(undefined, "Ready")).toBeUndefined();
  expect(() => findCondition(pod)).toThrow("give the object and then a type");
});
