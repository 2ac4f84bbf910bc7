import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { isRecord, jsonEqual, ownField, type JsonObject } from "../core/json.js";
import { fieldError } from "./field-error.js";
import { embedMark, isNote, pick } from "./keywords.js";

/** A schema of any library that implements Standard Schema and Standard JSON Schema, as zod 4 and ArkType do. */
export interface Validator<Input = unknown, Output = Input> {
  readonly "~standard": StandardSchemaV1.Props<Input, Output> & StandardJSONSchemaV1.Props<Input, Output>;
}

/** Stands in a JSON Schema where the validator had something that JSON does not. */
const notJson = "x-keelson-not-json";
const mark = () => ({ [notJson]: true });

/** Left alone, zod throws for a Date without saying where it is, and ArkType lets it pass for "anything". */
const libraryOptions: Readonly<Record<string, JsonObject>> = {
  zod: { unrepresentable: mark },
  arktype: { fallback: { date: mark, domain: mark, proto: mark } },
};

/** Definitions may multiply when they are written out, and the server stores no CRD of this size anyway. */
const maxNodes = 100_000;

/** The JSON Schemas of what the validator accepts and of what it gives, free of references. */
export function jsonSchemasOf(validator: Validator, path: string): Record<"input" | "output", JsonObject> {
  const standard = (validator as Partial<Validator> | null | undefined)?.["~standard"] as
    Partial<Validator["~standard"]> | undefined;
  if (typeof standard?.validate !== "function" || !standard.jsonSchema) {
    throw fieldError(
      path,
      "must be a schema that implements Standard Schema and Standard JSON Schema, such as z.object({ … }) " +
        "from zod 4.2 or later (not zod/mini).",
    );
  }
  const input = jsonSchemaOf(validator, "input", path);
  const output = jsonSchemaOf(validator, "output", path);
  refuseTransforms(typesByPath(input, path), typesByPath(output, path));
  return { input, output };
}

function jsonSchemaOf(
  { "~standard": standard }: Validator,
  form: "input" | "output",
  path: string,
): JsonObject {
  let root: JsonObject;
  try {
    const options = { target: "draft-2020-12", libraryOptions: ownField(libraryOptions, standard.vendor) };
    root = standard.jsonSchema[form](options);
  } catch (error) {
    throw fieldError(path, `has no JSON Schema. ${standard.vendor} says: ${String(error)}`);
  }
  return inlineReferences(root, path);
}

export function unionOf(schema: JsonObject): JsonObject[] | undefined {
  const branches = schema.oneOf ?? schema.anyOf;
  return Array.isArray(branches) ? branches.filter(isRecord) : undefined;
}

/** A copy in which `change` has replaced each schema directly below this one. */
function mapChildren(
  schema: JsonObject,
  path: string,
  change: (child: JsonObject, path: string) => JsonObject,
): JsonObject {
  const visit = (child: unknown, at: string) => (isRecord(child) ? change(child, at) : child);
  const result = { ...schema };
  if (isRecord(schema.properties)) {
    const entries = Object.entries(schema.properties);
    result.properties = Object.fromEntries(
      entries.map(([name, child]) => [name, visit(child, `${path}.${name}`)]),
    );
  }
  for (const key of ["items", "additionalProperties", "propertyNames"]) {
    if (key in schema)
      result[key] = visit(schema[key], key === "propertyNames" ? `${path}[key]` : `${path}[*]`);
  }
  for (const key of ["anyOf", "oneOf", "allOf"]) {
    const branches = schema[key];
    if (Array.isArray(branches)) result[key] = branches.map((branch) => visit(branch, path));
  }
  return result;
}

function inlineReferences(root: JsonObject, rootPath: string): JsonObject {
  let nodes = 0;
  const inline = (schema: JsonObject, path: string, open: readonly string[]): JsonObject => {
    if (++nodes > maxNodes) throw fieldError(rootPath, `has over ${maxNodes} fields, too many for a CRD.`);
    const embedded = embeddedIn(schema, path);
    if (embedded) return inline(embedded, path, open);
    const { $ref, ...rest } = schema;
    if (typeof $ref !== "string") return mapChildren(schema, path, (child, at) => inline(child, at, open));
    const target = follow(root, $ref);
    if (!target) throw fieldError(path, `refers to ${$ref}, which is not part of the schema.`);
    if (isAnyJson(target, $ref)) return rest;
    if (!open.includes($ref)) return inline({ ...target, ...rest }, path, [...open, $ref]);
    throw fieldError(path, "is recursive, and a CRD cannot be. Limit the depth, or leave the field untyped.");
  };
  return inline(root, rootPath, ["#"]);
}

/**
 * The schema of the built-in type that a field's metadata carries, if it does. That schema takes the place of the
 * field's own, of which only the notes remain, and whether it may be null.
 */
function embeddedIn(schema: JsonObject, path: string): JsonObject | undefined {
  const branches = unionOf(schema) ?? [];
  const values = branches.filter((branch) => typesOf(branch).join() !== "null");
  // ArkType gives the metadata of a union to each of its members.
  const isOnEach =
    values.length > 1 && values.every((each) => jsonEqual(each[embedMark], values[0]?.[embedMark]));
  const source = isOnEach ? { ...values[0], ...schema } : schema;
  const embedded = source[embedMark];
  if (!isRecord(embedded)) return undefined;

  const own = [schema, ...branches].flatMap(typesOf);
  const wanted = [embedded, ...(unionOf(embedded) ?? [])].flatMap(typesOf);
  const misfit = own.find(
    (type) => type !== "null" && !wanted.includes(type === "number" ? "integer" : type),
  );
  if (misfit) {
    throw fieldError(
      path,
      `is of type ${misfit}, but embeds a type that is ${wanted.join(" or ")}. ` +
        "Give the metadata to a schema of that type. In a list, that is the schema of the items.",
    );
  }
  const notes = pick(source, Object.keys(source).filter(isNote));
  return { ...(own.includes("null") ? { anyOf: [embedded, { type: "null" }] } : embedded), ...notes };
}

function follow(root: JsonObject, reference: string): JsonObject | undefined {
  const [start, ...steps] = reference.split("/");
  let found: unknown = start === "#" ? root : undefined;
  for (const step of steps) {
    found = isRecord(found) ? ownField(found, step.replaceAll("~1", "/").replaceAll("~0", "~")) : undefined;
  }
  return isRecord(found) ? found : undefined;
}

/** The recursive union with which validators say "any JSON value". */
function isAnyJson(schema: JsonObject, reference: string): boolean {
  const branches = unionOf(schema) ?? [];
  const recurs = (key: string) =>
    branches.some(({ [key]: child }) => isRecord(child) && child.$ref === reference);
  const types = new Set(branches.flatMap(typesOf));
  return (
    recurs("items") &&
    recurs("additionalProperties") &&
    ["string", "number", "boolean"].every((type) => types.has(type))
  );
}

export function typeOfValue(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) || typeof value === "bigint" ? "integer" : typeof value;
}

export function typesOf(schema: JsonObject): string[] {
  const values = "const" in schema ? [schema.const] : schema.enum;
  // zod calls the literal 1 a number.
  if (schema.type === "number" && Array.isArray(values) && values.every(Number.isInteger)) return ["integer"];
  if (schema.type !== undefined) return [schema.type as string | string[]].flat();
  return Array.isArray(values) ? [...new Set(values.map(typeOfValue))] : [];
}

type TypesByPath = Map<string, Set<string>>;

function typesByPath(schema: JsonObject, path: string, found: TypesByPath = new Map()): TypesByPath {
  const types = found.get(path) ?? new Set();
  found.set(path, types);
  for (const type of typesOf(schema)) types.add(type === "integer" ? "number" : type);
  if (schema[notJson]) types.add(notJson);
  mapChildren(schema, path, (child, at) => {
    typesByPath(child, at, found);
    return child;
  });
  return found;
}

/** Reads are the wire's JSON under the schema's output type, which is only true if input and output agree. */
function refuseTransforms(input: TypesByPath, output: TypesByPath): void {
  for (const [path, types] of input) {
    if (types.has(notJson)) throw fieldError(path, "is not JSON. Use a string for a date or a big integer.");
  }
  const listed = (types: Set<string> | undefined) => [...(types ?? [])].sort().join();
  for (const [path, types] of output) {
    if (listed(types) === listed(input.get(path))) continue;
    throw fieldError(
      path,
      "is transformed, but objects are read as the server stores them. Remove the transform, " +
        "and convert the value where you use it.",
    );
  }
}
