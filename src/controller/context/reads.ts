import type { Query } from "../../cache/handle.js";
import { abortable } from "../../core/async.js";
import { UsageError } from "../../core/errors.js";
import type { ReadRecord } from "../../core/instruments.js";
import type { Kind } from "../../core/kind.js";
import { formatLabels, parseLabels } from "../../core/labels.js";
import { hasFinalizer, type KubeObject, type Ref, type StoredMeta } from "../../core/object.js";
import { type CallOptions, checkOptions } from "../../core/options.js";
import type { ListOptions } from "../context.js";
import { childrenFinalizer, controllingUid } from "../marks.js";
import { type DeclaredKind, ownerIndex } from "../triggers/declared-kind.js";
import { checkCall } from "./arguments.js";
import type { SchemaCheck } from "./schema-check.js";
import { type Session, targetIn } from "./session.js";
import { wakeIfNeverCached } from "./unseen.js";

/** The context's tracked reads. */
export class Reads {
  readonly #session: Session;
  readonly #schemas: SchemaCheck;

  constructor(session: Session, schemas: SchemaCheck) {
    this.#session = session;
    this.#schemas = schemas;
  }

  async get(kind: Kind, name: string | Ref, options: CallOptions = {}): Promise<KubeObject | undefined> {
    checkCall("ctx.get", options);
    const session = this.#session;
    const target = await session.target(session.kinds.readable(kind), name);
    const { entry, ref } = target;
    session.assertOpen();
    session.state.dependOn(entry, { namespace: ref.namespace, name: ref.name });
    const object = await abortable(entry.informer.current(ref, session.run.signal), options.signal);
    session.see(target, object);
    if (object) wakeIfNeverCached(entry, object, session.run.wake);
    this.#record("get", kind, { namespace: ref.namespace, name: ref.name, found: object ? 1 : 0 });
    const error = object && (await this.#schemas.errorFor(entry, object));
    if (error) throw error;
    return object;
  }

  async list(kind: Kind, options: ListOptions = {}): Promise<KubeObject[]> {
    const session = this.#session;
    checkCall("ctx.list", options, ["namespace", "allNamespaces", "labels", "index"]);
    const { allNamespaces, index } = options;
    if (index) checkOptions("ctx.list, index", index, ["name", "value"]);
    if (allNamespaces && options.namespace)
      throw new UsageError("ctx.list: give namespace or allNamespaces, not both.");
    const labels = parseLabels(options.labels);

    const entries = session.kinds.readable(kind);
    const indexed = index ? entries.filter(({ informer }) => informer.hasIndex(index.name)) : [];
    const wanted = allNamespaces ? undefined : options.namespace || session.run.ref.namespace;
    const { entry, namespace } = await session.locate(indexed.length > 0 ? indexed : entries, wanted);
    session.assertOpen();
    session.state.dependOn(entry, { namespace, labels, index });
    const listing = entry.informer.currentList({ namespace, labels, index }, session.run.signal);
    const objects = await abortable(listing, options.signal);
    const selector = [index && `${index.name}:${index.value}`, formatLabels(labels)]
      .filter(Boolean)
      .join(" ");
    this.#record("list", kind, { namespace, selector: selector || undefined, found: objects.length });
    return this.#hand(entry, objects);
  }

  async owned(kind: Kind, options: CallOptions = {}): Promise<KubeObject[]> {
    checkCall("ctx.owned", options);
    const session = this.#session;
    const found = new Map<string, KubeObject>();
    const index = { name: ownerIndex, value: session.owner.metadata.uid };
    for (const entry of session.kinds.children(kind)) {
      session.assertOpen();
      // A change to a child wakes its owner anyway, unless the entry has a filter.
      if (entry.declaration.filters.length > 0)
        session.state.dependOn(entry, { namespace: undefined, index });
      const children = await abortable(childrenOf(session, entry), options.signal);
      for (const child of await this.#hand(entry, children)) found.set(child.metadata.uid, child);
    }
    this.#record("owned", kind, { namespace: this.#session.run.ref.namespace, found: found.size });
    return [...found.values()];
  }

  /** Sorted, as the cache's order differs from run to run and would leak into what a run applies. */
  #hand(entry: DeclaredKind, objects: KubeObject[]): Promise<KubeObject[]> {
    const session = this.#session;
    session.seeList(entry);
    for (const object of objects) {
      session.run.handedOut(object);
      if (entry.declaration.relation === "owns") session.see(targetIn(entry, object.metadata), object);
      wakeIfNeverCached(entry, object, session.run.wake);
    }
    return this.#schemas.valid(entry, objects.sort(byNamespaceAndName), (err) =>
      session.run.log.warn({ err }, "Leaving an object out of a list"),
    );
  }

  #record(
    verb: ReadRecord["verb"],
    { apiVersion, kind }: Kind,
    rest: Omit<ReadRecord, "verb" | "apiVersion" | "kind">,
  ) {
    this.#session.run.reads.push({ verb, apiVersion, kind, ...rest });
  }
}

/** The owner's children in one entry, no older than this process's writes to those that `matter`. */
export async function childrenOf(
  session: Session,
  entry: DeclaredKind,
  matter: (metadata: StoredMeta) => boolean = () => true,
): Promise<KubeObject[]> {
  await session.locate([entry], undefined);
  session.assertOpen();
  const { uid, namespace } = session.owner.metadata;
  const query: Query = {
    namespace: mayHaveRemoteChildren(session, entry) || !entry.informer.isNamespaced ? undefined : namespace,
    labels: [],
    index: { name: ownerIndex, value: uid },
    concerns: (metadata) => controllingUid(metadata) === uid && matter(metadata),
  };
  const children = await entry.informer.currentList(query, session.run.signal);
  return children.filter(({ metadata }) => matter(metadata));
}

/** It does not wait for the cache, since whatever makes such a child adds the finalizer first. */
export function mayHaveRemoteChildren({ owner, definition }: Session, { informer }: DeclaredKind): boolean {
  if (hasFinalizer(owner, childrenFinalizer(definition.name))) return true;
  const { uid, namespace } = owner.metadata;
  if (!namespace || !informer.isSynced) return false;
  return informer.byIndex(ownerIndex, uid).some(({ metadata }) => metadata.namespace !== namespace);
}

function byNamespaceAndName({ metadata: a }: KubeObject, { metadata: b }: KubeObject): number {
  if (a.namespace !== b.namespace) return (a.namespace ?? "") < (b.namespace ?? "") ? -1 : 1;
  return a.name < b.name ? -1 : 1;
}
