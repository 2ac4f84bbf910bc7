// Reads the built-in kinds and their parts from the OpenAPI documents of an API server, and names them.
import { byPreference } from "../../src/cli/types/versions.js";
import { isRecord, type JsonObject } from "../../src/core/json.js";
import { groupKindOf, type Kind } from "../../src/core/kind.js";

/** Types whose schema says too little, by name. The server returns every quantity as a string. */
export const handWritten = new Map([
  ["Time", "string"],
  ["MicroTime", "string"],
  ["Quantity", "string"],
  ["IntOrString", "number | string"],
  ["RawExtension", "{ readonly [key: string]: unknown }"],
  ["JSON", "unknown"],
  ["JSONSchemaPropsOrArray", "JSONSchemaProps | readonly JSONSchemaProps[]"],
  ["JSONSchemaPropsOrBool", "JSONSchemaProps | boolean"],
  ["JSONSchemaPropsOrStringArray", "JSONSchemaProps | readonly string[]"],
]);

/** The server sends `null` for these when they are empty, which its OpenAPI does not say. */
const sentAsNull = new Map([
  ["EndpointSlice", ["endpoints", "ports"]],
  ["Role", ["rules"]],
  ["ClusterRole", ["rules"]],
  ["CSINodeSpec", ["drivers"]],
  ["Event", ["eventTime", "firstTimestamp", "lastTimestamp"]],
  ["EventsEvent", ["eventTime", "deprecatedFirstTimestamp", "deprecatedLastTimestamp"]],
  ["PodCondition", ["lastProbeTime", "lastTransitionTime"]],
  ["CustomResourceDefinitionStatus", ["conditions", "storedVersions"]],
  ["HorizontalPodAutoscalerStatus", ["currentMetrics"]],
]);

export interface Definition {
  /** Such as `io.k8s.api.apps.v1.Deployment`. */
  readonly id: string;
  readonly schema: JsonObject;
  /** Has no plural if it is only the body of a subresource, as Scale is. */
  readonly kind?: Kind | undefined;
}

interface ApiResource {
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
  readonly group?: string;
  readonly version?: string;
}

export const shortName = (id: string) => id.slice(id.lastIndexOf(".") + 1);
export const fileOf = (id: string) => id.split(".").at(-3) ?? id;
const apiVersionOf = (group: string | undefined, version: string) =>
  group ? `${group}/${version}` : version;

/** The newest stable version of each kind, and all the schemas that the server has. */
async function readApi(get: (path: string) => Promise<unknown>) {
  const { paths } = (await get("/openapi/v3")) as { paths: JsonObject };
  const stable = Object.keys(paths)
    .filter((path) => /^(api|apis\/[^/]+)\/v\d+$/.test(path))
    .sort((a, b) => byPreference(a.replace(/.*\//, ""), b.replace(/.*\//, "")));
  const schemas = new Map<string, JsonObject>();
  const kinds = new Map<string, Kind>();
  for (const path of stable) {
    const openApi = (await get(`/openapi/v3/${path}`)) as {
      components: { schemas: Record<string, JsonObject> };
    };
    for (const [id, schema] of Object.entries(openApi.components.schemas)) schemas.set(id, schema);
    const list = (await get(`/${path}`)) as { groupVersion: string; resources: ApiResource[] };
    for (const { name, kind, namespaced, group, version } of list.resources) {
      const isSubresource = name.includes("/");
      if (isSubresource && !version) continue;
      const found: Kind = version
        ? { apiVersion: apiVersionOf(group, version), kind }
        : { apiVersion: list.groupVersion, kind, plural: name, scope: namespaced ? "Namespaced" : "Cluster" };
      if (!kinds.has(groupKindOf(found))) kinds.set(groupKindOf(found), found);
    }
  }
  return { schemas, kinds: [...kinds.values()] };
}

function describes(schema: JsonObject, { apiVersion, kind }: Kind): boolean {
  const marks = (schema["x-kubernetes-group-version-kind"] ?? []) as Required<ApiResource>[];
  return marks.some((mark) => mark.kind === kind && apiVersionOf(mark.group, mark.version) === apiVersion);
}

export function referenceOf(schema: JsonObject): string | undefined {
  const target: unknown = Array.isArray(schema.allOf) ? schema.allOf[0] : schema;
  return isRecord(target) && typeof target.$ref === "string" ? target.$ref.replace(/.*\//, "") : undefined;
}

/** The kinds and everything that they refer to. */
function reachable(schemas: ReadonlyMap<string, JsonObject>, kinds: readonly Kind[]): Definition[] {
  const found = new Map<string, Definition>();
  const add = (id: string) => {
    const schema = schemas.get(id);
    if (!schema) throw new Error(`The OpenAPI documents refer to ${id} but do not define it.`);
    if (found.has(id) || handWritten.has(shortName(id)) || shortName(id) === "ObjectMeta") return;
    found.set(id, { id, schema, kind: kinds.find((kind) => describes(schema, kind)) });
    for (const [, target = ""] of JSON.stringify(schema).matchAll(/"#\/components\/schemas\/([^"]+)"/g))
      add(target);
  };
  for (const [id, schema] of schemas) if (kinds.some((kind) => describes(schema, kind))) add(id);
  return [...found.values()].sort((a, b) => (shortName(a.id) < shortName(b.id) ? -1 : 1));
}

/** Of types that share a name, a kind keeps it, or else core's does. The others get their group's name in front. */
function exportedName({ id }: Definition, all: readonly Definition[]): string {
  let rivals = all.filter((other) => shortName(other.id) === shortName(id));
  if (rivals.some((other) => other.kind)) rivals = rivals.filter((other) => other.kind);
  if (rivals.length > 1) rivals = rivals.filter((other) => ["core", "meta"].includes(fileOf(other.id)));
  if (rivals[0]?.id === id) return shortName(id);
  return fileOf(id).replace(/^./, (letter) => letter.toUpperCase()) + shortName(id);
}

export function withNulls(name: string, schema: JsonObject): JsonObject {
  const properties = { ...(schema.properties as Record<string, JsonObject> | undefined) };
  for (const field of sentAsNull.get(name) ?? []) {
    if (!properties[field]) throw new Error(`${name} no longer has the field ${field}.`);
    properties[field] = { ...properties[field], nullable: true };
  }
  return { ...schema, properties };
}

export interface Api {
  /** Such as `1.34`. */
  readonly version: string;
  /** Every schema that the server has, by its id. */
  readonly schemas: ReadonlyMap<string, JsonObject>;
  readonly definitions: readonly Definition[];
  /** The name under which each definition is exported, by its id. */
  readonly names: ReadonlyMap<string, string>;
}

export async function describeApi(get: (path: string) => Promise<unknown>): Promise<Api> {
  const { schemas, kinds } = await readApi(get);
  const { major, minor } = (await get("/version")) as { major: string; minor: string };
  const definitions = reachable(schemas, kinds);
  const names = new Map(
    definitions.map((definition) => [definition.id, exportedName(definition, definitions)]),
  );
  if (new Set(names.values()).size < names.size)
    throw new Error("Two types would be exported under one name.");
  return { version: `${major}.${minor}`, schemas, definitions, names };
}
