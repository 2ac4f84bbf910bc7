import { ApiError, ConflictError, InvalidError, UsageError } from "../../core/errors.js";
import { assertNesting, isNestedTooDeeply } from "../../core/json-depth.js";
import type { Kind } from "../../core/kind.js";
import { type KubeObject, type ObjectMeta } from "../../core/object.js";
import { type CallOptions, checkBoolean } from "../../core/options.js";
import { isSecret } from "../../core/secrets.js";
import type { Session } from "../reconcile/session.js";
import type { Body, Reply, Target } from "../view/view.js";
import { AppliedMemo, standsFor } from "./applied-memo.js";
import { Convergence } from "./converge.js";
import { clearDeadOwner } from "./dead-owners.js";
import { findApplied } from "./earlier-apply.js";
import { type HandedField, parseHandOver, without } from "./hand-over-paths.js";
import { applyFieldManager, controllerLabel, controllerLabelValue, isRetained } from "./marks.js";
import { assertNotGoing, makeWayFor, parseReplace, type Replace } from "./replace.js";
import { fitRetention } from "./retention.js";
import { mayHaveDroppedKeys, withDataOnly } from "./string-data.js";
import { assertMayCreate, isAdoptable, metadataOf, refuseServerSetMetadata, tieToOwner } from "./ties.js";

export interface ApplyOptions extends CallOptions {
  readonly adopt?: boolean | undefined;
  readonly handOver?: readonly string[] | undefined;
  readonly retain?: boolean | undefined;
  readonly replace?: Replace | undefined;
}

const mostAttempts = 3;

/** An apply with this version creates an absent object and is refused for a present one. */
const createOnly = { resourceVersion: "1" };

/** Some servers, such as kcp's virtual workspaces, pass that apply on as a POST, which may have no version. */
function refusesCreateOnly(error: unknown): boolean {
  return error instanceof ApiError && error.message.includes("resourceVersion should not be set");
}

/** `ctx.apply`: makes a child look as asked, by server-side apply, and sends nothing if it does already. */
export async function apply(
  session: Session,
  kind: Kind,
  object: Body,
  options: ApplyOptions,
): Promise<KubeObject> {
  const { view } = session;
  const given = metadataOf("ctx.apply", object);
  refuseServerSetMetadata("ctx.apply", given);
  if (!given.name) throw new UsageError("ctx.apply needs metadata.name. For generateName, use ctx.create.");
  const target = await view.locate(kind, { namespace: given.namespace, name: given.name }, "write");
  const handed = parseHandOver(options.handOver, { isSecret: isSecret(kind) });
  const propagationPolicy = parseReplace(kind, options.replace);
  checkBoolean("ctx.apply", "retain", options.retain);
  if (session.isOwner(target) && (propagationPolicy ?? options.retain))
    throw new UsageError(`ctx.apply: retain and replace are for children, and ${target.id} is their owner.`);
  session.kept.add(target.id);
  // An entry of `owns` wakes the owner by itself.
  if (target.entry.relation !== "owns") view.dependOn(target);

  const fetch = () => view.lookUp(target, "server", options);
  let existing = await view.lookUp(target, "cache");
  // A child outside the entry's selectors is never cached.
  if (!existing && target.entry.hasSelectors && session.state.applied.has(target.id))
    existing = await fetch();

  const applyOrReplace = async (child: KubeObject | undefined) => {
    if (propagationPolicy) assertNotGoing(session, target, child);
    try {
      return await applyOver(session, target, object, child, handed, options);
    } catch (refusal) {
      if (!propagationPolicy || !child || !(refusal instanceof InvalidError)) throw refusal;
      const newBody = () => childBody(session, target, object, { retain: options.retain });
      const { signal } = options;
      await makeWayFor(session, target, { refusal, existing: child, newBody, propagationPolicy, signal });
      return applyOver(session, target, object, undefined, handed, options);
    }
  };
  for (let attempt = 1; ; attempt++) {
    try {
      existing = await fitRetention(session, target, existing, options);
      existing = await clearDeadOwner(session, target, existing, options);
      return await applyOrReplace(existing);
    } catch (error) {
      if (existing) session.state.note(failureId(target));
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

/** A failed apply leaves no memo. Its retries note this, so that they do not each read the child first. */
function failureId({ id }: Target): string {
  return `failed to apply ${id}`;
}

async function applyOver(
  session: Session,
  target: Target,
  object: Body,
  existing: KubeObject | undefined,
  handed: readonly HandedField[],
  { adopt = false, retain, signal }: ApplyOptions,
): Promise<KubeObject> {
  const { state, definition, view } = session;
  const { entry, id } = target;
  const isOwner = session.isOwner(target);
  const isAdoption =
    !isOwner && existing !== undefined && (await isAdoptable(session, target, existing, { adopt }));
  if (!isOwner && (!existing || isAdoption)) await assertMayCreate(session, { isAdoption });

  const initial = await childBody(session, target, object, {
    existing: isAdoption ? undefined : existing,
    // Only `fitRetention` ends a retention, and it has had its say.
    retain: retain === true || (!!existing && !isAdoption && isRetained(existing.metadata)),
  });
  const lasting = without(initial, handed);
  const last = state.applied.get(id);
  const memo = existing && last?.isAbout(existing, handed) ? last : undefined;
  if (
    existing &&
    memo &&
    (await isCovered(session, target, { memo, body: lasting, existing, handed, signal }))
  ) {
    memo.usedIn = state.runs;
    view.skip("apply", target, { given: existing });
    return existing;
  }

  state.applied.delete(id);
  const body = existing ? lasting : initial;
  const fieldManager = applyFieldManager(definition.name, session.owner);
  const application = { session, target, body, fieldManager, signal };
  const steps = new Convergence(application, existing, handed);
  // Only `apply` stamps the label, so a child that lacks it has not been applied before.
  const isFirst = isAdoption || (!isOwner && !existing?.metadata.labels?.[controllerLabel]);
  if (existing && !memo) {
    const needsPreparing = isFirst || handed.length > 0 || mayHaveDroppedKeys(entry, existing, object);
    const whole = needsPreparing ? await steps.prepare({ isAdoption }) : undefined;
    const isUntouched = steps.child === existing && !last && !state.recalls(failureId(target));
    const isOurs = isOwner ? existing.metadata.uid === session.owner.metadata.uid : !isAdoption;
    const applied = isUntouched && isOurs && (await findApplied(application, existing, { whole, handed }));
    if (applied) {
      state.applied.set(id, new AppliedMemo(lasting, applied, state.runs, handed));
      view.skip("apply", target, { given: existing });
      return existing;
    }
  }

  const send = () => {
    const { child } = steps;
    // If the run has acted on this very version, the write is made conditional, so that its echo can be dropped.
    const { uid, resourceVersion } = isOwner ? session.owner.metadata : (child?.metadata ?? {});
    const isConditional = isAdoption || (child && view.hasShown(target, child));
    const guard = uid ? { uid, ...(isConditional && { resourceVersion }) } : createOnly;
    const guarded = { ...body, metadata: { ...body.metadata, ...guard } };
    return session.save({ verb: "apply", target, body: guarded, fieldManager, signal }, child);
  };
  const sendClearing = (attempt: number): Promise<Reply> =>
    send().catch(async (refusal: unknown) => {
      if (attempt === mostAttempts) throw refusal;
      await steps.clearWay(refusal);
      return sendClearing(attempt + 1);
    });
  let reply: Reply;
  try {
    reply = await sendClearing(1);
  } catch (error) {
    if (existing || !refusesCreateOnly(error)) throw error;
    // A create spares a stranger's object as the version would have. The apply that follows takes over its fields.
    const created = await session.save({ verb: "create", target, body: initial, signal });
    return applyOver(session, target, object, created.object, handed, { adopt, retain, signal });
  }
  // The apply has mended what it could. The steps that follow walk the whole reply.
  assertNesting(reply.whole);
  if (entry.selects(reply.object) === false && !isOwner) {
    session.warnOnce(
      `An applied ${entry.kind.kind} is outside the selectors of its entry, so it is neither watched nor pruned`,
    );
  }

  const edited = await steps.finish(reply);
  const comparable = ({ whole, object: cached }: Reply) => (entry.isPartial ? whole : cached);
  const next = new AppliedMemo(lasting, comparable(reply), state.runs, handed);
  // This teaches the memo the newer version, unless that also holds somebody else's change.
  if (edited) next.covers(lasting, comparable(edited), { isPartial: false });
  state.applied.set(id, next);
  return (edited ?? reply).object;
}

/** The user's object with keelson's marks on it. `existing` is the child, if this owner has it already. */
async function childBody(
  session: Session,
  target: Target,
  object: Body,
  tie: { existing?: KubeObject | undefined; retain: boolean | undefined },
): Promise<Body> {
  const metadata = session.isOwner(target)
    ? { ...object.metadata, ...target.ref }
    : stamped(await tieToOwner(session, target, object.metadata, tie), session.definition.name, tie.existing);
  return { ...(isSecret(target.entry.kind) ? withDataOnly(object) : object), metadata };
}

interface Comparison extends CallOptions {
  readonly memo: AppliedMemo;
  readonly body: Body;
  readonly existing: KubeObject;
  readonly handed: readonly HandedField[];
}

/** A partial copy cannot show that a change was only to a field that is handed over, so the server is asked. */
async function isCovered(
  { view }: Session,
  target: Target,
  { memo, body, existing, handed, signal }: Comparison,
): Promise<boolean> {
  if (memo.covers(body, existing, target.entry)) return true;
  if (!target.entry.isPartial || handed.length === 0 || !memo.isOf(body)) return false;
  const live = await view.lookUp(target, "whole", { signal });
  if (!live || isNestedTooDeeply(live) || !memo.covers(body, live, { isPartial: false })) return false;
  return standsFor(view, target, { cached: existing, live, body, handed });
}

/** Adds the label by which `prune` knows its own. A sibling controller's stamp stays, or the two would overwrite each other's for ever. */
function stamped(metadata: ObjectMeta, controller: string, existing: KubeObject | undefined): ObjectMeta {
  const ours = controllerLabelValue(controller);
  const isSiblings = (existing?.metadata.labels?.[controllerLabel] ?? ours) !== ours;
  return isSiblings ? metadata : { ...metadata, labels: { ...metadata.labels, [controllerLabel]: ours } };
}
