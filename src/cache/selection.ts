import { ignore, isThenable } from "../core/async.js";
import { type FieldSelector, formatFields, matchesFields, parseFields } from "../core/fields.js";
import { draft, isDictionary } from "../core/json.js";
import { describeKind, type Kind } from "../core/kind.js";
import { formatLabels, matchesLabels, parseLabels, type Selector } from "../core/labels.js";
import type { Logger } from "../core/logger.js";
import { keyOf, type KubeObject, type StoredMeta } from "../core/object.js";
import { freezeSharing } from "./store/freeze.js";
import type { InformerOptions } from "./informer.js";

/** No transform may drop these: without them a controller would skip cleanup, or undo others' finalizers. */
const keptFields = [
  "namespace",
  "generation",
  "deletionTimestamp",
  "deletionGracePeriodSeconds",
  "finalizers",
  "ownerReferences",
] as const;

/** Which objects of a kind an informer holds, namespace aside, and in what form. */
export class Selection {
  readonly kind: Kind;
  readonly transform: InformerOptions["transform"];
  /** The options that ask the server for these objects. */
  readonly request: {
    labels: string | undefined;
    fields: string | undefined;
    metadataOnly: boolean;
    managedFields: boolean;
  };
  readonly #labels: Selector;
  readonly #fields: FieldSelector;
  readonly #log: Logger;

  constructor(kind: Kind, options: InformerOptions, log: Logger) {
    this.kind = kind;
    this.transform = options.transform;
    this.#labels = parseLabels(options.labels);
    this.#fields = parseFields(options.fields);
    this.#log = log;
    this.request = {
      labels: formatLabels(this.#labels) || undefined,
      fields: formatFields(this.#fields) || undefined,
      metadataOnly: options.metadataOnly ?? false,
      managedFields: options.managedFields ?? false,
    };
  }

  get hasSelectors(): boolean {
    return this.#labels.length + this.#fields.length > 0;
  }

  /** Whether cached objects may lack fields that the server has. */
  get isPartial(): boolean {
    return this.request.metadataOnly || this.transform !== undefined;
  }

  /** With the transform's identity, this decides which handles share a watch. */
  shareKey(namespace: string | undefined): string {
    return JSON.stringify([describeKind(this.kind), namespace, this.request]);
  }

  describe(namespace: string | undefined): string {
    const selectors = [this.request.labels, this.request.fields].filter(Boolean).join(",");
    return (
      describeKind(this.kind) + (namespace ? ` in ${namespace}` : "") + (selectors ? ` (${selectors})` : "")
    );
  }

  /** `undefined` where only the server can tell. */
  matches(object: KubeObject): boolean | undefined {
    return matchesLabels(this.#labels, object.metadata.labels) && matchesFields(this.#fields, object);
  }

  /** Turns an object fresh from the server, which it consumes, into the frozen form that is cached. */
  present(fresh: KubeObject, like?: KubeObject): KubeObject {
    const metadata = this.request.managedFields ? fresh.metadata : withoutManagedFields(fresh.metadata);
    const { apiVersion, kind } = fresh;
    const object = this.request.metadataOnly
      ? { apiVersion, kind, metadata }
      : Object.assign(fresh, { metadata });
    return freezeSharing(this.#transformed(object), like);
  }

  #transformed(object: KubeObject): KubeObject {
    if (!this.transform) return object;
    const { apiVersion, kind, metadata } = object;
    const { name, uid, resourceVersion } = metadata;
    const present = keptFields.filter((field) => metadata[field] !== undefined);
    const kept = Object.fromEntries(present.map((field) => [field, draft(metadata[field])]));
    const identity = { ...kept, name, uid, resourceVersion };
    let result = object;
    try {
      const transformed: unknown = this.transform(object as Parameters<typeof this.transform>[0]);
      if (isThenable(transformed)) transformed.then(ignore, ignore);
      if (!isDictionary(transformed)) throw new TypeError("It must return the object, and cannot be async");
      result = transformed as Partial<KubeObject> as KubeObject;
    } catch (err) {
      this.#log.error(
        { err, kind, object: keyOf(identity) },
        "A transform failed, so the object is kept as the transform left it",
      );
    }
    return { ...result, apiVersion, kind, metadata: { ...result.metadata, ...identity } };
  }
}

/** Rebuilt, because `delete` would turn the object into a larger and slower dictionary. */
function withoutManagedFields(metadata: StoredMeta): StoredMeta {
  if (!metadata.managedFields) return metadata;
  const { managedFields, ...rest } = metadata;
  return rest;
}
