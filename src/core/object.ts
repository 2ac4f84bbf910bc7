/** Names one object of a known kind. */
export interface Ref {
  /** The object's namespace. Each call says what it assumes without one. */
  readonly namespace?: string | undefined;
  /** The object's name. */
  readonly name: string;
}

/** A read-only map from strings to strings. */
export type StringMap = Readonly<Record<string, string>>;

export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  readonly controller?: boolean | undefined;
  readonly blockOwnerDeletion?: boolean | undefined;
}

export interface ManagedFieldsEntry {
  readonly apiVersion?: string | undefined;
  readonly fieldsType?: string | undefined;
  readonly fieldsV1?: Readonly<Record<string, unknown>> | undefined;
  readonly manager?: string | undefined;
  readonly operation?: string | undefined;
  readonly subresource?: string | undefined;
  readonly time?: string | undefined;
}

/** The metadata of an object. */
export interface ObjectMeta {
  /** The name, which is unique for its kind in its namespace. */
  readonly name?: string | undefined;
  /** A prefix from which the server makes a name, if none is given. */
  readonly generateName?: string | undefined;
  /** The namespace, which a cluster-scoped object lacks. */
  readonly namespace?: string | undefined;
  /** The server's id for this one life of the object. */
  readonly uid?: string | undefined;
  /** An opaque version, which changes with each write. */
  readonly resourceVersion?: string | undefined;
  /** A number that rises when the spec changes. */
  readonly generation?: number | undefined;
  /** When the object was created. */
  readonly creationTimestamp?: string | undefined;
  /** When the object is due to go. It is set once its deletion has begun. */
  readonly deletionTimestamp?: string | undefined;
  /** How long the object was given to end. */
  readonly deletionGracePeriodSeconds?: number | undefined;
  /** The labels, which selectors match. */
  readonly labels?: StringMap | undefined;
  /** The annotations, which selectors ignore. */
  readonly annotations?: StringMap | undefined;
  /** The object's owners. It is collected as garbage when they are all gone. */
  readonly ownerReferences?: readonly OwnerReference[] | undefined;
  /** The names of those who hold the object back from deletion. */
  readonly finalizers?: readonly string[] | undefined;
  /**
   * The server's record of who wrote which field. Caches drop it unless they are told to keep it.
   * @shown object[]
   */
  readonly managedFields?: readonly ManagedFieldsEntry[] | undefined;
}

/** The metadata of an object that came from the server. */
export interface StoredMeta extends ObjectMeta {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
}

/** What every stored object has, and all that a `metadataOnly` read has. */
export interface KubeObject<ApiVersion extends string = string, Name extends string = string> {
  /** The object's group and version. */
  readonly apiVersion: ApiVersion;
  /** The name of the object's kind. */
  readonly kind: Name;
  /**
   * The object's metadata, which always has `name`, `uid` and `resourceVersion`.
   * @shown ObjectMeta
   */
  readonly metadata: StoredMeta;
}

export function hasFinalizer({ metadata }: KubeObject, name: string): boolean {
  return metadata.finalizers?.includes(name) ?? false;
}

export function controllerOf(metadata: ObjectMeta): OwnerReference | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

export function controllerReference({ apiVersion, kind, metadata }: KubeObject): OwnerReference {
  return {
    apiVersion,
    kind,
    name: metadata.name,
    uid: metadata.uid,
    controller: true,
    blockOwnerDeletion: true,
  };
}
