import type { Logger } from "../../core/logger.js";
import { MultiMap } from "../../core/multimap.js";
import type { KubeObject } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { maskThrown } from "../../core/secrets.js";
import type { IndexFunction, InformerEvent } from "../informer.js";

/** Cached objects by the strings that a user's function gives for them. */
export class ObjectIndex {
  readonly #name: string;
  readonly #valuesOf: IndexFunction;
  readonly #log: Logger;
  readonly #objects = new MultiMap<string, KubeObject>();
  /** The values under which each object is filed. The function is not asked again, as it might answer differently. */
  readonly #filedUnder = new Map<string, { object: KubeObject; values: readonly string[] }>();

  constructor(name: string, valuesOf: IndexFunction, log: Logger) {
    this.#name = name;
    this.#valuesOf = valuesOf;
    this.#log = log;
  }

  get(value: string): KubeObject[] {
    return [...this.#objects.get(value)];
  }

  valuesOf(object: KubeObject): readonly string[] {
    try {
      return [this.#valuesOf(object)].flat().filter((value) => typeof value === "string");
    } catch (thrown) {
      const err = maskThrown(thrown, object);
      const fields = { err, index: this.#name, kind: object.kind, object: keyOf(object.metadata) };
      this.#log.error(fields, "An index function failed, so the object is left out of that index");
      return [];
    }
  }

  apply({ type, object }: InformerEvent): void {
    const key = keyOf(object.metadata);
    const filed = this.#filedUnder.get(key);
    if (filed) for (const value of filed.values) this.#objects.delete(value, filed.object);

    const values = type === "delete" ? [] : this.valuesOf(object);
    for (const value of values) this.#objects.add(value, object);
    if (values.length > 0) this.#filedUnder.set(key, { object, values });
    else this.#filedUnder.delete(key);
  }
}
