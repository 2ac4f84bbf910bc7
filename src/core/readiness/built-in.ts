/* The rule of each built-in kind, by group and kind, and those rules that are not about Pods. */
import { conditionOf } from "../conditions.js";
import { ownField } from "../json.js";
import { quantity } from "../quantity.js";
import {
  condition,
  count,
  failed,
  hasText,
  inProgress,
  isCurrent,
  isStale,
  ready,
  reasonOf,
  record,
  records,
  type Rule,
  type Subject,
  terminating,
  unobserved,
  type Verdict,
  whileTrue,
} from "./verdict.js";
import { daemonSet, deployment, job, pod, replicaSet, statefulSet } from "./workloads.js";

/** The rule for a kind that has no status, or none that says whether it works. Its metadata is enough to judge it. */
export const exists: Rule = () => ready;

const rules: Readonly<Record<string, Readonly<Record<string, Rule>>>> = {
  "": {
    ...existing("Binding", "ConfigMap", "Endpoints", "Event", "LimitRange", "PodTemplate"),
    ...existing("Secret", "ServiceAccount"),
    ComponentStatus: componentStatus,
    Namespace: namespace,
    Node: node,
    PersistentVolume: volume,
    PersistentVolumeClaim: volumeClaim,
    Pod: pod,
    ReplicationController: replicaSet,
    ResourceQuota: quota,
    Service: service,
  },
  "admissionregistration.k8s.io": {
    ...existing("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
    ValidatingAdmissionPolicy: (subject) => (isCurrent(subject, subject.status) ? ready : unobserved),
    ValidatingAdmissionPolicyBinding: exists,
  },
  "apiextensions.k8s.io": { CustomResourceDefinition: customResourceDefinition },
  "apiregistration.k8s.io": { APIService: whileTrue("Available", "NotAvailable", "is not available") },
  apps: {
    ControllerRevision: exists,
    DaemonSet: daemonSet,
    Deployment: deployment,
    ReplicaSet: replicaSet,
    StatefulSet: statefulSet,
  },
  autoscaling: { HorizontalPodAutoscaler: autoscaler },
  batch: { CronJob: exists, Job: job },
  "certificates.k8s.io": { CertificateSigningRequest: signingRequest },
  "coordination.k8s.io": existing("Lease"),
  "discovery.k8s.io": existing("EndpointSlice"),
  "events.k8s.io": existing("Event"),
  "flowcontrol.apiserver.k8s.io": { FlowSchema: flowSchema, PriorityLevelConfiguration: exists },
  "networking.k8s.io": {
    ...existing("IPAddress", "IngressClass", "NetworkPolicy"),
    Ingress: loadBalancer,
    ServiceCIDR: whileTrue("Ready", "NotReady", "is not ready"),
  },
  "node.k8s.io": existing("RuntimeClass"),
  policy: { PodDisruptionBudget: disruptionBudget },
  "rbac.authorization.k8s.io": existing("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"),
  "resource.k8s.io": {
    ...existing("DeviceClass", "ResourceClaimTemplate", "ResourceSlice"),
    ResourceClaim: resourceClaim,
  },
  "scheduling.k8s.io": existing("PriorityClass"),
  "storage.k8s.io": {
    ...existing("CSIDriver", "CSINode", "CSIStorageCapacity", "StorageClass", "VolumeAttributesClass"),
    VolumeAttachment: volumeAttachment,
  },
};

export function builtInRule(group: string, kind: string): Rule | undefined {
  return ownField(ownField(rules, group), kind);
}

function existing(...kinds: string[]): Record<string, Rule> {
  return Object.fromEntries(kinds.map((kind) => [kind, exists]));
}

function service(subject: Subject): Verdict {
  return subject.spec.type === "LoadBalancer" ? loadBalancer(subject) : ready;
}

function loadBalancer({ status }: Subject): Verdict {
  const points = records(record(status.loadBalancer).ingress);
  if (!points.some(({ ip, hostname }) => hasText(ip) || hasText(hostname))) {
    return inProgress("NoAddress", "is waiting for the address of its load balancer");
  }
  const hasPortError = points.some(({ ports }) => records(ports).some(({ error }) => hasText(error)));
  return hasPortError ? inProgress("PortError", "has a port that its load balancer does not serve") : ready;
}

function volumeClaim({ spec, status }: Subject): Verdict {
  if (status.phase === "Lost") return failed("ClaimLost", "has lost its volume");
  if (status.phase !== "Bound") return inProgress("NotBound", "is waiting for a volume");

  const resize = record(status.allocatedResourceStatuses).storage;
  if (resize === "ControllerResizeInfeasible" || resize === "NodeResizeInfeasible") {
    return failed("ResizeInfeasible", "cannot be resized");
  }
  const modification = record(status.modifyVolumeStatus).status;
  if (modification === "Infeasible") return failed("ModifyInfeasible", "cannot take its attributes class");
  if (resize === "NodeResizePending" || condition(status, "FileSystemResizePending")) {
    return inProgress("FileSystemResizePending", "is waiting for a Node to resize its file system");
  }
  // A claim has no generation. Just after it is enlarged, only its capacity shows that the status is behind.
  const requested = record(record(spec.resources).requests).storage;
  const isLargeEnough = compare(record(status.capacity).storage, requested) >= 0;
  if (!isLargeEnough || hasText(resize) || condition(status, "Resizing")) {
    return inProgress("Resizing", "is being resized");
  }
  const wantedClass = spec.volumeAttributesClassName;
  const isModifying = hasText(wantedClass) && wantedClass !== status.currentVolumeAttributesClassName;
  return isModifying ? inProgress("ModifyingVolume", "is changing its attributes class") : ready;
}

function volume({ status }: Subject): Verdict {
  if (status.phase === "Available" || status.phase === "Bound") return ready;
  if (status.phase === "Failed") return failed(reasonOf(status, "VolumeFailed"), "could not be reclaimed");
  return status.phase === "Released"
    ? inProgress("Released", "is waiting to be reclaimed")
    : inProgress("NotAvailable", "is not available");
}

function volumeAttachment({ status }: Subject): Verdict {
  if (status.attached === true) return ready;
  return inProgress(status.attachError ? "AttachError" : "NotAttached", "is not attached");
}

function resourceClaim({ status }: Subject): Verdict {
  if (!status.allocation) return inProgress("NotAllocated", "is waiting for its devices");
  const isUnready = records(status.devices).some(
    (device) => conditionOf(device.conditions, "Ready") && !condition(device, "Ready"),
  );
  return isUnready ? inProgress("DeviceNotReady", "has a device that is not ready") : ready;
}

function namespace({ status }: Subject): Verdict {
  if (status.phase === "Terminating") return terminating;
  return status.phase === "Active" ? ready : inProgress("NotActive", "is not active");
}

function node(subject: Subject): Verdict {
  if (condition(subject.status, "NetworkUnavailable"))
    return inProgress("NetworkUnavailable", "has no network");
  return whileTrue("Ready", "NodeNotReady", "is not ready")(subject);
}

/** This kind has its conditions at the top, and no status. */
function componentStatus({ object }: Subject): Verdict {
  return condition(object, "Healthy") ? ready : inProgress("NotHealthy", "is not healthy");
}

/** Admission enforces the limits in the status, and not those in the spec. */
function quota({ spec, status }: Subject): Verdict {
  const [wanted, enforced] = [record(spec.hard), record(status.hard)];
  const names = Object.keys({ ...wanted, ...enforced });
  const isEnforced = names.every((name) => compare(wanted[name], enforced[name]) === 0);
  return isEnforced && (names.length === 0 || status.used) ? ready : unobserved;
}

function disruptionBudget(subject: Subject): Verdict {
  const { status } = subject;
  if (!isCurrent(subject, status)) return unobserved;
  if (condition(status, "DisruptionAllowed", "False")?.reason === "SyncFailed") {
    return inProgress("SyncFailed", "cannot count its Pods");
  }
  return count(status.currentHealthy) >= count(status.desiredHealthy)
    ? ready
    : inProgress("InsufficientPods", "has fewer healthy Pods than it requires");
}

function autoscaler(subject: Subject): Verdict {
  if (isStale(subject, subject.status)) return unobserved;
  const access = whileTrue("AbleToScale", "NotScaling", "is not able to scale its target")(subject);
  // Scaling a target to zero by hand is the way to switch its autoscaler off, so that is no fault.
  const isOff = conditionOf(subject.status.conditions, "ScalingActive")?.reason === "ScalingDisabled";
  if (access !== ready || isOff) return access;
  return whileTrue("ScalingActive", "NotScaling", "cannot compute a scale from its metrics")(subject);
}

function customResourceDefinition({ status }: Subject): Verdict {
  // A CRD stays established under its old names when new ones are refused.
  const refusal = condition(status, "NamesAccepted", "False");
  if (refusal) return failed(reasonOf(refusal, "NamesNotAccepted"), "has names that are taken");
  return condition(status, "Established") ? ready : inProgress("NotEstablished", "is not served yet");
}

function signingRequest({ status }: Subject): Verdict {
  if (condition(status, "Denied")) return failed("Denied", "was denied");
  if (condition(status, "Failed")) return failed("SigningFailed", "could not be signed");
  if (!condition(status, "Approved")) return inProgress("NotApproved", "is waiting for approval");
  return hasText(status.certificate) ? ready : inProgress("NotIssued", "is waiting for its certificate");
}

function flowSchema({ status }: Subject): Verdict {
  if (condition(status, "Dangling")) return inProgress("Dangling", "names a priority level that is missing");
  return condition(status, "Dangling", "False") ? ready : unobserved;
}

/** Gives NaN, which satisfies no comparison, unless both are quantities. */
function compare(one: unknown, other: unknown): number {
  if (typeof one !== "string" || typeof other !== "string") return NaN;
  try {
    return quantity(one).compare(other);
  } catch {
    return NaN;
  }
}
