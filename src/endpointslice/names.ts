// Labels and annotations whose meaning Kubernetes defines.

export const serviceNameLabel = "kubernetes.io/service-name";
export const managedByLabel = "endpointslice.kubernetes.io/managed-by";
export const headlessLabel = "service.kubernetes.io/headless";
export const zoneLabel = "topology.kubernetes.io/zone";
export const controlPlaneLabels = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

export const triggerTimeAnnotation = "endpoints.kubernetes.io/last-change-trigger-time";
export const topologyModeAnnotation = "service.kubernetes.io/topology-mode";
export const olderTopologyAnnotation = "service.kubernetes.io/topology-aware-hints";
