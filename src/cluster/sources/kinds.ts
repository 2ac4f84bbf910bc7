// The kinds that sources read. They are defined here, so that a manager loads nothing from kinds/.
import { defineKind } from "../../core/kind.js";

export const secretKind = defineKind({
  apiVersion: "v1",
  kind: "Secret",
  plural: "secrets",
  scope: "Namespaced",
});

export const namespaceKind = defineKind({
  apiVersion: "v1",
  kind: "Namespace",
  plural: "namespaces",
  scope: "Cluster",
});

const clusterAt = (version: string) =>
  defineKind({
    apiVersion: `cluster.x-k8s.io/${version}`,
    kind: "Cluster",
    plural: "clusters",
    scope: "Namespaced",
  });

/** Cluster API's Cluster, with the preferred version first. */
export const clusterKinds = [clusterAt("v1beta2"), clusterAt("v1beta1")] as const;
