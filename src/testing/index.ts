export type { CrdSource } from "./control-plane/install-crds.js";
export { joinCluster, shareCluster } from "./control-plane/share-cluster.js";
export { type Cluster, type ClusterOptions, startCluster } from "./control-plane/start-cluster.js";
export type { Fault } from "./relay/faults.js";
export type { FaultMatch, RequestMatch } from "./relay/match.js";
export type { Relay } from "./relay/relay.js";
export type { RelayedRequest } from "./relay/request.js";
export { type RelayOptions, startRelay } from "./relay/start-relay.js";
export { type Sandbox, type SandboxOptions, startSandbox } from "./sandbox/sandbox.js";
