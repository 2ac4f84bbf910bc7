import type { Logger } from "../../core/logger.js";
import { MultiMap } from "../../core/multimap.js";
import { keyOf, type KubeObject } from "../../core/object.js";
import type { IndexFunction, InformerEvent } from "../informer.js";

/** Cached objects by the strings that a user's function gives for them. */
export class ObjectIndex {
  readonly #name: string;
  readonly #valuesOf: IndexFunction;
  readonly #log: Logger;
  readonly #objects = new MultiMap<string, KubeObject>();
  /** Remembered rather than recomputed, so that a function that changes its mind leaves no ghosts. */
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
    } catch (err) {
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
