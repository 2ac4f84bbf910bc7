/** The schema of a part of a built-in kind, or of one of its fields. One with no keywords accepts any JSON. */
export interface Field {
  /** The name of a part. Keywords beside it replace that part's own. */
  readonly $ref?: string;
  readonly type?: "string" | "integer" | "number" | "boolean" | "array" | "object";
  readonly anyOf?: readonly Field[];
  readonly nullable?: true;
  readonly format?: string;
  readonly pattern?: string;
  readonly enum?: readonly string[];
  readonly default?: string;
  readonly items?: Field;
  readonly properties?: Readonly<Record<string, Field>>;
  readonly required?: readonly string[];
  readonly additionalProperties?: Field;
  readonly "x-kubernetes-list-type"?: "set";
  readonly "x-kubernetes-list-map-keys"?: readonly string[];
  readonly "x-kubernetes-map-type"?: "atomic" | "granular";
  readonly "x-keelson-quantity"?: true;
}
