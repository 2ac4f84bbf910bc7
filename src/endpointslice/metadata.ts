import type { ObjectMeta } from "../index.js";
import { headlessLabel, managedByLabel, serviceNameLabel, triggerTimeAnnotation } from "./names.js";
import type { PlanOptions, StoredService, StoredSlice } from "./options.js";

type StringMap = Readonly<Record<string, string>>;

export function identifyingLabels(service: StoredService, managedBy: string): StringMap {
  return { [serviceNameLabel]: service.metadata.name, [managedByLabel]: managedBy };
}

/** The Service's labels, which cannot override those that say whose slice this is. */
export function labelsFor({ service, managedBy }: PlanOptions): StringMap {
  const { [headlessLabel]: claimed, ...mirrored } = service.metadata.labels ?? {};
  const isHeadless = !service.spec?.clusterIP || service.spec.clusterIP === "None";
  return {
    ...mirrored,
    ...(isHeadless && { [headlessLabel]: "" }),
    ...identifyingLabels(service, managedBy),
  };
}

export function hasExactly(labels: StringMap, { metadata }: StoredSlice): boolean {
  const present = Object.entries(metadata.labels ?? {});
  return (
    present.length === Object.keys(labels).length && present.every(([key, value]) => labels[key] === value)
  );
}

/** Whether a slice is one of this manager's for a Service of this name, and is not on its way out. */
export function isManaged({ metadata }: StoredSlice, { service, managedBy }: PlanOptions): boolean {
  return (
    metadata.namespace === service.metadata.namespace &&
    metadata.labels?.[managedByLabel] === managedBy &&
    metadata.labels[serviceNameLabel] === service.metadata.name &&
    !metadata.deletionTimestamp
  );
}

export function isOwned({ metadata }: StoredSlice, service: StoredService): boolean {
  return metadata.ownerReferences?.some(({ uid }) => uid === service.metadata.uid) ?? false;
}

/** A stored slice keeps its version, which makes the write conditional, and all that others have put on it. */
export function metadataFor(stored: StoredSlice | undefined, options: PlanOptions): ObjectMeta {
  const { triggerTime, service } = options;
  const { annotations: present, ...rest } = stored?.metadata ?? newMetadata(service);
  const { [triggerTimeAnnotation]: outdated, ...others } = present ?? {};
  const annotations = { ...others, ...(triggerTime && { [triggerTimeAnnotation]: triggerTime }) };
  return { ...rest, labels: labelsFor(options), ...(Object.keys(annotations).length > 0 && { annotations }) };
}

function newMetadata({ metadata: { namespace, name, uid } }: StoredService): ObjectMeta {
  return {
    namespace,
    generateName: `${name}-`,
    ownerReferences: [
      { apiVersion: "v1", kind: "Service", name, uid, controller: true, blockOwnerDeletion: true },
    ],
  };
}
