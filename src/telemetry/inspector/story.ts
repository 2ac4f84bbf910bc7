import type { Cause, Relation } from "../../core/cause.js";
import type { ReadRecord, RunInfo, RunReport, WriteRecord } from "../../core/instruments.js";
import type { Touched } from "../mask-secrets.js";
import type { RunStory, Step, Tone } from "./model.js";
import { formatCount, shorten } from "./wording.js";

const mostSteps = 25;
const longestNote = 600;
const longestError = 2000;

const plainCauses: Record<Exclude<Cause, { relation: Relation }>["type"], string> = {
  start: "this replica began work on it",
  resync: "the periodic pass over every object",
  timer: "an earlier run asked for it",
  retry: "the last run did not succeed",
  source: "one of the controller's sources named it",
  enqueue: "the program asked for it",
};
const changeVerbs = { add: "added", update: "changed", delete: "deleted" };
const relationNotes: Record<Relation, string> = { for: "", owns: "owned", reads: "read", watches: "watched" };
const writeOutcomes: Record<WriteRecord["outcome"], [note: string, tone: Tone]> = {
  stored: ["", "plain"],
  deleted: ["", "plain"],
  skipped: ["unchanged, so not sent", "quiet"],
  refused: ["refused", "bad"],
  unknown: ["outcome unknown", "bad"],
};

/** Puts a run into words, of bounded length. `error` has had Secret values taken out. */
export function storyOf({ object, causes }: RunInfo, report: RunReport, error: string | undefined): RunStory {
  const home = object.namespace;
  return {
    result: report.result,
    error: error === undefined ? undefined : shorten(error, longestError),
    causes: steps(causes, (cause) => causeStep(cause, home)),
    reads: steps(report.reads, (read) => ({
      verb: read.verb,
      target: nameOf(read, home),
      ...findingOf(read),
    })),
    writes: steps(report.writes, ({ verb, object: written, subresource, outcome }) => {
      const [note, tone] = writeOutcomes[outcome];
      return { verb, target: [nameOf(written, home), subresource].filter(Boolean).join(" "), note, tone };
    }),
  };
}

export function findingOf({ verb, found, selector }: ReadRecord): Pick<Step, "note" | "tone"> {
  if (verb === "get") return found > 0 ? { note: "", tone: "plain" } : { note: "not found", tone: "bad" };
  const note = `${formatCount(found)} found${selector ? ` by ${selector}` : ""}`;
  return { note: shorten(note, longestNote), tone: "plain" };
}

/** The namespace is left out where it is that of the reconciled object. */
function nameOf({ kind, namespace, name }: Touched, home: string | undefined): string {
  return `${kind}${name ? `/${name}` : ""}${namespace && namespace !== home ? ` in ${namespace}` : ""}`;
}

function causeStep(cause: Cause, home: string | undefined): Step {
  if (!("object" in cause))
    return { verb: cause.type, target: "", note: plainCauses[cause.type], tone: "plain" };
  const note = [relationNotes[cause.relation], cause.fields.join(", ")].filter(Boolean).join(" · ");
  const target = nameOf(cause.object, home);
  return { verb: changeVerbs[cause.type], target, note: shorten(note, longestNote), tone: "plain" };
}

function steps<T>(records: readonly T[], describe: (record: T) => Step): Step[] {
  const shown = records.slice(0, mostSteps).map(describe);
  const more = records.length - shown.length;
  return more > 0
    ? [...shown, { verb: "and", target: "", note: `${formatCount(more)} more`, tone: "quiet" }]
    : shown;
}
