// One spelling for a CRD's schemas. The API server drops empty values when it stores a CRD, and generators differ in
// what they spell out, so two schemas are compared only after both have been brought into this form.
import { isRecord, type JsonObject } from "../../core/json.js";
import type { CustomResourceDefinitionVersion } from "../../kinds/apiextensions.js";
import { intOrString, type Structural } from "../../resource/keywords.js";

/** Keywords that hold a user's value, in which `false`, `""` and `[]` mean something. */
const valued = ["default", "example"];

/** What holds when a keyword is left out. */
const implied: Readonly<JsonObject> = {
  minLength: 0,
  minItems: 0,
  minProperties: 0,
  "x-kubernetes-list-type": "atomic",
  "x-kubernetes-map-type": "granular",
};

/** The schema of a version's whole object. The fields that every object has are there, declared or not. */
export function rootSchemaOf(version: CustomResourceDefinitionVersion): Structural {
  const root = plainSchema(version.schema?.openAPIV3Schema);
  const common = { apiVersion: { type: "string" }, kind: { type: "string" }, metadata: { type: "object" } };
  return { ...root, properties: { ...common, ...root.properties } };
}

/** A copy of a schema, at every depth without the keywords that say nothing. */
export function plainSchema(given: unknown): Structural {
  const entries = Object.entries(isRecord(given) ? given : {}).flatMap(([keyword, value]) => {
    const isSilent = valued.includes(keyword) ? value === undefined || value === null : isEmpty(value);
    return isSilent || value === implied[keyword] ? [] : [[keyword, plainValue(keyword, value)] as const];
  });
  const schema: Structural = Object.fromEntries(entries);
  if (schema.properties && Object.keys(schema.properties).length === 0) delete schema.properties;
  // Some generators repeat in anyOf what the extension says.
  if (schema[intOrString] && schema.anyOf?.every((member) => Object.keys(member).join() === "type"))
    delete schema.anyOf;
  return withEnumLifted(schema);
}

function plainValue(keyword: string, value: unknown): unknown {
  if (["items", "additionalProperties", "not"].includes(keyword)) return plainSchema(value);
  if (keyword === "properties" && isRecord(value))
    return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, plainSchema(field)]));
  if (!Array.isArray(value)) return value;
  if (["allOf", "anyOf", "oneOf"].includes(keyword)) return value.map(plainSchema);
  return keyword === "x-kubernetes-validations" ? value.map(withoutEmpty) : value;
}

/** The enum of a field that may be null stands inside allOf, where the server does not hold a null against it. */
function withEnumLifted(schema: Structural): Structural {
  const { allOf = [], ...rest } = schema;
  const part = allOf.find((each) => Object.keys(each).join() === "enum");
  if (!part || schema.enum) return schema;
  const others = allOf.filter((each) => each !== part);
  return { ...rest, enum: part.enum, ...(others.length > 0 && { allOf: others }) };
}

/** A copy of an object without the fields that the server would not store. */
export function withoutEmpty(object: object): JsonObject {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => !isEmpty(value)));
}

function isEmpty(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return value === undefined || value === null || value === false || value === "";
}

/** The path of a field, as in `spec.size`. A name that would be misread is quoted, as in `spec["a.b"]`. */
export function fieldPath(parent: string, name: string): string {
  if (!/^[\p{L}\p{N}_$-]+$/u.test(name)) return `${parent}[${JSON.stringify(name)}]`;
  return parent === "" ? name : `${parent}.${name}`;
}

export function typeName(schema: Structural): string {
  return schema[intOrString] ? "integer or string" : (schema.type ?? "any");
}

/** Whether a bound is only the one that validators give every integer, because JavaScript counts no further. */
export function isSafeIntegerBound(bound: number): boolean {
  return Math.abs(bound) === Number.MAX_SAFE_INTEGER;
}
