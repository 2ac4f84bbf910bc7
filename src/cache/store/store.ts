import type { Selector } from "../../core/labels.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { LabelIndex } from "./label-index.js";

/** Fewer objects than this are scanned, which costs less than keeping a label index. */
const fewestToIndex = 32;

/** The objects of one namespace. */
interface Shelf {
  readonly objects: Map<string, KubeObject>;
  labels?: LabelIndex;
}

/** Objects by namespace and name, which makes the namespace index free. Labels are indexed once a list needs that. */
export class Store {
  readonly #namespaces = new Map<string, Shelf>();
  #labels: LabelIndex | undefined;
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
    if (!shelf) this.#namespaces.set(namespace, (shelf = { objects: new Map() }));
    const before = shelf.objects.get(name);
    if (before) this.#file("delete", shelf, before);
    shelf.objects.set(name, object);
    this.#file("add", shelf, object);
  }

  delete({ namespace = "", name }: Ref): void {
    const shelf = this.#namespaces.get(namespace);
    const before = shelf?.objects.get(name);
    if (!shelf || !before) return;
    shelf.objects.delete(name);
    this.#file("delete", shelf, before);
    if (shelf.objects.size === 0) this.#namespaces.delete(namespace);
  }

  /** The objects of one namespace, or of all. Labels only narrow the search, so the caller must still filter. */
  list(namespace?: string, labels: Selector = []): KubeObject[] {
    const isWorthIndex = (size: number) => labels.length > 0 && size >= fewestToIndex;
    if (namespace !== undefined) {
      const shelf = this.#namespaces.get(namespace);
      if (!shelf || !isWorthIndex(shelf.objects.size)) return [...(shelf?.objects.values() ?? [])];
      return (shelf.labels ??= new LabelIndex(() => shelf.objects.values())).candidates(labels);
    }
    if (isWorthIndex(this.#size))
      return (this.#labels ??= new LabelIndex(() => this.list())).candidates(labels);
    const all: KubeObject[] = [];
    for (const { objects } of this.#namespaces.values())
      for (const object of objects.values()) all.push(object);
    return all;
  }

  #file(change: "add" | "delete", shelf: Shelf, object: KubeObject): void {
    this.#size += change === "add" ? 1 : -1;
    shelf.labels?.file(change, object);
    this.#labels?.file(change, object);
  }
}
