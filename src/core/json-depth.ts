/*
 * The limit on how deeply an object may be nested. The API server accepts 10,000 levels, and JavaScript's stack
 * ends after a few thousand, in keelson's walks and in the user's `JSON.stringify` alike.
 *
 * An object past the limit still exists, so it must neither vanish from a cache nor pass for a smaller one. It is
 * kept down to the limit, and each field below that is a getter which throws an error that names the object. So
 * its identity, finalizers and ordinary fields work as ever, and no walk can go deeper or end in a wrong result.
 *
 * The informer logs one warning for such an object. What else happens depends on where it turns up:
 *
 * - In a controller's `for` or a handler chain, it is not reconciled and gets a Warning Event, and `Stalled` too if its
 *   kind is from `defineResource`. Once it is deleted, `cleanup` runs and its finalizer is removed.
 * - `ctx.get` throws a `TerminalError`, and the run is repeated when the object changes.
 * - `ctx.list`, `ctx.owned` and informers include it, so that nothing is pruned for its absence.
 * - `ctx.apply` is sent, because it may mend the object, and throws if the object is still too deep.
 * - The client returns it whole, and a `transform` sees it whole.
 */
import { isDictionary } from "./json.js";
import type { KubeObject, StoredMeta } from "./object.js";
import { keyOf } from "./refs.js";

/** The most levels of maps and lists, of which the object itself is the first. Real objects have a few dozen. */
export const maxNesting = 1024;

/** How much of the way to a value an error shows. The keys are the user's text, and may be of any length. */
const shown = { steps: 3, characters: 100 };

/** What is wrong with each object that was cut. The key is its metadata, which a copy with defaults shares. */
const problems = new WeakMap<StoredMeta, string>();

/** Whether a value has more than some levels. It is safe on any value, as it looks no deeper. */
export function isNestedTooDeeply(value: unknown, levels = maxNesting): boolean {
  return wayBelow(value, levels) !== undefined;
}

/** Refuses an object from the server that is past the limit, before a walk over all of it. */
export function assertNesting(object: KubeObject): void {
  const problem = problemOfCut(object) ?? findProblem(object);
  if (problem) throw new RangeError(problem);
}

/** A frozen copy of an object that is past the limit, in which reading anything below the limit throws. */
export function cutAtLimit(object: KubeObject): KubeObject {
  const problem = findProblem(object);
  const get = () => {
    throw new RangeError(problem);
  };
  const cut = copyDownTo(object, maxNesting, { get, enumerable: true }) as KubeObject;
  if (problem) problems.set(cut.metadata, problem);
  return cut;
}

/** For a result of `cutAtLimit`, a sentence that names the object, the field and the remedy. It costs no walk. */
export function problemOfCut({ metadata }: KubeObject): string | undefined {
  return problems.get(metadata);
}

/** A frozen copy of a value's first levels, with `null` in place of each map and list below them. */
export function firstLevels<T>(value: T, levels: number): T {
  return copyDownTo(value, levels, { value: null, enumerable: true }) as T;
}

function findProblem(object: KubeObject): string | undefined {
  // Managed fields are as deep as the field that they are about, and that field is the one to name.
  const way = wayBelow({ ...object, metadata: undefined }, maxNesting) ?? wayBelow(object, maxNesting);
  if (!way) return undefined;
  const field = way.reverse().slice(0, shown.steps).join(".").slice(0, shown.characters);
  return (
    `${object.kind} ${keyOf(object.metadata)} is nested more than ${maxNesting} levels deep, ` +
    `under ${JSON.stringify(field)}. Flatten that value, or store it as a string.`
  );
}

/** The keys that lead to the first map or list below some levels, the innermost first. */
function wayBelow(value: unknown, levels: number): string[] | undefined {
  if (!isContainer(value)) return undefined;
  if (levels === 0) return [];
  for (const key of Object.keys(value)) {
    const way = wayBelow(value[key], levels - 1);
    if (!way) continue;
    way.push(key);
    return way;
  }
  return undefined;
}

/** `open` holds the containers on the way. A transform can return a cycle, whose copies would multiply. */
function copyDownTo(value: unknown, levels: number, below: PropertyDescriptor, open = new Set()): unknown {
  if (!isContainer(value)) return value;
  // Spreading makes `__proto__` an own field, so assigning to it below cannot change the prototype.
  const copy = (Array.isArray(value) ? [...value] : { ...value }) as Record<string, unknown>;
  open.add(value);
  for (const key of Object.keys(copy)) {
    const field = copy[key];
    if (!isContainer(field)) continue;
    if (levels === 1 || open.has(field)) Object.defineProperty(copy, key, below);
    else copy[key] = copyDownTo(field, levels - 1, below, open);
  }
  open.delete(value);
  return Object.freeze(copy);
}

function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && (Array.isArray(value) || isDictionary(value));
}
