// What a sample in the manual may use without declaring it. A sample that imports from a module gets none of that
// module's names from here, so an import line that is shown is complete.
import type { Client, Context, Controller, Kind, Manager, ObjectOf } from "keelson";
import type { ConfigMap, Deployment, EndpointSlice, Job, Node, Pod, Secret, Service } from "keelson/kinds";
import type { Cluster, Sandbox } from "keelson/testing";
import type { Webhook } from "keelson/webhook";
import type { WebApp } from "../../examples/webapp/operator.js";
import type { Greeting } from "../../templates/operator/src/operator.js";

export {
  Cache,
  Client,
  type Context,
  defineController,
  defineExternal,
  defineKind,
  defineResource,
  draft,
  generationChanged,
  type Kind,
  KindNotServedError,
  loadConfig,
  Manager,
  type ObjectOf,
  readiness,
  TerminalError,
} from "keelson";
export { endpointSliceController, planEndpointSlices } from "keelson/endpointslice";
export {
  ConfigMap,
  Deployment,
  EndpointSlice,
  Job,
  Namespace,
  Node,
  Pod,
  Secret,
  Service,
} from "keelson/kinds";
export { explore, startCluster, startRelay, startSandbox } from "keelson/testing";
export { defineMutator, defineValidator, webhookManifests, webhookServer } from "keelson/webhook";
export { setInterval } from "node:timers/promises";
export { expect, test } from "vitest";
export { z } from "zod";

// The running example, and the tutorial's.
export { dns } from "../../examples/webapp/dns.js";
export { WebApp, webapp } from "../../examples/webapp/operator.js";
export { Greeting } from "../../templates/operator/src/operator.js";

export declare const app: ObjectOf<typeof WebApp>;
export declare const spec: ObjectOf<typeof Greeting>["spec"];
export declare const ctx: Context<
  typeof WebApp,
  typeof ConfigMap | typeof Deployment | typeof Service,
  typeof Pod | typeof Secret
>;
export declare const deploymentFor: (app: ObjectOf<typeof WebApp>, secret: Secret) => Deployment;
export declare const backupJobFor: (app: ObjectOf<typeof WebApp>) => Omit<Job, "metadata">;
export declare const reconcile: () => void;

export declare const client: Client;
export declare const cluster: Cluster;
export declare const controller: Controller;
export declare const manager: Manager;
export declare const signal: AbortSignal;
export declare const t: Sandbox;

// Other parties' kinds and services.
export declare const Certificate: Kind;
export declare const Route: Kind;
export declare const PodMonitor: Kind;
export declare const storage: {
  create(tags: Record<string, string | undefined>, signal: AbortSignal): Promise<string>;
  findByTag(tag: string, signal: AbortSignal): Promise<string | undefined>;
  remove(id: string, signal: AbortSignal): Promise<void>;
  exists(id: string, signal: AbortSignal): Promise<boolean>;
  teamOf(id: string, signal: AbortSignal): Promise<string>;
};
export declare const audit: {
  record(key: string, data: unknown, signal: AbortSignal): Promise<void>;
  forget(key: string, signal: AbortSignal): Promise<void>;
};

// webhooks.md
export declare const creator: Webhook;
export declare const limits: Webhook;

// endpointslices.md
export declare const managedBy: string;
export declare const nodes: ObjectOf<typeof Node>[];
export declare const pods: ObjectOf<typeof Pod>[];
export declare const service: ObjectOf<typeof Service>;
export declare const slices: ObjectOf<typeof EndpointSlice>[];
