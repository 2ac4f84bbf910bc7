// `status.observedGeneration` tells GitOps tools that the rest of the status describes the present spec. Several
// controllers can reconcile one object, and the field must not be advanced by one that has no say in its status.
import { isRecord, type JsonObject } from "../../core/json.js";
import { groupOf, type Kind } from "../../core/kind.js";
import type { KubeObject, ManagedFieldsEntry } from "../../core/object.js";
import { controllerFieldManager } from "../children/marks.js";
import type { Session } from "./session.js";
import { statusOf } from "./status-draft.js";
import { troubleTypes } from "./trouble.js";

interface Claim {
  /** The version of the object that the status is written on. */
  readonly current: KubeObject;
  /** The generation that the run was given. */
  readonly generation: number | undefined;
  /** Whether the run called `setStatus`. */
  readonly hasSetFields: boolean;
  /** Whether the run has anything at all to say in the status, if only that its failure is over. */
  readonly hasSpoken: boolean;
  /** Whether the status is about to be written in any case. */
  readonly isChanging: () => boolean;
}

/** The value for a run that has dealt with its generation, or `undefined` if the field is to stay as it is. */
export async function observedGenerationFor(session: Session, claim: Claim): Promise<number | undefined> {
  const { current, generation } = claim;
  const { kind } = session.view.subject.entry;
  const stored = statusOf(current).observedGeneration;
  if (generation === undefined || stored === generation) return undefined;
  // Another controller has seen a newer spec meanwhile. A value past the object's generation is from a backup.
  if (typeof stored === "number" && stored > generation && stored <= (current.metadata.generation ?? 0))
    return undefined;

  if (kind.schema) return claim.hasSpoken || !(await onlyLooksOn(session, current)) ? generation : undefined;
  // Where a run only adds a condition to another party's object, that party speaks for the generation. The kind
  // may also lack the field, so its absence alone is no reason to write.
  return claim.hasSetFields && !isBuiltIn(kind) && (stored !== undefined || claim.isChanging())
    ? generation
    : undefined;
}

/**
 * Whether a run that set no status leaves the generation to another controller. That is so if only others have
 * ever reported in the status, which holds across processes too. Where nobody has, the last of this manager's
 * controllers to finish observes the generation.
 */
async function onlyLooksOn({ run, view, definition }: Session, current: KubeObject): Promise<boolean> {
  const { observedGeneration, conditions, ...fields } = statusOf(current);
  if (Object.keys(fields).length > 0 || (Array.isArray(conditions) && conditions.length > 0)) {
    const live = current.metadata.managedFields ? current : await view.lookUp(view.subject, "metadata");
    const speakers = live?.metadata.managedFields?.filter(speaksForStatus) ?? [];
    if (speakers.length > 0)
      return speakers.every(({ manager }) => manager !== controllerFieldManager(definition.name));
  }
  return run.awaitsSibling(current);
}

/** Whether a field manager is a controller that reports on the object, rather than a person who edited its status. */
function speaksForStatus({ manager = "", fieldsV1 }: ManagedFieldsEntry): boolean {
  const owned: JsonObject = isRecord(fieldsV1?.["f:status"]) ? fieldsV1["f:status"] : {};
  const { ".": itself, "f:observedGeneration": generation, "f:conditions": conditions, ...fields } = owned;
  const isAuthors = (key: string) =>
    key !== "." && !troubleTypes.some((type) => key === `k:{"type":"${type}"}`);
  const reports =
    Object.keys(fields).length > 0 || (isRecord(conditions) && Object.keys(conditions).some(isAuthors));
  return reports && (manager.startsWith("keelson/") || generation !== undefined);
}

function isBuiltIn(kind: Kind): boolean {
  const group = groupOf(kind);
  return !group.includes(".") || group.endsWith(".k8s.io");
}
