// Sets of fields, in the form in which `metadata.managedFields` records who has written what.
import { isRecord, type JsonObject } from "../../core/json.js";

/**
 * The way from an object to one of its fields. A step is `f:name` into a map, `k:{"name":"app"}` to the list item
 * with that key, or `v:"text"` to the member of a set. A list that is replaced whole has no steps into it.
 */
export type Path = readonly string[];

export const isNamed = (step: string): boolean => step.startsWith("f:");

export const namedPath = (...names: string[]): Path => names.map((name) => `f:${name}`);

/** The names along a path, without its list items. */
export const namesOf = (path: Path): string[] => path.filter(isNamed).map((step) => step.slice(2));

export const startsWith = (path: Path, prefix: Path): boolean =>
  prefix.every((step, at) => step === path[at]);

export const ancestorsOf = (path: Path): Path[] => path.slice(1).map((_, at) => path.slice(0, at + 1));

export function keyStep(key: JsonObject): string {
  return `k:${JSON.stringify(Object.fromEntries(Object.entries(key).sort(([a], [b]) => (a < b ? -1 : 1))))}`;
}

export const keyIn = (step: string): JsonObject => JSON.parse(step.slice(2)) as JsonObject;

/** Such as `spec.ports[port=81,protocol=TCP].name`. */
export function describePath(path: Path): string {
  const describe = (step: string) => {
    const text = step.slice(2);
    if (isNamed(step)) return /^[\w-]+$/.test(text) ? `.${text}` : `[${JSON.stringify(text)}]`;
    if (step.startsWith("v:")) return `[${text}]`;
    const pairs = Object.entries(keyIn(step)).map(([name, value]) => `${name}=${String(value)}`);
    return `[${pairs.join(",")}]`;
  };
  return path.map(describe).join("").replace(/^\./, "");
}

/** A set of paths, kept as a tree in which every leaf is a member. */
export class FieldSet {
  /** Whether the path to this node is in the set itself, and not only on the way to members. */
  isMember = false;
  readonly children = new Map<string, FieldSet>();

  constructor(paths: Iterable<Path> = []) {
    for (const path of paths) this.add(path);
  }

  static fromFieldsV1(fields: unknown): FieldSet {
    const set = new FieldSet();
    for (const [step, inner] of Object.entries(isRecord(fields) ? fields : {})) {
      if (step === ".") {
        set.isMember = true;
        continue;
      }
      const child = FieldSet.fromFieldsV1(inner);
      child.isMember ||= child.children.size === 0;
      set.children.set(inOurSpelling(step), child);
    }
    return set;
  }

  toFieldsV1(): JsonObject {
    const fields = Object.fromEntries([...this.children].map(([step, child]) => [step, child.toFieldsV1()]));
    return this.isMember && this.children.size > 0 ? { ".": {}, ...fields } : fields;
  }

  /** The part of the set that is at or below a path, if there is any. */
  at(path: Path): FieldSet | undefined {
    return path.reduce<FieldSet | undefined>((node, step) => node?.children.get(step), this);
  }

  has(path: Path): boolean {
    return this.at(path)?.isMember ?? false;
  }

  /** Whether a path is a member with nothing below it, which is how a value that is replaced whole is recorded. */
  endsAt(path: Path): boolean {
    return this.at(path)?.children.size === 0;
  }

  paths(prefix: Path = []): Path[] {
    const below = [...this.children].flatMap(([step, child]) => child.paths([...prefix, step]));
    return this.isMember ? [prefix, ...below] : below;
  }

  add(path: Path): void {
    const last = path.reduce<FieldSet>((node, step) => {
      const child = node.children.get(step) ?? new FieldSet();
      node.children.set(step, child);
      return child;
    }, this);
    last.isMember = true;
  }

  /** Takes out one member, or with `withInner` everything at or below the path. */
  delete([step, ...rest]: Path, { withInner = false } = {}): void {
    if (step === undefined) {
      this.isMember = false;
      if (withInner) this.children.clear();
      return;
    }
    const child = this.children.get(step);
    child?.delete(rest, { withInner });
    if (child && !child.isMember && child.children.size === 0) this.children.delete(step);
  }
}

/** Steps are compared as text, and Go escapes characters in JSON that JavaScript does not. */
function inOurSpelling(step: string): string {
  if (step.startsWith("k:")) return keyStep(keyIn(step));
  return step.startsWith("v:") ? `v:${JSON.stringify(JSON.parse(step.slice(2)))}` : step;
}
