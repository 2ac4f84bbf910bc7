// Compares what two schemas of one field demand of its value. A change breaks if it may refuse a value that passed.
import { ownField } from "../../core/json.js";
import type { JSONSchemaProps, ValidationRule } from "../../kinds/apiextensions.js";
import type { Structural } from "../../resource/keywords.js";
import { breaks, type Finding, harmless, lacking, listed, shown } from "./crd-findings.js";
import { isSafeIntegerBound } from "./crd-schema.js";

/** Each keyword of a bound, its name in a message, and its side: 1 for an upper bound and -1 for a lower one. */
const bounds = [
  ["minimum", "minimum", -1],
  ["maximum", "maximum", 1],
  ["minLength", "minimum length", -1],
  ["maxLength", "maximum length", 1],
  ["minItems", "minimum number of items", -1],
  ["maxItems", "maximum number of items", 1],
  ["minProperties", "minimum number of keys", -1],
  ["maxProperties", "maximum number of keys", 1],
] as const;

type BoundKind = (typeof bounds)[number];

/** The keywords that `compareChecks` answers for. */
export const checkKeywords = [
  ...bounds.map(([keyword]) => keyword),
  ...["exclusiveMinimum", "exclusiveMaximum", "multipleOf", "enum", "pattern", "format"],
  ...["allOf", "anyOf", "oneOf", "not", "x-kubernetes-validations"],
];

/** Both schemas are plain ones, and of the same type. */
export function compareChecks(before: Structural, after: Structural): Finding[] {
  return [
    ...bounds.flatMap((kind) => compareBound(before, after, kind)),
    ...compareFactor(before.multipleOf, after.multipleOf),
    ...compareEnum(before.enum, after.enum),
    ...compareDemands("pattern", patternsOf(before), patternsOf(after)),
    ...compareFormat(before.format, after.format),
    ...compareRules(before["x-kubernetes-validations"], after["x-kubernetes-validations"]),
    ...compareDemands("check", otherChecksOf(before), otherChecksOf(after)),
    ...compareUnion("anyOf", before, after),
    ...compareUnion("oneOf", before, after),
  ];
}

interface Bound {
  readonly value: number;
  readonly isExclusive: boolean;
}

/** An integer's bound is made inclusive, so that "above 0" and "at least 1" are the same. */
function boundOf(schema: Structural, [keyword, , side]: BoundKind): Bound | undefined {
  const value = schema[keyword];
  if (value === undefined) return undefined;
  const isExclusive =
    (keyword === "minimum" && schema.exclusiveMinimum === true) ||
    (keyword === "maximum" && schema.exclusiveMaximum === true);
  return isExclusive && schema.type === "integer" && Number.isSafeInteger(value)
    ? { value: value - side, isExclusive: false }
    : { value, isExclusive };
}

function compareBound(before: Structural, after: Structural, kind: BoundKind): Finding[] {
  const [, name, side] = kind;
  const [from, to] = [boundOf(before, kind), boundOf(after, kind)];
  const text = ({ value, isExclusive }: Bound) => `${value}${isExclusive ? " (exclusive)" : ""}`;
  const added = (bound: Bound) => [breaks(`there is a new ${name} of ${text(bound)}.`)];
  const removed = (bound: Bound) => [harmless(`the ${name} of ${text(bound)} is removed.`)];
  if (!from) return to ? added(to) : [];
  if (!to) return removed(from);
  if (from.value === to.value) {
    if (from.isExclusive === to.isExclusive) return [];
    return to.isExclusive
      ? [breaks(`the ${name} of ${to.value} is no longer allowed itself.`)]
      : [harmless(`the ${name} of ${to.value} is now allowed itself.`)];
  }
  const isTighter = side * to.value < side * from.value;
  if (isTighter && isSafeIntegerBound(from.value)) return added(to);
  if (!isTighter && isSafeIntegerBound(to.value)) return removed(from);
  const verb = to.value < from.value ? "falls" : "rises";
  return [{ breaking: isTighter, text: `the ${name} ${verb} from ${text(from)} to ${text(to)}.` }];
}

function compareFactor(from: number | undefined, to: number | undefined): Finding[] {
  if (from === to) return [];
  if (to === undefined) return [harmless(`the value need no longer be a multiple of ${String(from)}.`)];
  if (from === undefined) return [breaks(`the value must now be a multiple of ${to}.`)];
  return [{ breaking: from % to !== 0, text: `the value must be a multiple of ${to} instead of ${from}.` }];
}

function compareEnum(from: readonly unknown[] | undefined, to: readonly unknown[] | undefined): Finding[] {
  const values = (list: readonly unknown[]) =>
    `the ${list.length > 1 ? "values" : "value"} ${listed(list.map(shown))} ${list.length > 1 ? "are" : "is"}`;
  if (!from) return to ? [breaks(`only ${values(to)} now allowed.`)] : [];
  if (!to) return [harmless("the value is no longer limited to a list of choices.")];
  const [gone, added] = [lacking(from, to), lacking(to, from)];
  return [
    ...(gone.length > 0 ? [breaks(`${values(gone)} no longer allowed.`)] : []),
    ...(added.length > 0 ? [harmless(`${values(added)} now allowed too.`)] : []),
  ];
}

/** Formats that refuse no value of their type. */
const widestFormats = ["int64", "double", "password"];

function compareFormat(from: string | undefined, to: string | undefined): Finding[] {
  const findings = compareDemands("format", from ? [from] : [], to ? [to] : []);
  return to && widestFormats.includes(to) ? findings.map(({ text }) => harmless(text)) : findings;
}

/** Compares demands that must all hold. No attempt is made to prove that a changed one asks for less. */
function compareDemands(noun: string, from: readonly unknown[], to: readonly unknown[]): Finding[] {
  const [gone, added] = [lacking(from, to), lacking(to, from)];
  if (gone.length === 1 && added.length === 1)
    return [breaks(`the ${noun} changes from ${shown(gone[0])} to ${shown(added[0])}.`)];
  return [
    ...added.map((each) => breaks(`the ${noun} ${shown(each)} is added.`)),
    ...gone.map((each) => harmless(`the ${noun} ${shown(each)} is removed.`)),
  ];
}

function isOnlyPattern(part: JSONSchemaProps): boolean {
  return Object.keys(part).join() === "pattern";
}

/** A field has one pattern of its own, and any further ones inside allOf. */
function patternsOf({ pattern, allOf = [] }: Structural): string[] {
  return [pattern, ...allOf.filter(isOnlyPattern).map((part) => part.pattern)].flatMap((each) => each ?? []);
}

function otherChecksOf({ allOf = [], not }: Structural): JSONSchemaProps[] {
  return [...allOf.filter((part) => !isOnlyPattern(part)), ...(not ? [{ not }] : [])];
}

function compareRules(from: readonly ValidationRule[] = [], to: readonly ValidationRule[] = []): Finding[] {
  const textsOf = (rules: readonly ValidationRule[]) => [...new Set(rules.map(({ rule }) => rule))];
  const kept = lacking(to, from).flatMap(({ rule, optionalOldSelf }) => {
    const earlier = from.filter((each) => each.rule === rule);
    if (earlier.length === 0) return [];
    if (earlier.some((each) => each.optionalOldSelf === optionalOldSelf))
      return [harmless(`the CEL rule ${shown(rule)} reports its failure differently.`)];
    // The option also changes the type of oldSelf, so the same text may mean something else in either direction.
    return [breaks(`the CEL rule ${shown(rule)} ${optionalOldSelf ? "gains" : "loses"} optionalOldSelf.`)];
  });
  return [...compareDemands("CEL rule", textsOf(from), textsOf(to)), ...kept];
}

function compareUnion(keyword: "anyOf" | "oneOf", before: Structural, after: Structural): Finding[] {
  const [from, to] = [before[keyword], after[keyword]];
  if (!from) return to ? [breaks(`the value must now fit one of a list of alternatives (${keyword}).`)] : [];
  if (!to) return [harmless(`the value need no longer fit one of a list of alternatives (${keyword}).`)];
  if (lacking(from, to).length > 0)
    return [breaks(`one of the alternatives (${keyword}) is changed or removed.`)];
  if (to.length === from.length && lacking(to, from).length === 0) return [];
  // oneOf refuses a value that fits two alternatives, so a new one must fit nothing that an old one does.
  const isAlone = (old: JSONSchemaProps) => to.filter((each) => !excludeEachOther(old, each)).length === 1;
  if (keyword === "anyOf" || from.every(isAlone))
    return [harmless(`the alternatives (${keyword}) are extended.`)];
  return [breaks("the alternatives (oneOf) are extended, and a value that fits two of them is refused.")];
}

/** Whether both require one field and allow it no common value, as the members of a discriminated union do. */
function excludeEachOther(one: JSONSchemaProps, other: JSONSchemaProps): boolean {
  return (one.required ?? []).some((name) => {
    const [ours, theirs] = [one, other].map((member) => ownField(member.properties, name)?.enum);
    if (!ours || !theirs || !other.required?.includes(name)) return false;
    return lacking(ours, theirs).length === ours.length;
  });
}
