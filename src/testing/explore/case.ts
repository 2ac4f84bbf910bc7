import type { Kind } from "../../core/kind.js";
import type { RelayedRequest } from "../relay/request.js";
import type { Sandbox } from "../sandbox/sandbox.js";

/** What a clean run did, from which the cases follow. A step is what a scenario does up to one of its waits. */
export interface Trace {
  readonly clusters: readonly ClusterTrace[];
  readonly steps: readonly { readonly hasWrites: boolean; readonly endsInSettle: boolean }[];
}

export interface ClusterTrace {
  /** It is absent for the home cluster. */
  readonly member: string | undefined;
  /** Execs are among them, since a command changes things as a write does. */
  readonly writes: readonly RelayedRequest[];
  readonly watched: readonly { readonly kind: Kind; readonly plural: string }[];
}

/** One case's hand in one run. Steps count from 1. */
export interface Saboteur {
  beforeStep?(step: number): void;
  /** Resolves to "skip" to go on to the next step without waiting. */
  beforeWait?(step: number): Promise<"skip" | undefined> | "skip" | undefined;
  /** While the operator is kept from acting, a scenario that looks for its work must fail. */
  isOperatorAbsent?(): boolean;
  hasStruck?(): boolean;
}

export interface Case {
  readonly id: string;
  readonly fault: string;
  /** The signal aborts when the run is over. */
  readonly arm: (sandbox: Sandbox, over: AbortSignal) => Saboteur;
}
