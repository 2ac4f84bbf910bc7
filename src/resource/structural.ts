import { isRecord, ownField, type JsonObject } from "../core/json.js";
import { fieldError } from "./field-error.js";
import { quantityPattern, toRe2 } from "./pattern.js";
import { checkKeywords, intOrString, isNote, pick, preserveUnknown, type Structural } from "./keywords.js";
import { mergeUnion } from "./unions.js";
import { typeOfValue, typesOf, unionOf } from "./validator.js";

/** Rewrites a JSON Schema without references into the structural subset of OpenAPI that a CRD takes. */
export function toStructural(schema: unknown, path: string): Structural {
  if (schema === false) throw fieldError(path, "accepts no value. Remove it.");
  const source = isRecord(schema) ? flattenAllOf(schema, path) : {};
  checkKeywords(source, path);
  const notes = Object.keys(source).filter(isNote);
  const result: Structural = { ...shapeOf(source, path), ...pick(source, notes) };
  if (result["x-kubernetes-list-map-keys"]) result["x-kubernetes-list-type"] ??= "map";
  checkListType(result, path);
  return result;
}

function shapeOf(source: JsonObject, path: string): Structural {
  const branches = branchesOf(source);
  const values = branches.filter((branch) => typesOf(branch)[0] !== "null");
  const [first] = values;
  if (!first) throw fieldError(path, "accepts no value other than null. Remove it.");
  if (first === source) return singleTypeOf(source, path);
  const memberOf = (branch: JsonObject) => ({
    schema: toStructural(branch, path),
    closed: branch.additionalProperties === false,
  });
  const shape =
    values.length === 1
      ? toStructural(first, path)
      : mergeUnion(values.map(memberOf), path, { exclusive: "oneOf" in source, notes: source });
  if (values.length === branches.length) return shape;
  // The server finds null in no enum, not even one that lists it, but it skips allOf for a null.
  const { enum: choices, ...rest } = shape;
  return { ...rest, nullable: true, ...(choices && { allOf: [...(rest.allOf ?? []), { enum: choices }] }) };
}

/** Spells each way to write a union as a list of schemas with at most one type each. */
function branchesOf(source: JsonObject): JsonObject[] {
  const shared = pick(
    source,
    Object.keys(source).filter((key) => !isNote(key) && key !== "anyOf" && key !== "oneOf"),
  );
  const union = unionOf(source);
  if (union) {
    const flatten = (branch: JsonObject) =>
      Object.keys(branch).some(isNote) ? [branch] : branchesOf(branch);
    return union.flatMap((branch) => flatten({ ...shared, ...branch }));
  }
  const types = typesOf(source);
  if (types.length <= 1) return [source];
  const values = Array.isArray(source.enum) ? (source.enum as unknown[]) : undefined;
  const isOf = (type: string) => (value: unknown) => typeOfValue(value) === type || typeof value === type;
  return types.map((type) => ({ ...shared, type, ...(values && { enum: values.filter(isOf(type)) }) }));
}

function singleTypeOf(source: JsonObject, path: string): Structural {
  const [type] = typesOf(source);
  const values = "const" in source ? [source.const] : source.enum;
  const base = { type, ...(Array.isArray(values) && { enum: values }) };
  switch (type) {
    case undefined:
      return source[intOrString] ? {} : { [preserveUnknown]: true, nullable: true };
    case "string":
      return { ...base, ...stringRules(source, path) };
    case "integer":
    case "number":
      return { ...base, ...numberRules(source) };
    case "array":
      return { ...base, ...arrayRules(source, path) };
    case "object":
      return { ...base, ...objectRules(source, path) };
    default:
      return base;
  }
}

/** Formats that the server checks. It warns about others, and validators give a pattern for most of them. */
const stringFormats = new Set(
  (
    "bsonobjectid uri email hostname ipv4 ipv6 cidr mac uuid uuid3 uuid4 uuid5 isbn isbn10 isbn13 creditcard ssn " +
    "hexcolor rgbcolor byte password date duration datetime date-time k8s-short-name k8s-long-name"
  ).split(" "),
);

function stringRules(source: JsonObject, path: string): Structural {
  const format = typeof source.format === "string" ? source.format : undefined;
  const sources = [source.pattern ?? []].flat() as string[];
  const patterns = format === "quantity" ? [quantityPattern] : [];
  for (const original of sources) {
    // zod parses these addresses, and the pattern that it gives for them lacks forms such as ::ffff:1.2.3.4.
    if ((format === "ipv6" || format === "cidrv6") && original.includes("[0-9a-fA-F]{1,4}:")) continue;
    const translated = toRe2(original);
    if ("pattern" in translated) patterns.push(translated.pattern);
    // A validator's own pattern for a format is not the user's to change. It is still checked on reading.
    else if (!format || format === "regex" || sources.length > 1) {
      throw fieldError(
        path,
        `has the pattern /${original}/, but the server's regular expressions (RE2) lack ${translated.lacks}. ` +
          "Rewrite it, or check it in a refinement.",
      );
    }
  }
  const standIn = standInFor(format, { hasPattern: sources.length > 0, isTranslated: patterns.length > 0 });
  const isKnown = format !== undefined && stringFormats.has(format) && !standIn;
  patterns.push(...(standIn ?? []));
  const [pattern, ...more] = patterns;
  return {
    ...pick(source, ["minLength", "maxLength"]),
    ...(isKnown && { format }),
    ...(pattern !== undefined && { pattern }),
    ...(more.length > 0 && { allOf: more.map((other) => ({ pattern: other })) }),
  };
}

/**
 * The patterns that take a format's place, where the server means something narrower by it than validators do. A
 * format that comes without a pattern was written for the server, except for that of a URL.
 */
function standInFor(
  format: string | undefined,
  { hasPattern, isTranslated }: Record<"hasPattern" | "isTranslated", boolean>,
) {
  // Go's parser refuses much that browsers take, such as a stray "%".
  if (format === "uri") return [String.raw`^[\x00-\x20]*([A-Za-z][A-Za-z0-9+.\t\n\r-]*:|/)`];
  if (!hasPattern) return undefined;
  // The server refuses "redis-master" and "a.b".
  if (format === "hostname") return isTranslated ? [] : ["^[A-Za-z0-9][A-Za-z0-9.-]*$"];
  // Validators mean ISO 8601 by "duration", and the server means Go's "1h30m".
  return format === "duration" || (format === "email" && isTranslated) ? [] : undefined;
}

/** The server checks a whole number against a bound or a factor that it has cut to an int64. */
function numberRules(source: JsonObject): Structural {
  const { format, multipleOf } = source;
  const isInteger = typesOf(source)[0] === "integer";
  const [lower, upper] = [-1, 1].map((side) => boundOf(source, side, isInteger));
  const rules: Structural = {
    ...(lower && { minimum: lower.value, ...(lower.isExclusive && { exclusiveMinimum: true }) }),
    ...(upper && { maximum: upper.value, ...(upper.isExclusive && { exclusiveMaximum: true }) }),
    ...(Number.isInteger(multipleOf) && { multipleOf: multipleOf as number }),
  };
  if (format === "int32") {
    // The server refuses every value of a field whose bound does not fit its format.
    rules.minimum = Math.max(rules.minimum ?? -Infinity, -(2 ** 31));
    rules.maximum = Math.min(rules.maximum ?? Infinity, 2 ** 31 - 1);
  }
  if (typeof format === "string" && ["int32", "int64", "float", "double"].includes(format))
    rules.format = format;
  return rules;
}

/** The upper bound for the side 1, or the lower one for -1, in a form that refuses no whole number within it. */
function boundOf(source: JsonObject, side: number, isInteger: boolean) {
  const given =
    side > 0 ? [source.maximum, source.exclusiveMaximum] : [source.minimum, source.exclusiveMinimum];
  // Mirrored, a lower bound is an upper one.
  const [inclusive = Infinity, exclusive = Infinity] = given.map((each) =>
    typeof each === "number" ? side * each : undefined,
  );
  const bound = Math.min(inclusive, exclusive);
  const mirrored = (value: number, isExclusive = false) => ({ value: side * value + 0, isExclusive });
  if (bound >= 2 ** 63) return undefined;
  if (Number.isInteger(bound)) return mirrored(bound, bound === exclusive);
  if (isInteger) return mirrored(Math.floor(bound));
  // Below 2.5 would become below 2. Up to the next lower float means the same, and becomes up to 2.
  return bound === exclusive && bound > 0
    ? mirrored(bound * (1 - Number.EPSILON / 2))
    : mirrored(bound, bound === exclusive);
}

function arrayRules(source: JsonObject, path: string): Structural {
  return {
    items: toStructural(source.items, `${path}[*]`),
    ...pick(source, ["minItems", "maxItems"]),
    ...(source.uniqueItems === true && { "x-kubernetes-list-type": "set" }),
  };
}

function objectRules(source: JsonObject, path: string): Structural {
  const rules = pick(source, ["minProperties", "maxProperties"]);
  if (Array.isArray(source.required) && source.required.length > 0)
    rules.required = source.required as string[];
  let fields = Object.entries(isRecord(source.properties) ? source.properties : {});
  let others = source.additionalProperties ?? !("properties" in source);

  const keys = isRecord(source.propertyNames) ? source.propertyNames : {};
  const names = "const" in keys ? [keys.const] : keys.enum;
  if (Array.isArray(names)) {
    fields = [...names.map((name): [string, unknown] => [String(name), others]), ...fields];
    others = false;
  } else if (["pattern", "format", "minLength", "maxLength", "allOf", "anyOf"].some((key) => key in keys)) {
    throw fieldError(path, "restricts its keys, and a CRD cannot. Use a CEL rule or a refinement for that.");
  }

  if (fields.length > 0) {
    rules.properties = Object.fromEntries(
      fields.map(([name, field]) => [name, toStructural(field, `${path}.${name}`)]),
    );
  }
  if (others === false) return rules;
  const values = toStructural(others, `${path}[*]`);
  if (values.type === undefined && values[preserveUnknown]) return { ...rules, [preserveUnknown]: true };
  if (fields.length === 0) return { ...rules, additionalProperties: values };
  throw fieldError(
    path,
    "has both named fields and a type for other keys, and a CRD takes one or the other.",
  );
}

/** Folds an intersection into one schema, in which `pattern` may be a list. */
function flattenAllOf(schema: JsonObject, path: string): JsonObject {
  const { allOf, ...merged } = schema;
  if (!Array.isArray(allOf)) return schema;
  for (const part of allOf.filter(isRecord)) {
    for (const [key, value] of Object.entries(flattenAllOf(part, path))) {
      if (isNote(key) && key in schema) continue;
      merged[key] = key in merged ? intersect(key, merged[key], value, path) : value;
    }
  }
  return merged;
}

function intersect(key: string, a: unknown, b: unknown, path: string): unknown {
  if (JSON.stringify(a) === JSON.stringify(b) || key === "description" || key === "title") return a;
  if (["pattern", "required", "x-kubernetes-validations"].includes(key)) return [...new Set([a, b].flat())];
  if (/^(min|exclusiveMin)/.test(key)) return Math.max(Number(a), Number(b));
  if (/^(max|exclusiveMax)/.test(key)) return Math.min(Number(a), Number(b));
  if (key === "properties" && isRecord(a) && isRecord(b)) {
    const both = (name: string) => ({ allOf: [ownField(a, name), ownField(b, name)] });
    return Object.fromEntries(Object.keys({ ...a, ...b }).map((name) => [name, both(name)]));
  }
  throw fieldError(path, `is an intersection whose sides differ in "${key}". Write it as one schema.`);
}

function checkListType(list: Structural, path: string): void {
  const listType = list["x-kubernetes-list-type"];
  if (listType === undefined) return;
  if (!list.items) throw fieldError(path, "has a list type or list-map keys, but is not an array.");
  if (!["atomic", "set", "map"].includes(listType))
    throw fieldError(path, `has the list type "${listType}". Write "atomic", "set" or "map".`);
  if (
    listType === "set" &&
    list.items.type === "object" &&
    list.items["x-kubernetes-map-type"] !== "atomic"
  ) {
    throw fieldError(
      path,
      'is a set of objects. Give it list-map keys instead, or give its items "x-kubernetes-map-type": "atomic".',
    );
  }
  if (listType !== "map") return;
  const keys = list["x-kubernetes-list-map-keys"];
  if (!Array.isArray(keys) || keys.length === 0) {
    throw fieldError(path, 'is a list map, so it needs keys, as in "x-kubernetes-list-map-keys": ["name"].');
  }
  for (const key of keys as string[]) {
    const field = ownField(list.items.properties, key);
    const isScalar =
      field !== undefined && field.type !== "object" && field.type !== "array" && !field.nullable;
    if (isScalar && (list.items.required?.includes(key) || "default" in field)) continue;
    throw fieldError(
      `${path}[*].${key}`,
      "is a list-map key, so it must be a string, number or boolean that is required or has a default.",
    );
  }
}
