import type { Patch } from "../../client/client.js";
import { UsageError } from "../../core/errors.js";
import { isRecord, jsonEqual, ownField } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject, Ref, StoredMeta } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import type { Body } from "./applied-memo.js";
import { checkCall } from "./arguments.js";
import { asChild, assertMayCreate, metadataOf, refuseServerSetMetadata } from "./parentage.js";
import { type Session, type Target, targetIn } from "./session.js";

export async function create(
  session: Session,
  kind: Kind,
  object: Body,
  options: CallOptions = {},
): Promise<KubeObject> {
  checkCall("ctx.create", options);
  const given = metadataOf("ctx.create", object);
  refuseServerSetMetadata("ctx.create", given);
  if (!given.name && !given.generateName)
    throw new UsageError("ctx.create needs metadata.name or generateName.");
  const wanted = { namespace: given.namespace, name: given.name ?? "" };
  const target = await session.target(session.kinds.writable(kind), wanted);
  await assertMayCreate(session);
  const metadata = await asChild(session, target, given);
  const request = session.run.quietClient.create(kind, { ...object, metadata }, options);
  const reply = await (given.name ? session.send(target, request) : request);
  const created = targetIn(target.entry, reply.metadata);
  session.kept.add(created.id);
  return session.received(created, reply);
}

export async function update(
  session: Session,
  kind: Kind,
  object: Body,
  options: CallOptions = {},
): Promise<KubeObject> {
  checkCall("ctx.update", options);
  const given = metadataOf("ctx.update", object);
  if (!given.name) throw new UsageError("ctx.update needs metadata.name.");
  const target = await session.target(session.kinds.writable(kind), {
    namespace: given.namespace,
    name: given.name,
  });
  if (session.kinds.readable(kind).some(({ informer }) => informer.selection.isPartial)) {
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
  if (cached && jsonEqual(cached, body)) return skip(session, "update", target, cached);

  const client = session.clientFor(target, { isConditional: Boolean(given.resourceVersion) });
  const request = client.update(kind, body, options);
  return session.received(target, await session.send(target, request), cached ?? undefined);
}

export async function patch(
  session: Session,
  kind: Kind,
  name: string | Ref,
  change: Patch,
  options: CallOptions = {},
): Promise<KubeObject> {
  checkCall("ctx.patch", options);
  const target = await session.target(session.kinds.writable(kind), name);
  const { merge, strategic } = change as { merge?: unknown; strategic?: unknown };
  const cached = merge && !strategic ? await cachedIfReliable(session, target) : undefined;
  if (cached && changesNothing(merge, cached)) return skip(session, "patch", target, cached);

  const body = merge ?? strategic;
  const isConditional = isRecord(body) && isRecord(body.metadata) && Boolean(body.metadata.resourceVersion);
  const request = session.clientFor(target, { isConditional }).patch(kind, target.ref, change, options);
  return session.received(target, await session.send(target, request), cached ?? undefined);
}

export async function remove(
  session: Session,
  kind: Kind,
  name: string | (Ref & { readonly [Field in "uid" | "resourceVersion"]?: StoredMeta[Field] | undefined }),
  options: CallOptions = {},
): Promise<boolean> {
  checkCall("ctx.delete", options);
  const target = await session.target(session.kinds.writable(kind), name);
  const cached = await cachedIfReliable(session, target);
  if (cached === null || cached?.metadata.deletionTimestamp) {
    skip(session, "delete", target, undefined);
    return cached !== null;
  }
  const { uid, resourceVersion }: Partial<Exclude<typeof name, string>> =
    typeof name === "string" ? {} : name;
  // By name alone it could hit a namesake that this run knows nothing of.
  return deleteObject(session, target, { uid: uid ?? cached?.metadata.uid, resourceVersion }, options);
}

export async function deleteObject(
  session: Session,
  target: Target,
  { uid, resourceVersion }: { uid?: string | undefined; resourceVersion?: string | undefined },
  { signal }: CallOptions = {},
): Promise<boolean> {
  const client = session.clientFor(target, { isConditional: resourceVersion !== undefined });
  const preconditions = { ...(uid && { uid }), ...(resourceVersion && { resourceVersion }) };
  // Jobs and a few other kinds would orphan their own children by default.
  const request = client.delete(target.entry.kind, target.ref, {
    preconditions,
    propagationPolicy: "Background",
    signal,
  });
  const existed = await session.send(target, request);
  session.answered(target);
  session.state.applied.delete(target.id);
  return existed;
}

/**
 * The cached object, by which a write that changes nothing can be skipped, or `null` if it is surely absent.
 * Should the cache be behind, the dependency brings the run back, which cleanup cannot count on.
 */
async function cachedIfReliable(
  session: Session,
  { entry, ref }: Target,
): Promise<KubeObject | null | undefined> {
  const { informer } = entry;
  if (session.isCleanup || informer.selection.isPartial) return undefined;
  session.state.dependOn(entry, { namespace: ref.namespace, name: ref.name });
  return (
    (await informer.current(ref, session.run.signal)) ?? (informer.selection.hasSelectors ? undefined : null)
  );
}

function skip<T extends KubeObject | undefined>(
  session: Session,
  verb: "update" | "patch" | "delete",
  target: Target,
  cached: T,
): T {
  session.skipped(verb, target);
  if (cached) session.see(target, cached);
  return cached;
}

function changesNothing(merge: unknown, existing: unknown): boolean {
  if (!isRecord(merge)) return merge === undefined || jsonEqual(merge ?? undefined, existing);
  const removesOnly = (part: unknown) => part == null;
  if (!isRecord(existing))
    return (
      existing === undefined && Object.values(merge).length > 0 && Object.values(merge).every(removesOnly)
    );
  return Object.entries(merge).every(([key, part]) => changesNothing(part, ownField(existing, key)));
}
