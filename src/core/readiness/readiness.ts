import { isRecord, type JsonObject } from "../json.js";
import { groupOf } from "../kind.js";
import type { KubeObject } from "../object.js";
import { builtInRule, exists } from "./built-in.js";
import { byConvention } from "./convention.js";
import { inProgress, record, terminating, type Verdict } from "./verdict.js";

/** Whether objects are as their specs ask, in a form that `ctx.setCondition` takes. */
export interface Readiness {
  /**
   * `Ready` means that every object shows that it has reached its spec, and `InProgress` that one does not.
   * `Terminating` means that one is being deleted. `Failed` means that one reports a failure that waiting is unlikely
   * to cure, though it may still recover.
   */
  readonly state: "Ready" | "InProgress" | "Failed" | "Terminating";
  /** The cause of that state, as one CamelCase word. */
  readonly reason: string;
  /**
   * A text that names the object. It holds no counts or times, so it stays the same while the object makes progress.
   */
  readonly message: string;
}

const severity = { Ready: 0, InProgress: 1, Terminating: 2, Failed: 3 };

/**
 * Gives the readiness of the worst of some objects, and of the first among equals. From best to worst, the states are
 * `Ready`, `InProgress`, `Terminating` and `Failed`. It makes no request and has no timeout.
 *
 * Whatever cannot be shown to be ready is `InProgress`. The reason is `NotFound` for `undefined`, `NoObjects` for no
 * arguments, and `MetadataOnly` for an object whose spec and status were not read. A cache's `transform` must therefore
 * keep both.
 *
 * A **Deployment**, **ReplicaSet** or **ReplicationController** is ready when it has exactly the wanted Pods and all
 * are available. A Deployment's must also be updated, and it has failed once its progress deadline has passed.
 * Terminating Pods do not count, so old Pods may still be shutting down. A **StatefulSet** is judged like a Deployment,
 * except that Pods below a `partition` need not be updated. A **DaemonSet** needs an updated, available Pod on every
 * Node that it fits. With the strategy `OnDelete`, those two are in progress, with the reason `PodsOutdated`, until you
 * replace their Pods. Every workload is in progress until its controller has seen its latest spec.
 *
 * A **Job** is ready when it is complete, and has failed when it says so or is being stopped to fail. A **Pod** is
 * ready when it has succeeded, or is running, ready and not being resized. It has failed if it says so, keeps crashing,
 * names an invalid image or cannot be resized.
 *
 * A **PersistentVolumeClaim** is ready when it is bound with the requested size and attributes class, and has failed if
 * its volume is lost or a change is infeasible. A **PersistentVolume** is ready when it is available or bound, and has
 * failed if it could not be reclaimed. A **VolumeAttachment** must be attached.
 *
 * An **Ingress**, or a **Service** of type `LoadBalancer`, needs an address. Endpoints are not checked. A **Namespace**
 * must be active, and a **Node** ready with no network fault. A **CustomResourceDefinition** must be established, and
 * has failed if its names are taken. A **CertificateSigningRequest** needs its certificate, and has failed if it was
 * denied or signing failed. An **APIService**, **ServiceCIDR** and **ComponentStatus** must be `Available`, `Ready` and
 * `Healthy`, respectively.
 *
 * A **HorizontalPodAutoscaler** at `autoscaling/v2` must be able to scale and have its metrics, unless its target is
 * scaled to zero. A **PodDisruptionBudget** needs as many healthy Pods as it requires, and a **ResourceQuota** must
 * enforce the limits in its spec. A **ResourceClaim** must be allocated, with no device reporting that it is not ready.
 * A **FlowSchema** needs its priority level, and a **ValidatingAdmissionPolicy** must have had its latest spec
 * type-checked. The other built-in kinds, such as Secret and CronJob, are ready when they exist.
 *
 * Any other kind is judged by convention. It has failed if `Stalled` is true for its present generation. It is in
 * progress if `Reconciling` is true, or if the `observedGeneration` of its status or of one of these conditions is
 * behind. Otherwise its `Ready` condition decides, or else its `Available` condition. With neither, it is ready, as in
 * kstatus, even if its controller has not seen it yet.
 */
export function readiness(...objects: readonly (KubeObject | undefined)[]): Readiness {
  if (objects.length === 0) return waiting("NoObjects", "There are no objects yet");
  const worst = objects
    .map(readinessOf)
    .reduce((one, other) => (severity[other.state] > severity[one.state] ? other : one));
  const areAllReady = worst.state === "Ready" && objects.length > 1;
  return areAllReady ? { ...worst, message: `${worst.message}, and so are the others` } : worst;
}

function readinessOf(object: unknown): Readiness {
  if (object === undefined || object === null) return waiting("NotFound", "An object does not exist yet");
  const { apiVersion, kind, metadata } = record(object);
  if (typeof apiVersion !== "string" || typeof kind !== "string" || !isRecord(metadata)) {
    return waiting(
      "NotAnObject",
      "readiness was given a value without apiVersion, kind and metadata. Await each read, and spread each list",
    );
  }
  const { state, reason, phrase } = judge(record(object), groupOf({ apiVersion }), kind);
  const key = [metadata.namespace, metadata.name]
    .filter((part) => part && typeof part === "string")
    .join("/");
  return { state, reason, message: `${kind} ${key} ${phrase}` };
}

function judge(object: JsonObject, group: string, kind: string): Verdict {
  const metadata = record(object.metadata);
  if (metadata.deletionTimestamp) return terminating;
  const rule = builtInRule(group, kind) ?? byConvention;
  const hasBody = Object.keys(object).some((field) => !["apiVersion", "kind", "metadata"].includes(field));
  if (!hasBody && rule !== exists) {
    return inProgress("MetadataOnly", "has no spec or status to judge, as after a metadataOnly read");
  }
  return rule({ object, metadata, spec: record(object.spec), status: record(object.status) });
}

function waiting(reason: string, message: string): Readiness {
  return { state: "InProgress", reason, message };
}
