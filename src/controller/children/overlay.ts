import { isRecord, type JsonObject, mergePatchBetween, ownField } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";
import type { Body } from "../view/view.js";
import { Claims } from "./claims.js";
import { FieldSet, isNamed, keyIn, keyStep, namesOf, type Path } from "./field-set.js";

/** A part of the live object. */
export interface Part {
  readonly path: Path;
  readonly value: unknown;
}

/**
 * A body laid over the live object, which says what the body leaves out and what an apply would make of the two.
 *
 * The server cannot dry-run an apply as if the claims were different, so this class works out the result, and the
 * server judges that. That result is only ever sent as a dry run. It needs no schema, because the claims show which
 * lists have keys, and what they are.
 */
export class Overlay {
  readonly live: KubeObject;
  readonly claims: Claims;
  /** The largest parts of the live object that the body does not mention. */
  readonly leftOut: Part[] = [];
  readonly #body: Body;
  /** The paths that both have. */
  readonly #shared = new FieldSet();
  /** Those of them in which the body has something. */
  readonly #filled = new FieldSet();
  /** The names of each list's key fields, which are none for a set. A list that is missing here is replaced whole. */
  readonly #keys = new Map<string, Set<string>>();
  /** What the apply would remove as the claims are now. */
  readonly #lapsed: Path[];

  constructor(live: KubeObject, body: Body, fieldManager: string) {
    this.live = live;
    this.#body = body;
    this.claims = new Claims(live, fieldManager);
    this.#learnKeys(this.claims.union(), []);
    this.#compare({ path: [], value: live }, body);
    const theirs = this.claims.union(this.claims.others);
    this.#lapsed = this.leftOut.flatMap((part) => this.#lapsedIn(part, theirs));
  }

  /** Whether the body mentions a part of the live object. */
  readonly isInBody = (path: Path): boolean => this.#shared.has(path);

  /** The fields or items of a part. A value that is replaced whole has none. */
  partsOf({ path, value }: Part): Part[] {
    return [...(this.#split(value, path) ?? [])].map(([step, inner]) => ({
      path: [...path, step],
      value: inner,
    }));
  }

  /** What a version of the object has at a path. */
  valueAt(path: Path, object: KubeObject): unknown {
    return path.reduce<unknown>(
      (value, step, at) => this.#split(value, path.slice(0, at))?.get(step),
      object,
    );
  }

  /** The merge patch that would do what the apply does, if that removed some more fields. */
  patchRemoving(paths: readonly Path[]): JsonObject {
    return this.#patchFor(this.#body, [...this.#lapsed, ...paths]);
  }

  /** The merge patch that takes everything out of some maps and lists, and does nothing else. */
  patchEmptying(parts: readonly Part[]): JsonObject {
    const inner = parts.flatMap((part) => this.partsOf(part));
    return this.#patchFor(
      undefined,
      inner.map(({ path }) => path),
    );
  }

  /** The largest maps and lists that the apply would leave in place with nothing in them, if it removed some more fields. */
  emptiedWithout(paths: readonly Path[]): Part[] {
    const removed = new FieldSet([...this.#lapsed, ...paths]);
    const isEmptied = (part: Part): boolean => {
      const inner = this.partsOf(part);
      const goes = (each: Part) => removed.has(each.path) || (!this.isInBody(each.path) && isEmptied(each));
      return inner.length > 0 && !this.#filled.has(part.path) && inner.every(goes);
    };
    const within = (part: Part): Part[] => {
      if (removed.at(part.path)?.isMember !== false) return [];
      return isEmptied(part) ? [part] : this.partsOf(part).flatMap(within);
    };
    return within({ path: [], value: this.live });
  }

  #patchFor(body: Body | undefined, removed: readonly Path[]): JsonObject {
    const result = this.#merge(this.live, body, [], new FieldSet(removed));
    return (isRecord(result) ? mergePatchBetween({ ...this.live }, result) : undefined) ?? {};
  }

  #learnKeys(node: FieldSet, path: Path): void {
    for (const [step, child] of node.children) {
      if (!isNamed(step)) {
        const known = this.#keys.get(listId(path)) ?? [];
        const names = step.startsWith("k:") ? Object.keys(keyIn(step)) : [];
        this.#keys.set(listId(path), new Set([...known, ...names]));
      }
      this.#learnKeys(child, [...path, step]);
    }
  }

  #compare({ path, value }: Part, wanted: unknown): void {
    const present = this.#split(value, path);
    const asked = this.#split(wanted, path, present);
    if (asked?.size) this.#filled.add(path);
    for (const [step, inner] of present && asked ? present : []) {
      const part = { path: [...path, step], value: inner };
      if (asked?.has(step)) {
        this.#shared.add(part.path);
        this.#compare(part, asked.get(step));
      } else {
        this.leftOut.push(part);
      }
    }
  }

  /** A list item goes unless somebody else holds the item itself. A map stays if they hold anything in it. */
  #lapsedIn(part: Part, theirs: FieldSet): Path[] {
    const { path } = part;
    const { ours } = this.claims;
    if (!ours.at(path)) return [];
    const goesWhole = isNamed(path.at(-1) ?? "") ? !theirs.at(path) : ours.has(path) && !theirs.has(path);
    return goesWhole ? [path] : this.partsOf(part).flatMap((inner) => this.#lapsedIn(inner, theirs));
  }

  #merge(value: unknown, wanted: unknown, path: Path, removed: FieldSet | undefined): unknown {
    const present = this.#split(value, path);
    const asked = this.#split(wanted, path, present);
    if (!present || (wanted != null && !asked)) return wanted ?? value;
    const merged = new Map<string, unknown>();
    for (const [step, inner] of present) {
      const below = removed?.children.get(step);
      if (!below?.isMember) merged.set(step, this.#merge(inner, asked?.get(step), [...path, step], below));
    }
    for (const [step, inner] of asked ?? []) if (!present.has(step)) merged.set(step, inner);
    if (Array.isArray(value)) return [...merged.values()];
    return Object.fromEntries([...merged].map(([step, inner]) => [step.slice(2), inner]));
  }

  /** A value's parts by step. `present` is given with a part of the body, and holds the live object's parts. */
  #split(value: unknown, path: Path, present?: Map<string, unknown>): Map<string, unknown> | undefined {
    if (isRecord(value)) {
      const fields = Object.entries(value).filter(([, inner]) => inner !== undefined);
      return new Map(fields.map(([name, inner]) => [`f:${name}`, inner]));
    }
    const names = Array.isArray(value) ? this.#keys.get(listId(path)) : undefined;
    if (!Array.isArray(value) || !names) return undefined;
    return new Map(value.map((item: unknown) => [stepTo(item, [...names], present), item]));
  }
}

/** The same list in another item has the same keys, so what one container's claims show holds for all. */
function listId(path: Path): string {
  return JSON.stringify(namesOf(path));
}

/** A body may leave a key field to its default. That is TCP for a protocol, and else is taken from a live item. */
function stepTo(item: unknown, names: readonly string[], present: Map<string, unknown> | undefined): string {
  if (!isRecord(item) || names.length === 0)
    return `v:${typeof item === "bigint" ? item : JSON.stringify(item)}`;
  const valueOf = (name: string) =>
    ownField(item, name) ?? (present && name === "protocol" ? "TCP" : undefined);
  const given = names.filter((name) => valueOf(name) !== undefined);
  if (given.length < names.length) {
    for (const [step, live] of present ?? [])
      if (isRecord(live) && given.every((name) => ownField(live, name) === valueOf(name))) return step;
  }
  const plain = (value: unknown) => (typeof value === "bigint" ? Number(value) : value);
  return keyStep(Object.fromEntries(given.map((name) => [name, plain(valueOf(name))])));
}
