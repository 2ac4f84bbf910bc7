/*
 * The context's `modify`, which changes a part of an object that others write too. A merge patch replaces a list
 * whole, so one that was made from an old copy would undo what others have put there since. Each patch therefore
 * names the version that it was made from, and after a conflict the change is made again to the newer version.
 */
import { abortable, LinkedAbort } from "../../core/async.js";
import { type Backoff, backoffMs, pause } from "../../core/clock.js";
import { ConflictError, UsageError } from "../../core/errors.js";
import { draft, isRecord, type JsonObject, mergePatchBetween } from "../../core/json.js";
import { asJson } from "../../core/json-encoding.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import type { Target } from "../view/view.js";
import { noteOutcome, wouldChangeNothing } from "./normalised.js";
import { checkSubresource, type PatchOptions } from "./plain-writes.js";
import type { Session } from "./session.js";

type Change = (object: KubeObject) => unknown;

const mostAttempts = 10;
const conflictBackoff: Backoff = { firstMs: 10, maxMs: 500, jitter: 1 };

export async function modify(
  session: Session,
  kind: Kind,
  name: string | Ref,
  change: Change,
  options: PatchOptions,
): Promise<KubeObject> {
  checkSubresource("ctx.modify", options);
  const { view, run } = session;
  const { clock } = run.env;
  const target = await view.locate(kind, name, "patch");
  view.dependOn(target);
  const ended = new LinkedAbort(run.signal, options.signal);
  try {
    for (let attempt = 1; ; attempt++) {
      const current = await abortable(read(session, target, options), ended.signal);
      const merge = await abortable(differenceBy(session, target, current, change), ended.signal);
      await checkReach(session, target, merge, options);
      try {
        return await send(session, target, current, merge, options);
      } catch (error) {
        if (!(error instanceof ConflictError) || attempt === mostAttempts) throw error;
      }
      // The first conflict is mostly the cache's lag, which the next read makes up for.
      if (attempt > 1) await pause(clock, backoffMs(clock, conflictBackoff, attempt - 1), ended.signal);
    }
  } finally {
    ended.release();
  }
}

/**
 * The version to start from. It is no sight, so a write on top of one that the rest of the run never saw wakes the
 * key (race G in echoes.ts). The server is asked where a transform may have trimmed a list, and in cleanup, which
 * cannot count on another run if the cache is behind.
 */
async function read(session: Session, target: Target, { signal }: PatchOptions): Promise<KubeObject> {
  const { view, isCleanup, owner } = session;
  const { entry } = target;
  const isLive = isCleanup || entry.isTransformed;
  const cached = isCleanup ? undefined : await view.lookUp(target, "cache");
  const current = isLive && (isCleanup || cached) ? await view.lookUp(target, "whole", { signal }) : cached;
  if (session.isOwner(target) && current?.metadata.uid !== owner.metadata.uid)
    throw view.outdated(target, `${target.id} was deleted during the run`);
  if (!current) throw view.absent(target);
  session.run.handedOut(current);
  const error = await view.validate(target, cached ?? view.asCached(target, current));
  // Cleanup is given its own object even if that is broken, so it must be able to change it.
  if (error && !isCleanup) throw error;
  return isLive ? (entry.kind.schema?.withDefaults(current) ?? current) : current;
}

/** The merge patch that has the effect of `change`. It is empty if there is none. */
async function differenceBy({ run }: Session, { id }: Target, current: KubeObject, change: Change) {
  const edited = draft(current);
  let returned: unknown;
  try {
    returned = await change(edited);
  } finally {
    run.handedOut(edited);
  }
  const merge = mergePatchBetween({ ...current }, asJson(`modify ${id}`, { ...edited })) ?? {};
  if (Object.keys(merge).length === 0 && returned !== edited && isRecord(returned) && "metadata" in returned)
    throw new UsageError(`ctx.modify: edit ${id} in place. A returned copy is not written.`);
  return merge;
}

/** Refuses a change that the server would drop without a word, or that was made blind. */
async function checkReach({ view }: Session, target: Target, merge: JsonObject, options: PatchOptions) {
  const { entry, id } = target;
  const fields = Object.keys(merge);
  const { metadata = {} } = merge;
  if (!isRecord(metadata) || ["name", "namespace", "uid"].some((field) => field in metadata))
    throw new UsageError(`ctx.modify: the name, namespace and uid of ${id} must stay as they are.`);
  const unheld = entry.isPartial && !entry.isTransformed && fields.find((field) => field !== "metadata");
  if (unheld) {
    throw new UsageError(
      `ctx.modify cannot change the ${unheld} of ${id}, as this controller caches only its metadata. Remove metadataOnly.`,
    );
  }
  const outside = options.subresource && fields.find((field) => field !== "status");
  if (outside) {
    throw new UsageError(
      `ctx.modify: a write of the status cannot change the ${outside} of ${id}. Change that in a call of its own.`,
    );
  }
  if (!options.subresource && "status" in merge && (await view.servesStatus(entry.kind)))
    throw new UsageError(`ctx.modify: to change the status of ${id}, pass { subresource: "status" }.`);
}

async function send(
  session: Session,
  target: Target,
  current: KubeObject,
  merge: JsonObject,
  { subresource, signal }: PatchOptions,
): Promise<KubeObject> {
  const { view, state } = session;
  const sent = { verb: "patch", value: merge, subresource } as const;
  if (Object.keys(merge).length === 0 || (!session.isCleanup && wouldChangeNothing(state, sent, current))) {
    const given = session.isCleanup || target.entry.isTransformed ? view.asCached(target, current) : current;
    view.skip("patch", target, { given, subresource });
    return given;
  }
  const { resourceVersion } = current.metadata;
  const metadata = { ...(isRecord(merge.metadata) && merge.metadata), resourceVersion };
  const patch = { merge: { ...merge, metadata } };
  const { object, whole } = await session.save({ verb: "patch", target, patch, subresource, signal });
  noteOutcome(state, sent, target.entry.isTransformed ? whole : object);
  return object;
}
