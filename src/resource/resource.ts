import type { JsonObject } from "../core/json.js";
import type { InputOf, Kind, ObjectOf, Scope } from "../core/kind.js";
import type { ObjectMeta } from "../core/object.js";
import type { Draft } from "../core/shapes.js";
import type { ApiextensionsWebhookClientConfig, CustomResourceDefinition } from "../kinds/apiextensions.js";
import type { Condition } from "../kinds/meta.js";
import type { VersionOptions } from "./crd-version.js";
import type { Validator } from "./validator.js";

type Form = "input" | "output";
type Infer<Schema extends Validator, F extends Form> = NonNullable<Schema["~standard"]["types"]>[F];

interface RuntimeStatus {
  readonly conditions?: readonly Condition[] | undefined;
  readonly observedGeneration?: number | undefined;
}

/** Every field is optional, because a status may hold nothing but a condition. */
type StatusOf<Fields> = {
  [
    Field in keyof Fields as string extends Field ? ([Fields[Field]] extends [never] ? never : Field) : Field
  ]?: Fields[Field] | undefined;
} & RuntimeStatus;

type Shape<Spec extends Validator, Status, F extends Form> = Status extends Validator
  ? { spec: Infer<Spec, F>; status?: StatusOf<Infer<Status, F>> | undefined }
  : { spec: Infer<Spec, F> };

/** The kind of one version: reads have the schemas' output types, and writes their input types. */
export type VersionKind<
  ApiVersion extends string,
  Name extends string,
  Spec extends Validator,
  Status,
> = Kind<Shape<Spec, Status, "output">, Shape<Spec, Status, "input">, ApiVersion, Name>;

/** Left out, the status, labels and annotations are carried over as they are. */
type Converted<K extends Kind> = Omit<InputOf<K>, "apiVersion" | "kind" | "metadata"> & {
  readonly metadata?: Pick<ObjectMeta, "labels" | "annotations"> | undefined;
};

type Conversion<From extends Kind, To extends Kind> = (
  object: ObjectOf<From>,
) => Converted<To> | Promise<Converted<To>>;

export interface CrdOptions {
  /** Where the server reaches the conversion webhook. Needed if a version has conversion functions. */
  readonly conversionWebhook?: ApiextensionsWebhookClientConfig | undefined;
}

/** What every version of a resource has, besides being a kind. */
export interface Definition {
  readonly plural: string;
  readonly scope: Scope;
  /** A fresh copy of the CustomResourceDefinition, with all the versions. */
  crd(options?: CrdOptions): Draft<CustomResourceDefinition> & {
    apiVersion: "apiextensions.k8s.io/v1";
    kind: "CustomResourceDefinition";
    metadata: { name: string };
  };
  /**
   * Converts an object of any version to any other, and rejects with what a conversion function threw.
   * Present only if a version has conversion functions, which is when the CRD needs a webhook.
   * @internal
   */
  readonly convert?: ((object: JsonObject, apiVersion: string) => Promise<JsonObject>) | undefined;
}

/** A kind made by `defineResource`, at any version. */
export type AnyResource = Kind & Definition;

/** A kind of one's own, at the version that is stored. */
export type Resource<Stored extends Kind = Kind, Group extends string = string, Versions = unknown> = Stored &
  Definition &
  Versioned<Stored, Group, Versions>;

interface Versioned<Stored extends Kind, Group extends string, Versions> {
  /** Each version as a kind of its own, by name. */
  readonly versions: Versions;
  /** A resource that also serves another version. This one is left as it is. */
  withVersion<
    const Version extends string,
    Spec extends Validator,
    Status extends Validator | undefined = undefined,
  >(
    options: VersionOptions<Version, Spec, Status> &
      NoInfer<Conversions<VersionKind<`${Group}/${Version}`, Stored["kind"], Spec, Status>, Stored>>,
  ): Resource<
    Stored,
    Group,
    Versions &
      Readonly<Record<Version, VersionKind<`${Group}/${Version}`, Stored["kind"], Spec, Status> & Definition>>
  >;
}

/** Give both or neither. With neither, objects of the two versions differ only in `apiVersion`. */
interface Conversions<Other extends Kind, Stored extends Kind> {
  readonly toStored?: Conversion<Other, Stored> | undefined;
  readonly fromStored?: Conversion<Stored, Other> | undefined;
}
