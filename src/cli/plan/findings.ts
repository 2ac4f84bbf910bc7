// What a plan finds, one object at a time, and how findings of one shape become one line of the report.
import type { ObjectRef } from "../../core/cause.js";
import { groupKindOf } from "../../core/kind.js";
import { idOf } from "../../core/refs.js";
import { counted } from "../counted.js";
import type { Difference } from "./diff.js";

/** What `--fail-on` can name. */
export type Risk = "restart" | "delete" | "breaking";

export interface Finding {
  readonly type:
    | ("create" | "update" | "replace" | "delete" | "external")
    | ("crd" | "schema" | "failure" | "abandoned")
    /** Something that the plan cannot tell by its nature. */
    | "unforeseen"
    /** Something that it should have told, and could not get at. */
    | "unchecked";
  readonly classes?: readonly Risk[];
  /** Absent for a finding about the plan as a whole. */
  readonly object?: ObjectRef;
  /** `{objects}` stands for "3 Services", and `{is|are}` for the form of a word that agrees with that. */
  readonly sentence: string;
  /** Findings with one sentence are grouped only if they also have the same shape. */
  readonly shape?: string;
  readonly diff?: readonly Difference[] | undefined;
  readonly message?: string | undefined;
}

export interface Group extends Pick<Finding, "type"> {
  readonly classes: readonly Risk[];
  readonly summary: string;
  readonly objects: readonly ObjectRef[];
  /** The details of the first object. */
  readonly sample: Pick<Finding, "diff" | "message">;
}

/** This is what `--json` prints. */
export interface Plan {
  readonly findings: readonly Group[];
  readonly unforeseen: readonly Group[];
  readonly unchecked: readonly Group[];
}

const gravestFirst: readonly Risk[] = ["breaking", "delete", "restart"];

export function planOf(findings: readonly Finding[]): Plan {
  const idOfObject = ({ object }: Finding) => (object ? idOf(object) : "");
  const byShape = new Map<string, Map<string, Finding>>();
  for (const finding of findings.toSorted((a, b) => compare(idOfObject(a), idOfObject(b)))) {
    const { type, object, sentence, shape } = finding;
    const key = JSON.stringify([type, object && groupKindOf(object), sentence, shape]);
    byShape.set(key, (byShape.get(key) ?? new Map<string, Finding>()).set(idOfObject(finding), finding));
  }
  const rankOf = ({ classes }: Group) =>
    [...gravestFirst, undefined].findIndex((risk) => !risk || classes.includes(risk));
  const groups = [...byShape.values()]
    .flatMap((members) => groupOf([...members.values()]))
    .sort(
      (a, b) => rankOf(a) - rankOf(b) || b.objects.length - a.objects.length || compare(a.summary, b.summary),
    );
  return {
    findings: groups.filter(({ type }) => type !== "unforeseen" && type !== "unchecked"),
    unforeseen: groups.filter(({ type }) => type === "unforeseen"),
    unchecked: groups.filter(({ type }) => type === "unchecked"),
  };
}

function groupOf(members: readonly Finding[]): Group[] {
  const objects = members.flatMap(({ object }) => object ?? []);
  return members.slice(0, 1).map(({ type, classes = [], object, sentence, diff, message }) => {
    const summary = sentence
      .replace(/\{([a-z]+)\|([a-z]+)\}/g, objects.length === 1 ? "$1" : "$2")
      .replace("{objects}", () => counted(objects.length, object?.kind ?? ""));
    return { type, classes, summary, objects, sample: { diff, message } };
  });
}

/** A text without its numbers and ids, so that two messages about different objects can be seen to say the same. */
export function wordingOf(text: string): string {
  return text.replace(/[\w-]+/g, (word) => (/^\d|\d.*\d/.test(word) ? "#" : word));
}

const compare = (a: string, b: string) => (a < b ? -1 : a > b ? 1 : 0);
