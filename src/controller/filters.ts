import type { InformerEvent } from "../cache/informer.js";
import { jsonEqual } from "../core/json.js";
import type { KubeObject } from "../core/object.js";

/** Whether an event should wake a run. */
export type Filter<T = KubeObject> = (event: InformerEvent<T>) => boolean;

function changed(field: "generation" | "labels" | "annotations"): Filter {
  return ({ object, previous, reason }) =>
    !previous || reason === "resync" || !jsonEqual(object.metadata[field], previous.metadata[field]);
}

/** Passes adds, resyncs and changes of the spec. A kind without a generation always passes. */
export const generationChanged: Filter = (event) =>
  event.object.metadata.generation === undefined || changed("generation")(event);

/** Passes adds, resyncs and changes of the labels. */
export const labelsChanged: Filter = changed("labels");

/** Passes adds, resyncs and changes of the annotations. */
export const annotationsChanged: Filter = changed("annotations");
