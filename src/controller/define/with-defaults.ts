// Wraps the functions that are called with cached objects outside a run, so that they see the declared defaults
// as a run does. The cache itself is shared, and keeps what the server sent.
import type { InformerOptions } from "../../cache/informer.js";
import type { Kind, KindSchema } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import type { Filter } from "./filters.js";

/** A partial object is left as it is, because a field that it lacks may well have a value on the server. */
export function schemaForDefaults(kind: Kind, options: InformerOptions): KindSchema | undefined {
  return options.metadataOnly || options.transform ? undefined : kind.schema;
}

export function seeingDefaults<Result>(
  schema: KindSchema | undefined,
  callback: (object: KubeObject) => Result,
): (object: KubeObject) => Result {
  return schema ? (object) => callback(schema.withDefaults(object)) : callback;
}

export function filterSeeingDefaults(schema: KindSchema | undefined, filter: Filter): Filter {
  if (!schema) return filter;
  return (event) => {
    const object = schema.withDefaults(event.object);
    const previous = event.previous && schema.withDefaults(event.previous);
    const isSame = object === event.object && previous === event.previous;
    return filter(isSame ? event : Object.assign({}, event, { object }, previous && { previous }));
  };
}
