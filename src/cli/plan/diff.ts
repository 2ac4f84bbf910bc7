// The differences between two states of an object, as a person wants to read them.
import { isRecord, jsonEqual, type JsonObject, ownField } from "../../core/json.js";
import { isSecret, redacted } from "../../core/secrets.js";
import type { Whole } from "./patches.js";

export interface Difference {
  /** Such as `spec.template.spec.containers[name=app].image`. */
  readonly path: string;
  /** Each is absent where the field is. */
  readonly before?: unknown;
  readonly after?: unknown;
}

/** The fields by which the items of most lists are known. */
const itemKeys = ["name", "type"];
/** Below this many levels, a part that differs is shown whole. */
const mostLevels = 32;

export function hasSameContent(one: Whole, other: Whole): boolean {
  return jsonEqual(contentOf(one), contentOf(other));
}

/** With no `before`, it lists the fields of a new object. A Secret's values are never in it. */
export function diff(before: Whole | undefined, after: Whole): Difference[] {
  const [old, next] = [before ? contentOf(before) : {}, contentOf(after)];
  const compare = (path: string, a: unknown, b: unknown, level: number): Difference[] => {
    if (jsonEqual(a, b)) return [];
    const [from, to] = [partsOf(a ?? emptyLike(b)), partsOf(b ?? emptyLike(a))];
    if (!from || !to || level > mostLevels || isReordered(a, from, to) || from.size + to.size === 0)
      return [{ path: path.replace(/^\./, ""), before: a, after: b }];
    const steps = new Set([...from.keys(), ...to.keys()]);
    return [...steps].flatMap((step) => compare(path + step, from.get(step), to.get(step), level + 1));
  };
  return isSecret(after)
    ? compare("", concealed(old, old), concealed(next, old), 0)
    : compare("", old, next, 0);
}

/** An object without what the server changes by itself, and without what a finding names anyway. */
function contentOf({ apiVersion, kind, metadata, ...rest }: Whole): JsonObject {
  const { name, namespace, uid, resourceVersion, generation, creationTimestamp, managedFields, ...marks } =
    metadata;
  return { metadata: marks, ...rest };
}

function emptyLike(value: unknown): unknown {
  return Array.isArray(value) ? [] : isRecord(value) ? {} : undefined;
}

/** The parts of a map, or of a list whose items have a key, by the step that leads to each. */
function partsOf(value: unknown): Map<string, unknown> | undefined {
  if (isRecord(value)) {
    const stepTo = (name: string) => (/^[\w-]+$/.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`);
    return new Map(Object.entries(value).map(([name, inner]) => [stepTo(name), inner]));
  }
  if (!Array.isArray(value) || !value.every(isRecord)) return undefined;
  return itemKeys
    .filter((key) => value.every((item) => typeof item[key] === "string"))
    .map((key) => new Map(value.map((item) => [`[${key}=${String(item[key])}]`, item])))
    .find(({ size }) => size === value.length);
}

/** A new order is a change too: in a Pod template it restarts Pods. */
function isReordered(value: unknown, from: Map<string, unknown>, to: Map<string, unknown>): boolean {
  const shared = (one: typeof from, other: typeof from) => [...one.keys()].filter((step) => other.has(step));
  return Array.isArray(value) && !jsonEqual(shared(from, to), shared(to, from));
}

/** A Secret whose values say only whether they differ from those of `old`. kubectl keeps a copy in an annotation. */
function concealed(secret: JsonObject, old: JsonObject): JsonObject {
  const hide = (values: unknown, oldValues: unknown, isHidden: (key: string) => boolean = () => true) => {
    if (!isRecord(values)) return undefined;
    const maskFor = (key: string, value: unknown) => {
      const oldValue = isRecord(oldValues) ? ownField(oldValues, key) : undefined;
      return (oldValue ?? value) === value ? redacted : "[redacted, and different]";
    };
    return Object.fromEntries(
      Object.entries(values).map(([key, value]) => [key, isHidden(key) ? maskFor(key, value) : value]),
    );
  };
  const metadataOf = ({ metadata }: JsonObject) => (isRecord(metadata) ? metadata : {});
  const annotations = hide(metadataOf(secret).annotations, metadataOf(old).annotations, (key) =>
    key.endsWith("/last-applied-configuration"),
  );
  return {
    ...secret,
    metadata: { ...metadataOf(secret), annotations },
    data: hide(secret.data, old.data),
    stringData: hide(secret.stringData, old.data),
  };
}
