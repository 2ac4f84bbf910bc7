import type { InformerHandle } from "../../cache/handle.js";
import { formatLabels, matchesLabels, type Selector } from "../../core/labels.js";
import { MultiMap } from "../../core/multimap.js";
import type { KubeObject } from "../../core/object.js";
import { SelectorTree } from "./selector-tree.js";

/** What a run asked of a kind: one name, or a list. */
export interface Question {
  /** `undefined` for all, and for a cluster-scoped kind. */
  readonly namespace: string | undefined;
  readonly name?: string | undefined;
  readonly labels?: Selector | undefined;
  readonly index?: { readonly name: string; readonly value: string } | undefined;
}

/** A way to sort objects into buckets. Questions of one shape share it, whatever values they ask for. */
interface Probe {
  readonly bucketsOf: (object: KubeObject) => readonly string[];
  readonly waiting: MultiMap<string, { readonly key: string; readonly labels: Selector }>;
}

function questionId({ namespace, name, labels = [], index }: Question): string {
  return JSON.stringify([namespace, name, formatLabels(labels), index?.name, index?.value]);
}

/**
 * Finds the keys whose last run asked about an object of one kind. An event costs one lookup for each shape of
 * question (by name, by an index, by labels), however many keys there are.
 */
export class Dependents {
  readonly #informer: Pick<InformerHandle, "index"> | undefined;
  readonly #probes = new Map<string, Probe>();
  /** The lists by labels alone, for each namespace. */
  readonly #lists = new Map<string, SelectorTree<string>>();

  /** Without an informer, no question can name an index. */
  constructor(informer?: Pick<InformerHandle, "index">) {
    this.#informer = informer;
  }

  /** Makes a key depend on the answer to a question. The function returned removes the dependency. */
  add(key: string, question: Question): () => void {
    const classified = this.#classify(question);
    if (!classified) return this.#addList(key, question);
    const { shape, bucket, bucketsOf } = classified;
    const probe = this.#probes.get(shape) ?? { bucketsOf, waiting: new MultiMap() };
    const place = `${question.namespace ?? ""}/${bucket}`;
    const dependency = { key, labels: question.labels ?? [] };
    this.#probes.set(shape, probe);
    probe.waiting.add(place, dependency);
    return () => {
      probe.waiting.delete(place, dependency);
      if (probe.waiting.size === 0) this.#probes.delete(shape);
    };
  }

  of(object: KubeObject): string[] {
    if (this.#lists.size + this.#probes.size === 0) return [];
    const { namespace, labels } = object.metadata;
    const scopes = namespace ? [namespace, ""] : [""];
    const keys = scopes.flatMap((scope) => this.#lists.get(scope)?.matching(labels) ?? []);
    for (const { bucketsOf, waiting } of this.#probes.values()) {
      for (const bucket of bucketsOf(object)) {
        for (const scope of scopes) {
          for (const dependency of waiting.get(`${scope}/${bucket}`)) {
            if (matchesLabels(dependency.labels, labels)) keys.push(dependency.key);
          }
        }
      }
    }
    return keys;
  }

  #addList(key: string, { namespace = "", labels = [] }: Question): () => void {
    const tree = this.#lists.get(namespace) ?? new SelectorTree();
    this.#lists.set(namespace, tree);
    const remove = tree.add(labels, key);
    return () => {
      remove();
      if (tree.size === 0) this.#lists.delete(namespace);
    };
  }

  #classify({
    name,
    index,
  }: Question): { shape: string; bucket: string; bucketsOf: Probe["bucketsOf"] } | undefined {
    if (name !== undefined)
      return { shape: "name", bucket: name, bucketsOf: ({ metadata }) => [metadata.name] };
    if (index && this.#informer) {
      const objectIndex = this.#informer.index(index.name);
      const bucketsOf = (object: KubeObject) => objectIndex.valuesOf(object);
      return { shape: `index ${index.name}`, bucket: index.value, bucketsOf };
    }
    return undefined;
  }
}

/** Whatever can wake a key when the answer to a question changes. */
type Answerer = Pick<Dependents, "add">;

/** The run that asks a question. */
interface Asker {
  readonly key: string;
  readonly id: string;
}

interface Dependency {
  readonly remove: () => void;
  /** The id of the last run that asked. */
  askedIn: string;
}

/** The other direction: for each key of a controller, the questions that its runs have asked of each kind. */
export class Dependencies {
  readonly #byKey = new Map<string, Map<Answerer, Map<string, Dependency>>>();

  /** Records a question. It is called before the read is awaited, so that a change in between wakes the key. */
  add({ key, id: askedIn }: Asker, dependents: Answerer, question: Question): void {
    const byKind = this.#byKey.get(key) ?? new Map<Answerer, Map<string, Dependency>>();
    const asked = byKind.get(dependents) ?? new Map<string, Dependency>();
    this.#byKey.set(key, byKind.set(dependents, asked));
    const id = questionId(question);
    const known = asked.get(id);
    if (known) known.askedIn = askedIn;
    else asked.set(id, { remove: dependents.add(key, question), askedIn });
  }

  /** Drops the questions that a successful run did not ask. A failed run may not have got as far as asking them. */
  dropUnasked({ key, id }: Asker): void {
    this.#drop(key, ({ askedIn }) => askedIn !== id);
  }

  forget(key: string): void {
    this.#drop(key, () => true);
  }

  #drop(key: string, isUnwanted: (dependency: Dependency) => boolean): void {
    const byKind = this.#byKey.get(key);
    if (!byKind) return;
    for (const [dependents, asked] of byKind) {
      for (const [id, dependency] of asked) {
        if (!isUnwanted(dependency)) continue;
        dependency.remove();
        asked.delete(id);
      }
      if (asked.size === 0) byKind.delete(dependents);
    }
    if (byKind.size === 0) this.#byKey.delete(key);
  }
}
