// Puts into words what a schema demands of a value.
import type { JSONSchemaProps, ValidationRule } from "../../kinds/apiextensions.js";
import { preserveUnknown, type Structural } from "../../resource/keywords.js";
import { quantityPattern } from "../../resource/pattern.js";
import { isSafeIntegerBound } from "../plan/crd-schema.js";
import { code, hexEscape, json, text } from "./markdown.js";

/** Short phrases in Markdown about a plain schema itself, and none about its fields or items. */
export function validationOf(schema: Structural): string[] {
  return [
    ...checksOf(schema),
    ...storageOf(schema),
    ...(schema["x-kubernetes-validations"] ?? []).map(ruleOf),
  ];
}

function checksOf(schema: JSONSchemaProps): string[] {
  const { enum: choices, format, pattern, multipleOf, allOf = [], anyOf, oneOf, not } = schema;
  return [
    choices && `${choices.length > 1 ? "one of" : "equal to"} ${choices.map(json).join(", ")}`,
    ...boundsOf(schema),
    multipleOf !== undefined && `a multiple of ${multipleOf}`,
    sizeOf(schema.minLength, schema.maxLength, "character"),
    sizeOf(schema.minItems, schema.maxItems, "item"),
    sizeOf(schema.minProperties, schema.maxProperties, "key"),
    format && `format ${code(format)}`,
    pattern && patternOf(pattern),
    ...allOf.flatMap(demandsOf),
    anyOf && `at least one of these: ${alternativesOf(anyOf)}`,
    oneOf && `exactly one of these: ${alternativesOf(oneOf)}`,
    not && refusalOf(not),
  ].filter((phrase) => typeof phrase === "string");
}

/** The bounds that come with every integer, or with every one of 32 bits, are left out. */
function boundsOf({
  minimum,
  maximum,
  exclusiveMinimum,
  exclusiveMaximum,
  format,
}: JSONSchemaProps): string[] {
  const isTelling = (bound: number | undefined, ofInt32: number): bound is number =>
    bound !== undefined && !isSafeIntegerBound(bound) && !(format === "int32" && bound === ofInt32);
  return [
    ...(isTelling(minimum, -(2 ** 31)) ? [`${exclusiveMinimum ? "above" : "at least"} ${minimum}`] : []),
    ...(isTelling(maximum, 2 ** 31 - 1) ? [`${exclusiveMaximum ? "below" : "at most"} ${maximum}`] : []),
  ];
}

function sizeOf(least: number | undefined, most: number | undefined, unit: string): string | undefined {
  const counted = (count: number) => `${count} ${unit}${count === 1 ? "" : "s"}`;
  if (most === undefined) return least === undefined ? undefined : `at least ${counted(least)}`;
  if (least === undefined) return `at most ${counted(most)}`;
  return least === most ? `exactly ${counted(most)}` : `${least} to ${counted(most)}`;
}

function patternOf(pattern: string): string {
  if (pattern === quantityPattern) return "a quantity, such as `250m` or `2Gi`";
  return `matches ${code(pattern.replace(/\p{Cc}/gu, hexEscape))}`;
}

function alternativesOf(members: readonly JSONSchemaProps[]): string {
  return members.map((member) => `(${demandsOf(member).join("; ") || "anything"})`).join(" or ");
}

/** A part of a union has no table of its own, so what it demands of fields and items is said along with the rest. */
function demandsOf(part: JSONSchemaProps): string[] {
  const { required = [], properties = {}, items } = part as Structural;
  const about = (subject: string, schema: Structural) =>
    demandsOf(schema).map((each) => `${subject}: ${each}`);
  return [
    ...Object.entries(properties).flatMap(([name, field]) => about(code(name), field)),
    ...(required.length > 0 ? [`has ${required.map(code).join(", ")}`] : []),
    ...(items ? about("each item", items) : []),
    ...checksOf(part),
  ];
}

/** A closed member of a union refuses each field of the other members, which reads best as a list of names. */
function refusalOf(not: JSONSchemaProps): string {
  const members = not.anyOf && Object.keys(not).length === 1 ? not.anyOf : [not];
  const isOneField = (each: JSONSchemaProps) => Object.keys(each).length === 1 && each.required?.length === 1;
  if (!members.every(isOneField)) return `not ${alternativesOf([not])}`;
  const names = members.flatMap(({ required = [] }) => required);
  return `has no ${names.map(code).join(", ")}`;
}

function storageOf(schema: Structural): string[] {
  const keys = schema["x-kubernetes-list-map-keys"];
  return [
    keys && `items are unique by ${keys.map(code).join(", ")}`,
    schema["x-kubernetes-list-type"] === "set" && "items are unique",
    schema["x-kubernetes-map-type"] === "atomic" && "replaced as a whole",
    schema["x-kubernetes-embedded-resource"] && "a Kubernetes object, with `apiVersion` and `kind`",
    schema[preserveUnknown] && schema.type === "object" && "unknown fields are kept",
  ].filter((phrase) => typeof phrase === "string");
}

function ruleOf({ rule, message, messageExpression }: ValidationRule): string {
  const stated = `rule ${code(rule.trim())}`;
  if (message) return `${stated}: ${text(message)}`;
  return messageExpression ? `${stated}, with the message ${code(messageExpression.trim())}` : stated;
}
