// One planned run: its dry runs in each cluster, and what they come to once it has ended.
import type { Client } from "../../client/client.js";
import { labelOf, type Thing } from "../../controller/externals/record.js";
import type { DryCluster, Rehearsal, RehearsedRun } from "../../controller/loop/planner.js";
import type { ObjectRef } from "../../core/cause.js";
import type { RunReport } from "../../core/instruments.js";
import { idOf } from "../../core/refs.js";
import { maskFields } from "../../core/secrets.js";
import { changeOf, recordedChangesOf } from "./changes.js";
import type { Difference } from "./diff.js";
import { PlannedCluster } from "./dry-cluster.js";
import { DryRuns, type Fate } from "./dry-runs.js";
import { blindnessIn, type Ending, judge } from "./endings.js";
import type { Finding } from "./findings.js";

export interface Outcome {
  readonly findings: readonly Finding[];
  /** The UIDs of the objects that the run wrote. */
  readonly written: readonly string[];
  readonly ending: Ending;
}

interface Cast {
  readonly controller: string;
  /** The object that is reconciled. */
  readonly object: ObjectRef;
  /** The objects of the home cluster that a file has edited. */
  readonly edits: readonly Fate[];
  /** The member in which a watch is being denied in the same words, if there is one. */
  readonly watchDeniedIn: (denial: Error) => string | undefined;
  /** Returns whether the key is to run again. */
  readonly onEnd: (outcome: Outcome) => boolean;
}

export class PlannedRun implements Rehearsal {
  readonly #cast: Cast;
  /** By the id of a member, or `undefined` for the home cluster. */
  readonly #clusters = new Map<string | undefined, DryRuns>();
  readonly #externals: Finding[] = [];
  #refusedCall: string | undefined;
  #blindness: { readonly error: Error; readonly cluster: string | undefined } | undefined;
  #hasPlannedId = false;

  constructor(cast: Cast) {
    this.#cast = cast;
  }

  enter(client: Client, reached: string | undefined): DryCluster {
    const { object, edits } = this.#cast;
    // The only other cluster that a run in a member can reach is home.
    const cluster = reached === undefined ? object.cluster : object.cluster ? undefined : reached;
    const runs = this.#clusters.get(cluster) ?? new DryRuns(cluster ? [] : edits);
    this.#clusters.set(cluster, runs);
    return new PlannedCluster(client, runs, {
      refused: (call) => (this.#refusedCall ??= call),
      failed: (thrown) => {
        const error = blindnessIn(thrown);
        if (error) this.#blindness ??= { error, cluster };
      },
    });
  }

  external(call: "create" | "delete", thing: Pick<Thing, "name" | "key" | "id">): void {
    if (call === "create") this.#hasPlannedId = true;
    const message = thing.id === undefined ? labelOf(thing) : `${labelOf(thing)} "${thing.id}"`;
    const what = `the external "${thing.name}" is ${call}d`;
    this.#externals.push({
      type: "external",
      classes: call === "delete" ? ["delete"] : [],
      object: this.#cast.object,
      sentence: `{objects}: ${what}.`,
      // Each key is a thing of its own, which a group would count only once for its owner.
      shape: thing.key ?? "",
      message,
    });
  }

  end(run: RehearsedRun, report: RunReport | undefined): boolean {
    const clusters = [...this.#clusters];
    const fates = clusters.flatMap(([cluster, runs]) => runs.fates.map((fate) => ({ ...fate, cluster })));
    for (const { stored, before, after } of fates)
      for (const object of [stored, before, after]) run.handedOut(object);
    const mask = (text: string) => run.maskedText(text);
    const masked = ({ path, before, after }: Difference) => ({
      path: mask(path),
      before: maskFields(mask, before),
      after: maskFields(mask, after),
    });
    const changes = fates.flatMap((fate): Finding[] => {
      const { apiVersion, kind } = fate.kind;
      const change = changeOf(fate);
      const object = { apiVersion, kind, ...fate.ref, ...(fate.cluster && { cluster: fate.cluster }) };
      const recorded = recordedChangesOf(fate, this.#cast.controller).map((each) => ({ ...each, object }));
      return change ? [{ ...change, object, diff: change.diff?.map(masked) }, ...recorded] : recorded;
    });

    const { controller, object: subject, watchDeniedIn, onEnd } = this.#cast;
    const { trouble, ending } = judge(run, report, {
      controller,
      subject,
      refusedCall: this.#refusedCall,
      blindness: this.#blindness?.error,
      deniedIn: (denial) => (this.#blindness ? this.#blindness.cluster : watchDeniedIn(denial)),
      hasPlannedId: this.#hasPlannedId,
    });
    // A failure that only the plan has would also be written to the status.
    const isArtefact = ({ object, shape }: Finding) =>
      trouble && trouble.type !== "failure" && shape === "status" && object && idOf(object) === idOf(subject);
    const findings = [...changes.filter((change) => !isArtefact(change)), ...this.#externals];
    const sequel =
      findings.length > 0 ? [{ type: "unforeseen", object: subject, sentence: runsAgain } as const] : [];
    return onEnd({
      findings: [...findings, ...(trouble ? [trouble] : sequel)],
      written: clusters.flatMap(([, { written }]) => [...written]),
      ending,
    });
  }
}

const runsAgain =
  "{objects} may run again after these changes, or wake others. Later steps, such as those that wait for readiness, are not planned.";
