import { isRecord, type JsonObject } from "../json.js";
import { groupOf } from "../kind.js";
import type { KubeObject } from "../object.js";
import { builtInRule, exists } from "./built-in.js";
import { byConvention } from "./convention.js";
import { inProgress, record, terminating, type Verdict } from "./verdict.js";

/** Whether objects are as their specs ask, in a form that `ctx.setCondition` takes. */
export interface Readiness {
  /**
   * `Ready` means that every object shows that it has reached its spec, and `InProgress` that one does not.
   * `Terminating` means that one is being deleted. `Failed` means that one reports a failure that waiting is unlikely
   * to cure, though it may still recover.
   */
  readonly state: "Ready" | "InProgress" | "Failed" | "Terminating";
  /** The cause of that state, as one CamelCase word. */
  readonly reason: string;
  /**
   * A text that names the object. It holds no counts or times, so it stays the same while the object makes progress.
   */
  readonly message: string;
}

const severity = { Ready: 0, InProgress: 1, Terminating: 2, Failed: 3 };

/**
 * The readiness of the worst of some objects, and of the first among equals. Failed is worse than Terminating, and
 * that is worse than InProgress. Whatever cannot be shown to be ready is InProgress: `undefined`, an object whose
 * status was not read, and no objects at all, which is what a list of Pods gives before they are made.
 */
export function readiness(...objects: readonly (KubeObject | undefined)[]): Readiness {
  if (objects.length === 0) return waiting("NoObjects", "There are no objects yet");
  const worst = objects
    .map(readinessOf)
    .reduce((one, other) => (severity[other.state] > severity[one.state] ? other : one));
  const areAllReady = worst.state === "Ready" && objects.length > 1;
  return areAllReady ? { ...worst, message: `${worst.message}, and so are the others` } : worst;
}

function readinessOf(object: unknown): Readiness {
  if (object === undefined || object === null) return waiting("NotFound", "An object does not exist yet");
  const { apiVersion, kind, metadata } = record(object);
  if (typeof apiVersion !== "string" || typeof kind !== "string" || !isRecord(metadata)) {
    return waiting(
      "NotAnObject",
      "readiness was given a value without apiVersion, kind and metadata. Await each read, and spread each list",
    );
  }
  const { state, reason, phrase } = judge(record(object), groupOf({ apiVersion }), kind);
  const key = [metadata.namespace, metadata.name]
    .filter((part) => part && typeof part === "string")
    .join("/");
  return { state, reason, message: `${kind} ${key} ${phrase}` };
}

function judge(object: JsonObject, group: string, kind: string): Verdict {
  const metadata = record(object.metadata);
  if (metadata.deletionTimestamp) return terminating;
  const rule = builtInRule(group, kind) ?? byConvention;
  const hasBody = Object.keys(object).some((field) => !["apiVersion", "kind", "metadata"].includes(field));
  if (!hasBody && rule !== exists) {
    return inProgress("MetadataOnly", "has no spec or status to judge, as after a metadataOnly read");
  }
  return rule({ object, metadata, spec: record(object.spec), status: record(object.status) });
}

function waiting(reason: string, message: string): Readiness {
  return { state: "InProgress", reason, message };
}
