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
import { ConflictError, InvalidError, TerminalError, toError, UsageError } from "../../core/errors.js";
import { isRecord, jsonEqual, type JsonObject } from "../../core/json.js";
import { groupKindOf, type Kind } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import { type CallOptions, checkOptions } from "../../core/options.js";
import type { Session } from "../reconcile/session.js";
import type { Body, PropagationPolicy, Target } from "../view/view.js";
import { claimedUid, controllerFieldManager } from "./marks.js";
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
export function assertNotGoing(session: Session, target: Target, child: KubeObject | undefined): void {
  if (!child?.metadata.deletionTimestamp) return;
  session.view.dependOn(target);
  const { finalizers = [] } = child.metadata;
  const holders = finalizers.length > 0 ? `, which is held by ${finalizers.join(", ")}` : "";
  throw session.run.waitFor(`the deletion of the old ${session.nameOf(target)}${holders}`);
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
  const body = await newBody();
  await view.dryRun({ verb: "create", target, body, signal }).catch((error: unknown) => {
    if (!(error instanceof ConflictError && error.reason === "AlreadyExists")) throw error;
  });
  const blamed = [...new Set(fields.map((names) => names.join(".")))];
  const inSpec = blamed.includes("spec") ? await fixedInSpec(session, target, body, replacement) : [];
  const changed = blamed.flatMap((field) => (field === "spec" && inSpec.length > 0 ? inSpec : field));
  const live = await view.lookUp(target, "whole", { signal });
  const { uid } = existing.metadata;
  if (live?.metadata.uid !== uid || claimedUid(live.metadata) !== claimedUid(existing.metadata))
    throw view.outdated(target, `${target.id} changed while it was being replaced`);
  if (propagationPolicy !== "Orphan" && deletesClaims(live)) {
    throw new TerminalError(
      `${session.nameOf(target)} is not replaced, because its persistentVolumeClaimRetentionPolicy would delete its claims. ` +
        `Use { replace: { propagationPolicy: "Orphan" } }, which keeps its Pods and claims.`,
      { cause: refusal },
    );
  }

  await session.delete({ target, preconditions: { uid }, propagationPolicy, signal });
  const note = `Replacing ${session.nameOf(target)}, as ${changed.join(", ")} cannot be changed in place`;
  run.log.info(note);
  run.event("Normal", "ReplacingChild", note);
  // A plan goes on to show the new child, for which a real run may have to wait.
  if (!run.rehearsal) assertNotGoing(session, target, await view.lookUp(target, "metadata", { signal }));
}

/**
 * For some kinds, such as a StatefulSet, the server blames the whole spec. A comparison would take its defaults for
 * changes, so each field that differs is applied alone, in a dry run. That does not find a field which was left out.
 */
async function fixedInSpec(
  { view, definition }: Session,
  target: Target,
  body: Body,
  { existing, signal }: Replacement,
): Promise<string[]> {
  const fieldManager = `${controllerFieldManager(definition.name)}/trial`;
  const metadata = { ...target.ref, uid: existing.metadata.uid };
  const blamesSpec = (error: unknown) =>
    error instanceof InvalidError && complaintsIn(error)?.some(({ names }) => names.join(".") === "spec");
  const fixed: string[] = [];
  for (const [name, value] of Object.entries(specOf(body))) {
    if (jsonEqual(value, specOf(existing)[name])) continue;
    const trial = { metadata, spec: { [name]: value } };
    const outcome = await view
      .dryRun({ verb: "apply", target, body: trial, fieldManager, signal })
      .catch(toError);
    if (blamesSpec(outcome)) fixed.push(`spec.${name}`);
  }
  return fixed;
}

function specOf(object: object): JsonObject {
  return "spec" in object && isRecord(object.spec) ? object.spec : {};
}

function deletesClaims(child: KubeObject): boolean {
  const spec = groupKindOf(child) === "StatefulSet.apps" && "spec" in child && child.spec;
  const policy = isRecord(spec) && spec.persistentVolumeClaimRetentionPolicy;
  return isRecord(policy) && policy.whenDeleted === "Delete";
}
