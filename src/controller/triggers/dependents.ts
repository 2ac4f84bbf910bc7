import type { InformerHandle } from "../../cache/handle.js";
import { ownField } from "../../core/json.js";
import { formatLabels, matchesLabels, type Selector } from "../../core/labels.js";
import { MultiMap } from "../../core/multimap.js";
import type { KubeObject } from "../../core/object.js";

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

export function questionId({ namespace, name, labels = [], index }: Question): string {
  return JSON.stringify([namespace, name, formatLabels(labels), index?.name, index?.value]);
}

/**
 * Finds the keys whose last run asked about an object of one kind. An event costs one lookup for each shape of
 * question (by name, by an index, by a set of label keys), however many keys there are.
 */
export class Dependents {
  readonly #informer: Pick<InformerHandle, "index">;
  readonly #probes = new Map<string, Probe>();

  constructor(informer: Pick<InformerHandle, "index">) {
    this.#informer = informer;
  }

  /** The result removes the dependency. */
  add(key: string, question: Question): () => void {
    const { shape, bucket, bucketsOf } = this.#classify(question);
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
    const { namespace, labels } = object.metadata;
    const keys: string[] = [];
    for (const { bucketsOf, waiting } of this.#probes.values()) {
      for (const bucket of bucketsOf(object)) {
        for (const scope of namespace ? [namespace, ""] : [""]) {
          for (const dependency of waiting.get(`${scope}/${bucket}`)) {
            if (matchesLabels(dependency.labels, labels)) keys.push(dependency.key);
          }
        }
      }
    }
    return keys;
  }

  #classify({ name, index, labels = [] }: Question): {
    shape: string;
    bucket: string;
    bucketsOf: Probe["bucketsOf"];
  } {
    if (name !== undefined)
      return { shape: "name", bucket: name, bucketsOf: ({ metadata }) => [metadata.name] };
    if (index) {
      const objectIndex = this.#informer.index(index.name);
      const bucketsOf = (object: KubeObject) => objectIndex.valuesOf(object);
      return { shape: `index ${index.name}`, bucket: index.value, bucketsOf };
    }
    const equalities = labels.filter(({ operator, values }) => operator === "In" && values.length === 1);
    const labelKeys = equalities.map(({ key }) => key);
    return {
      shape: `labels ${labelKeys.join()}`,
      bucket: equalities.map(({ values }) => values[0]).join(),
      bucketsOf: ({ metadata }) => [labelKeys.map((key) => ownField(metadata.labels, key)).join()],
    };
  }
}
