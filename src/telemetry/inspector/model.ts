// What the inspector's server sends to its page and to `keelson why`. Ages are in milliseconds before now.

/**
 * In the order in which objects are listed.
 *
 * A `failing` object's last run threw or timed out, or it keeps meeting conflicts, or its present run has outlived
 * `timeoutMs`. An `unready` one has runs that succeed, but a `Ready` condition that is not true. A `pending` one has
 * no run on record, because it waits for a worker, a filter skips it, or its history has made room for others. One
 * that is `elsewhere` is another replica's, or its caches have yet to sync, or its cluster is unreachable.
 */
export const states = [
  "failing",
  "looping",
  "terminal",
  "paused",
  "unready",
  "deleting",
  "ok",
  "pending",
  "elsewhere",
] as const;
export type State = (typeof states)[number];

export interface Overview {
  readonly phase: string;
  readonly uptimeMs: number;
  readonly controllers: readonly ControllerView[];
  readonly informers: readonly InformerView[];
  /** Present if the manager has a fleet. */
  readonly fleet?: (Clusters & { readonly isListed: boolean }) | undefined;
  readonly leases: readonly string[];
  readonly shards: ShardsView | undefined;
  /** Worst first. */
  readonly warnings: readonly Warning[];
}

/** Some watches are in trouble, so what is shown is old or incomplete. */
export interface Warning {
  /** They fail after a list, fail before one, are of a kind that is not served, or have yet to list. */
  readonly type: "stale" | "unlisted" | "missing" | "syncing";
  /** A sentence that names them. */
  readonly text: string;
  /** This and the error are those of the watch that has been in trouble longest. */
  readonly forMs: number;
  readonly error: string | undefined;
}

export interface ControllerView {
  readonly name: string;
  readonly kind: string;
  readonly isWorking: boolean;
  readonly workers: number;
  readonly running: number;
  /** One for each of the last seconds, oldest first. */
  readonly samples: readonly Sample[];
}

/** The queue's depth at the end of a second, and the runs and failures during it. */
export type Sample = readonly [depth: number, runs: number, errors: number];

/** The informers of one kind and selector, over however many namespaces. The state is that of the worst. */
export interface InformerView {
  readonly kind: string;
  readonly scope: string;
  readonly objects: number;
  readonly state: string;
  readonly sinceMs: number;
  readonly error: string | undefined;
}

export interface ClusterView {
  readonly id: string;
  /** The last two are for a cluster in an owner's record that is no member: for certain, or as far as is known. */
  readonly state:
    "unreachable" | "misconfigured" | "degraded" | "connecting" | "healthy" | "idle" | "left" | "unlisted";
  /** For how long it has been unreachable. */
  readonly sinceMs: number | undefined;
  readonly objects: number;
  readonly error: string | undefined;
}

export interface Clusters {
  /** Worst first. */
  readonly shown: readonly ClusterView[];
  readonly more: number;
}

export interface ShardsView {
  readonly count: number;
  readonly isJoined: boolean;
  readonly members: readonly {
    readonly identity: string;
    readonly isSelf: boolean;
    readonly leaving: boolean;
    readonly shards: readonly number[];
  }[];
  readonly unassigned: readonly number[];
}

export interface Row {
  readonly controller: string;
  /** The member that the object is in, for a controller that runs in the fleet. */
  readonly cluster?: string | undefined;
  readonly kind: string;
  readonly key: string;
  readonly state: State;
  /** Why it is in that state, in a line. */
  readonly summary: string;
  readonly ranAgoMs: number | undefined;
}

export interface Listing {
  /** The first of those that match. */
  readonly rows: readonly Row[];
  readonly matches: number;
  /** Of those that match the search, whichever state was asked for. */
  readonly counts: Partial<Record<State, number>>;
  /** The rows around the chosen key, if `rows` ends before them, and how many lie between. */
  readonly nearby?: { readonly skipped: number; readonly rows: readonly Row[] };
}

export type Tone = "plain" | "quiet" | "bad";

/** A cause, a read or a write, as in "get", "Secret/shop", "not found". */
export interface Step {
  readonly verb: string;
  readonly target: string;
  readonly note: string;
  readonly tone: Tone;
}

/** An error that another one wraps, as its cause or as a member. Those of the run's own error have depth 0. */
export interface Reason {
  readonly depth: number;
  readonly text: string;
}

export interface RunStory {
  readonly result: "success" | "requeue_after" | "conflict" | "error" | "terminal" | "timeout" | "aborted";
  readonly error: string | undefined;
  /** What lies behind the error. Each is followed by its own. */
  readonly reasons?: readonly Reason[];
  readonly causes: readonly Step[];
  readonly reads: readonly Step[];
  readonly writes: readonly Step[];
}

/** Runs in a row that tell the same story are shown once, with the last one's id and times. */
export interface RunView extends RunStory {
  readonly id: string;
  readonly times: number;
  readonly agoMs: number;
  readonly durationMs: number;
}

export interface Neighbour {
  readonly kind: string;
  readonly name: string;
  readonly note: string;
  readonly tone: Tone;
  /** Present if it is in another cluster than the object whose neighbour it is. */
  readonly cluster?: string | undefined;
  /** Present if a controller reconciles it too. */
  readonly link?: Pick<Row, "controller" | "cluster" | "key"> | undefined;
}

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason: string;
  readonly message: string;
  /** It was set for an earlier generation of the object. */
  readonly isOutdated: boolean;
}

/** A run that has yet to return. */
export interface CurrentRun {
  readonly id: string;
  readonly forMs: number;
  /** It was aborted for taking too long, and has ignored that. */
  readonly isOverdue: boolean;
  readonly causes: readonly Step[];
}

export interface Account extends Row {
  /** What happens to it next. */
  readonly next: string;
  /** If it is being deleted: since when, and what holds it unless the summary says so. */
  readonly deletion?: string | undefined;
  /** About the watches on which its runs depend. */
  readonly warnings?: readonly Warning[];
  /** The member that it is in, or those in which it has children. */
  readonly clusters?: Clusters | undefined;
  readonly current?: CurrentRun | undefined;
  readonly conditions: readonly Condition[];
  readonly reads: readonly Neighbour[];
  readonly owns: readonly Neighbour[];
  /** Newest first. */
  readonly runs: readonly RunView[];
}

export interface Explanation {
  readonly accounts: readonly Account[];
  /** The kinds that have a controller. */
  readonly kinds: readonly string[];
  /** The overview's. `keelson why` may be asking an older operator, which sends none. */
  readonly warnings?: readonly Warning[];
  /** The clusters that may hold such an object although none is known there. */
  readonly unseen?: Clusters;
}
