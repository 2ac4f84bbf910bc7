// Why a planned run did not get to its end. It may be the build's fault, a limit of planning, or that the plan could not look.
import { ConnectionError } from "../../client/client.js";
import { plannedId } from "../../controller/externals/service.js";
import type { RehearsedRun } from "../../controller/loop/planner.js";
import { statusOf } from "../../controller/reconcile/status-draft.js";
import { ownMessage } from "../../controller/reconcile/trouble.js";
import type { ObjectRef } from "../../core/cause.js";
import { ApiError, isNamespaceTerminating, messageOf } from "../../core/errors.js";
import type { RunReport } from "../../core/instruments.js";
import type { KubeObject } from "../../core/object.js";
import { isDenied, planMessageOf } from "./denials.js";
import { type Finding, wordingOf } from "./findings.js";

/** A run that had bad luck is tried again at once. One that a list or a cluster held up is woken by that. */
export type Ending = "done" | "unlucky";

interface Circumstances {
  readonly controller: string;
  readonly subject: ObjectRef;
  /** The first of its calls that has no dry run. */
  readonly refusedCall: string | undefined;
  /** The first error of its calls that `blindnessIn` found. */
  readonly blindness: Error | undefined;
  /** The member that denied a request, or `undefined` if home did. */
  readonly deniedIn: (denial: Error) => string | undefined;
  /** Whether it was given the id of an external that was not really made. */
  readonly hasPlannedId: boolean;
}

/** The waits that a real run has too. Any other is for something that the plan has yet to see. */
const realWait =
  /^Waiting for (the deletion of|the garbage collector|the service to show|.* to be gone from its service)/s;

export function judge(
  run: RehearsedRun,
  report: RunReport | undefined,
  { controller, subject: object, refusedCall, blindness, deniedIn, hasPlannedId }: Circumstances,
): { trouble?: Finding; ending: Ending } {
  const ending = (type: Finding["type"], sentence: string, how: Ending, error?: Error, member?: string) => {
    const message = error && run.maskedText(planMessageOf(error, member));
    const shape = wordingOf(
      message?.replaceAll(object.name, "").replaceAll(object.namespace ?? "", "") ?? "",
    );
    const classes = type === "failure" ? (["breaking"] as const) : [];
    return { trouble: { type, classes, object, sentence, shape, message }, ending: how };
  };
  const { error, result } = report ?? {};
  if (run.isPaused)
    return ending(
      "unforeseen",
      "{objects} {is|are} paused. What happens once that ends is not planned.",
      "done",
    );
  if (run.isWait(run.thrown) && !realWait.test(error?.message ?? "") && !isNamespaceTerminating(run.thrown))
    return ending("unchecked", "{objects}: the run could not reach or read a cluster.", "done", error);
  const blinding = blindness ?? blindnessIn(run.thrown);
  if (isDenied(blinding)) {
    const member = deniedIn(blinding);
    const who = member ? `the operator's account in the cluster ${member} lacks` : "you lack";
    return ending(
      "unchecked",
      `{objects}: ${who} a permission that the run needs.`,
      "done",
      blinding,
      member,
    );
  }
  if (blinding)
    return ending(
      "unchecked",
      "{objects}: the server did not answer or judge a request of the run.",
      "unlucky",
      blinding,
    );
  if (refusedCall)
    return ending(
      "unforeseen",
      `{objects}: ${refusedCall} has no dry run, so it and what depends on it are not planned.`,
      "done",
    );
  if (!error) return { ending: "done" };
  if (run.isWait(run.thrown))
    return ending(
      "unforeseen",
      "{objects} {waits|wait}, and the steps after that are not planned.",
      "done",
      error,
    );
  if (result === "conflict" || result === "aborted" || result === "timeout")
    return ending(
      "unchecked",
      "{objects}: the run kept meeting changes, or was cut off.",
      result === "timeout" ? "done" : "unlucky",
      error,
    );
  const isShownAs = (type: "Stalled" | "Reconciling") =>
    run.subject !== undefined && showsFailure(run.subject, type, controller, messageOf(error));
  // A terminal error ends the real run too. Any other may pass, and the run would then go on, perhaps to a prune.
  if (isShownAs("Stalled")) return { ending: "done" };
  if (isShownAs("Reconciling"))
    return ending(
      "unforeseen",
      "{objects} {fails|fail} already, and the steps after that failure are not planned.",
      "done",
      error,
    );
  // The id may be the cause, as when a service refuses its form. The real run would then go on, perhaps to a prune.
  if (hasPlannedId)
    return ending(
      "unchecked",
      `{objects}: the run failed after a new external got the id "${plannedId}". If that id is the cause, skip its use while ctx.isPlan.`,
      "done",
      error,
    );
  return ending("failure", `{objects} {fails|fail} in the controller "${controller}".`, "done", error);
}

/** An error, or one of its causes, that says nothing about the build: the server could not be asked, or would not say. */
export function blindnessIn(thrown: unknown, levelsLeft = 8): Error | undefined {
  if (!(thrown instanceof Error) || levelsLeft === 0) return undefined;
  // The server answers an apply that has an unknown field with 500.
  if (thrown.message.includes("failed to create typed patch object")) return undefined;
  const isUnjudged =
    thrown instanceof ApiError &&
    (thrown.code === 401 ||
      thrown.code >= 500 ||
      isThrottled(thrown) ||
      thrown.message.includes("does not support dry run"));
  const isBlind = isUnjudged || isDenied(thrown) || thrown instanceof ConnectionError;
  return isBlind ? thrown : blindnessIn(thrown.cause, levelsLeft - 1);
}

/** A disruption budget answers an eviction with the same code, and would answer the operator so too. */
function isThrottled({ code, status }: ApiError): boolean {
  return code === 429 && !status.details?.causes?.some(({ reason }) => reason === "DisruptionBudget");
}

/** Whether the object says already that it fails in this way, and so did under the last build. */
function showsFailure(
  object: KubeObject,
  type: "Stalled" | "Reconciling",
  controller: string,
  message: string,
): boolean {
  const shown = ownMessage(statusOf(object), type, controller);
  if (shown === undefined) return false;
  return shown.endsWith("…")
    ? message.startsWith(shown.slice(0, -1))
    : wordingOf(shown) === wordingOf(message);
}
