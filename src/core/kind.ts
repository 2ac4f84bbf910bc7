import { UsageError } from "./errors.js";
import type { KubeObject, ObjectMeta } from "./object.js";
import { checkOptions } from "./options.js";
import type { DeepPartial, DeepReadonly } from "./shapes.js";

/** Either `"Namespaced"` or `"Cluster"`. */
export type Scope = "Namespaced" | "Cluster";

/** What a kind made by `defineResource` knows about itself. */
export interface KindSchema {
  readonly hasStatus: boolean;
  readonly isServed: boolean;
  /** One line for each place where the object breaks its schema. Lines name fields and never quote values. */
  problems(object: KubeObject): readonly string[] | Promise<readonly string[]>;
  /** Whether the schema has a place for a path such as `["status", "endpoints", 0, "url"]`. */
  declares(path: readonly (string | number)[]): boolean;
  /** The fields that a published schema of this kind has no place or no default for. */
  fieldsLackedBy(published: Record<string, unknown>): readonly string[];
  /** The object with the defaults of its spec filled in. That is the object itself if it lacks none. */
  withDefaults<T extends object>(object: T): T;
  /** Takes what `withDefaults` adds, or has added, to an object back out of an edited copy or a merge patch. */
  withoutDefaults<T extends object>(edited: T, object: object): T;
  /** The fields whose absence from a stored object proves that the installed CRD lacks their defaults. */
  defaultsMissedByServer(stored: object): readonly string[];
}

/** Describes one kind of object. Its type carries the shapes that are read and written. */
export interface Kind<
  Read = unknown,
  Write = Read,
  ApiVersion extends string = string,
  Name extends string = string,
> {
  /** The group and version, such as `apps/v1`. */
  readonly apiVersion: ApiVersion;
  /** The kind's name, such as `Deployment`. */
  readonly kind: Name;
  /** The name in URLs. If it is absent, discovery tells. */
  readonly plural?: string | undefined;
  /** Whether its objects are in namespaces. If it is absent, discovery tells. */
  readonly scope?: Scope | undefined;
  /** @internal */
  readonly schema?: KindSchema | undefined;
  /** Exists only in the type. */
  readonly "~shapes"?: { readonly read: Read; readonly write: Write };
}

type Shapes<K extends Kind> = NonNullable<K["~shapes"]>;

/** Unlike `Omit`, this keeps the named fields of a type that also has an index signature. */
type Body<T> = {
  readonly [Field in keyof T as Exclude<Field, "apiVersion" | "kind" | "metadata">]: DeepReadonly<T[Field]>;
};

/** A stored object of a kind, of which only the metadata was read. */
export type MetadataOf<K extends Kind> = KubeObject<K["apiVersion"], K["kind"]>;

/**
 * A stored object of a kind, as in `ObjectOf<typeof WebApp>`.
 * @shown MetadataOf<K> & FieldsAsRead<K>
 */
export type ObjectOf<K extends Kind> = MetadataOf<K> & Body<Shapes<K>["read"]>;

interface WrittenHead<K extends Kind> {
  readonly apiVersion?: K["apiVersion"] | undefined;
  readonly kind?: K["kind"] | undefined;
  readonly metadata: ObjectMeta;
}

/**
 * What `create` and `update` accept for a kind.
 * @shown { metadata: ObjectMeta } & FieldsAsWritten<K>
 */
export type InputOf<K extends Kind> = WrittenHead<K> & Body<Shapes<K>["write"]>;

/**
 * What `apply` accepts for a kind: only the fields that the caller cares about.
 * @shown { metadata: ObjectMeta } & DeepPartial<FieldsAsWritten<K>>
 */
export type AppliedOf<K extends Kind> = WrittenHead<K> & DeepPartial<Body<Shapes<K>["write"]>>;

type Literal<T, Field extends string> = Field extends keyof T
  ? NonNullable<T[Field]> extends string
    ? NonNullable<T[Field]>
    : string
  : string;

/**
 * Describes a kind that exists already. Plural and scope come from discovery unless given.
 * Give `T` literal `apiVersion` and `kind` fields, and the compiler can tell this kind from others.
 */
export function defineKind<
  T = Record<string, unknown>,
  const ApiVersion extends string = Literal<T, "apiVersion">,
  const Name extends string = Literal<T, "kind">,
>(options: {
  /** The group and version, such as `cert-manager.io/v1`. */
  readonly apiVersion: ApiVersion;
  /** The kind's name, such as `Certificate`. */
  readonly kind: Name;
  /** The name in URLs. Default: from discovery. */
  readonly plural?: string | undefined;
  /** Whether its objects are in namespaces. Default: from discovery. */
  readonly scope?: Scope | undefined;
}): Kind<T, T, ApiVersion, Name> {
  checkOptions("defineKind", options, ["apiVersion", "kind", "plural", "scope"]);
  const expect = (field: keyof typeof options, pattern: RegExp, example: string) => {
    const value: unknown = options[field];
    if (typeof value === "string" && pattern.test(value)) return;
    throw new UsageError(`defineKind: ${field} is ${JSON.stringify(value)}. Write it like ${example}.`);
  };
  expect("apiVersion", /^([a-z0-9][a-z0-9.-]*\/)?[a-z][a-z0-9-]*$/, '"v1" or "apps/v1"');
  expect("kind", /^[A-Za-z][A-Za-z0-9-]*$/, '"Deployment"');
  if (options.plural !== undefined) expect("plural", /^[a-z][a-z0-9-]*$/, '"deployments"');
  if (options.scope !== undefined) expect("scope", /^(Namespaced|Cluster)$/, '"Namespaced" or "Cluster"');
  return Object.freeze({ ...options });
}

export function isKind(value: unknown): value is Kind {
  const candidate = value as Partial<Kind> | null | undefined;
  return typeof candidate?.apiVersion === "string" && typeof candidate.kind === "string";
}

export function checkKind(where: string, value: unknown): asserts value is Kind {
  if (isKind(value)) {
    if (value.schema?.isServed !== false) return;
    throw new UsageError(`${where}: ${describeKind(value)} has served: false. Use a version that is served.`);
  }
  throw new UsageError(
    `${where}: expected a kind, but got ${value === null ? "null" : typeof value}. ` +
      `Import one from "keelson/kinds", or make one with defineKind or defineResource.`,
  );
}

type Typed = Pick<Kind, "apiVersion" | "kind">;

/** The empty string for the core group. */
export function groupOf({ apiVersion }: Pick<Kind, "apiVersion">): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

/** Equal for all versions of a kind, which share their objects, UIDs and resource versions. */
export function groupKindOf(kind: Typed): string {
  const group = groupOf(kind);
  return group ? `${kind.kind}.${group}` : kind.kind;
}

/** Names a kind at one version, as in `apps/v1 Deployment`. */
export function describeKind({ apiVersion, kind }: Typed): string {
  return `${apiVersion} ${kind}`;
}
