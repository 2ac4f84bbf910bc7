// The one write that a migration makes to an object.
import type { Client } from "../../client/client.js";
import { UsageError } from "../../core/errors.js";
import { isRecord, jsonEqual } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject, ManagedFieldsEntry, ObjectMeta } from "../../core/object.js";

export const fieldManager = "keelson-migrate";

export function isOurs({ manager }: ManagedFieldsEntry): boolean {
  return manager === fieldManager;
}

/** A write would have changed more than the object's metadata, and so was not made. */
export class WouldChange extends UsageError {
  /** The object as it would have become. */
  readonly outcome: KubeObject;

  constructor(outcome: KubeObject) {
    super(
      "A mutating webhook or a new default would change more than its metadata. If that change is right, " +
        "make any write to it yourself, as with kubectl annotate.",
    );
    this.outcome = outcome;
  }
}

/** Patches an object's metadata, if nobody has written it since it was read and a dry run shows no other change. */
export async function writeMetadata(
  client: Client,
  kind: Kind,
  object: KubeObject,
  change: Pick<ObjectMeta, "managedFields" | "ownerReferences">,
  subresource?: "status",
): Promise<KubeObject> {
  const { namespace, name, resourceVersion, generation } = object.metadata;
  const merge = { metadata: { ...change, resourceVersion } };
  const send = (dryRun: boolean) =>
    client.patch(kind, { namespace, name }, { merge }, { dryRun, subresource });
  const outcome = await send(true);
  // A generation says nothing of the status, and some kinds have none.
  const isSame =
    subresource || generation === undefined
      ? isKept({ ...object, metadata: {} }, outcome)
      : outcome.metadata.generation === generation;
  if (!isSame) throw new WouldChange(outcome);
  return send(false);
}

/** Whether all of a value is still there. More may have come, as the server fills in defaults on reading. */
function isKept(before: unknown, after: unknown): boolean {
  if (Array.isArray(before) && Array.isArray(after))
    return before.length === after.length && before.every((item, at) => isKept(item, after[at]));
  if (isRecord(before) && isRecord(after))
    return Object.entries(before).every(([name, value]) => isKept(value, after[name]));
  return jsonEqual(before, after);
}
