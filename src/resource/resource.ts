import type { JsonObject } from "../core/json.js";
import type { InputOf, Kind, ObjectOf, Scope } from "../core/kind.js";
import type { ObjectMeta } from "../core/object.js";
import type { Draft } from "../core/shapes.js";
import type {
  ApiextensionsWebhookClientConfig,
  Condition,
  CustomResourceDefinition,
} from "../kinds/index.js";
import type { VersionOptions } from "./crd-version.js";
import type { Validator } from "./validator.js";

type Form = "input" | "output";
type Infer<Schema extends Validator, F extends Form> = NonNullable<Schema["~standard"]["types"]>[F];

type RuntimeStatus = {
  readonly conditions?: readonly Condition[] | undefined;
  readonly observedGeneration?: number | undefined;
};

/** Every field is optional, because a status may hold nothing but a condition. */
type StatusOf<Fields> = {
  [
    Field in keyof Fields as string extends Field ? ([Fields[Field]] extends [never] ? never : Field) : Field
  ]?: Fields[Field] | undefined;
} & RuntimeStatus;

type Shape<Spec extends Validator, Status, F extends Form> = Status extends Validator
  ? { spec: Infer<Spec, F>; status?: StatusOf<Infer<Status, F>> | undefined }
  : { spec: Infer<Spec, F> };

/** Left out, the status, labels and annotations are carried over. Given, they replace the old ones. */
type Converted<K extends Kind> = Omit<InputOf<K>, "apiVersion" | "kind" | "metadata"> & {
  readonly metadata?: Pick<ObjectMeta, "labels" | "annotations"> | undefined;
};

type Conversion<From extends Kind, To extends Kind> = (
  object: ObjectOf<From>,
) => Converted<To> | Promise<Converted<To>>;

export interface CrdOptions {
  /** Where the server reaches the conversion webhook. It is needed if a version has conversion functions. */
  readonly conversionWebhook?: ApiextensionsWebhookClientConfig | undefined;
}

/** What every version of a resource has, besides being a kind. */
interface Definition {
  /** The lower-case name in URLs and in `kubectl get`. */
  readonly plural: string;
  /** Whether its objects are in namespaces. */
  readonly scope: Scope;
  /**
   * Gives a fresh copy of the CustomResourceDefinition, with all the versions.
   * @shown crd(options?): CustomResourceDefinition
   */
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

/** One version of a resource. Reads have the schemas' output types, and writes their input types. */
export interface ResourceKind<ApiVersion extends string, Name extends string, Spec extends Validator, Status>
  extends
    Omit<
      Kind<Shape<Spec, Status, "output">, Shape<Spec, Status, "input">, ApiVersion, Name>,
      keyof Definition
    >,
    Definition {}

/** A kind of one's own, at the version that is stored. */
export interface Resource<
  Group extends string,
  Version extends string,
  Name extends string,
  Spec extends Validator,
  Status,
  OtherVersions = unknown,
> extends ResourceKind<`${Group}/${Version}`, Name, Spec, Status> {
  /**
   * Each version as a kind of its own, by name.
   * @shown Record<Version, ResourceKind>
   */
  readonly versions: Readonly<Record<Version, ResourceKind<`${Group}/${Version}`, Name, Spec, Status>>> &
    OtherVersions;
  /**
   * Gives a resource that also has another version, and leaves this one as it is.
   *
   * `conditions` and `observedGeneration` are always carried over in a conversion. With conversion functions, `crd()`
   * throws unless it is given `conversionWebhook`.
   *
   * `keelson migrate` treats every version but the stored one as old, unless it is newer, served and not deprecated. To
   * keep the field managers of a field that has moved, it calls the conversion functions on copies with that field
   * altered, for which they may throw. If the old version has already been removed, only fields that kept their paths
   * keep their managers.
   *
   * Admission webhooks see each of a migration's writes twice, first as a dry run. If an object cannot be converted at
   * all, the server cannot list its kind, and the operator's log names the object.
   * @shown withVersion(options): Resource
   */
  withVersion<
    const Other extends string,
    OtherSpec extends Validator,
    OtherStatus extends Validator | undefined = undefined,
  >(
    options: VersionOptions<Other, OtherSpec, OtherStatus> &
      NoInfer<
        Conversions<
          ResourceKind<`${Group}/${Other}`, Name, OtherSpec, OtherStatus>,
          ResourceKind<`${Group}/${Version}`, Name, Spec, Status>
        >
      >,
  ): Resource<
    Group,
    Version,
    Name,
    Spec,
    Status,
    OtherVersions & Readonly<Record<Other, ResourceKind<`${Group}/${Other}`, Name, OtherSpec, OtherStatus>>>
  >;
}

/** Give both or neither. With neither, objects of the two versions differ only in `apiVersion`. */
interface Conversions<Other extends Kind, Stored extends Kind> {
  /**
   * Converts an object of this version to the stored one. The status, labels and annotations are carried over unless
   * the result has them. Give both functions or neither. Default: only `apiVersion` changes.
   * @shown (object) => object | Promise<object>
   */
  readonly toStored?: Conversion<Other, Stored> | undefined;
  /**
   * Converts a stored object to this version, in the same way.
   * @shown (object) => object | Promise<object>
   */
  readonly fromStored?: Conversion<Stored, Other> | undefined;
}
