/*
 * How a process that has no memo of a child, as after a restart, learns that its apply would change nothing. The
 * evidence is the server's own `managedFields`, so nothing is stored for this, and it holds for any release's children.
 * Claims count only together with the values of the very same resourceVersion.
 */
import { isRecord, type JsonObject } from "../../core/json.js";
import { isNestedTooDeeply, problemOfCut } from "../../core/json-depth.js";
import { asJson } from "../../core/json-encoding.js";
import type { KubeObject, ManagedFieldsEntry } from "../../core/object.js";
import { standsFor } from "./applied-memo.js";
import { type Application, Claims, isPlainUpdate } from "./claims.js";
import { endSharing } from "./earlier-writers.js";
import { FieldSet } from "./field-set.js";
import type { HandedField } from "./hand-over-paths.js";
import { controllerFieldManager } from "./marks.js";
import { restates } from "./restates.js";

/**
 * Resolves to the child in the form that a memo compares, if it is as the body asks. `whole` is the server's copy,
 * if the apply has read it already.
 */
export async function findApplied(
  { session: { view, run, definition }, target, body, fieldManager, signal }: Application,
  existing: KubeObject,
  { whole, handed }: { whole: KubeObject | undefined; handed: readonly HandedField[] },
): Promise<KubeObject | undefined> {
  const { isPartial, kind } = target.entry;
  const { uid, resourceVersion } = existing.metadata;
  if (problemOfCut(existing)) return undefined;
  let given: JsonObject;
  try {
    given = asJson("apply", { ...body });
  } catch {
    // The apply reports what is wrong with the body.
    return undefined;
  }

  const listed = whole || isPartial ? undefined : await view.listedClaim(target, existing, { signal });
  if (listed?.manager === fieldManager && listed.resourceVersion === resourceVersion)
    return restates(given, listed.fields, existing) ? existing : undefined;

  // The apply meets whatever made this read fail, and reports it.
  const live = whole ?? (await view.lookUp(target, "whole", { signal }).catch(() => undefined));
  run.signal.throwIfAborted();
  if (live?.metadata.uid !== uid) return undefined;
  const entry = settledEntry(live, kind.apiVersion, definition.name, (manager) => manager === fieldManager);
  const held = entry && FieldSet.fromFieldsV1(entry.fieldsV1);
  if (!held || !restates(given, held, live)) return undefined;
  // The run is given the cached copy, so that must be as the body asks too.
  if (isPartial) return standsFor(view, target, { cached: existing, live, body, handed }) ? live : undefined;
  return live.metadata.resourceVersion === resourceVersion || restates(given, held, existing)
    ? existing
    : undefined;
}

/** The entry of `managedFields` that an owner's last apply left, unless another apply would have claims to put right. */
export function settledEntry(
  live: KubeObject,
  apiVersion: string,
  controller: string,
  isOurs: (manager: string) => boolean,
): ManagedFieldsEntry | undefined {
  const entries = live.metadata.managedFields ?? [];
  const ours = entries.find(
    ({ manager = "", operation, subresource }) => operation === "Apply" && !subresource && isOurs(manager),
  );
  if (ours?.apiVersion !== apiVersion || isNestedTooDeeply(live)) return undefined;
  if (entries.some((other) => other !== ours && holdsInside(other.fieldsV1, ours.fieldsV1))) return undefined;
  if (!entries.some(isPlainUpdate)) return ours;
  // A process may have died between its apply and this step, and the first release never took it.
  const claims = new Claims(live, ours.manager ?? "");
  endSharing(claims, controllerFieldManager(controller));
  return claims.hasChanged ? undefined : ours;
}

/**
 * Whether others hold something inside one of our leaves. That leaf was then applied as an empty map, and would pass
 * for a value that is replaced whole. Labels and annotations are known to be no such values.
 */
function holdsInside(theirs: unknown, ours: unknown, parent = ""): boolean {
  if (!isRecord(theirs) || !isRecord(ours)) return false;
  const steps = Object.keys(theirs).filter((step) => step !== ".");
  if (Object.keys(ours).length === 0) return steps.length > 0;
  const isMarkMap = (step: string) => parent === "f:metadata" && ["f:labels", "f:annotations"].includes(step);
  return steps.some((step) => !isMarkMap(step) && holdsInside(theirs[step], ours[step], step));
}
