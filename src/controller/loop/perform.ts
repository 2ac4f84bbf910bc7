import type { LinkedAbort } from "../../core/async.js";
import { LeaseLostError, TerminalError, toError } from "../../core/errors.js";
import type { RunReport } from "../../core/instruments.js";
import type { Kind } from "../../core/kind.js";
import type { FailureLog } from "./failure-log.js";
import type { FightDetector } from "./fight-detector.js";
import { quietConflicts, type Run } from "./run.js";
import type { Wiring } from "./wiring.js";

type NoRun = "nothing to do";

/** What a key needs, decided from its object. Only work counts as a run in logs and metrics. */
export type Plan = NoRun | (() => Promise<void>);

interface PerformOptions {
  readonly name: string;
  readonly kind: Kind;
  readonly timeoutMs: number | undefined;
  readonly plan: (run: Run) => Promise<Plan>;
  readonly abort: LinkedAbort;
  readonly fights: FightDetector;
}

const defaultTimeoutMs = 5 * 60_000;

/** Carries out one run under its timeout. It never rejects, and it settles only when the work has. */
export async function perform(wiring: Wiring, run: Run, options: PerformOptions): Promise<RunReport | NoRun> {
  const { clock, instruments } = wiring.env;
  const { name, kind, abort, fights, timeoutMs = defaultTimeoutMs } = options;
  const cancelTimeout =
    timeoutMs > 0
      ? clock.after(timeoutMs, () => {
          run.timeout = new DOMException(
            `The run took longer than timeoutMs (${timeoutMs} ms)`,
            "TimeoutError",
          );
          run.log.warn(`Aborting after ${timeoutMs} ms. The object cannot run again until this run returns`);
          instruments.runTimedOut?.(name, run.key, run.timeout, wiring.member?.id);
          abort.abort(run.timeout);
        })
      : undefined;
  const current: { signal: AbortSignal | undefined } = { signal: run.signal };

  const resultOf = (error: Error | undefined): RunReport["result"] => {
    if (run.timeout) return "timeout";
    if (run.signal.aborted || error instanceof LeaseLostError) return "aborted";
    if (!error) return run.requeueAfterMs === undefined ? "success" : "requeue_after";
    if (error instanceof TerminalError) return "terminal";
    return run.isConflict(error) ? "conflict" : "error";
  };
  const execute = async (work: () => Promise<void>): Promise<RunReport> => {
    let error: Error | undefined;
    try {
      await fights.warnIfSlowed(run);
      run.signal.throwIfAborted();
      await wiring.currentRun.run(current, work);
    } catch (thrown) {
      error = run.thrown = withFrozenHint(toError(thrown));
    }
    const { reads, writes, externalCalls } = run;
    return {
      result: resultOf(error),
      durationMs: clock.now() - run.beganAt,
      error: run.timeout ?? (error && run.masked(error)),
      reads,
      writes,
      externalCalls,
    };
  };

  try {
    const plan = await options.plan(run).catch((error: unknown) => () => Promise.reject(toError(error)));
    if (typeof plan === "string") return plan;
    const object = { apiVersion: kind.apiVersion, kind: kind.kind, ...run.ref };
    const info = {
      controller: name,
      ...(wiring.member && { cluster: wiring.member.id }),
      id: run.id,
      object,
      causes: run.causes,
    };
    return await (instruments.aroundRun?.(info, () => execute(plan)) ?? execute(plan));
  } finally {
    cancelTimeout?.();
    current.signal = undefined;
    run.close();
  }
}

/** Explains a write to a frozen object. The error is changed in place, as its stack shows the line to correct. */
function withFrozenHint(error: Error): Error {
  const aboutFrozen = /^Cannot (add|delete|assign to read only) property (?!.*draft\()/;
  if (error instanceof TypeError && aboutFrozen.test(error.message))
    error.message += ". Cached objects are frozen, so change a copy from draft(object).";
  return error;
}

export function logOutcome(
  failureLog: FailureLog,
  run: Run,
  { result, error: err, writes, durationMs }: RunReport,
  { retryInMs, failures }: { retryInMs: number | undefined; failures: number },
): void {
  if (result === "terminal") {
    failureLog.write(run, { err }, "Failed, and waits for a change");
    run.event("Warning", "TerminalError", err?.message);
  } else if (result === "conflict" && run.isWait(run.thrown)) {
    run.log.debug({ err, retryInMs }, "Waiting, and will try again");
  } else if (result === "aborted" || (result === "conflict" && failures <= quietConflicts)) {
    run.log.debug({ err }, result === "aborted" ? "Aborted" : "Conflict, so running again");
  } else if (err) {
    const fields = { err, failures, retryInMs: Math.round(retryInMs ?? 0) };
    failureLog.write(run, fields, "Failed, and will retry");
  } else {
    const sent = writes.filter(({ outcome }) => outcome !== "skipped");
    const summary = sent.map(({ verb, object, subresource }) =>
      [`${verb} ${object.kind}`, object.name, subresource].filter(Boolean).join("/"),
    );
    if (sent.length > 0) run.log.debug({ durationMs: Math.round(durationMs), writes: summary }, "Reconciled");
  }
}
