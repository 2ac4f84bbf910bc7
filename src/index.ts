export { Cache, type CacheOptions } from "./cache/cache.js";
export type { Informer, InformerEvent, InformerOptions, Namespaces, OwnWrites } from "./cache/informer.js";
export {
  Client,
  type ClientOptions,
  ConnectionError,
  type ExecResult,
  type JsonPatchOperation,
  type Patch,
  type PodProcess,
  type PortForward,
  type ServiceAccountOptions,
  type WatchEvent,
} from "./client/client.js";
export type { Discovery } from "./client/discovery/discovery.js";
export type {
  ApplyOptions,
  DeleteAllOptions,
  DeleteOptions,
  GetOptions,
  ListOptions,
  PagesOptions,
  RequestOptions,
  WatchOptions,
  WriteOptions,
} from "./client/options.js";
export type { Page, ServedResource } from "./client/shapes.js";
export type {
  ExecOptions,
  LogsOptions,
  PortForwardOptions,
  ProcessOptions,
} from "./client/streams/shapes.js";
export type { FleetOptions } from "./cluster/fleet.js";
export type { ClusterDescription } from "./cluster/sources/options.js";
export { type Config, ConfigError, type ConfigSource } from "./config/config.js";
export type { Trust } from "./config/kubeconfig/untrusted.js";
export { loadConfig, type LoadConfigOptions } from "./config/load-config.js";
export type { Context, ContextListOptions, MemberCluster, RunContext } from "./controller/define/context.js";
export type { EntryOptions } from "./controller/define/declaration.js";
export { type Controller, defineController, type Finalizer } from "./controller/define/definition.js";
export {
  defineExternal,
  type External,
  type ExternalContext,
  type ExternalOptions,
} from "./controller/define/external.js";
export {
  annotationsChanged,
  type Filter,
  generationChanged,
  labelsChanged,
} from "./controller/define/filters.js";
export type { Handler } from "./controller/handlers/chain.js";
export type { RetryOptions } from "./controller/loop/retries.js";
export type { LeaderElectionOptions } from "./coordination/election/election.js";
export type { ShardingOptions } from "./coordination/shards/shards.js";
export type { Cause, ObjectRef } from "./core/cause.js";
export { findCondition } from "./core/conditions.js";
export {
  ApiError,
  ConflictError,
  ForbiddenError,
  InvalidError,
  KindNotServedError,
  LeaseLostError,
  NotFoundError,
  RetryError,
  type Status,
  TerminalError,
  UsageError,
} from "./core/errors.js";
export { draft } from "./core/json.js";
export {
  type AppliedOf,
  defineKind,
  type InputOf,
  type Kind,
  type MetadataOf,
  type ObjectOf,
} from "./core/kind.js";
export type { Labels } from "./core/labels.js";
export type { Logger } from "./core/logger.js";
export type { KubeObject, ObjectMeta, Ref } from "./core/object.js";
export type { CallOptions } from "./core/options.js";
export type { Permission } from "./core/permissions.js";
export { quantity, type QuantityValue } from "./core/quantity.js";
export { type Readiness, readiness } from "./core/readiness/readiness.js";
export type { Draft } from "./core/shapes.js";
export type { ControllerHandle } from "./manager/controller-handle.js";
export type { Engine } from "./manager/engine.js";
export type { Handlers } from "./manager/handlers.js";
export { Manager } from "./manager/manager.js";
export type { ManagerOptions } from "./manager/options.js";
export type { Server } from "./manager/servers.js";
export type { Task, TaskContext } from "./manager/tasks.js";
export { defineResource } from "./resource/define-resource.js";
export { mergePodTemplate, type PartialPodTemplateSpec } from "./resource/pod-template.js";
export type { Resource, ResourceKind } from "./resource/resource.js";
export type { HealthCheck, HealthOptions, MetricsOptions } from "./telemetry/options.js";
