import { apiError } from "../../src/core/errors.js";

export const failure = (code, reason, details?) => apiError(reason, { code, reason, details });

const matches = (labels, lease) =>
  Object.entries(labels).every(([key, value]) => lease.metadata.labels?.[key] === value);

/** The Leases of one namespace, with the server's rules. leases.cluster.test.ts checks those rules. */
export class MemoryLeases {
  #leases = new Map();
  #history = [];
  #watchers = new Set();

  get watchers() {
    return this.#watchers.size;
  }

  all() {
    return [...this.#leases.values()];
  }

  get(name) {
    return this.#leases.get(name);
  }

  create(lease) {
    if (this.#leases.has(lease.metadata.name)) throw failure(409, "AlreadyExists");
    const uid = `uid-${this.#history.length}`;
    return this.#commit("ADDED", { ...lease, metadata: { ...lease.metadata, uid } });
  }

  update(lease) {
    const current = this.#leases.get(lease.metadata.name);
    if (current?.metadata.resourceVersion !== lease.metadata.resourceVersion) throw failure(409, "Conflict");
    return JSON.stringify(lease) === JSON.stringify(current) ? current : this.#commit("MODIFIED", lease);
  }

  /** Changes a spec as someone with kubectl would. */
  edit(name, spec) {
    const lease = this.get(name);
    return this.update({ ...lease, spec: { ...lease.spec, ...spec } });
  }

  delete(name, resourceVersion?) {
    const current = this.#leases.get(name);
    if (!current) return;
    if (resourceVersion && resourceVersion !== current.metadata.resourceVersion)
      throw failure(409, "Conflict");
    this.#commit("DELETED", current);
  }

  list(labels) {
    const items = this.all().filter((lease) => matches(labels, lease));
    return { items, resourceVersion: String(this.#history.length) };
  }

  /** The result ends the watch. */
  watch(labels, resourceVersion, onEvent) {
    const watcher = (event) => matches(labels, event.object) && onEvent(event);
    this.#history.slice(Number(resourceVersion)).forEach(watcher);
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  #commit(type, lease) {
    const resourceVersion = String(this.#history.length + 1);
    const event = { type, object: { ...lease, metadata: { ...lease.metadata, resourceVersion } } };
    if (type === "DELETED") this.#leases.delete(lease.metadata.name);
    else this.#leases.set(lease.metadata.name, event.object);
    this.#history.push(event);
    for (const watcher of this.#watchers) watcher(event);
    return event.object;
  }
}
