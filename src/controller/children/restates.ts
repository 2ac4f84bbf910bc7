/*
 * Whether a body only restates what its field manager has applied, judged without the earlier body. An apply sets the
 * body's values, and removes what the manager holds and the body leaves out. So it changes nothing if the manager holds
 * exactly the body's fields, and each has the body's value.
 *
 * No schema is needed, because the claims show which values are replaced whole, and which lists have what keys.
 */
import { isRecord, jsonEqual, type JsonObject, ownField } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";
import { type FieldSet, keyIn, keyStep } from "./field-set.js";
import { hasKnownForms, isEmptyKeyedList, isMergedMap, isStoredAs, type Place } from "./server-forms.js";

/** `body` is plain JSON, and `held` is what its field manager holds of `live`. In any doubt the answer is no. */
export function restates(body: JsonObject, held: FieldSet, live: KubeObject): boolean {
  // Nobody holds the fields that say which object this is.
  const { apiVersion = live.apiVersion, kind = live.kind, metadata, ...content } = body;
  const { name, namespace, creationTimestamp, ...marks } = metadata as JsonObject;
  if (apiVersion !== live.apiVersion || kind !== live.kind) return false;
  const given = Object.keys(marks).length > 0 ? { ...content, metadata: marks } : content;
  return new Comparison(hasKnownForms(live)).matches(given, held, live, ["", ""]);
}

class Comparison {
  readonly #hasKnownForms: boolean;

  constructor(hasKnownForms: boolean) {
    this.#hasKnownForms = hasKnownForms;
  }

  matches(given: unknown, held: FieldSet, live: unknown, place: Place): boolean {
    if (held.children.size === 0) return this.#matchesWhole(given, live, place);
    if (Array.isArray(given)) return Array.isArray(live) && this.#matchesList(given, held, live, place);
    return isRecord(given) && isRecord(live) && this.#matchesMap(given, held, live, place);
  }

  #matchesWhole(given: unknown, live: unknown, place: Place): boolean {
    // Labels and annotations are merged in every kind. A claim that ends at a merged map was on an empty one.
    const isMerged = isMergedMap(place) && (this.#hasKnownForms || place[0] === "metadata");
    if (isMerged && !jsonEqual(given ?? {}, {})) return false;
    if (!this.#hasKnownForms) return jsonEqual(given, live);
    if (given === null) return live == null;
    return isMerged || isStoredAs(given, live, place);
  }

  #matchesMap(given: JsonObject, held: FieldSet, live: JsonObject, [, parent]: Place): boolean {
    let matched = 0;
    for (const [name, value] of Object.entries(given)) {
      const inner = held.children.get(`f:${name}`);
      if (!inner && this.#hasKnownForms && isEmptyKeyedList(value, [parent, name])) continue;
      if (!inner || !this.matches(value, inner, ownField(live, name), [parent, name])) return false;
      matched++;
    }
    return matched === held.children.size;
  }

  /** An apply puts its items in the body's order, and leaves those of others between them. */
  #matchesList(given: unknown[], held: FieldSet, live: unknown[], place: Place): boolean {
    if (given.length !== held.children.size) return false;
    const names = new Set<string>();
    /** Each step, by the key as the earlier body wrote it. A key field that is not held was left to its default. */
    const steps = new Map<string, string>();
    for (const [step, { children }] of held.children) {
      const key = step.startsWith("k:") ? Object.entries(keyIn(step)) : undefined;
      for (const [name] of key ?? []) names.add(name);
      const written = key?.filter(([name]) => children.size === 0 || children.has(`f:${name}`));
      steps.set(written ? keyStep(Object.fromEntries(written)) : step, step);
    }
    const liveSteps = live.map((item) => stepTo(item, names));
    const positions = new Map(liveSteps.map((step, at) => [step, at]));
    if (positions.size < live.length) return false;

    let last = -1;
    return given.every((item) => {
      const step = steps.get(stepTo(item, names)) ?? "";
      const [inner, at = -1] = [held.children.get(step), positions.get(step)];
      if (!inner?.isMember || at <= last) return false;
      last = at;
      return this.matches(item, inner, live[at], place);
    });
  }
}

function stepTo(item: unknown, names: ReadonlySet<string>): string {
  if (!isRecord(item) || names.size === 0) return `v:${JSON.stringify(item)}`;
  return keyStep(Object.fromEntries([...names].map((name) => [name, ownField(item, name)])));
}
