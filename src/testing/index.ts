export type { CrdSource } from "./control-plane/install-crds.js";
export { type Cluster, type ClusterOptions, startCluster } from "./control-plane/start-cluster.js";
