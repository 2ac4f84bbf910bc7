// Recognises Kubernetes' own types in a CRD. A CRD keeps no trace of where a schema came from, so a field counts as
// such a type if its schema equals that type's at every depth. A type that was cut or extended does not.
import { jsonEqual } from "../../core/json.js";
import {
  embedMark,
  intOrString,
  isNote,
  pick,
  preserveUnknown,
  type Structural,
} from "../../resource/keywords.js";
import { quantityPattern } from "../../resource/pattern.js";
import { toStructural } from "../../resource/structural.js";
import { embed } from "../../schemas/index.js";
import { type PartName, parts } from "../../schemas/parts.generated.js";
import { plainSchema } from "../plan/crd-schema.js";

/**
 * The fewest fields, at all depths, by which a type is recognised. A user's own `{ name, value }` equals `HTTPHeader`
 * by chance, and so small a type is as quickly shown as named.
 */
const fewestFields = 5;

/** The two Pod affinities have one shape, and both are named. A shape that many types share says nothing. */
const mostTwins = 2;

/** The names of the built-in types that a plain schema equals. */
export function builtInTypesOf(schema: Structural): PartName[] {
  if (schema[intOrString] && schema.pattern === quantityPattern) return ["Quantity"];
  if (countFields(schema) < fewestFields) return [];
  const names = fieldNames(schema);
  const equals = (Object.keys(parts) as PartName[]).filter(
    (name) =>
      fieldNames(parts[name]) === names &&
      jsonEqual(shapeOf(schema), shapeOf(plainSchema(toStructural(embed(name)[embedMark], name)))),
  );
  return equals.length > mostTwins ? [] : equals;
}

function fieldNames({ properties = {} }: { readonly properties?: object }): string {
  return Object.keys(properties).sort().join();
}

function countFields({ properties = {}, items, additionalProperties }: Structural): number {
  const fields = Object.values(properties);
  const below = [...fields, items, additionalProperties].filter((each) => each !== undefined);
  return below.reduce((count, each) => count + countFields(each), fields.length);
}

/** A schema without what a user may add to a type where it is used, such as a description, a default or a rule. */
function shapeOf(schema: Structural): Structural {
  const isShape = (keyword: string) =>
    keyword === preserveUnknown || !(isNote(keyword) || keyword === "nullable");
  return pick(schema, Object.keys(schema).filter(isShape));
}
