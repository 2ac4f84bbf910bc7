/*
 * Finds what makes an apply invalid although its body is not: a port that somebody renumbered and whose name is now
 * taken, a default that excludes the new choice, a probe that somebody gave another handler.
 *
 * keelson knows no kind's rules. It asks the server, in dry runs, about the result of the apply without some of the
 * fields that the body does not mention. It begins with those nearest to the fields that the refusal names, and then
 * narrows the set until each field in it is needed.
 */
import { ApiError, InvalidError, UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import type { Application } from "./claims.js";
import { isNamed, namedPath, namesOf, type Path, startsWith } from "./field-set.js";
import type { Overlay, Part } from "./overlay.js";

/** The most dry runs that one apply makes. */
const mostTrials = 150;
/** Removing one thing can expose another, as a volume does its mounts. */
const mostRounds = 5;

/** An autoscaler's count must never fall back to its default, whoever wrote it. */
export const replicas = namedPath("spec", "replicas");

/** One reason for which the server finds an object invalid. */
interface Complaint {
  /** The names along the field's path. */
  readonly names: readonly string[];
  readonly reason: string | undefined;
  /** It is the same in two trials for the same complaint, though list positions and quoted values may differ. */
  readonly id: string;
}

/** No complaints means valid. A refusal that names no field, as a policy's does, gives `undefined`. */
type Verdict = readonly Complaint[] | undefined;

type Test = (parts: readonly Part[]) => Promise<boolean>;

/** Dry runs of one apply, each with other fields removed. */
export class Trials {
  readonly overlay: Overlay;
  readonly #application: Application;
  readonly #verdicts = new Map<string, Verdict>();

  constructor(application: Application, overlay: Overlay) {
    this.#application = application;
    this.overlay = overlay;
  }

  async isValidWithout(paths: readonly Path[]): Promise<boolean> {
    return (await this.without(paths))?.length === 0;
  }

  async without(paths: readonly Path[]): Promise<Verdict> {
    const id = JSON.stringify(paths.map((path) => JSON.stringify(path)).sort());
    if (!this.#verdicts.has(id) && this.#verdicts.size < mostTrials)
      this.#verdicts.set(id, await this.#ask(paths));
    return this.#verdicts.get(id);
  }

  async #ask(paths: readonly Path[]): Promise<Verdict> {
    const { session, target, signal } = this.#application;
    try {
      const merge = this.overlay.patchRemoving(paths);
      await session.view.dryRun({ verb: "patch", target, patch: { merge }, signal });
      return [];
    } catch (error) {
      if (error instanceof InvalidError) return complaintsIn(error);
      // The client refuses to write back an integer that JavaScript may have rounded.
      if (error instanceof UsageError) return undefined;
      if (error instanceof ApiError && [400, 403].includes(error.code)) return undefined;
      throw error;
    }
  }
}

export function complaintsIn({ status }: InvalidError): Verdict {
  const complaints = (status.details?.causes ?? [])
    .filter(({ reason }) => reason?.startsWith("FieldValue"))
    .map(({ field = "", reason, message = "" }) => {
      const names = field.replace(/\[[^[\]]*\]/g, "").split(".");
      const rule = reason === "FieldValueInvalid" ? message.split(": ").at(-1) : undefined;
      return { names, reason, id: JSON.stringify([names, reason, rule]) };
    });
  return complaints.length > 0 ? complaints : undefined;
}

/**
 * The fields without which the apply is valid, or `undefined` if no removal makes it so. They are never in the object's own
 * metadata or status, and never hold a path that is `spared`.
 */
export async function findObstacles(trials: Trials, spared: readonly Path[]): Promise<Path[] | undefined> {
  const { overlay } = trials;
  const removable = (part: Part): Part[] => {
    const { path } = part;
    if (namedPath("apiVersion", "kind", "metadata", "status").includes(path[0] ?? "")) return [];
    const inside = [...spared, replicas].filter((each) => startsWith(each, path));
    if (inside.some(({ length }) => length === path.length)) return [];
    return inside.length > 0 ? overlay.partsOf(part).flatMap(removable) : [part];
  };
  const candidates = overlay.leftOut.flatMap(removable);

  const found: Path[] = [];
  for (let round = 0; round < mostRounds; round++) {
    const complaints = await trials.without(found);
    if (complaints?.length === 0) return found;
    // Others' data is not thrown away to make room for the body's.
    if (complaints?.some(({ reason }) => reason === "FieldValueTooLong")) break;
    const more = complaints && (await answer(trials, complaints, candidates, found));
    if (!more) break;
    found.push(...more);
  }
  return undefined;
}

/** The least that must go, besides what is `found`, for these complaints to end. */
async function answer(
  trials: Trials,
  complaints: readonly Complaint[],
  candidates: readonly Part[],
  found: readonly Path[],
): Promise<Path[] | undefined> {
  const verdictOn = (parts: readonly Part[]) => trials.without([...found, ...parts.map(({ path }) => path)]);
  const isValid: Test = async (parts) => (await verdictOn(parts))?.length === 0;
  const endsThem: Test = async (parts) =>
    (await verdictOn(parts))?.every(({ id }) => complaints.every((old) => old.id !== id)) ?? false;

  const ranked = candidates
    .map((part) => ({ part, distance: Math.min(...complaints.map((each) => distanceOf(part.path, each))) }))
    .sort((a, b) => a.distance - b.distance);
  for (const reach of new Set(ranked.map(({ distance }) => distance))) {
    const near = ranked.filter(({ distance }) => distance <= reach).map(({ part }) => part);
    if (!(await endsThem(near))) continue;
    // Removing all that is near may break something else, such as an immutable field, which narrowing puts back.
    const works = (await isValid(near)) ? isValid : endsThem;
    const needed = await smallestParts(trials.overlay, await fewest(near, [], works), [], works);
    return needed.map(({ path }) => path);
  }
  return undefined;
}

/** How far up from the field of a complaint one must go to reach a part. */
function distanceOf(path: Path, { names }: Complaint): number {
  const differsAt = namesOf(path).findIndex((name, at) => name !== names[at]);
  return differsAt < 0 ? 0 : names.length - differsAt;
}

/** Narrows `parts` by halves to those that are needed, preferring the first. They work together with `fixed`. */
async function fewest(parts: readonly Part[], fixed: readonly Part[], works: Test): Promise<Part[]> {
  if (parts.length <= 1) return [...parts];
  const [first, second] = [parts.slice(0, parts.length >> 1), parts.slice(parts.length >> 1)];
  if (await works([...fixed, ...first])) return fewest(first, fixed, works);
  const ofSecond = await fewest(second, [...fixed, ...first], works);
  if (await works([...fixed, ...ofSecond])) return ofSecond;
  return [...(await fewest(first, [...fixed, ...ofSecond], works)), ...ofSecond];
}

/**
 * Replaces each part by something inside it where that is enough, such as one mount of a sidecar, or one limit.
 * A list item keeps its plain fields or goes whole, since a renumbered port that lost only its name would stay open.
 */
async function smallestParts(
  overlay: Overlay,
  parts: readonly Part[],
  fixed: readonly Part[],
  works: Test,
): Promise<Part[]> {
  const result: Part[] = [];
  for (const [at, part] of parts.entries()) {
    const rest = [...fixed, ...result, ...parts.slice(at + 1)];
    const isItem = !isNamed(part.path.at(-1) ?? "");
    const all = overlay.partsOf(part);
    const inner = isItem ? all.filter(({ value }) => isRecord(value) || Array.isArray(value)) : all;
    const isEnough = inner.length > 0 && (await works([...rest, ...inner]));
    const needed = isEnough
      ? await smallestParts(overlay, await fewest(inner, rest, works), rest, works)
      : [];
    const leavesNothing = all.every((each) => needed.includes(each));
    result.push(...(isEnough && !leavesNothing ? needed : [part]));
  }
  return result;
}
