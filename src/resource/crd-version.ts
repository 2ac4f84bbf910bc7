import { UsageError } from "../core/errors.js";
import { ownField } from "../core/json.js";
import { checkOptions } from "../core/options.js";
import type { Draft } from "../core/shapes.js";
import type {
  CustomResourceColumnDefinition,
  CustomResourceDefinitionVersion,
  CustomResourceSubresourceScale,
  ValidationRule,
} from "../kinds/apiextensions.js";
import { fieldError } from "./field-error.js";
import { checkRules, type Structural } from "./keywords.js";
import { toStructural } from "./structural.js";
import { jsonSchemasOf, type Validator } from "./validator.js";

/** What each version of a resource says for itself. */
export interface VersionOptions<
  Version extends string = string,
  Spec extends Validator = Validator,
  Status extends Validator | undefined = Validator | undefined,
> {
  /** The version's name, such as `v1` or `v1alpha1`. */
  readonly version: Version;
  /**
   * The schema of `spec`, from zod 4, ArkType or any library that implements Standard Schema and Standard JSON
   * Schema.
   */
  readonly spec: Spec;
  /**
   * The schema of `status`, to which `conditions` and `observedGeneration` are added. Without it, the resource has no
   * status.
   */
  readonly status?: Status;
  /**
   * Gives a new object the status `{ observedGeneration: 0 }`, so that kstatus and Flux wait for its first run. It
   * costs no write, and holds for every version that has a status. The status's own defaults appear with it, and its
   * CEL rules must accept it. Default: false.
   */
  readonly startsInProgress?: boolean | undefined;
  /** The text that `kubectl explain` shows. Default: none. */
  readonly description?: string | undefined;
  /**
   * Columns of `kubectl get`, as in `{ name: "Image", type: "string", jsonPath: ".spec.image" }`. They replace all the
   * default columns. Those show the reason and message of the first condition that is present among `Paused`,
   * `Stalled`, `Reconciling` and `Ready`, even if it is false. Default: readiness, trouble and age.
   */
  readonly printerColumns?: readonly CustomResourceColumnDefinition[] | undefined;
  /**
   * Serves the scale subresource, for `kubectl scale` and autoscalers. It has `specReplicasPath`,
   * `statusReplicasPath` and optionally `labelSelectorPath`. Default: off.
   */
  readonly scale?: CustomResourceSubresourceScale | undefined;
  /** Paths such as `.spec.node` that field selectors may use. They need Kubernetes 1.31. Default: none. */
  readonly selectableFields?: readonly string[] | undefined;
  /**
   * CEL rules on the whole object, as `{ rule, message? }`. A field's own rules go in its schema's metadata. Default:
   * none.
   */
  readonly validations?: readonly ValidationRule[] | undefined;
  /** Has the server warn those who use this version, with this text if it is one. Default: false. */
  readonly deprecated?: boolean | string | undefined;
  /**
   * `false` turns away those who use this version, while its objects can still be converted. The stored version must be
   * served. A controller, webhook or client call that names an unserved version is refused. Default: true.
   */
  readonly served?: boolean | undefined;
}

export const versionOptionNames = [
  "version",
  "spec",
  "status",
  "startsInProgress",
  "description",
  "printerColumns",
  "scale",
  "selectableFields",
  "validations",
  "deprecated",
  "served",
] satisfies (keyof VersionOptions)[];

/** The fields of a status that the runtime writes. */
export const runtimeStatus: Readonly<Record<string, Structural>> = {
  conditions: {
    type: "array",
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["type"],
    items: {
      type: "object",
      required: ["type", "status", "reason", "message", "lastTransitionTime"],
      properties: {
        type: { type: "string", maxLength: 316 },
        status: { type: "string", enum: ["True", "False", "Unknown"] },
        reason: { type: "string", maxLength: 1024 },
        message: { type: "string", maxLength: 32768 },
        lastTransitionTime: { type: "string", format: "date-time" },
        observedGeneration: { type: "integer", format: "int64", minimum: 0 },
      },
    },
  },
  observedGeneration: { type: "integer", format: "int64", minimum: 0 },
};

/**
 * Selects the conditions that say most about an object, the most telling first. A column shows the first match.
 * The server's JSONPath has no "or", but it has unions, and takes a union of filters only if a space opens it.
 */
const mostTelling = `.status.conditions[ ${["Paused", "Stalled", "Reconciling", "Ready"]
  .map((type) => `?(@.type=="${type}")`)
  .join(",")}]`;

/** What `kubectl get` shows of a resource with a status. `Ready` may be stale, so trouble stands beside it. */
const statusColumns: readonly CustomResourceColumnDefinition[] = [
  { name: "Ready", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: "Stalled", type: "string", jsonPath: '.status.conditions[?(@.type=="Stalled")].status' },
  { name: "Reason", type: "string", jsonPath: `${mostTelling}.reason` },
  { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  { name: "Message", type: "string", jsonPath: `${mostTelling}.message` },
];

export function crdVersion(options: VersionOptions, storage: boolean): CustomResourceDefinitionVersion {
  const { status, description, scale, selectableFields, validations, deprecated } = options;
  const { printerColumns = status && statusColumns, served = true } = options;
  if (typeof served !== "boolean") throw new UsageError("served must be true or false.");
  if (storage && !served) {
    throw new UsageError(
      `${options.version} is the stored version, so it must be served. To retire it, give defineResource its ` +
        "successor, and move this one to withVersion({ served: false }).",
    );
  }
  const properties = {
    apiVersion: { type: "string" },
    kind: { type: "string" },
    metadata: { type: "object" },
    spec: objectSchema(options.spec, "spec"),
    ...(status !== undefined && { status: statusSchema(status) }),
  };
  const root: Structural = {
    type: "object",
    ...(description && { description }),
    required: ["spec"],
    properties,
  };
  if (validations !== undefined) {
    checkRules(validations, "validations");
    root["x-kubernetes-validations"] = validations;
  }
  if (scale !== undefined) checkScale(scale, root);
  for (const column of listOf("printerColumns", printerColumns)) checkColumn(column);
  for (const path of listOf("selectableFields", selectableFields)) {
    checkPath("selectableFields", path, root, ["string", "integer", "boolean"]);
  }
  const subresources = { ...(status !== undefined && { status: {} }), ...(scale && { scale }) };
  return {
    name: options.version,
    served,
    storage,
    ...(deprecated && { deprecated: true }),
    ...(deprecated && deprecated !== true && { deprecationWarning: deprecated }),
    ...(Object.keys(subresources).length > 0 && { subresources }),
    ...(printerColumns && { additionalPrinterColumns: printerColumns }),
    ...(selectableFields && { selectableFields: selectableFields.map((jsonPath) => ({ jsonPath })) }),
    schema: { openAPIV3Schema: root },
  };
}

function objectSchema(validator: Validator, path: string): Structural {
  const schema = toStructural(jsonSchemasOf(validator, path).input, path);
  if (schema.type === "object" && !schema.nullable) return schema;
  throw fieldError(path, "must be the schema of an object.");
}

/** The runtime's first write may hold nothing but a condition, so no other field can be required. */
function statusSchema(validator: Validator): Structural {
  const { required, ...schema } = objectSchema(validator, "status");
  if (schema.additionalProperties ?? schema.anyOf ?? schema.oneOf) {
    throw fieldError(
      "status",
      "must be a plain object, not a record or a union. Move that into a field of it.",
    );
  }
  const taken = Object.keys(runtimeStatus).find((name) => ownField(schema.properties, name));
  if (taken) throw fieldError(`status.${taken}`, "comes with every status. Remove it from the schema.");
  return { ...schema, properties: { ...schema.properties, ...runtimeStatus } };
}

/**
 * Has the server show a new object as unobserved. It drops the status of an object that is being created, and
 * fills in defaults when it reads that object back. Generations start at 1, so 0 differs from all of them.
 */
export function startInProgress(version: Draft<CustomResourceDefinitionVersion>): void {
  const status = version.schema?.openAPIV3Schema?.properties?.status;
  if (!status?.properties?.observedGeneration) return;
  status.default ??= {};
  status.properties.observedGeneration.default = 0;
}

export function listOf<T>(option: string, value: readonly T[] | undefined): readonly T[] {
  if (value === undefined) return [];
  if (Array.isArray(value)) return value as readonly T[];
  throw new UsageError(`${option} must be an array.`);
}

function checkColumn(column: CustomResourceColumnDefinition): void {
  checkOptions("printerColumns", column, ["name", "type", "jsonPath", "description", "format", "priority"]);
  const types = ["string", "integer", "number", "boolean", "date"];
  if (column.name && types.includes(column.type) && /^\../.test(column.jsonPath)) return;
  throw new UsageError(
    `each of printerColumns needs a name, a jsonPath such as ".spec.image", and one of the types ${types.join(", ")}.`,
  );
}

function checkScale(scale: CustomResourceSubresourceScale, root: Structural): void {
  checkOptions("scale", scale, ["specReplicasPath", "statusReplicasPath", "labelSelectorPath"]);
  checkPath("scale.specReplicasPath", scale.specReplicasPath, root, ["integer"]);
  checkPath("scale.statusReplicasPath", scale.statusReplicasPath, root, ["integer"]);
  if (!scale.specReplicasPath.startsWith(".spec.") || !scale.statusReplicasPath.startsWith(".status."))
    throw new UsageError("scale needs specReplicasPath under .spec, and statusReplicasPath under .status.");
  if (scale.labelSelectorPath !== undefined) {
    checkPath("scale.labelSelectorPath", scale.labelSelectorPath, root, ["string"]);
  }
}

/** The server accepts a misspelt scale path, and then reports zero replicas for ever. */
function checkPath(option: string, path: unknown, root: Structural, types: readonly string[]): void {
  const [start, ...names] = String(path).split(".");
  let field = start === "" ? root : undefined;
  for (const name of names) field = ownField(field?.properties, name) ?? field?.additionalProperties;
  if (field?.type !== undefined && types.includes(field.type)) return;
  throw new UsageError(
    `${option} has ${JSON.stringify(path)}, but needs the path of a field of type ${types.join(" or ")}, ` +
      `written like ".spec.name".`,
  );
}
