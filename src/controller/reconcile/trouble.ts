/*
 * The conditions by which keelson itself says what has happened to an object: `Stalled` after a terminal error,
 * `Reconciling` while runs keep failing, and `Paused`. The first two are what kstatus, and so Flux, looks for.
 *
 * Each is present only while it is true. Several controllers can share one object, and the author's code may use
 * these types too, so a controller signs its conditions at the end of their message and touches no other. The
 * signature is stored with the condition, and so still holds after a restart or on another replica.
 */
import { type ConditionChange, conditionChange, conditionOf } from "../../core/conditions.js";
import { messageOf, TerminalError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import { conditionSignature, pausedAnnotation } from "../children/marks.js";
import { quietConflicts, type Run } from "../loop/run.js";

export const troubleTypes = ["Stalled", "Reconciling", "Paused"] as const;
export type TroubleType = (typeof troubleTypes)[number];

/** How a run ended, as far as these conditions are concerned. */
export type Verdict =
  | { readonly type: "succeeded" | "paused" }
  /** The object changed under the run, which says nothing about its health either way. */
  | { readonly type: "conflict" }
  | {
      readonly type: "stalled" | "failing";
      /** The error's text, with Secrets masked. */
      readonly message: string;
      /** Whether the failure has gone on for long enough to be worth a write. */
      readonly isLasting: boolean;
    };

/** A failure lasts once this many runs in a row have failed, which takes 0.6 s with the default backoff. */
const lastingFailures = 8;
/** With slow runs or a long backoff, it lasts as soon as the next try would come this long after the first began. */
const lastingMs = 10_000;
const longestMessage = 1024;
/** How many times the message may follow a failure that keeps changing its wording. */
const freeRewrites = 3;
/** After those, how often the message of a terminal error may follow a change. */
const rewriteAgainMs = 60_000;

const reasons: Record<TroubleType, string> = {
  Stalled: "TerminalError",
  Reconciling: "ProgressingWithRetry",
  Paused: "PausedByAnnotation",
};

/** An unbroken series of failed runs of one object, at one generation. */
export class FailureStreak {
  readonly generation: number | undefined;
  /** Whether a Warning Event has told of this series. */
  isAnnounced = false;
  readonly #since: number;
  #message = "";
  /** How many runs in a row have ended with exactly that message. */
  #repeats = 0;
  #rewrites = 0;
  #rewrittenAt = -Infinity;
  #lastRun: string | undefined;

  constructor(run: Run, generation: number | undefined) {
    this.#since = run.beganAt;
    this.generation = generation;
  }

  /** Adds a failed run. */
  judge(run: Run, error: Error): Verdict {
    const failures = run.failures + 1;
    if (run.isConflict(error) && !run.isWait(error) && failures <= quietConflicts)
      return { type: "conflict" };
    const message = clip(messageOf(run.masked(error)) || error.name);
    if (message !== this.#message) this.#repeats = 0;
    if (this.#repeats === 0 || this.#lastRun !== run.id) this.#repeats++;
    this.#message = message;
    this.#lastRun = run.id;
    if (error instanceof TerminalError) return { type: "stalled", message, isLasting: true };
    const nextTryAt = run.env.clock.now() + run.retryDelayMs(error);
    return {
      type: "failing",
      message,
      isLasting: failures >= lastingFailures || nextTryAt - this.#since >= lastingMs,
    };
  }

  /**
   * Whether the last failure's message should replace the one on the object. Messages often hold a time or a
   * request id, and must not cause a write on every retry. So a message that differs only in words with digits has
   * to come twice in a row, and the more often the message has been replaced, the steadier a new one has to be.
   */
  replaces(shown: string, run: Run, verdict: Verdict): boolean {
    const isFree = this.#rewrites < freeRewrites;
    // A terminal error gets no retry that could show its message to be steady, so a change has to be enough. That
    // needs a limit too, as two stalled objects that read each other wake each other with every write.
    const followsChange = verdict.type === "stalled" && run.triggers.some(({ type }) => type === "change");
    if (followsChange && (isFree || run.beganAt - this.#rewrittenAt >= rewriteAgainMs)) return true;
    const wording = (text: string) => text.replace(/[\w-]+/g, (word) => (/\d/.test(word) ? "#" : word));
    return (
      (isFree && wording(shown) !== wording(this.#message)) || this.#repeats >= 2 ** (this.#rewrites + 1)
    );
  }

  rewritten(run: Run): void {
    this.#rewrites++;
    this.#rewrittenAt = run.beganAt;
  }
}

function clip(text: string): string {
  return text.length <= longestMessage
    ? text
    : `${text.slice(0, longestMessage - 1).replace(/\p{Cs}$/u, "")}…`;
}

/** What to do to the conditions of one status. */
export interface TroubleChanges {
  readonly set: ConditionChange | undefined;
  readonly remove: readonly TroubleType[];
  /** Whether `set` only gives a failure that is shown already another message. */
  readonly isRewrite: boolean;
  /** Whether the condition that is due cannot be set, because somebody else's of that type is there. */
  readonly isBlocked: boolean;
}

interface Situation {
  readonly run: Run;
  readonly generation: number | undefined;
  readonly streak: FailureStreak | undefined;
}

/** The message of a condition without its signature, or `undefined` if it is not this controller's. */
export function ownMessage(status: JsonObject, type: TroubleType, controller: string): string | undefined {
  const message = conditionOf(status.conditions, type)?.message;
  const signature = conditionSignature(controller);
  return typeof message === "string" && message.endsWith(signature)
    ? message.slice(0, -signature.length)
    : undefined;
}

export function showsFailure(status: JsonObject, controller: string): boolean {
  return (
    (ownMessage(status, "Stalled", controller) ?? ownMessage(status, "Reconciling", controller)) !== undefined
  );
}

export function troubleChanges(
  status: JsonObject,
  verdict: Verdict,
  { run, generation, streak }: Situation,
): TroubleChanges {
  const shown = (type: TroubleType) => ownMessage(status, type, run.controller);
  const due = dueCondition(verdict, showsFailure(status, run.controller));
  // A pause does not undo a terminal error, and a conflict is no news of either sort of failure.
  const stays = (type: TroubleType) =>
    type === due?.type ||
    (verdict.type === "paused" && type === "Stalled") ||
    (verdict.type === "conflict" && type !== "Paused");
  const remove = troubleTypes.filter((type) => shown(type) !== undefined && !stays(type));
  const nothingSet = { set: undefined, remove, isRewrite: false, isBlocked: false };
  if (!due) return nothingSet;

  const [present, message] = [conditionOf(status.conditions, due.type), shown(due.type)];
  if (present && message === undefined) return { ...nothingSet, isBlocked: true };
  const isRewrite = message !== undefined && present?.observedGeneration === generation;
  if (isRewrite && (message === due.message || !streak?.replaces(message, run, verdict))) return nothingSet;
  const set = conditionChange(
    due.type,
    true,
    reasons[due.type],
    due.message + conditionSignature(run.controller),
  );
  return { ...nothingSet, set, isRewrite };
}

/** An object that shows a failure already goes on showing one, or it would look healthy between two failures. */
function dueCondition(
  verdict: Verdict,
  isShown: boolean,
): { type: TroubleType; message: string } | undefined {
  switch (verdict.type) {
    case "stalled":
      return { type: "Stalled", message: verdict.message };
    case "failing":
      return verdict.isLasting || isShown ? { type: "Reconciling", message: verdict.message } : undefined;
    case "paused":
      return { type: "Paused", message: `Remove the annotation ${pausedAnnotation} to resume.` };
    case "succeeded":
    case "conflict":
      return undefined;
  }
}
