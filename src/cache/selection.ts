import { ignore, isThenable } from "../core/async.js";
import { type FieldSelector, formatFields, matchesFields, parseFields } from "../core/fields.js";
import { draft, isDictionary } from "../core/json.js";
import { cutAtLimit, problemOfCut } from "../core/json-depth.js";
import { describeKind, type Kind } from "../core/kind.js";
import { formatLabels, matchesLabels, parseLabels, type Selector } from "../core/labels.js";
import type { Logger } from "../core/logger.js";
import type { KubeObject, StoredMeta } from "../core/object.js";
import { keyOf } from "../core/refs.js";
import { maskThrown, withOwnData } from "../core/secrets.js";
import { freezeSharing, PastLimit } from "./freeze.js";
import type { InformerOptions } from "./informer.js";

/** The metadata that no transform may drop. Without it a controller would skip cleanup, or undo others' finalizers. */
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
  /** The one name that is selected, if the informer serves a read on demand. */
  readonly demandedName: string | undefined;
  /** Whether the user's options have a field selector, which a partial copy may be too little to check. */
  readonly hasFields: boolean;
  readonly #labels: Selector;
  readonly #fields: FieldSelector;
  readonly #log: Logger;

  constructor(kind: Kind, options: InformerOptions, log: Logger, demandedName?: string) {
    this.kind = kind;
    this.transform = options.transform;
    this.#labels = parseLabels(options.labels);
    const fields = parseFields(options.fields);
    this.demandedName = demandedName;
    this.hasFields = fields.length > 0;
    this.#fields = [
      ...fields,
      ...(demandedName === undefined ? [] : parseFields({ "metadata.name": demandedName })),
    ];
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

  /** Handles share a watch if they have the same key and the same transform function. */
  shareKey(namespace: string | undefined): string {
    return JSON.stringify([describeKind(this.kind), namespace, this.request, this.demandedName]);
  }

  describe(namespace: string | undefined): string {
    const selectors = [this.request.labels, this.request.fields].filter(Boolean).join(",");
    return (
      describeKind(this.kind) + (namespace ? ` in ${namespace}` : "") + (selectors ? ` (${selectors})` : "")
    );
  }

  /** Whether an object matches the selectors, or `undefined` where only the server can tell. */
  matches(object: KubeObject): boolean | undefined {
    return matchesLabels(this.#labels, object.metadata.labels) && matchesFields(this.#fields, object);
  }

  /**
   * Turns an object fresh from the server, which it consumes, into the frozen form that is cached. Every object that
   * a cache or a run holds comes through here, so this is where the limit on nesting is enforced.
   */
  present(fresh: KubeObject, like?: KubeObject): KubeObject {
    const metadata = this.request.managedFields ? fresh.metadata : withoutManagedFields(fresh.metadata);
    const { apiVersion, kind } = fresh;
    const whole = metadata === fresh.metadata ? fresh : Object.assign(fresh, { metadata });
    const object = this.request.metadataOnly ? { apiVersion, kind, metadata } : whole;
    const transformed = this.#transformed(object);
    try {
      return freezeSharing(transformed, like && !problemOfCut(like) ? like : undefined);
    } catch (error) {
      if (error instanceof PastLimit) return cutAtLimit(transformed);
      throw error;
    }
  }

  #transformed(object: KubeObject): KubeObject {
    if (!this.transform) return object;
    const { apiVersion, kind, metadata } = object;
    const { name, uid, resourceVersion } = metadata;
    const present = keptFields.filter((field) => metadata[field] !== undefined);
    const kept = Object.fromEntries(present.map((field) => [field, draft(metadata[field])]));
    const identity = { ...kept, name, uid, resourceVersion };
    // A child that lost keelson's annotations would be taken for a copy of one.
    const marks = Object.entries(metadata.annotations ?? {}).filter(([key]) =>
      key.startsWith("keelson.dev/"),
    );
    // Defaults are filled in first. Afterwards, a field that was never set looks like one that the transform dropped.
    const filled = this.request.metadataOnly ? object : (this.kind.schema?.withDefaults(object) ?? object);
    let result = filled === object ? object : draft(filled);
    const given = withOwnData(object);
    try {
      const transformed: unknown = this.transform(result as Parameters<typeof this.transform>[0]);
      if (isThenable(transformed)) transformed.then(ignore, ignore);
      if (!isDictionary(transformed)) throw new TypeError("It must return the object, and cannot be async");
      result = transformed as Partial<KubeObject> as KubeObject;
    } catch (thrown) {
      this.#log.error(
        { err: maskThrown(thrown, given), kind, object: keyOf(identity) },
        "A transform failed, so the object is kept as the transform left it",
      );
    }
    const trimmed = { ...result.metadata, ...identity };
    if (marks.length > 0) trimmed.annotations = { ...trimmed.annotations, ...Object.fromEntries(marks) };
    return { ...result, apiVersion, kind, metadata: trimmed };
  }
}

/** Copies metadata without `managedFields`. A `delete` would turn it into a larger and slower dictionary. */
function withoutManagedFields(metadata: StoredMeta): StoredMeta {
  if (!metadata.managedFields) return metadata;
  const { managedFields, ...rest } = metadata;
  return rest;
}
