import type { Cause, ObjectRef } from "./cause.js";
import type { KubeObject } from "./object.js";
import type { WriteOutcome, WriteVerb } from "./writes.js";

export interface RequestInfo {
  readonly method: string;
  /** The server's host and port. */
  readonly host: string;
  /** Without the query. */
  readonly path: string;
  readonly watch: boolean;
  /** 0 for the first try. */
  readonly retry: number;
}

export interface RunInfo {
  readonly controller: string;
  /** The id of the member cluster that the object is in, for a controller that runs in the fleet. */
  readonly cluster?: string | undefined;
  readonly id: string;
  readonly object: ObjectRef;
  readonly causes: readonly Cause[];
}

/** One tracked read. A get has a name; a list has a selector, an index value or neither. */
export interface ReadRecord {
  readonly verb: "get" | "list" | "owned";
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string | undefined;
  readonly name?: string | undefined;
  /** As in an `ObjectRef`. */
  readonly cluster?: string | undefined;
  readonly selector?: string | undefined;
  /** How many objects it gave. */
  readonly found: number;
}

export interface WriteRecord {
  readonly verb: WriteVerb;
  /** The name is empty where the server was to choose it and did not. */
  readonly object: ObjectRef;
  readonly subresource: string | undefined;
  readonly outcome: WriteOutcome["type"] | "skipped";
}

/** One call of a function that `defineExternal` was given. */
export interface ExternalCall {
  readonly external: string;
  /** Empty for an external that is used without a key. */
  readonly key: string;
  readonly call: "create" | "find" | "verify" | "delete";
  /** `absent` is a `find` that gave nothing, or a `verify` that said no. */
  readonly result: "success" | "absent" | "error";
}

export interface RunReport {
  readonly result: "success" | "requeue_after" | "conflict" | "error" | "terminal" | "timeout" | "aborted";
  readonly durationMs: number;
  readonly error: Error | undefined;
  readonly reads: readonly ReadRecord[];
  readonly writes: readonly WriteRecord[];
  readonly externalCalls?: readonly ExternalCall[];
}

/** How the layers tell telemetry what happens without knowing of it. No method may throw. */
export interface Instruments {
  /** Wraps one HTTP exchange, up to its response headers. */
  aroundRequest?<T extends { readonly status: number }>(
    request: RequestInfo,
    send: () => Promise<T>,
  ): Promise<T>;
  /** A request waited for the client-side rate limit. */
  throttled?(request: Pick<RequestInfo, "method" | "host">, waitedMs: number): void;
  /** A read waited for the cache to catch up with a write, and then used the cache or the server. */
  readWaited?(kind: string, waitedMs: number, servedBy: "cache" | "server"): void;
  /** A key became ready to run, or was given a retry. */
  queued?(controller: string, event: "add" | "retry"): void;
  dequeued?(controller: string, waitedMs: number): void;
  aroundRun?(run: RunInfo, work: () => Promise<RunReport>): Promise<RunReport>;
  /** A run has been aborted for taking too long. It may go on for ever all the same. */
  runTimedOut?(controller: string, key: string, error: Error, cluster?: string): void;
  /** A key's object is gone or has moved to another replica, so whatever is kept about it can go. */
  keyForgotten?(controller: string, key: string, cluster?: string): void;
  controllerStarted?(controller: string): void;
  controllerStopped?(controller: string): void;
  /** A Lease was gained or given up. */
  leaseHeld?(name: string, held: boolean): void;
  /** A renewal had to fetch the Lease first. */
  leaseSlowPath?(name: string): void;
  /** Called as a webhook request arrives. The result is called with its HTTP status. */
  webhookRequest?(path: string): (code: number, panicked: boolean) => void;
}

export interface KubeEvent {
  readonly controller: string;
  readonly regarding: KubeObject;
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly note: string;
}

/** Publishes Kubernetes Events. It never blocks and never throws. */
export type EventSink = (event: KubeEvent) => void;
