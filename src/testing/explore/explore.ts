import { systemClock } from "../../core/clock.js";
import { UsageError } from "../../core/errors.js";
import { silence } from "../../core/logger.js";
import { checkFunction, checkNumber } from "../../core/options.js";
import { joinCluster } from "../control-plane/share-cluster.js";
import { printProgress } from "../control-plane/start-cluster.js";
import { checkSandboxOptions, type SandboxOptions } from "../sandbox/options.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import type { Case } from "./case.js";
import { casesFor } from "./cases.js";
import { Baseline, describeDifferences } from "./difference.js";
import { play, type Script } from "./play.js";

/** The options of `explore`. */
export interface ExploreOptions<Member extends string = string> extends SandboxOptions<Member> {
  /** Plays the user. It runs many times, each in a new sandbox, which settles once more after it. */
  readonly scenario: (sandbox: Sandbox<Member>) => unknown;
  /** Gives this sandbox's state outside the cluster, as plain data, to be compared too. Default: none. */
  readonly outside?: ((sandbox: Sandbox<Member>) => unknown) | undefined;
  /** Edits a copy of each object before it is compared, or returns false to leave it out. Default: none. */
  readonly normalize?: ((object: Record<string, unknown>) => unknown) | undefined;
  /** The cases to run, by id or by its first parts, such as `"crash"`. Default: all. */
  readonly only?: string | readonly string[] | undefined;
  /**
   * How many cases run at once. Set it to 1 if they share state outside the cluster. Default: 8, or 1 if the operator
   * works outside the sandbox's namespace, where cases would disturb each other.
   */
  readonly concurrency?: number | undefined;
  /** Receives a line for each case. Default: standard error. */
  readonly onProgress?: ((message: string) => void) | undefined;
  /** Abandons the exploration. */
  readonly signal?: AbortSignal | undefined;
}

/** What came of an `explore` that passed. */
export interface Exploration {
  /** The ids of the cases that ended as the clean run did. */
  readonly passed: readonly string[];
  /** The ids of the cases whose fault could not be brought about. */
  readonly skipped: readonly string[];
  /** The fields that were not compared, because two clean runs left different values there. */
  readonly ignored: readonly string[];
}

/** A case of `explore` failed. Its message has the fault, the difference and the way to replay it. */
export class ExplorationError extends Error {
  override readonly name = "ExplorationError";
  /** The ids of the cases that failed, or `"clean"`. */
  readonly cases: readonly string[];

  /** @internal */
  constructor(message: string, cases: readonly string[]) {
    super(message);
    this.cases = cases;
  }
}

const ownOptions = ["scenario", "outside", "normalize", "only", "concurrency", "onProgress"];
const mostFailuresShown = 3;

/**
 * Runs a scenario cleanly, and then once for each fault. It rejects unless all end in the same state, and one more
 * reconcile of everything changes nothing. It starts no more cases after one has failed, and the operator logs nothing
 * unless you give a `logger`.
 *
 * It compares the objects that the scenario or the operator wrote, and the others of their kinds in the namespace. It
 * ignores UIDs, versions, generations, timestamps, generated names, cluster IPs, node ports and the namespace,
 * wherever they were copied to. A reference to the wrong object, and an `observedGeneration` that is behind, still
 * count. It also ignores Events, Leases, the status and children of the `apps` and `batch` kinds, and values that
 * differ between two clean runs. Reports hide a Secret's data and annotations, and any copy of a value of four or more
 * characters.
 *
 * A case is skipped if its write is never made, or if the scenario throws while the operator is held back. A scenario
 * that polls for the operator's work holds up a `lag` case for 10 s or more, and an `unseen` or `down` case until it
 * gives up. With `members`, the cases `unseen` and `edited` cover all clusters at once.
 *
 * After each case, the objects that it made outside its namespace are deleted, except Namespaces. If the operator
 * watches beyond that namespace, the objects inside it are deleted too.
 */
export async function explore<Member extends string = string>(
  options: ExploreOptions<Member>,
): Promise<Exploration> {
  checkExploreOptions(options);
  const { scenario, outside, normalize, only, concurrency, onProgress = printProgress, ...sandbox } = options;
  const cluster = options.cluster ?? (await joinCluster({ signal: options.signal }));
  try {
    const script: Script = {
      // Every fault would be logged, and the report has the errors that matter.
      sandbox: { ...sandbox, cluster, logger: sandbox.logger ?? silence },
      scenario,
      outside,
      secrets: new Set(),
      looksAfar: false,
    };
    const beganAt = systemClock.now();
    onProgress("exploring: two clean runs");
    const first = await playClean(script);
    const baseline = new Baseline(first.state, (await playClean(script)).state, normalize);
    if (baseline.unsteady.length > 0) {
      const details = describeDifferences(baseline.unsteady, script.secrets);
      throw cleanFailure(`A second run ends differently. If that is as meant, use normalize.${details}`);
    }
    const { ignored } = baseline;
    if (ignored.length > 0) onProgress(`not compared, as clean runs differ there: ${ignored.join(", ")}`);

    const cases = choose(casesFor(first.trace, { hasOutside: outside !== undefined }), only);
    const workers = concurrency ?? (first.isIsolated ? 8 : 1);
    const { passed, skipped } = await runCases(cases, { script, baseline, workers, onProgress });
    const seconds = ((systemClock.now() - beganAt) / 1000).toFixed(1);
    onProgress(`explored in ${seconds} s: ${passed.length} passed, ${skipped.length} skipped`);
    return { passed, skipped, ignored };
  } finally {
    if (!options.cluster) await cluster.stop();
  }
}

async function playClean(script: Script) {
  const outcome = await play(script);
  if (outcome.type === "ended") return outcome;
  throw cleanFailure(outcome.type === "failed" ? outcome.problem : outcome.reason);
}

function cleanFailure(problem: string): ExplorationError {
  return new ExplorationError(`The scenario fails with no fault.\n${problem}`, ["clean"]);
}

interface Campaign {
  readonly script: Script;
  readonly baseline: Baseline;
  readonly workers: number;
  readonly onProgress: (message: string) => void;
}

/** No case begins after one has failed, since one bug usually fails many. */
async function runCases(cases: readonly Case[], { script, baseline, workers, onProgress }: Campaign) {
  const waiting = [...cases];
  const verdicts = new Map<Case, string>();
  const problems = new Map<Case, string>();
  const judge = async (each: Case) => {
    const outcome = await play(script, each);
    if (outcome.type === "skipped") return `skipped, as ${outcome.reason}`;
    const found = outcome.type === "ended" ? baseline.compare(outcome.state) : [];
    if (outcome.type === "failed") problems.set(each, outcome.problem);
    if (found.length > 0) {
      problems.set(
        each,
        `The end state differs from a clean run's:${describeDifferences(found, script.secrets)}`,
      );
    }
    return problems.has(each) ? "FAILED" : "ok";
  };
  const work = async () => {
    try {
      for (let each; problems.size === 0 && (each = waiting.shift());) {
        const verdict = await judge(each);
        verdicts.set(each, verdict);
        onProgress(`[${verdicts.size}/${cases.length}] ${each.id}: ${verdict}`);
      }
    } finally {
      waiting.length = 0;
    }
  };
  const ends = await Promise.allSettled(Array.from({ length: Math.min(workers, cases.length) }, work));
  for (const end of ends) if (end.status === "rejected") throw end.reason;

  const failed = cases.filter((each) => problems.has(each));
  if (failed.length > 0) {
    const reports = failed.map((each, at) =>
      at < mostFailuresShown
        ? `Fault: ${each.fault}.\n${problems.get(each) ?? ""}\nTo replay it, add only: ${JSON.stringify(each.id)}`
        : `Also failed: ${each.id}`,
    );
    throw new ExplorationError(reports.join("\n\n"), idsOf(failed));
  }
  const hasPassed = (each: Case) => verdicts.get(each) === "ok";
  return { passed: idsOf(cases.filter(hasPassed)), skipped: idsOf(cases.filter((each) => !hasPassed(each))) };
}

function idsOf(cases: readonly Case[]): string[] {
  return cases.map(({ id }) => id);
}

function choose(cases: readonly Case[], only: ExploreOptions["only"]): readonly Case[] {
  if (only === undefined) return cases;
  const isChosenBy = (wanted: string, { id }: Case) => `${id}:`.startsWith(`${wanted}:`);
  const wishes = [only].flat();
  const unmet = wishes.find((wanted) => !cases.some((each) => isChosenBy(wanted, each)));
  if (unmet !== undefined) {
    throw new UsageError(`explore: no case is "${unmet}". The cases are: ${idsOf(cases).join(", ")}.`);
  }
  return cases.filter((each) => wishes.some((wanted) => isChosenBy(wanted, each)));
}

function checkExploreOptions(options: ExploreOptions): void {
  checkSandboxOptions("explore", options, ownOptions);
  if (!options.controllers) throw new UsageError("explore: give the controllers to explore.");
  checkFunction("explore", "scenario", options.scenario);
  for (const name of ["outside", "normalize", "onProgress"] as const) {
    if (options[name] !== undefined) checkFunction("explore", name, options[name]);
  }
  checkNumber("explore", "concurrency", options.concurrency, { min: 1, integer: true });
  const only: unknown[] = [options.only ?? "all"].flat();
  if (only.length === 0 || only.some((id) => typeof id !== "string")) {
    throw new UsageError("explore: only must be a case's id, or an array of some.");
  }
}
