import { isRecord, type JsonObject } from "../../core/json.js";
import { docComment, indent, propertyName, stringLiteral } from "./source-text.js";

export interface PrintOptions {
  /** Turn descriptions into doc comments. */
  readonly docs: boolean;
  /** Let an enum suggest its values but accept any string. */
  readonly openEnums: boolean;
  /** Print what a writer must give, which is not a field that the server fills in with its default. */
  readonly isInput?: boolean;
  /** The name of the type that stands for a schema, if it has one. */
  readonly nameOf?: (schema: JsonObject) => string | undefined;
}

/** The deeply readonly TypeScript type of an OpenAPI schema. What it cannot tell is `unknown`. */
export function printType(schema: unknown, options: PrintOptions): string {
  return alternatives(schema, options).join(" | ");
}

/** An interface whose body starts with the members in `head`, which replace the schema's own. */
export function printInterface(
  name: string,
  schema: JsonObject,
  options: PrintOptions,
  head: Readonly<Record<string, string>> = {},
): string {
  return `export interface ${name} ${printMembers(schema, options, head)}\n`;
}

/** The members with which the type of every kind starts. */
export function kindHead(apiVersion: string, kind: string, metadataType: string): Record<string, string> {
  return {
    apiVersion: `readonly apiVersion?: ${stringLiteral(apiVersion)} | undefined;`,
    kind: `readonly kind?: ${stringLiteral(kind)} | undefined;`,
    metadata: `readonly metadata: ${metadataType};`,
  };
}

function alternatives(schema: unknown, options: PrintOptions): string[] {
  if (!isRecord(schema)) return ["unknown"];
  const types = nonNullAlternatives(schema, options);
  if (types.includes("unknown")) return ["unknown"];
  return [...new Set(schema.nullable === true ? [...types, "null"] : types)];
}

function nonNullAlternatives(schema: JsonObject, options: PrintOptions): string[] {
  const name = options.nameOf?.(schema);
  if (name !== undefined) return [name];
  const literals = enumLiterals(schema.enum);
  if (literals) return options.openEnums ? [...literals, "(string & {})"] : literals;
  if (schema["x-kubernetes-int-or-string"] === true) return ["number", "string"];
  switch (schema.type ?? (isRecord(schema.properties) ? "object" : undefined)) {
    case "string":
      return ["string"];
    case "boolean":
      return ["boolean"];
    case "integer":
    case "number":
      return ["number"];
    case "array":
      return [printArray(alternatives(schema.items, options))];
    case "object":
      return [printObject(schema, options)];
    default:
      return ["unknown"];
  }
}

function enumLiterals(values: unknown): string[] | undefined {
  if (!Array.isArray(values)) return undefined;
  const literals: string[] = [];
  for (const value of values as unknown[]) {
    if (typeof value === "string") literals.push(stringLiteral(value));
    else if (typeof value === "boolean" || Number.isFinite(value)) literals.push(JSON.stringify(value));
    else if (value !== null) return undefined;
  }
  return literals.length > 0 ? literals : undefined;
}

function printArray(items: readonly string[]): string {
  const item = items.join(" | ");
  return items.length > 1 || item.startsWith("readonly ") ? `readonly (${item})[]` : `readonly ${item}[]`;
}

function printObject(schema: JsonObject, options: PrintOptions): string {
  if (schema["x-kubernetes-embedded-resource"] === true) {
    // The server keeps these three whether or not the schema lists them.
    const properties = {
      apiVersion: { type: "string" },
      kind: { type: "string" },
      ...propertiesOf(schema),
      metadata: { type: "object" },
    };
    return printMembers({ ...schema, properties }, options, {});
  }
  if (Object.keys(propertiesOf(schema)).length > 0) return printMembers(schema, options, {});
  return `{ readonly [key: string]: ${printType(schema.additionalProperties, options)} }`;
}

function propertiesOf(schema: JsonObject): JsonObject {
  return isRecord(schema.properties) ? schema.properties : {};
}

function printMembers(
  schema: JsonObject,
  options: PrintOptions,
  head: Readonly<Record<string, string>>,
): string {
  const required = new Set(Array.isArray(schema.required) ? schema.required : []);
  const members = Object.values(head);
  const properties = propertiesOf(schema);
  // Sorted as the server sorts them, so that a file and a cluster give the same text.
  for (const name of Object.keys(properties).sort()) {
    const property = properties[name];
    if (Object.hasOwn(head, name)) continue;
    const type = printType(property, options);
    const optionalType = type === "unknown" ? type : `${type} | undefined`;
    const docs = options.docs && isRecord(property) ? docComment(property.description) : "";
    const isFilledIn = options.isInput && isRecord(property) && property.default != null;
    const isNeeded = required.has(name) && !isFilledIn;
    members.push(`${docs}readonly ${propertyName(name)}${isNeeded ? `: ${type}` : `?: ${optionalType}`};`);
  }
  if (schema["x-kubernetes-preserve-unknown-fields"] === true || schema.additionalProperties) {
    members.push("readonly [key: string]: unknown;");
  }
  return `{\n${indent(members.join("\n"))}\n}`;
}
