import type { AppliedMemo } from "../children/applied-memo.js";
import type { ExternalsRecord } from "../externals/record.js";
import { type Dispose, Memory } from "./memory.js";
import type { FailureStreak } from "./trouble.js";

/** What this process knows about the external thing with one token. */
export interface Knowledge {
  readonly token: string;
  /** From when the lag counts, on the monotonic clock. It is absent while nobody has called `create` with the token. */
  since: number | undefined;
  /** The id that `create` gave, which may not be stored yet. */
  id?: string;
  /** Whether `find` has given it, so that the service is known to show the thing. */
  isShown?: boolean;
  /** The id from the record that `verify` has accepted. */
  verified?: string | undefined;
  /** Why `create` failed, with Secrets masked. */
  failure?: string | undefined;
  /** When `delete` was first called. */
  deletingSince?: number;
}

const idleRunsPerMemo = 50;

/** What a controller remembers about one object between runs. A namesake has another UID, and inherits none of it. */
export class KeyState {
  readonly uid: string;
  /** What was last applied to each child, by the child's id. */
  readonly applied = new Map<string, AppliedMemo>();
  /** The UIDs of the children whose reference names another version of the object, and was written by another party. */
  referencedByOthers: Set<string> | undefined;
  /** A status that the server did not store as it was sent, and what it stored. Sending it again would change nothing. */
  lastStatus: { readonly desired: unknown; readonly stored: unknown; readonly until: number } | undefined;
  /** The last generation for which a run has succeeded or thrown a terminal error. */
  finishedGeneration: number | undefined;
  /** The failures of the object's last runs, for as long as they go on. */
  streak: FailureStreak | undefined;
  /** The error of the last run if that timed out, as such a run cannot write its own failure. */
  timeout: Error | undefined;
  /** How many runs the object has had, the present one included. */
  runs = 0;
  /** The record of externals as it was last read or written. */
  externals: ExternalsRecord | undefined;
  #knowledge: Map<string, Knowledge> | undefined;
  /** The clusters that the object's record has named, and that have not been found empty since. */
  clusters: Set<string> | undefined;
  /** The clusters with children of the object whose leaving has been announced. */
  leftClusters: Set<string> | undefined;
  /** What is remembered about the object's children in each other cluster. */
  #away: Map<string, KeyState> | undefined;
  readonly #dispose: Dispose;
  #memory: Memory | undefined;
  /** Digests of what the server has shown about writes, each with the number of the last run that used it. */
  #noted: Map<string, number> | undefined;

  constructor(uid: string, dispose: Dispose) {
    this.uid = uid;
    this.#dispose = dispose;
  }

  /** What has been learnt about each external thing, by its label. */
  get knowledge(): Map<string, Knowledge> {
    return (this.#knowledge ??= new Map());
  }

  /** The state for one other cluster, as of the present run. */
  in(cluster: string): KeyState {
    const state = this.#away?.get(cluster) ?? new KeyState(this.uid, this.#dispose);
    (this.#away ??= new Map()).set(cluster, state);
    state.runs = this.runs;
    return state;
  }

  get memory(): Memory {
    return (this.#memory ??= new Memory(this.#dispose));
  }

  /** Called when the object, its Lease or the controller has gone. */
  release(): void {
    this.#memory?.clear();
  }

  note(digest: string): void {
    (this.#noted ??= new Map()).set(digest, this.runs);
  }

  /** Whether an earlier write noted this. Asking counts as a use. */
  recalls(digest: string): boolean {
    const isNoted = this.#noted?.has(digest) ?? false;
    if (isNoted) this.note(digest);
    return isNoted;
  }

  /** A run that returns early applies nothing, so a memo outlives some runs that do not use it. */
  dropUnusedMemos(): void {
    this.#memory?.dropUnreachable();
    for (const [cluster, state] of this.#away ?? []) {
      if (this.runs - state.runs > idleRunsPerMemo) this.#away?.delete(cluster);
      else state.dropUnusedMemos();
    }
    for (const [id, { usedIn }] of this.applied)
      if (this.runs - usedIn > idleRunsPerMemo) this.applied.delete(id);
    for (const [digest, usedIn] of this.#noted ?? [])
      if (this.runs - usedIn > idleRunsPerMemo) this.#noted?.delete(digest);
  }
}
