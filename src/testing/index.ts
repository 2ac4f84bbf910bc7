export type { CrdSource } from "./control-plane/crd-sources.js";
export { joinCluster, shareCluster } from "./control-plane/share-cluster.js";
export { type Cluster, type ClusterOptions, startCluster } from "./control-plane/start-cluster.js";
export { type Exploration, ExplorationError, explore, type ExploreOptions } from "./explore/explore.js";
export type {
  AttachRequest,
  ContainerLog,
  ExecRequest,
  KubeletHandlers,
  LogsRequest,
  PortForwardRequest,
  ProcessResult,
} from "./kubelet/handlers.js";
export type { Fault } from "./relay/faults.js";
export type { FaultMatch, RequestMatch } from "./relay/match.js";
export type { Relay } from "./relay/relay.js";
export type { RelayedRequest } from "./relay/request.js";
export { type RelayOptions, startRelay } from "./relay/start-relay.js";
export type { SandboxMember } from "./sandbox/members.js";
export type { SandboxOptions } from "./sandbox/options.js";
export { type Sandbox, startSandbox } from "./sandbox/sandbox.js";
export type { SettleOptions } from "./sandbox/settle.js";
export type { SandboxMemberOptions } from "./sandbox/surroundings.js";
