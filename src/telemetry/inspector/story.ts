import { labelOf } from "../../controller/externals/record.js";
import type { Cause, Relation } from "../../core/cause.js";
import type { ExternalCall, ReadRecord, RunInfo, RunReport, WriteRecord } from "../../core/instruments.js";
import type { Touched } from "../mask-secrets.js";
import { explain } from "./errors.js";
import type { RunStory, Step, Tone } from "./model.js";
import { formatCount, inCluster, shorten } from "./wording.js";

const mostSteps = 25;
const longestNote = 600;
/** No real name is longer, but a run can ask for any. */
export const longestName = 253;

const plainCauses: Record<Exclude<Cause, { relation: Relation }>["type"], string> = {
  start: "this replica began work on it",
  resync: "the periodic pass over every object",
  timer: "an earlier run asked for it",
  retry: "the last run did not succeed",
  source: "one of the controller's sources named it",
  enqueue: "the program asked for it",
  discovery: "an optional kind came or went",
  fleet: "a cluster joined, left, was relabelled, or changed in health",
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

/** Puts a run into words, of bounded length. `mask` takes Secret values out of an error's texts. */
export function storyOf(run: RunInfo, report: RunReport, mask: (text: string) => string): RunStory {
  const home = run.object.namespace;
  const callsOf = (...names: string[]) =>
    report.externalCalls?.filter(({ call }) => names.includes(call)) ?? [];
  return {
    result: report.result,
    ...(report.error ? explain(report.error, mask) : { error: undefined }),
    causes: causesOf(run),
    reads: [
      ...steps(report.reads, (read) => ({ verb: read.verb, target: nameOf(read, home), ...findingOf(read) })),
      ...steps(callsOf("find", "verify"), externalStep),
    ],
    writes: [
      ...steps(report.writes, ({ verb, object: written, subresource, outcome }) => {
        const [note, tone] = writeOutcomes[outcome];
        return { verb, target: [nameOf(written, home), subresource].filter(Boolean).join(" "), note, tone };
      }),
      ...steps(callsOf("create", "delete"), externalStep),
    ],
  };
}

function externalStep({ external, key, call, result }: ExternalCall): Step {
  const findings = {
    success: "",
    absent: call === "find" ? "not found" : "not this object's",
    error: call === "create" ? "outcome unknown" : "failed",
  };
  const note = ["external", findings[result]].filter(Boolean).join(" · ");
  return {
    verb: call,
    target: labelOf({ name: external, key }),
    note,
    tone: result === "error" ? "bad" : "plain",
  };
}

export function causesOf({ object, causes }: RunInfo): Step[] {
  return steps(causes, (cause) => causeStep(cause, object.namespace));
}

export function findingOf({ verb, found, selector }: ReadRecord): Pick<Step, "note" | "tone"> {
  if (verb === "get") return found > 0 ? { note: "", tone: "plain" } : { note: "not found", tone: "bad" };
  const note = `${formatCount(found)} found${selector ? ` by ${selector}` : ""}`;
  return { note: shorten(note, longestNote), tone: "plain" };
}

/** The namespace and the cluster are left out where they are those of the reconciled object. */
function nameOf({ kind, namespace, name, cluster }: Touched, home: string | undefined): string {
  const where = namespace && namespace !== home ? ` in ${shorten(namespace, longestName)}` : "";
  return inCluster(`${kind}${name ? `/${shorten(name, longestName)}` : ""}${where}`, cluster);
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
