// How a child is tied to its owner, and when an owner may have a new one.
import { TerminalError, UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import {
  controllerOf,
  controllerReference,
  hasFinalizer,
  type KubeObject,
  type ObjectMeta,
  type OwnerReference,
} from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { hasSelectors } from "../define/declaration.js";
import type { Session } from "../reconcile/session.js";
import type { Target } from "../view/view.js";
import {
  annotatedOwner,
  annotationsFor,
  childAnnotationValue,
  controllerLabel,
  controllerLabelValue,
  controllingUid,
  fleetClusterAnnotation,
  hasOnlyLabelOf,
  ownerKeyOf,
  ownerAnnotationValue,
  labelFor,
  retainedAnnotation,
  retainedByAnnotation,
  retainedForAnnotation,
  withoutMarks,
} from "./marks.js";
import { holdForChild } from "./remote-children.js";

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

/** Refuses a body that was made from a read, which would claim every default and every other party's field. */
export function refuseServerSetMetadata(call: string, metadata: ObjectMeta): void {
  const present = serverSetMetadata.filter((field) => metadata[field] != null);
  if (present.length === 0) return;
  throw new UsageError(
    `${call}: the server sets ${present.map((field) => `metadata.${field}`).join(", ")}. ` +
      `Write out the fields that you want, rather than passing on an object that you read.`,
  );
}

/**
 * Ties a child to the owner: by reference where Kubernetes allows one, else by label and a finalizer. A retained
 * child gets neither, but only annotations.
 */
export async function tieToOwner(
  session: Session,
  target: Target,
  given: ObjectMeta,
  { existing, retain }: { existing?: KubeObject | undefined; retain?: boolean | undefined } = {},
): Promise<ObjectMeta> {
  const { entry, ref } = target;
  const metadata = withoutMarks(given);
  const { owner, definition, away } = session;
  const others = metadata.ownerReferences?.filter(({ uid }) => uid !== session.home.owner.metadata.uid) ?? [];
  if (others.some(({ controller }) => controller)) {
    throw new UsageError(
      `A child's controller is ${owner.kind} ${session.run.key}. Leave out the other one.`,
    );
  }
  const annotated = (forOwner: string, forChild: string) => ({
    ...metadata.annotations,
    [forOwner]: ownerAnnotationValue(owner, away?.homeName),
    [forChild]: childAnnotationValue(owner.metadata.uid, entry.kind, ref),
    ...(away && { [fleetClusterAnnotation]: away.clusterOf(existing?.metadata) }),
  });
  if (retain) {
    return {
      ...metadata,
      namespace: ref.namespace,
      ownerReferences: others.length > 0 ? others : undefined,
      annotations: {
        ...annotated(retainedForAnnotation, retainedAnnotation),
        [retainedByAnnotation]: existing?.metadata.annotations?.[retainedByAnnotation] ?? definition.name,
      },
    };
  }
  if (!away && (!owner.metadata.namespace || owner.metadata.namespace === ref.namespace)) {
    return {
      ...metadata,
      namespace: ref.namespace,
      ownerReferences: [referenceFor(session, existing), ...others],
    };
  }

  if (hasSelectors(definition.subject)) {
    throw new UsageError(
      `No owner reference can cover ${keyOf(ref)}, so its owner needs a finalizer, which an object that left the ` +
        `labels or fields of "for" would keep for ever. Remove those selectors.`,
    );
  }
  if (session.isCleanup && owner.metadata.deletionTimestamp && !session.hasRemoteChildren) {
    throw new UsageError(
      `No owner reference can cover ${keyOf(ref)}, and an owner that is being deleted cannot gain the finalizer that ` +
        `would. Make it in the owner's namespace, or with { retain: true } and delete it yourself.`,
    );
  }
  session.hasMadeRemoteChild = true;
  await (away ? away.hold() : holdForChild(session, target));
  const [label, uid] = labelFor(owner.metadata.uid);
  return {
    ...metadata,
    namespace: ref.namespace,
    labels: { ...metadata.labels, [label]: uid },
    annotations: annotated(...annotationsFor(owner.metadata.uid)),
  };
}

/** Of two controllers that apply one child, the one whose stamp it has chooses the version, or they would fight. */
function referenceFor({ owner, definition }: Session, existing: KubeObject | undefined): OwnerReference {
  const reference = controllerReference(owner);
  const stored = existing && controllerOf(existing.metadata);
  const stamp = existing?.metadata.labels?.[controllerLabel];
  const isSiblings = stamp !== undefined && stamp !== controllerLabelValue(definition.name);
  return isSiblings && stored?.uid === reference.uid
    ? { ...reference, apiVersion: stored.apiVersion }
    : reference;
}

/**
 * Called before a child is created. The garbage collector's deletion of a child can reach us before the deletion
 * of its owner does, and only the server can tell that from drift. A first run has had no child to lose.
 * Adopting for an owner that is gone would hand the object to the garbage collector.
 */
export async function assertMayCreate(
  { home: session }: Session,
  { isAdoption = false } = {},
): Promise<void> {
  if (session.isCleanup)
    throw new UsageError(
      "Cleanup cannot create children, except with ctx.ensure. Use that for a last child, such as a backup Job.",
    );
  if (session.owner.metadata.deletionTimestamp)
    throw new TerminalError(
      `${session.owner.kind} ${session.run.key} is being deleted, so it gets no new children`,
    );
  const hasLostChild = session.run.causes.some(({ type }) => type === "delete");
  if (session.state.runs === 1 && !hasLostChild && !isAdoption) return;
  await (session.ownerConfirmed ??= confirmOwner(session));
}

/**
 * Called before cleanup makes a last child. The server is asked, because a run that took a released owner for one
 * that is still held would make the child a second time.
 *
 * While the garbage collector works on a deletion with `Foreground` or `Orphan`, it would delete that child or take
 * its reference off. So the run waits until the collector has removed its own finalizer from the owner.
 */
export async function assertMayCreateLast({
  home: { run, view, owner, definition },
}: Session): Promise<void> {
  const live = await view.lookUp(view.subject, "metadata");
  if (live?.metadata.uid !== owner.metadata.uid || !hasFinalizer(live, definition.finalizer?.name ?? ""))
    throw view.outdated(view.subject, `${owner.kind} ${run.key} has been released, so it gets no last child`);
  if (!hasFinalizer(live, "foregroundDeletion") && !hasFinalizer(live, "orphan")) return;
  view.dependOn(view.subject);
  throw run.waitFor(`the garbage collector to deal with the children of ${owner.kind} ${run.key}`);
}

async function confirmOwner({ run, view, owner }: Session): Promise<void> {
  const live = await view.lookUp(view.subject, "metadata");
  if (live?.metadata.uid === owner.metadata.uid && !live.metadata.deletionTimestamp) return;
  throw view.outdated(view.subject, `${owner.kind} ${run.key} has been deleted, so it gets no more children`);
}

/** Whether an apply would adopt an existing object. It throws for an object that must not be taken. */
export async function isAdoptable(
  session: Session,
  target: Target,
  existing: KubeObject,
  { adopt, call = "apply(Kind, object" }: { adopt: boolean; call?: string },
): Promise<boolean> {
  const controller = controllingUid(existing);
  if (controller === session.owner.metadata.uid) return false;
  if (adopt && controller === undefined) return true;
  // A child whose annotations were removed looks like a copy of its labels. The apply names it, and so mends it.
  if (hasOnlyLabelOf(existing, session.owner)) return false;

  const { ref } = target;
  session.view.dependOn(target);
  const { kind, metadata } = session.owner;
  // A deletion with `Orphan` takes the reference off each child, which can reach us before that deletion does.
  if (controller === undefined && !session.isCleanup && !metadata.deletionTimestamp)
    await confirmOwner(session.home);
  const owner = metadata.namespace === ref.namespace ? metadata.name : session.run.key;
  throw new Error(
    `${session.nameOf(target)} already exists and is not controlled by ${kind} ${owner}. ${remedyFor(session, existing, call)}`,
  );
}

function remedyFor({ view: { subject }, run, away }: Session, taken: KubeObject, call: string): string {
  const adoption = `take it over with ${away ? "cluster" : "ctx"}.${call}, { adopt: true }).`;
  const { metadata } = taken;
  const uid = controllingUid(taken);
  if (uid === undefined) return `Delete it, choose another name, or ${adoption}`;
  if (ownerKeyOf(taken, subject.entry.kind, subject.entry.isNamespaced, away?.homeName) === run.key) {
    const origin = `It is left from an earlier one of that name (UID ${uid})`;
    return metadata.deletionTimestamp
      ? `${origin}, and is made anew once its deletion has finished.`
      : `${origin}. Delete it, or ${adoption}`;
  }
  const reference = controllerOf(metadata);
  const rival = reference ? `${reference.kind} ${reference.name}` : annotatedOwner(metadata);
  return `Its controller is ${rival ?? "another object"} (UID ${uid}). Choose another name.`;
}
