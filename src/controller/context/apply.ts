import { ConflictError, InvalidError, UsageError } from "../../core/errors.js";
import type { Kind } from "../../core/kind.js";
import { controllerOf, type KubeObject, type ObjectMeta } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import {
  applyFieldManager,
  controllerLabel,
  controllerLabelValue,
  controllingUid,
  ownerAnnotation,
  ownerKeyOf,
} from "../marks.js";
import { AppliedMemo, type Body } from "./applied-memo.js";
import { checkCall } from "./arguments.js";
import { asChild, assertMayCreate, metadataOf, refuseServerSetMetadata } from "./parentage.js";
import type { Session, Target } from "./session.js";

type ApplyOptions = CallOptions & { readonly adopt?: boolean | undefined };

const mostAttempts = 3;

/** An apply with this version creates an absent object and is refused for a present one. */
const createOnly = { resourceVersion: "1" };

export async function apply(
  session: Session,
  kind: Kind,
  object: Body,
  options: ApplyOptions = {},
): Promise<KubeObject> {
  checkCall("ctx.apply", options, ["adopt"]);
  const given = metadataOf("ctx.apply", object);
  refuseServerSetMetadata("ctx.apply", given);
  if (!given.name) throw new UsageError("ctx.apply needs metadata.name. For generateName, use ctx.create.");
  const target = await session.target(session.kinds.writable(kind), {
    namespace: given.namespace,
    name: given.name,
  });
  const { entry, ref } = target;
  session.kept.add(target.id);
  // An entry of `owns` wakes the owner by itself.
  if (entry.declaration.relation !== "owns")
    session.state.dependOn(entry, { namespace: ref.namespace, name: ref.name });

  const fetch = async () => {
    const live = await session.run.client.get(kind, ref, { signal: options.signal });
    return live && entry.informer.selection.present(live);
  };
  let existing = await entry.informer.current(ref, session.run.signal);
  // A child outside the entry's selectors is never cached.
  if (!existing && entry.informer.selection.hasSelectors && session.state.applied.has(target.id))
    existing = await fetch();

  for (let attempt = 1; ; attempt++) {
    try {
      return await applyOver(session, target, object, existing, options);
    } catch (error) {
      // A wrong UID is reported as an attempt to change it.
      const isOutdated =
        error instanceof ConflictError ||
        (error instanceof InvalidError &&
          error.status.details?.causes?.some(({ field }) => field === "metadata.uid"));
      if (!isOutdated || attempt === mostAttempts) throw error;
      const tried = existing?.metadata.resourceVersion;
      existing = await fetch();
      if (existing?.metadata.resourceVersion === tried) throw error;
    }
  }
}

async function applyOver(
  session: Session,
  target: Target,
  object: Body,
  existing: KubeObject | undefined,
  { adopt = false, signal }: ApplyOptions,
): Promise<KubeObject> {
  const { state, definition } = session;
  const { entry, ref, id } = target;
  const isOwner = session.isOwner(target);
  const isAdoption = !isOwner && existing !== undefined && isAdoptable(session, target, existing, adopt);
  if (!isOwner && (!existing || isAdoption)) await assertMayCreate(session, { isAdoption });

  const metadata = isOwner
    ? { ...object.metadata, ...ref }
    : stamped(
        await asChild(session, target, object.metadata),
        definition.name,
        isAdoption ? undefined : existing,
      );
  const body = { ...object, metadata };
  const memo = state.applied.get(id);
  if (existing && memo?.covers(body, existing, entry.informer.selection)) {
    memo.usedIn = state.runs;
    session.skipped("apply", target);
    session.see(target, existing);
    return existing;
  }

  // If the run has acted on this very version, the write is made conditional, so that its echo can be dropped.
  const { uid, resourceVersion } = isOwner ? session.owner.metadata : (existing?.metadata ?? {});
  const isConditional =
    !uid || isAdoption || session.seenVersion(target) === existing?.metadata.resourceVersion;
  const guard = uid ? { uid, ...(isConditional && { resourceVersion }) } : createOnly;
  state.applied.delete(id);
  const reply = await session
    .clientFor(target, { isConditional })
    .apply(
      entry.kind,
      { ...body, metadata: { ...metadata, ...guard } },
      { fieldManager: applyFieldManager(definition.name, session.owner), force: true, signal },
    );
  if (entry.informer.selection.matches(reply) === false && !isOwner) {
    session.warnOnce(
      `An applied ${entry.kind.kind} is outside the selectors of its entry, so it is neither watched nor pruned`,
    );
  }
  const applied = session.received(target, reply, existing);
  state.applied.set(id, new AppliedMemo(body, applied, state.runs));
  return applied;
}

/** False for a child of this owner. It throws for an object that must not be taken. */
function isAdoptable(
  session: Session,
  { entry, ref, id }: Target,
  existing: KubeObject,
  adopt: boolean,
): boolean {
  const controller = controllingUid(existing.metadata);
  if (controller === session.owner.metadata.uid) return false;
  if (adopt && controller === undefined) return true;

  session.state.dependOn(entry, { namespace: ref.namespace, name: ref.name });
  const { kind, metadata } = session.owner;
  const owner = metadata.namespace === ref.namespace ? metadata.name : session.run.key;
  throw new Error(
    `${id} already exists and is not controlled by ${kind} ${owner}. ${remedyFor(session, existing)}`,
  );
}

function remedyFor({ kinds: { subject }, run }: Session, taken: KubeObject): string {
  const { metadata } = taken;
  const uid = controllingUid(metadata);
  if (uid === undefined)
    return "Delete it, choose another name, or take it over with ctx.apply(Kind, object, { adopt: true }).";
  if (ownerKeyOf(taken, subject.kind, subject.informer.isNamespaced) === run.key)
    return `It is left from an earlier one of that name (UID ${uid}), and is made anew once it has been deleted.`;
  const reference = controllerOf(metadata);
  const rival = reference ? `${reference.kind} ${reference.name}` : metadata.annotations?.[ownerAnnotation];
  return `Its controller is ${rival ?? "another object"} (UID ${uid}). Choose another name.`;
}

/** A sibling controller's stamp stays, or the two would overwrite each other's for ever. */
function stamped(metadata: ObjectMeta, controller: string, existing: KubeObject | undefined): ObjectMeta {
  const ours = controllerLabelValue(controller);
  const isSiblings = (existing?.metadata.labels?.[controllerLabel] ?? ours) !== ours;
  return isSiblings ? metadata : { ...metadata, labels: { ...metadata.labels, [controllerLabel]: ours } };
}
