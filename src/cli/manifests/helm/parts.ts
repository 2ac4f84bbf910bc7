// What the makers of a chart's templates share.
import type { Installation } from "../installation.js";
import { podLabels } from "../deployment.js";
import { computed, type Printer, release } from "./template.js";

export interface Source {
  /** The operator's name. */
  readonly chart: string;
  readonly expressions: Printer["expressions"];
  /** The installation as the flags and the module scope it. */
  readonly wide: Installation;
  /** The installation that watches only the release's namespace. */
  readonly narrow: Installation;
}

/** The conditions that several templates depend on. */
export const is = {
  running: ".Values.manager.enabled",
  narrow: ".Values.rbac.namespaced",
  wide: "not .Values.rbac.namespaced",
  measured: ".Values.metrics.enabled",
  secure: "and .Values.metrics.enabled .Values.metrics.secure",
  certManaged: ".Values.certManager.enabled",
  selfIssued: "not .Values.certManager.enabled",
};

/** The same as in the plain YAML, so that a release can take over what that installed. Selectors cannot be changed. */
export const selector = podLabels(release.name);

const labels = {
  ...selector,
  "app.kubernetes.io/instance": computed("$.Release.Name"),
  "app.kubernetes.io/managed-by": computed("$.Release.Service"),
};

/** An object with the release's labels, and with more metadata. */
export function labelled<T extends { readonly metadata: { readonly labels?: object | undefined } }>(
  object: T,
  more: object = {},
) {
  return {
    ...object,
    metadata: { ...object.metadata, labels: { ...labels, ...object.metadata.labels }, ...more },
  };
}

/** An object in the release's namespace that only the chart has. */
export function own(apiVersion: string, kind: string, name: string, spec: object, extraLabels: object = {}) {
  const metadata = { name, namespace: release.namespace, labels: extraLabels };
  return labelled({ apiVersion, kind, metadata, spec });
}

export const metricsService = `${release.name}-metrics`;
