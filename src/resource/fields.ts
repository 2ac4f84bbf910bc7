import { isRecord, type JsonObject, ownField } from "../core/json.js";
import { preserveUnknown, type Structural } from "./keywords.js";

/** The server keeps these in an embedded resource whatever its schema says, as it does at the top of an object. */
const headFields = ["apiVersion", "kind", "metadata"];

/** Whether a server with this schema would keep a value at a path, rather than drop or refuse it as unknown. */
export function declares(root: Structural, path: readonly (string | number)[]): boolean {
  let schema = root;
  for (const step of path) {
    const isResource = schema === root || schema["x-kubernetes-embedded-resource"];
    if (isResource && headFields.includes(String(step))) return true;
    const next = schema.items
      ? typeof step === "number" && schema.items
      : (ownField(schema.properties, String(step)) ?? schema.additionalProperties);
    if (!next) return schema[preserveUnknown] === true;
    schema = next;
  }
  return true;
}

/** The fields of a schema that an installed one would drop, or would not fill with a default. */
export function fieldsLackedBy(installed: JsonObject, wanted: Structural, path = ""): string[] {
  const compare = (field: Structural | undefined, theirs: unknown, at: string): string[] => {
    if (!field) return [];
    const hasDefault = field.default !== undefined && field.default !== null;
    if (!isRecord(theirs)) return installed[preserveUnknown] === true && !hasDefault ? [] : [at];
    return [
      ...(hasDefault && theirs.default === undefined ? [at] : []),
      ...fieldsLackedBy(theirs, field, at),
    ];
  };
  const properties = isRecord(installed.properties) ? installed.properties : {};
  const others = installed.additionalProperties === true ? {} : installed.additionalProperties;
  return [
    ...Object.entries(wanted.properties ?? {}).flatMap(([name, field]) => {
      if (path === "" && headFields.includes(name)) return [];
      return compare(field, ownField(properties, name) ?? others, path ? `${path}.${name}` : name);
    }),
    ...compare(wanted.items, installed.items, `${path}[*]`),
    ...compare(wanted.additionalProperties, others, `${path}[*]`),
  ];
}
