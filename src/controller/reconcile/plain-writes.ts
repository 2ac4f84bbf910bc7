// The context's `create`, `update`, `patch` and `delete`. Each is the client's verb, but is not sent when the
// cache shows that it would change nothing.
import type { Patch } from "../../client/client.js";
import { ConflictError, UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import { clearDeadOwner } from "../children/dead-owners.js";
import { controllingUid } from "../children/marks.js";
import { checkPropagationPolicy } from "../children/replace.js";
import { assertMayCreate, metadataOf, refuseServerSetMetadata, tieToOwner } from "../children/ties.js";
import { type Body, type Delete, type Target, targetIn } from "../view/view.js";
import { noteOutcome, wouldChangeNothing } from "./normalised.js";
import type { Session } from "./session.js";

export interface PatchOptions extends CallOptions {
  readonly subresource?: "status" | undefined;
}

export function checkSubresource(call: string, { subresource }: { subresource?: unknown }): void {
  if (subresource !== undefined && subresource !== "status")
    throw new UsageError(`${call}: the only subresource is "status". For any other, go through ctx.client.`);
}

export async function create(
  session: Session,
  kind: Kind,
  object: Body,
  { signal }: CallOptions,
): Promise<KubeObject> {
  const given = metadataOf("ctx.create", object);
  refuseServerSetMetadata("ctx.create", given);
  if (!given.name && !given.generateName)
    throw new UsageError("ctx.create needs metadata.name or generateName.");
  const target = await session.view.locate(
    kind,
    { namespace: given.namespace, name: given.name ?? "" },
    "write",
  );
  await assertMayCreate(session);
  const body = { ...object, metadata: await tieToOwner(session, target, given) };
  const send = () => session.save({ verb: "create", target, body, signal });
  const { object: created } = await send().catch(async (error: unknown) => {
    const isTaken = given.name && error instanceof ConflictError && error.reason === "AlreadyExists";
    const holder = isTaken && (await session.view.lookUp(target, "cache"));
    if (!holder || (await clearDeadOwner(session, target, holder, { signal }))) throw error;
    return send();
  });
  session.kept.add(targetIn(target.entry, created.metadata).id);
  return created;
}

export async function update(
  session: Session,
  kind: Kind,
  object: Body,
  { signal }: CallOptions,
): Promise<KubeObject> {
  const { view } = session;
  const given = metadataOf("ctx.update", object);
  if (!given.name) throw new UsageError("ctx.update needs metadata.name.");
  const target = await view.locate(kind, { namespace: given.namespace, name: given.name }, "write");
  if (view.describe(kind, "read").some(({ isPartial }) => isPartial)) {
    throw new UsageError(
      `ctx.update replaces a whole ${kind.kind}, but this controller caches only part of each. ` +
        `Use ctx.patch or ctx.apply.`,
    );
  }
  const body = {
    ...object,
    apiVersion: kind.apiVersion,
    kind: kind.kind,
    metadata: { ...given, ...target.ref },
  };
  const cached = await cachedIfReliable(session, target);
  const sent = { verb: "update", value: body } as const;
  if (cached && wouldChangeNothing(session.state, sent, cached)) {
    view.skip("update", target, { given: cached });
    return cached;
  }
  const { object: updated } = await session.save(
    { verb: "update", target, body, signal },
    cached ?? undefined,
  );
  if (cached) noteOutcome(session.state, sent, updated);
  // A body with a UID was made from a read, so its author took the tie off on purpose.
  const isChild = (each: KubeObject) => controllingUid(each) === session.owner.metadata.uid;
  if (cached && isChild(cached) && !isChild(updated) && !given.uid) {
    session.warnOnce(
      `ctx.update replaced a whole ${kind.kind} with a body that names no owner, so it is no longer a child: it is ` +
        `not watched, pruned or deleted with its owner. Use ctx.apply, or update a draft() of the object that you read.`,
    );
  }
  return updated;
}

export async function patch(
  session: Session,
  kind: Kind,
  name: string | Ref,
  change: Patch,
  { subresource, signal }: PatchOptions,
): Promise<KubeObject> {
  checkSubresource("ctx.patch", { subresource });
  const target = await session.view.locate(kind, name, "patch");
  const { merge, strategic } = change as { merge?: unknown; strategic?: unknown };
  const cached = merge && !strategic ? await cachedIfReliable(session, target, merge) : undefined;
  // Both are compared without filled-in defaults, since one of null would read as a removal.
  const asSent = <T extends object>(part: T, like: KubeObject) =>
    kind.schema?.withoutDefaults(part, like) ?? part;
  const sent =
    cached && isRecord(merge) && ({ verb: "patch", value: asSent(merge, cached), subresource } as const);
  if (sent && wouldChangeNothing(session.state, sent, asSent(cached, cached))) {
    session.view.skip("patch", target, { given: cached, subresource });
    return cached;
  }
  const { object } = await session.save(
    { verb: "patch", target, patch: change, subresource, signal },
    cached ?? undefined,
  );
  if (sent) noteOutcome(session.state, sent, asSent(object, object));
  return object;
}

export async function remove(
  session: Session,
  kind: Kind,
  name: string | (Ref & Delete["preconditions"]),
  { propagationPolicy, signal }: Pick<Delete, "propagationPolicy" | "signal">,
): Promise<boolean> {
  checkPropagationPolicy("ctx.delete", propagationPolicy);
  if (await session.view.lacks(kind)) return false;
  const target = await session.view.locate(kind, name, "write");
  const cached = await cachedIfReliable(session, target);
  if (cached === null || cached?.metadata.deletionTimestamp) {
    session.view.skip("delete", target);
    return cached !== null;
  }
  // A delete by name alone could hit a namesake that this run knows nothing of.
  const { uid = cached?.metadata.uid, resourceVersion }: Delete["preconditions"] =
    typeof name === "string" ? {} : name;
  return session.delete({ target, preconditions: { uid, resourceVersion }, propagationPolicy, signal });
}

/**
 * The cached object, by which a write that changes nothing can be skipped, or `null` if it is surely absent.
 * Should the cache be behind, the dependency brings the run back. Cleanup cannot count on another run, so it
 * skips nothing.
 */
async function cachedIfReliable(
  { view, isCleanup }: Session,
  target: Target,
  merge?: unknown,
): Promise<KubeObject | null | undefined> {
  const { isPartial, isTransformed, isEdited } = target.entry;
  // Labelling and annotating others' objects needs no more of them than `metadataOnly` holds.
  const holdsEnough =
    isEdited &&
    !isTransformed &&
    isRecord(merge) &&
    Object.keys(merge).every((field) => field === "metadata");
  if (isCleanup || (isPartial && !holdsEnough)) return undefined;
  view.dependOn(target);
  return (await view.lookUp(target, "cache")) ?? (target.entry.hasSelectors ? undefined : null);
}
