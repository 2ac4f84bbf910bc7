// Writes src/kinds from the OpenAPI documents of a real API server: `npm run generate:kinds`.
import { mkdir, rm, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { format, resolveConfig } from "prettier";
import { kindHead, printInterface, type PrintOptions } from "../src/cli/types/print-type.js";
import { byPreference } from "../src/cli/types/versions.js";
import { isRecord, type JsonObject } from "../src/core/json.js";
import { groupKindOf, type Kind } from "../src/core/kind.js";
import { startCluster } from "../src/testing/index.js";

const folder = fileURLToPath(new URL("../src/kinds/", import.meta.url));

/** Types whose schema says too little, by name. The server returns every quantity as a string. */
const handWritten = new Map([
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

interface Definition {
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

const shortName = (id: string) => id.slice(id.lastIndexOf(".") + 1);
const fileOf = (id: string) => id.split(".").at(-3) ?? id;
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

function referenceOf(schema: JsonObject): string | undefined {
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

function withNulls(name: string, schema: JsonObject): JsonObject {
  const properties = { ...(schema.properties as Record<string, JsonObject> | undefined) };
  for (const field of sentAsNull.get(name) ?? []) {
    if (!properties[field]) throw new Error(`${name} no longer has the field ${field}.`);
    properties[field] = { ...properties[field], nullable: true };
  }
  return { ...schema, properties };
}

function printFile(
  file: string,
  definitions: readonly Definition[],
  names: ReadonlyMap<string, string>,
): string {
  const imports = new Map<string, Set<string>>();
  const use = (from: string, name: string) => {
    if (from !== `./${file}.js`) imports.set(from, (imports.get(from) ?? new Set<string>()).add(name));
    return name;
  };
  const options: PrintOptions = {
    docs: false,
    openEnums: true,
    nameOf(schema) {
      const id = referenceOf(schema);
      if (id === undefined) return undefined;
      if (shortName(id) === "ObjectMeta") return use("../core/object.js", "ObjectMeta");
      return handWritten.get(shortName(id)) ?? use(`./${fileOf(id)}.js`, names.get(id) ?? id);
    },
  };
  const blocks = definitions.map(({ id, schema, kind }) => {
    const name = names.get(id) ?? id;
    if (!kind && !schema.properties) return `export type ${name} = { readonly [key: string]: unknown };\n`;
    const head = kind && kindHead(kind.apiVersion, kind.kind, use("../core/object.js", "ObjectMeta"));
    const type = printInterface(name, withNulls(name, schema), options, head);
    if (!kind?.plural) return type;
    const kindType = `${use("../core/kind.js", "Kind")}<${name}, ${name}, "${kind.apiVersion}", "${kind.kind}">`;
    const value = JSON.stringify(kind, undefined, 2);
    return `${type}\nexport const ${name}: ${kindType} = /* @__PURE__ */ Object.freeze(${value});\n`;
  });
  const lines = [...imports].map(([from, used]) => [from, [...used].sort().join(", ")] as const).sort();
  return [lines.map(([from, used]) => `import type { ${used} } from "${from}";\n`).join(""), ...blocks].join(
    "\n",
  );
}

async function generate(get: (path: string) => Promise<unknown>): Promise<Map<string, string>> {
  const { schemas, kinds } = await readApi(get);
  const { major, minor } = (await get("/version")) as { major: string; minor: string };
  const definitions = reachable(schemas, kinds);
  const names = new Map(
    definitions.map((definition) => [definition.id, exportedName(definition, definitions)]),
  );
  if (new Set(names.values()).size < names.size)
    throw new Error("Two types would be exported under one name.");

  const groups = [...new Set(definitions.map(({ id }) => fileOf(id)))].sort();
  const sources = groups.map((group): [string, string] => {
    const own = definitions.filter(({ id }) => fileOf(id) === group);
    return [group, printFile(group, own, names)];
  });
  const index = [
    `export type { ObjectMeta, OwnerReference } from "../core/object.js";`,
    ...groups.map((group) => `export * from "./${group}.js";`),
  ];
  sources.push(["index", index.join("\n")]);

  const banner = `// Generated by scripts/generate-kinds.ts from the OpenAPI of Kubernetes ${major}.${minor}. Do not edit.\n\n`;
  const files = new Map<string, string>();
  for (const [name, source] of sources) {
    const filepath = `${folder}${name}.ts`;
    files.set(filepath, await format(banner + source, { ...(await resolveConfig(filepath)), filepath }));
  }
  return files;
}

const cluster = await startCluster();
try {
  const files = await generate(async (path) => (await cluster.client.request(path)).json());
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder);
  for (const [path, source] of files) await writeFile(path, source);
  console.log(`Wrote ${files.size} files to ${folder}`);
} finally {
  await cluster.stop();
}
