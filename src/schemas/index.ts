// The parts of the built-in kinds for any validator. This is an entry point of its own, because `defineResource` is
// synchronous and could not load the table on demand in a way that survives bundling.
import { UsageError } from "../core/errors.js";
import { draft, type JsonObject } from "../core/json.js";
import { embedMark } from "../resource/keywords.js";
import type { Field } from "./field.js";
import { type PartName, parts } from "./parts.generated.js";

/**
 * Gives the metadata that makes a field one of Kubernetes' own types in the CRD, as in
 * `type("object").configure(embed("Affinity"))`. The server then checks the field, so the validator need not. The
 * name is one of those that `keelson/zod` exports.
 * @shown embed(name: string): Record<string, unknown>
 */
export function embed(name: PartName): Readonly<Record<string, unknown>> {
  if (Object.hasOwn(parts, name)) return { [embedMark]: draft(jsonSchemaOf(parts[name])) };
  throw new UsageError(
    `embed: ${JSON.stringify(name)} is not a part of a built-in kind. ` +
      'Give the name of a type in "keelson/kinds", such as "Affinity", or "Quantity" or "IntOrString".',
  );
}

function jsonSchemaOf({ $ref, nullable, ...field }: Field): JsonObject {
  if (nullable) return { anyOf: [jsonSchemaOf({ ...field, ...($ref && { $ref }) }), { type: "null" }] };
  if ($ref) return jsonSchemaOf({ ...parts[$ref as PartName], ...field });
  const { items, properties, additionalProperties } = field;
  const fields = Object.entries(properties ?? {}).map(([name, each]) => [name, jsonSchemaOf(each)] as const);
  return {
    ...field,
    ...(items && { items: jsonSchemaOf(items) }),
    ...(properties && { properties: Object.fromEntries(fields) }),
    ...(additionalProperties && { additionalProperties: jsonSchemaOf(additionalProperties) }),
  };
}
