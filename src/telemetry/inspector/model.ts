// What the inspector's server sends to its page and to `keelson why`. Ages are in milliseconds before now.

/** In the order in which objects are listed. */
export const states = ["failing", "looping", "terminal", "unready", "ok", "pending", "elsewhere"] as const;
export type State = (typeof states)[number];

export interface Overview {
  readonly phase: string;
  readonly uptimeMs: number;
  readonly controllers: readonly ControllerView[];
  readonly informers: readonly InformerView[];
  readonly leases: readonly string[];
  readonly shards: ShardsView | undefined;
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
  /** Of those that match. */
  readonly counts: Partial<Record<State, number>>;
}

export type Tone = "plain" | "quiet" | "bad";

/** A cause, a read or a write, as in "get", "Secret/shop", "not found". */
export interface Step {
  readonly verb: string;
  readonly target: string;
  readonly note: string;
  readonly tone: Tone;
}

export interface RunStory {
  readonly result: "success" | "requeue_after" | "conflict" | "error" | "terminal" | "timeout" | "aborted";
  readonly error: string | undefined;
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
  /** Present if a controller reconciles it too. */
  readonly link?: { readonly controller: string; readonly key: string } | undefined;
}

export interface Account extends Row {
  /** What happens to it next. */
  readonly next: string;
  readonly conditions: readonly {
    readonly type: string;
    readonly status: string;
    readonly reason: string;
    readonly message: string;
    /** It was set for an earlier generation of the object. */
    readonly isOutdated: boolean;
  }[];
  readonly reads: readonly Neighbour[];
  readonly owns: readonly Neighbour[];
  /** Newest first. */
  readonly runs: readonly RunView[];
}

export interface Explanation {
  readonly accounts: readonly Account[];
  /** The kinds that have a controller. */
  readonly kinds: readonly string[];
}
