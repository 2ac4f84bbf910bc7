export { Cache, type CacheOptions } from "./cache/cache.js";
export type { Informer, InformerEvent, InformerOptions, Namespaces } from "./cache/informer.js";
export {
  Client,
  type ClientOptions,
  ConnectionError,
  type JsonPatchOperation,
  type Patch,
  type ServiceAccountOptions,
  type WatchEvent,
} from "./client/client.js";
export { type Config, ConfigError } from "./config/config.js";
export { loadConfig } from "./config/load-config.js";
export type { Context, RunContext } from "./controller/context.js";
export { type Controller, defineController } from "./controller/definition.js";
export { annotationsChanged, type Filter, generationChanged, labelsChanged } from "./controller/filters.js";
export type { Handler } from "./controller/handlers/chain.js";
export type { LeaderElectionOptions } from "./coordination/election/election.js";
export type { ShardingOptions } from "./coordination/shards/shards.js";
export type { Cause } from "./core/cause.js";
export {
  ApiError,
  ConflictError,
  ForbiddenError,
  InvalidError,
  KindNotServedError,
  LeaseLostError,
  NotFoundError,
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
export type { Permission } from "./core/permissions.js";
export type { Draft } from "./core/shapes.js";
export type { ControllerHandle } from "./manager/controller-handle.js";
export { Manager } from "./manager/manager.js";
export type { ManagerOptions } from "./manager/options.js";
export type { Server } from "./manager/servers.js";
export type { Task, TaskContext } from "./manager/tasks.js";
export { defineResource } from "./resource/define-resource.js";
export type { Resource, ResourceKind } from "./resource/resource.js";
export type { HealthCheck } from "./telemetry/options.js";
