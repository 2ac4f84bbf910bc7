import { conflict, TerminalError, UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import { controllerReference, keyOf, type ObjectMeta } from "../../core/object.js";
import { hasSelectors } from "../declaration.js";
import {
  childrenFinalizer,
  ownerAnnotation,
  ownerAnnotationValue,
  ownerUidLabel,
  withoutMarks,
} from "../marks.js";
import { addFinalizer } from "./finalizers.js";
import type { Session, Target } from "./session.js";

const serverSetMetadata = [
  "uid",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "deletionTimestamp",
  "deletionGracePeriodSeconds",
  "managedFields",
] as const;

export function metadataOf(call: string, object: unknown): ObjectMeta {
  if (isRecord(object) && isRecord(object.metadata)) return object.metadata;
  throw new UsageError(`${call}: the object needs metadata with a name.`);
}

/** A body made from a read would claim every default and every other party's field. */
export function refuseServerSetMetadata(call: string, metadata: ObjectMeta): void {
  const present = serverSetMetadata.filter((field) => metadata[field] != null);
  if (present.length === 0) return;
  throw new UsageError(
    `${call}: the server sets ${present.map((field) => `metadata.${field}`).join(", ")}. ` +
      `Write out the fields that you want, rather than passing on an object that you read.`,
  );
}

/** Ties a child to the owner: by reference where Kubernetes allows one, else by label and a finalizer. */
export async function asChild(session: Session, { ref }: Target, given: ObjectMeta): Promise<ObjectMeta> {
  const metadata = withoutMarks(given);
  const { owner, definition } = session;
  const others = metadata.ownerReferences?.filter(({ uid }) => uid !== owner.metadata.uid) ?? [];
  if (others.some(({ controller }) => controller)) {
    throw new UsageError(
      `A child's controller is ${owner.kind} ${session.run.key}. Leave out the other one.`,
    );
  }
  if (!owner.metadata.namespace || owner.metadata.namespace === ref.namespace) {
    return {
      ...metadata,
      namespace: ref.namespace,
      ownerReferences: [controllerReference(owner), ...others],
    };
  }

  if (hasSelectors(definition.subject)) {
    throw new UsageError(
      `No owner reference can cover ${keyOf(ref)}, so its owner needs a finalizer, which an object that left the ` +
        `labels or fields of "for" would keep for ever. Remove those selectors.`,
    );
  }
  session.hasMadeRemoteChild = true;
  await addFinalizer(session, childrenFinalizer(definition.name));
  return {
    ...metadata,
    namespace: ref.namespace,
    labels: { ...metadata.labels, [ownerUidLabel]: owner.metadata.uid },
    annotations: { ...metadata.annotations, [ownerAnnotation]: ownerAnnotationValue(owner) },
  };
}

/**
 * Called before a child is created. The garbage collector's deletion of a child can reach us before the deletion
 * of its owner does, and only the server can tell that from drift. A first run has had no child to lose.
 * Adopting for an owner that is gone would hand the object to the garbage collector.
 */
export async function assertMayCreate(session: Session, { isAdoption = false } = {}): Promise<void> {
  if (session.isCleanup)
    throw new UsageError("Cleanup cannot create children. Use ctx.client for what must outlive it.");
  if (session.owner.metadata.deletionTimestamp)
    throw new TerminalError(
      `${session.owner.kind} ${session.run.key} is being deleted, so it gets no new children`,
    );
  const hasLostChild = session.run.causes.some(({ type }) => type === "delete");
  if (session.state.runs === 1 && !hasLostChild && !isAdoption) return;
  await (session.ownerConfirmed ??= session.send(session.ownerTarget, confirmOwner(session)));
}

async function confirmOwner({ run, kinds, owner }: Session): Promise<void> {
  const live = await run.client.get(kinds.subject.kind, run.ref, { metadataOnly: true });
  if (live?.metadata.uid === owner.metadata.uid && !live.metadata.deletionTimestamp) return;
  throw conflict(`${owner.kind} ${run.key} has been deleted, so its children are not created again`);
}
