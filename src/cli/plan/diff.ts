// The differences between two states of an object, as a person wants to read them.
import { pausedAnnotation } from "../../controller/children/marks.js";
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
const itemKeys = ["name", "metadata.name", "type"];
/** Below this many levels, a part that differs is shown whole. */
const mostLevels = 32;

export function hasSameContent(one: Whole, other: Whole): boolean {
  return jsonEqual(contentOf(one), contentOf(other));
}

/** With no `before`, it lists the fields of a new object. Neither a Secret's values nor keelson's marks are in it. */
export function diff(before: Whole | undefined, after: Whole): Difference[] {
  const [old, next] = [before ? contentOf(unmarked(before)) : {}, contentOf(unmarked(after))];
  const differences = isSecret(after)
    ? compare("", concealed(old, old), concealed(next, old), 0)
    : compare("", old, next, 0);
  return differences.map((each) => ({ ...each, path: each.path.replace(/^\./, "") }));
}

function compare(path: string, before: unknown, after: unknown, level: number): Difference[] {
  if (jsonEqual(before, after)) return [];
  const parts = partsOf(before ?? emptyLike(after), after ?? emptyLike(before));
  if (!parts || level > mostLevels || parts.from.size + parts.to.size === 0) return [{ path, before, after }];
  const { from, to, order } = parts;
  const steps = new Set([...from.keys(), ...to.keys()]);
  return [
    ...(order ? [{ ...order, path: path + order.path }] : []),
    ...[...steps].flatMap((step) => compare(path + step, from.get(step), to.get(step), level + 1)),
  ];
}

/** An object without the labels, annotations, finalizers and owner reference by which keelson keeps track of it. */
function unmarked(object: Whole): Whole {
  const { labels, annotations, finalizers, ownerReferences, ...rest } = object.metadata;
  const isTheirs = (name: string) => !name.startsWith("keelson.dev/") || name === pausedAnnotation;
  const theirsOf = (map: Readonly<Record<string, string>> = {}) =>
    Object.fromEntries(Object.entries(map).filter(([key]) => isTheirs(key)));
  const kept = Object.entries({
    labels: theirsOf(labels),
    annotations: theirsOf(annotations),
    finalizers: finalizers?.filter(isTheirs) ?? [],
    ownerReferences: ownerReferences?.filter(({ controller }) => !controller) ?? [],
  }).filter(([, value]) => Object.keys(value).length > 0);
  return { ...object, metadata: { ...rest, ...Object.fromEntries(kept) } };
}

/** An object without what the server changes by itself, and without what a finding names anyway. */
function contentOf({ apiVersion, kind, metadata, ...rest }: Whole): JsonObject {
  const { name, namespace, uid, resourceVersion, generation, creationTimestamp, managedFields, ...marks } =
    metadata;
  return { ...(Object.keys(marks).length > 0 && { metadata: marks }), ...rest };
}

function emptyLike(value: unknown): unknown {
  return Array.isArray(value) ? [] : isRecord(value) ? {} : undefined;
}

/** The parts of two maps or two lists, by the step that leads to each. */
interface Parts {
  readonly from: ReadonlyMap<string, unknown>;
  readonly to: ReadonlyMap<string, unknown>;
  /** A new order is a change too: in a Pod template it restarts Pods. */
  readonly order?: Difference | undefined;
}

function partsOf(before: unknown, after: unknown): Parts | undefined {
  if (Array.isArray(before) && Array.isArray(after)) return byKey(before, after) ?? byPosition(before, after);
  if (!isRecord(before) || !isRecord(after)) return undefined;
  const stepTo = (name: string) => (/^[\w-]+$/.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`);
  const fieldsOf = (map: JsonObject) =>
    new Map(Object.entries(map).map(([name, inner]) => [stepTo(name), inner]));
  return { from: fieldsOf(before), to: fieldsOf(after) };
}

/** Pairs the items of two lists by the first field that tells them apart in both. */
function byKey(before: readonly unknown[], after: readonly unknown[]): Parts | undefined {
  for (const key of itemKeys) {
    const nameOf = (item: unknown) =>
      key.split(".").reduce((parent, field) => (isRecord(parent) ? parent[field] : undefined), item);
    const [old, next] = [before.map(nameOf), after.map(nameOf)];
    const areDistinct = (names: unknown[]) =>
      names.every((name) => typeof name === "string") && new Set(names).size === names.length;
    if (!areDistinct(old) || !areDistinct(next)) continue;
    const itemsOf = (list: readonly unknown[]) =>
      new Map(list.map((item) => [`[${key}=${String(nameOf(item))}]`, item]));
    const [from, to] = [itemsOf(before), itemsOf(after)];
    const shared = (one: typeof from, other: typeof from) =>
      [...one.keys()].filter((step) => other.has(step));
    const isReordered = !jsonEqual(shared(from, to), shared(to, from));
    return { from, to, order: isReordered ? { path: `[*].${key}`, before: old, after: next } : undefined };
  }
  return undefined;
}

/** The tail that both lists share is left out, so that one new item does not show as a change of all after it. */
function byPosition(before: readonly unknown[], after: readonly unknown[]): Parts | undefined {
  const shortest = Math.min(before.length, after.length);
  // A list of plain values that comes or goes as a whole reads best on one line.
  if (shortest === 0 && ![...before, ...after].some(isRecord)) return undefined;
  let [head, tail] = [0, 0];
  while (head < shortest && jsonEqual(before[head], after[head])) head++;
  while (head + tail < shortest && jsonEqual(before.at(-1 - tail), after.at(-1 - tail))) tail++;
  const itemsOf = (list: readonly unknown[]) =>
    new Map(list.slice(head, list.length - tail).map((item, at) => [`[${head + at}]`, item]));
  return { from: itemsOf(before), to: itemsOf(after) };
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
    ...(annotations && { metadata: { ...metadataOf(secret), annotations } }),
    data: hide(secret.data, old.data),
    stringData: hide(secret.stringData, old.data),
  };
}
