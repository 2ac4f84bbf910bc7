/*
 * Replaces a child whose immutable fields have changed, by deleting it so that the apply can create it anew.
 *
 * keelson knows no kind's immutable fields, and the server refuses a mistake with the same 422 as a change to one.
 * What tells them apart is a dry run that creates the new body under the same name. The server validates a create
 * before it looks for the name, so `AlreadyExists` means that only the present object is in the way.
 *
 * Nothing is stored between the deletion and the create. After a crash, the next run finds the child going or gone,
 * and does what it would do for any such child.
 */
import { ConflictError, type InvalidError, TerminalError, UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import { groupKindOf, type Kind } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import { type CallOptions, checkOptions } from "../../core/options.js";
import type { Session } from "../reconcile/session.js";
import type { Body, PropagationPolicy, Target } from "../view/view.js";
import { claimedUid } from "./marks.js";
import { complaintsIn } from "./obstacles.js";
import { assertMayCreate } from "./ties.js";

export type Replace = boolean | { readonly propagationPolicy?: PropagationPolicy | undefined };

const holdsData = new Set([
  "PersistentVolumeClaim",
  "PersistentVolume",
  "Namespace",
  "CustomResourceDefinition.apiextensions.k8s.io",
]);

export function checkPropagationPolicy(where: string, policy: unknown): void {
  if ([undefined, "Background", "Foreground", "Orphan"].some((each) => each === policy)) return;
  throw new UsageError(`${where}: propagationPolicy must be "Background", "Foreground" or "Orphan".`);
}

/** The policy by which a child is to be deleted, or `undefined` if it is never to be replaced. */
export function parseReplace(kind: Kind, replace: Replace | undefined): PropagationPolicy | undefined {
  if (replace === undefined || replace === false) return undefined;
  const options = replace === true ? {} : replace;
  checkOptions("ctx.apply, replace", options, ["propagationPolicy"]);
  checkPropagationPolicy("ctx.apply, replace", options.propagationPolicy);
  if (holdsData.has(groupKindOf(kind))) {
    throw new UsageError(
      `ctx.apply: a ${kind.kind} is never replaced, because deleting one deletes data. Leave out replace, ` +
        `and make one of another name instead.`,
    );
  }
  return options.propagationPolicy ?? "Background";
}

/** Ends the run while the old child is still going. Its deletion brings the next run. */
export function assertNotGoing({ run, view }: Session, target: Target, child: KubeObject | undefined): void {
  if (!child?.metadata.deletionTimestamp) return;
  view.dependOn(target);
  const { finalizers = [] } = child.metadata;
  const holders = finalizers.length > 0 ? `, which is held by ${finalizers.join(", ")}` : "";
  throw run.waitFor(`the deletion of the old ${target.id}${holders}`);
}

interface Replacement extends CallOptions {
  /** Why the apply failed. */
  readonly refusal: InvalidError;
  readonly existing: KubeObject;
  /** Gives the body with which the child would be created. */
  readonly newBody: () => Promise<Body>;
  readonly propagationPolicy: PropagationPolicy;
}

/** Deletes a child if that is all that its apply needs, and resolves once the name is free. Otherwise it throws. */
export async function makeWayFor(session: Session, target: Target, replacement: Replacement): Promise<void> {
  const { refusal, existing, newBody, propagationPolicy, signal } = replacement;
  const { run, view } = session;
  // A refusal that names no field is a policy's, which deleting the child would only get around.
  const fields = complaintsIn(refusal)?.map(({ names }) => names);
  if (!fields || fields.some(([first]) => first === "metadata")) throw refusal;

  await assertMayCreate(session, { isAdoption: true });
  await view.dryRun({ verb: "create", target, body: await newBody(), signal }).catch((error: unknown) => {
    if (!(error instanceof ConflictError && error.reason === "AlreadyExists")) throw error;
  });
  const live = await view.lookUp(target, "whole", { signal });
  const { uid } = existing.metadata;
  if (live?.metadata.uid !== uid || claimedUid(live.metadata) !== claimedUid(existing.metadata))
    throw view.outdated(target, `${target.id} changed while it was being replaced`);
  if (propagationPolicy !== "Orphan" && deletesClaims(live)) {
    throw new TerminalError(
      `${target.id} is not replaced, because its persistentVolumeClaimRetentionPolicy would delete its claims. ` +
        `Use { replace: { propagationPolicy: "Orphan" } }, which keeps its Pods and claims.`,
      { cause: refusal },
    );
  }

  await session.delete({ target, preconditions: { uid }, propagationPolicy, signal });
  const changed = [...new Set(fields.map((names) => names.join(".")))].join(", ");
  const note = `Replacing ${target.id}, as ${changed} cannot be changed in place`;
  run.log.info(note);
  run.event("Normal", "ReplacingChild", note);
  // A plan goes on to show the new child, for which a real run may have to wait.
  if (!run.rehearsal) assertNotGoing(session, target, await view.lookUp(target, "metadata", { signal }));
}

function deletesClaims(child: KubeObject): boolean {
  const spec = groupKindOf(child) === "StatefulSet.apps" && "spec" in child && child.spec;
  const policy = isRecord(spec) && spec.persistentVolumeClaimRetentionPolicy;
  return isRecord(policy) && policy.whenDeleted === "Delete";
}
