import type { JsonObject } from "../core/json.js";
import type { JSONSchemaProps } from "../kinds/apiextensions.js";
import { fieldError } from "./field-error.js";

type Nested = "items" | "properties" | "additionalProperties";

/** The schema of one field of a CRD, while it is being built. */
export interface Structural extends Omit<
  { -readonly [Key in keyof JSONSchemaProps]: JSONSchemaProps[Key] },
  Nested
> {
  items?: Structural;
  properties?: Record<string, Structural>;
  additionalProperties?: Structural;
}

export const intOrString = "x-kubernetes-int-or-string";
export const preserveUnknown = "x-kubernetes-preserve-unknown-fields";

/** Holds the JSON Schema of a built-in type in a field's metadata. It does not reach the CRD. */
export const embedMark = "x-keelson-embed";
/** Marks a quantity whose type is `string`, although a number may be stored. It does not reach the CRD. */
export const quantityMark = "x-keelson-quantity";

const extensions = [
  intOrString,
  preserveUnknown,
  "x-kubernetes-embedded-resource",
  "x-kubernetes-list-map-keys",
  "x-kubernetes-list-type",
  "x-kubernetes-map-type",
  "x-kubernetes-validations",
];

const ruleKeys = ["rule", "message", "messageExpression", "reason", "fieldPath", "optionalOldSelf"];

const useRule = "Use a CEL rule or a refinement for that.";
const inexpressible = new Map([
  ["prefixItems", "is a tuple, and a CRD's lists have one type of item. Use an array or an object."],
  ["patternProperties", `restricts its keys, and a CRD cannot. ${useRule}`],
  ...["not", "if", "contains", "dependentRequired", "dependentSchemas", "unevaluatedProperties"].map(
    (keyword) =>
      [keyword, `needs the keyword "${keyword}", which keelson cannot put in a CRD. ${useRule}`] as const,
  ),
]);

/** Keywords that are not refused here and not copied elsewhere only annotate, as `examples` does. */
export function checkKeywords(schema: JsonObject, path: string): void {
  for (const keyword of Object.keys(schema)) {
    const problem = inexpressible.get(keyword);
    if (problem) throw fieldError(path, problem);
    if (!keyword.startsWith("x-kubernetes-") || extensions.includes(keyword)) continue;
    throw fieldError(path, `has the unknown key "${keyword}". The known ones are: ${extensions.join(", ")}.`);
  }
  const rules = schema["x-kubernetes-validations"];
  if (rules !== undefined) checkRules(rules, path);
}

export function checkRules(rules: unknown, path: string): void {
  const isRule = (entry: { rule?: unknown } | null) => typeof entry?.rule === "string";
  if (!Array.isArray(rules) || !rules.every(isRule))
    throw fieldError(path, 'has CEL rules that are not a list like [{ rule: "self.min <= self.max" }].');
  const unknown = rules.flatMap((rule: object) => Object.keys(rule)).find((key) => !ruleKeys.includes(key));
  if (unknown === undefined) return;
  throw fieldError(
    path,
    `has a CEL rule with the unknown key "${unknown}". The known ones are: ${ruleKeys.join(", ")}.`,
  );
}

/** Says something about a field as a whole, even if the field is a union. */
export function isNote(keyword: string): boolean {
  return ["title", "description", "default"].includes(keyword) || keyword.startsWith("x-kubernetes-");
}

export function pick(schema: object, keywords: readonly string[]): Structural {
  return Object.fromEntries(
    Object.entries(schema).filter(([keyword, value]) => keywords.includes(keyword) && value !== undefined),
  );
}
