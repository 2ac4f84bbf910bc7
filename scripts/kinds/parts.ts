// Turns the OpenAPI of each part of the built-in kinds into a schema that a CRD can hold, and prints the table of
// those schemas and `keelson/zod`. Descriptions are left out: with them, one Pod template would outgrow kubectl's limit.
import type { JsonObject } from "../../src/core/json.js";
import { quantityMark } from "../../src/resource/keywords.js";
import { quantityPattern } from "../../src/resource/pattern.js";
import type { Field } from "../../src/schemas/field.js";
import { type Api, type Definition, referenceOf, shortName, withNulls } from "./openapi.js";

export type Parts = ReadonlyMap<string, Field>;

/** The keywords that the server's OpenAPI has on a type or a field. */
interface Source extends JsonObject {
  readonly type?: Field["type"];
  readonly format?: string;
  readonly enum?: readonly string[];
  readonly default?: unknown;
  readonly nullable?: true;
  readonly required?: readonly string[];
  readonly items?: Source;
  readonly properties?: Readonly<Record<string, Source>>;
  readonly additionalProperties?: Source;
  readonly "x-kubernetes-list-type"?: string;
  readonly "x-kubernetes-list-map-keys"?: readonly string[];
  readonly "x-kubernetes-map-type"?: "atomic" | "granular";
}

const anyObject: Field = { type: "object", additionalProperties: {} };
const time: Field = { type: "string", format: "date-time" };

/** What stands for the types that have no name in `keelson/kinds`, and whose schema says too little. */
const unnamed = new Map<string, Field>([
  ["Time", time],
  ["MicroTime", time],
  ["RawExtension", anyObject],
  ["FieldsV1", anyObject],
  ["JSON", {}],
  ["JSONSchemaPropsOrArray", {}],
  ["JSONSchemaPropsOrBool", {}],
  ["JSONSchemaPropsOrStringArray", {}],
]);

const handWritten: Record<string, Field> = {
  IntOrString: { anyOf: [{ type: "integer" }, { type: "string" }] },
  Quantity: {
    anyOf: [{ type: "integer" }, { type: "string", pattern: quantityPattern }],
    [quantityMark]: true,
  },
  PartialPodTemplateSpec: {
    type: "object",
    properties: { metadata: { $ref: "ObjectMeta" }, spec: { $ref: "PodSpec", required: [] } },
  },
};

/** Lists whose keys repeat in real objects, which a CRD would refuse. A dual-stack Node has two InternalIPs. */
const repeatedKeys = ["NodeStatus.addresses"];

const referencesIn = (schema: unknown) =>
  [...JSON.stringify(schema).matchAll(/"#\/components\/schemas\/([^"]+)"/g)].map(([, id = ""]) => id);

/** The schema of every type that is no kind, and of each kind that is also a part of another. */
export function describeParts(api: Api): Parts {
  const used = new Set(api.definitions.flatMap(({ schema }) => referencesIn(schema)));
  const metadata = [...api.schemas]
    .filter(([id]) => ["ObjectMeta", "OwnerReference"].includes(shortName(id)))
    .map(([id, schema]): Definition => ({ id, schema }));
  const definitions = [...api.definitions.filter(({ id, kind }) => !kind || used.has(id)), ...metadata];
  const converter = new Converter(api);
  const parts = definitions.map((each) => [converter.nameOf(each.id), converter.part(each)] as const);
  return new Map([...parts, ...Object.entries(handWritten)].sort(([a], [b]) => (a < b ? -1 : 1)));
}

class Converter {
  readonly #api: Api;
  /** The ids of the types that people write, as opposed to those that occur only in a status. */
  readonly #written = new Set<string>();
  /** The fields by which some list is keyed, as `id.field`. */
  readonly #keys = new Set<string>();

  constructor(api: Api) {
    this.#api = api;
    for (const { id, kind } of api.definitions) if (kind) this.#addWritten(id);
    for (const { id } of api.definitions) {
      for (const list of Object.values(this.#source(id).properties ?? {})) {
        for (const key of list["x-kubernetes-list-map-keys"] ?? [])
          this.#keys.add(`${referenceOf(list.items ?? {}) ?? ""}.${key}`);
      }
    }
  }

  nameOf(id: string): string {
    return this.#api.names.get(id) ?? shortName(id);
  }

  part({ id, kind }: Definition): Field {
    if (!this.#source(id).properties) return anyObject;
    const source: Source = withNulls(this.nameOf(id), this.#source(id));
    const { required = [], "x-kubernetes-map-type": mapType } = source;
    const fields = Object.entries(source.properties ?? {})
      // The type ObjectMeta lacks this field, which no server sets any more.
      .filter(([name]) => name !== "selfLink")
      .map(([name, field]) => [name, this.#member(id, name, field, required.includes(name))] as const);
    const head: Record<string, Field> | undefined = kind && {
      apiVersion: { type: "string", enum: [kind.apiVersion] },
      kind: { type: "string", enum: [kind.kind] },
    };
    const needed = Object.keys(source.properties ?? {}).filter(
      (name) => required.includes(name) || (kind && name === "metadata"),
    );
    return {
      type: "object",
      ...(mapType && { "x-kubernetes-map-type": mapType }),
      ...(needed.length > 0 && { required: needed }),
      properties: { ...Object.fromEntries(fields), ...head },
    };
  }

  #source(id: string): Source {
    return this.#api.schemas.get(id) ?? {};
  }

  #addWritten(id: string): void {
    if (this.#written.has(id)) return;
    this.#written.add(id);
    const { status, ...others } = this.#source(id).properties ?? {};
    for (const each of referencesIn(others)) this.#addWritten(each);
  }

  #member(id: string, name: string, source: Source, isRequired: boolean): Field {
    const isRepeated = repeatedKeys.includes(`${this.nameOf(id)}.${name}`);
    const field = { ...this.#field(id, source), ...(!isRepeated && this.#listRules(source)) };
    if (isRequired) return field;
    // A list's key must have a value. Any other default would put a field into the user's object for nothing.
    if (this.#keys.has(`${id}.${name}`) && typeof source.default === "string")
      return { ...field, default: source.default };
    // Kubernetes takes the empty string for an absent value, and charts often write it.
    return field.enum ? { ...field, enum: [...new Set(["", ...field.enum])] } : field;
  }

  #field(owner: string, source: Source): Field {
    const { type, format, items, additionalProperties, nullable, "x-kubernetes-map-type": mapType } = source;
    const notes = { ...(nullable && { nullable }), ...(mapType && { "x-kubernetes-map-type": mapType }) };
    const id = referenceOf(source);
    if (id !== undefined) return { ...this.#reference(owner, id), ...notes };
    if (!type) throw new Error(`A field of ${owner} has no type.`);
    return {
      type,
      ...(format && { format }),
      // An operator copies a status from a cluster that may be newer, and have more values.
      ...(source.enum && this.#written.has(owner) && { enum: source.enum }),
      ...(items && { items: this.#field(owner, items) }),
      ...(additionalProperties && { additionalProperties: this.#field(owner, additionalProperties) }),
      ...notes,
    };
  }

  #reference(owner: string, id: string): Field {
    // A CRD cannot be recursive, so the inner levels are kept unchecked.
    if (id === owner) return anyObject;
    if (shortName(id) === "ManagedFieldsEntry") return this.part({ id, schema: this.#source(id) });
    return unnamed.get(shortName(id)) ?? { $ref: this.nameOf(id) };
  }

  /** A CRD's list is atomic unless it says otherwise. It stays so if a key may be absent, which a CRD forbids. */
  #listRules(list: Source): Field {
    if (list["x-kubernetes-list-type"] === "set") return { "x-kubernetes-list-type": "set" };
    const keys = list["x-kubernetes-list-map-keys"];
    const item = this.#source(referenceOf(list.items ?? {}) ?? "");
    const hasValue = (key: string) =>
      item.required?.includes(key) === true || typeof item.properties?.[key]?.default === "string";
    return keys?.every(hasValue) ? { "x-kubernetes-list-map-keys": keys } : {};
  }
}

export function printParts(parts: Parts): string {
  return `import type { Field } from "./field.js";

export type PartName = ${[...parts.keys()].map((name) => `"${name}"`).join(" | ")};

export const parts: Readonly<Record<PartName, Field>> = ${JSON.stringify(Object.fromEntries(parts))};
`;
}

/** The types that `keelson/kinds` does not name. */
const ownTypes = new Map([
  ["IntOrString", "number | string"],
  ["Quantity", "string"],
  ["PartialPodTemplateSpec", "PartialTemplate"],
]);

/** A cast to the schema's type, in place of `never`, would have the compiler compare 400 zod types for seconds. */
export function printZodParts(parts: Parts): string {
  const blocks = [...parts].map(([name, { properties }]) => {
    const input = name === "Quantity" ? "number | string" : name;
    const type = properties ? `PartSchema<${name}>` : `ZodType<${name}, ${input}>`;
    return `export type ${name} = ${ownTypes.get(name) ?? `kinds.${name}`};
export const ${name}: ${type} = /* @__PURE__ */ part("${name}") as never;
`;
  });
  return `import type { ZodType } from "zod";
import type * as kinds from "../kinds/index.js";
import type { PartialPodTemplateSpec as PartialTemplate } from "../resource/pod-template.js";
import { part, type PartSchema } from "./part.js";

export type { PartSchema };

${blocks.join("\n")}`;
}
