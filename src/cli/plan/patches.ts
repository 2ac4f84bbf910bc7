// Works out a write's result locally, for an object that earlier dry runs have changed and the server has not.
import jsonPatch, { type Operation } from "fast-json-patch";
import { Overlay } from "../../controller/children/overlay.js";
import { apiError, toError } from "../../core/errors.js";
import { draft, isRecord, type JsonObject, ownField } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";

/** An object of any kind, with all of its fields. */
export type Whole = KubeObject & JsonObject;

/** A write that leaves an object behind, as `ctx` or a client was asked for it. */
export type Save =
  | { readonly verb: "create" | "update"; readonly body: Whole }
  | { readonly verb: "apply"; readonly body: Whole; readonly fieldManager: string }
  | { readonly verb: "patch"; readonly patch: JsonObject };

/** A strategic merge patch is taken for a plain one, which is right unless it edits a list. */
export function resultOf(save: Save, current: Whole): Whole {
  switch (save.verb) {
    case "create":
      return save.body;
    case "update":
      return { ...save.body, metadata: { ...save.body.metadata, ...identityOf(current) } };
    case "apply":
      return merged(current, new Overlay(current, save.body, save.fieldManager).patchRemoving([]));
    case "patch":
      if (Array.isArray(save.patch.json)) return withJsonPatch(current, save.patch.json as Operation[]);
      return merged(current, save.patch.merge ?? save.patch.strategic);
  }
}

/** Applies a JSON merge patch. */
export function merged(object: Whole, patch: unknown): Whole {
  const merge = (value: unknown, change: unknown): unknown => {
    if (change === undefined) return value;
    if (!isRecord(change)) return change;
    const base = isRecord(value) ? value : {};
    const names = Object.keys({ ...base, ...change }).filter((name) => ownField(change, name) !== null);
    return Object.fromEntries(
      names.map((name) => [name, merge(ownField(base, name), ownField(change, name))]),
    );
  };
  return merge(object, patch) as Whole;
}

/** The metadata that the server sets, and keeps through an update. */
export function identityOf({ metadata }: KubeObject) {
  const { uid, resourceVersion, generation, creationTimestamp, deletionTimestamp, namespace } = metadata;
  return { uid, resourceVersion, generation, creationTimestamp, deletionTimestamp, namespace };
}

function withJsonPatch(object: Whole, operations: Operation[]): Whole {
  try {
    return jsonPatch.applyPatch(draft(object), draft(operations), true).newDocument;
  } catch (error) {
    // The library's message quotes the whole object, which may be a Secret.
    const message = `The JSON Patch does not fit ${object.kind} ${object.metadata.name} (${toError(error).name}).`;
    throw apiError(message, { code: 422, reason: "Invalid", message });
  }
}
