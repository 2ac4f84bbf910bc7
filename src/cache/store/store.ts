import { ownField } from "../../core/json.js";
import type { Selector } from "../../core/labels.js";
import { MultiMap } from "../../core/multimap.js";
import type { KubeObject, Ref } from "../../core/object.js";

/** Fewer objects than this are scanned, which costs less than keeping an index. */
const fewestToIndex = 32;

/** Objects by namespace and name, which makes the namespace index free. */
export class Store {
  readonly #namespaces = new Map<string, Shelf>();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  get({ namespace, name }: Ref): KubeObject | undefined {
    return this.#namespaces.get(namespace ?? "")?.objects.get(name);
  }

  set(object: KubeObject): void {
    const { namespace = "", name } = object.metadata;
    let shelf = this.#namespaces.get(namespace);
    if (!shelf) this.#namespaces.set(namespace, (shelf = new Shelf()));
    if (!shelf.objects.has(name)) this.#size++;
    shelf.put(name, object);
  }

  delete({ namespace = "", name }: Ref): void {
    const shelf = this.#namespaces.get(namespace);
    if (!shelf?.objects.has(name)) return;
    shelf.put(name, undefined);
    this.#size--;
    if (shelf.objects.size === 0) this.#namespaces.delete(namespace);
  }

  /** The objects of one namespace, or of all. With labels, at least those that match, and perhaps others. */
  list(namespace?: string, labels: Selector = []): KubeObject[] {
    if (namespace !== undefined) return this.#namespaces.get(namespace)?.candidates(labels) ?? [];
    const all: KubeObject[] = [];
    for (const shelf of this.#namespaces.values())
      for (const object of shelf.candidates(labels)) all.push(object);
    return all;
  }
}

/** The objects of one namespace, with an index for each label key that a list has asked for by value. */
class Shelf {
  readonly objects = new Map<string, KubeObject>();
  #namesByLabel: Map<string, MultiMap<string, string>> | undefined;

  put(name: string, object: KubeObject | undefined): void {
    const before = this.objects.get(name)?.metadata.labels;
    if (object) this.objects.set(name, object);
    else this.objects.delete(name);

    const after = object?.metadata.labels;
    if (!this.#namesByLabel || before === after) return;
    for (const [key, value] of Object.entries(before ?? {})) {
      if (ownField(after, key) !== value) this.#namesByLabel.get(key)?.delete(value, name);
    }
    for (const [key, value] of Object.entries(after ?? {})) this.#namesByLabel.get(key)?.add(value, name);
  }

  candidates(labels: Selector): KubeObject[] {
    let fewest: ReadonlySet<string> | undefined;
    for (const { key, operator, values } of this.objects.size < fewestToIndex ? [] : labels) {
      if (operator !== "In" || values.length !== 1) continue;
      const names = this.#index(key).get(values[0] ?? "");
      if (!fewest || names.size < fewest.size) fewest = names;
    }
    return fewest ? [...fewest].flatMap((name) => this.objects.get(name) ?? []) : [...this.objects.values()];
  }

  #index(key: string): MultiMap<string, string> {
    let index = this.#namesByLabel?.get(key);
    if (index) return index;
    (this.#namesByLabel ??= new Map()).set(key, (index = new MultiMap()));
    for (const [name, { metadata }] of this.objects) {
      const value = ownField(metadata.labels, key);
      if (value !== undefined) index.add(value, name);
    }
    return index;
  }
}
