import type { KubeObject, Ref } from "../core/object.js";

/** Objects by namespace and name, which makes the namespace index free. */
export class Store {
  readonly #namespaces = new Map<string, Map<string, KubeObject>>();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  get({ namespace, name }: Ref): KubeObject | undefined {
    return this.#namespaces.get(namespace ?? "")?.get(name);
  }

  set(object: KubeObject): void {
    const { namespace = "", name } = object.metadata;
    let objects = this.#namespaces.get(namespace);
    if (!objects) this.#namespaces.set(namespace, (objects = new Map<string, KubeObject>()));
    const before = objects.size;
    this.#size += objects.set(name, object).size - before;
  }

  delete({ namespace = "", name }: Ref): void {
    const objects = this.#namespaces.get(namespace);
    if (!objects?.delete(name)) return;
    this.#size--;
    if (objects.size === 0) this.#namespaces.delete(namespace);
  }

  /** The objects of one namespace, or of all. */
  list(namespace?: string): KubeObject[] {
    if (namespace !== undefined) return [...(this.#namespaces.get(namespace)?.values() ?? [])];
    const all: KubeObject[] = [];
    for (const objects of this.#namespaces.values()) for (const object of objects.values()) all.push(object);
    return all;
  }
}
