// A plan as text for a terminal.
import type { ObjectRef } from "../../core/cause.js";
import { unicodeEscape } from "../../core/json-encoding.js";
import { keyOf } from "../../core/refs.js";
import type { Difference } from "./diff.js";
import type { Group, Plan } from "./findings.js";

/** `--json` has the rest. */
const most = { names: 3, differences: 20, characters: 300 };

export function printPlan({ findings, unforeseen, unchecked }: Plan): string {
  const section = (heading: string, groups: readonly Group[]) =>
    groups.length > 0 ? ["", heading, ...groups.flatMap(linesOf).map((line) => `  ${line}`)] : [];
  const nothing =
    unchecked.length + unforeseen.length > 0 ? "No changes in what was planned." : "No changes.";
  const lines = [
    ...(findings.length > 0 ? findings.flatMap((group) => ["", ...linesOf(group)]).slice(1) : [nothing]),
    ...section("Not foreseen:", unforeseen),
    ...section("Not checked:", unchecked),
  ];
  // Objects hold other people's text, which must not move the cursor or pass for a line of the report.
  return lines
    .map((line) => `${line.replace(/[\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e]/gu, unicodeEscape)}\n`)
    .join("");
}

function linesOf({ type, classes, summary, objects, sample: { diff = [], message } }: Group): string[] {
  const [first] = objects;
  const names = objects.slice(0, most.names).map(nameOf);
  if (objects.length > most.names)
    names.push(`and ${(objects.length - most.names).toLocaleString("en-US")} more`);
  const details = [...(message ? [clipped(message)] : []), ...diff.slice(0, most.differences).map(lineOf)];
  if (diff.length > most.differences) details.push(`and ${diff.length - most.differences} more fields`);
  const isNamed =
    first && (type !== "crd" || first.cluster) && !summary.includes(`CRD ${first.name} is installed`);
  return [
    classes.length > 0 ? `${summary} [${classes.join(", ")}]` : summary,
    ...(isNamed ? [`  ${names.join(", ")}`] : []),
    ...(first && objects.length > 1 && details.length > 0 ? [`  In ${nameOf(first)}:`] : []),
    ...details.map((line) => `    ${line}`),
  ];
}

function nameOf(object: ObjectRef): string {
  return object.cluster ? `${keyOf(object)} in ${object.cluster}` : keyOf(object);
}

function lineOf({ path, before, after }: Difference): string {
  const shown = (value: unknown) => clipped(JSON.stringify(value));
  if (before === undefined) return `+ ${path}: ${shown(after)}`;
  return after === undefined
    ? `- ${path}: ${shown(before)}`
    : `~ ${path}: ${shown(before)} -> ${shown(after)}`;
}

function clipped(text: string): string {
  return text.length > most.characters ? `${text.slice(0, most.characters)}…` : text;
}
