/*
 * What `keelson plan` puts in a manager, so that its controllers rehearse their work. The command implements these,
 * and a manager that works for real has none of them.
 */
import type { InformerHandle, Query } from "../../cache/handle.js";
import type { Client } from "../../client/client.js";
import type { RunReport } from "../../core/instruments.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import type { Trigger } from "../wake/trigger.js";

export interface Planner {
  /** Hears of a controller or a handler chain that gets no key, because it has not opted in. */
  leaveOut(name: string): void;
  /** Begins a run of a key, unless the key has been planned. */
  rehearse(loop: PlannedLoop, key: string, triggers: readonly Trigger[]): Rehearsal | undefined;
}

export interface PlannedLoop {
  readonly name: string;
  readonly kind: Kind;
  /** The member that it works in, if it works in one. */
  readonly cluster: string | undefined;
}

/** One run whose writes are dry runs. */
export interface Rehearsal {
  /** The run's own cluster, or another that it reaches, as the run's dry runs have left it. */
  enter(client: Client, cluster: string | undefined): DryCluster;
  /** Hears of a call that an external's service would get. */
  external(
    call: "create" | "delete",
    thing: { readonly name: string; readonly key?: string | undefined; readonly id?: string | undefined },
  ): void;
  /** Takes the run's result, and returns whether the key is to run again. A key with nothing to do has no report. */
  end(run: RehearsedRun, report: RunReport | undefined): boolean;
}

/** What a plan needs to know of a run that has ended. */
export interface RehearsedRun {
  readonly subject: KubeObject | undefined;
  readonly thrown: Error | undefined;
  readonly isPaused: boolean;
  isWait(error: Error | undefined): boolean;
  handedOut(object: KubeObject | undefined): void;
  maskedText(text: string): string;
}

/** A cluster with one run's dry runs laid over it. */
export interface DryCluster {
  /** It sends each write as a dry run, and its reads show the earlier ones. */
  readonly client: Client;
  /** What an informer would hold under a name, in place of `cached`. */
  get(informer: InformerHandle, ref: Ref, cached: KubeObject | undefined): KubeObject | undefined;
  /** What it would give for a query, in place of `cached`. */
  list(informer: InformerHandle, query: Query, cached: KubeObject[]): KubeObject[];
}
