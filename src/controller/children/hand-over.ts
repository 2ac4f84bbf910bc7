/*
 * `handOver`: fields that keelson sets when it creates a child, and never again.
 *
 * Leaving such a field out of later applies is not enough, because the server removes what an applier held and leaves
 * out. So keelson also stops holding it, right after the creation, or before the first apply that hands it over. The
 * field is then held by nobody, and an autoscaler can write it in any way without a conflict.
 */
import { ApiError } from "../../core/errors.js";
import { isRecord, ownField } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";
import type { Body } from "../view/view.js";
import { type Application, Claims } from "./claims.js";
import { ancestorsOf, describePath, isNamed, keyIn, type Path } from "./field-set.js";
import { cut, type HandedField, isChosen, keyProblem, refusal, type Step } from "./hand-over-paths.js";
import type { Overlay, Part } from "./overlay.js";

/** Where the fields are in the live object. */
export function locate(overlay: Overlay, fields: readonly HandedField[]): Path[] {
  const follow = (part: Part, [step, ...rest]: readonly Step[]): Path[] =>
    step === undefined ? [part.path] : partsAt(overlay, part, step).flatMap((inner) => follow(inner, rest));
  return fields.flatMap(({ steps }) => follow({ path: [], value: overlay.live }, steps));
}

function partsAt(overlay: Overlay, part: Part, step: Step): Part[] {
  return overlay
    .partsOf(part)
    .filter(({ path, value }) =>
      typeof step === "string" ? path.at(-1) === `f:${step}` : isChosen(value, step),
    );
}

/** Stops holding the fields. The maps around them are kept, for the day when the body has nothing else in those. */
export function release(claims: Claims, paths: readonly Path[]): void {
  for (const path of paths) {
    const wasOurs = claims.ours.at(path) !== undefined;
    claims.ours.delete(path, { withInner: true });
    // A body goes on having a spec, so a child whose replicas were never ours needs no edit.
    if (!wasOurs && path.length === 2 && path[0] === "f:spec") continue;
    const lastItem = path.slice(0, -1).findLastIndex((step) => !isNamed(step));
    for (const map of ancestorsOf(path).slice(lastItem + 1)) claims.keep(map);
  }
}

/**
 * Refuses a path that would not spare its field. keelson has no schemas, so it asks the server in a dry run, but only
 * where the live object gives cause for doubt.
 */
export async function checkHandOver(
  application: Application,
  overlay: Overlay,
  fields: readonly HandedField[],
  { checksSpelling }: { checksSpelling: boolean },
): Promise<void> {
  const { live, claims } = overlay;
  const held = claims.union();
  for (const { text, steps } of fields) {
    // This throws for a path that does not fit the object's shape.
    cut(live, steps, text);
    let part: Part = { path: [], value: live };
    for (const [at, step] of steps.entries()) {
      const { path, value } = part;
      // A claim that ends at a map or list is on all of an atomic one, or on an ordinary one that was empty.
      if (held.endsAt(path) && !claims.isKept(path) && Object.keys(value ?? {}).length > 0) {
        const reply = await probe(application, live, steps.slice(0, at), value);
        const outer = describePath(path);
        if (typeof reply === "object" && new Claims(reply, application.fieldManager).ours.endsAt(path))
          throw refusal(text, `The server replaces ${outer} as a whole. Hand over all of it, or none.`);
      }
      const item = path.at(-1) ?? "";
      if (item.startsWith("k:") && typeof step === "string" && Object.hasOwn(keyIn(item), step))
        throw refusal(text, keyProblem);

      const [next] = partsAt(overlay, part, step);
      if (next) {
        part = next;
        continue;
      }
      const isInDoubt = checksSpelling && typeof step === "string" && steps[0] !== "metadata";
      if (isInDoubt && (await probe(application, live, steps.slice(0, at + 1), null)) === "unknown field")
        throw refusal(text, `A ${live.kind} has no field "${step}" there. Check its spelling.`);
      break;
    }
  }
}

/** Dry-runs the apply with one more value in its body. Any other refusal says nothing about the path. */
async function probe(
  { session, target, body, fieldManager, signal }: Application,
  { metadata: { uid } }: KubeObject,
  steps: readonly Step[],
  value: unknown,
): Promise<KubeObject | "unknown field" | undefined> {
  const probed = put({ ...body, metadata: { ...body.metadata, uid } }, steps, value) as Body;
  try {
    return await session.view.dryRun({ verb: "apply", target, body: probed, fieldManager, signal });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const isUnknown = error.message.includes(`.${steps.at(-1) as string}: field not declared in schema`);
    return isUnknown ? "unknown field" : undefined;
  }
}

function put(into: unknown, [step, ...rest]: readonly Step[], value: unknown): unknown {
  if (step === undefined) return value;
  if (typeof step === "string") {
    const map = isRecord(into) ? into : {};
    return { ...map, [step]: put(ownField(map, step), rest, value) };
  }
  if (!Array.isArray(into)) return into;
  return into.map((item: unknown) => (isChosen(item, step) ? put(item, rest, value) : item));
}
