import { withoutRecords } from "../../controller/children/marks.js";
import { formatPath } from "../../controller/wake/changed-fields.js";
import { draft, isRecord, type JsonObject } from "../../core/json.js";
import { groupKindOf, groupOf } from "../../core/kind.js";
import { controllerOf, type KubeObject } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { inMember, secretsIn } from "../sandbox/journal.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { unlessUnserved } from "../sandbox/settle.js";
import type { ClusterSite } from "../sandbox/site.js";

/** Under this key an object has the name of the member cluster that it is in. It is no field, so it is not compared. */
const member = Symbol("member");

export type AnyObject = KubeObject & JsonObject & { readonly [member]?: string | undefined };

/** What a run left behind, as the server has it. */
export interface EndState {
  readonly namespace: string;
  readonly objects: readonly AnyObject[];
  readonly outside: unknown;
}

/** For each object's name, the value at each of its paths. */
export type Picture = ReadonlyMap<string, ReadonlyMap<string, unknown>>;

export interface PictureOptions {
  readonly normalize?: ((object: JsonObject) => unknown) | undefined;
  /** Whether a name has a generated last part although the server did not generate it. */
  readonly isGenerated?: ((name: string) => boolean) | undefined;
}

/** Kubernetes' own controllers make these groups' children and write their status. */
const workloadGroups = ["apps", "batch"];
const allocated = ["nodePort", "healthCheckNodePort"];
const timestamp = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)/g;
const uuid = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

export async function fetchObjects({ sites }: Sandbox): Promise<AnyObject[]> {
  return (await Promise.all(sites.map(fetchFrom))).flat();
}

/** A new namespace holds only what was written there, so other kinds need no list. */
async function fetchFrom({ name, client, journal, namespace }: ClusterSite): Promise<AnyObject[]> {
  const found = await Promise.all([
    ...[...journal.kinds.values()].map((kind) => client.list(kind, { namespace }).catch(unlessUnserved([]))),
    ...[...journal.strays.values()].map(({ kind, ref }) =>
      client.get(kind, ref).catch(unlessUnserved(undefined)),
    ),
  ]);
  const objects = found.flatMap((each) => each ?? []) as AnyObject[];
  for (const value of objects.flatMap(secretsIn)) journal.secrets.add(value);
  return objects
    .filter((object) => !isMadeByKubernetes(object))
    .map((object) => ({ ...object, [member]: name }));
}

function isMadeByKubernetes({ kind, metadata }: KubeObject): boolean {
  const owner = controllerOf(metadata);
  if (owner) return workloadGroups.includes(groupOf(owner));
  return kind === "ServiceAccount" && metadata.name === "default";
}

/** Leaves out or replaces whatever differs between two runs that did the same. */
export function pictureOf(state: EndState, options: PictureOptions = {}): Picture {
  const scrub = scrubberFor(state, options);
  const entries = state.objects.flatMap((object) => {
    const steady = withoutBookkeeping(object);
    if (options.normalize?.(steady) === false) return [];
    const fields = flatten(steady, scrub);
    return [
      { name: scrub(nameOf(object, state.namespace)), fields, text: JSON.stringify([...fields].sort()) },
    ];
  });
  const picture = new Map<string, ReadonlyMap<string, unknown>>();
  // Objects whose names were generated from one prefix are told apart by their content.
  for (const { name, fields } of entries.sort((a, b) => a.text.localeCompare(b.text))) {
    let unique = name;
    for (let count = 2; picture.has(unique); count++) unique = `${name} #${count}`;
    picture.set(unique, fields);
  }
  return picture.set("outside", flatten(state.outside, scrub));
}

export function nameOf({ kind, metadata, [member]: place }: AnyObject, namespace: string): string {
  return `${kind} ${metadata.namespace === namespace ? metadata.name : keyOf(metadata)}${inMember(place)}`;
}

/** Replaces UIDs, generated names, cluster IPs and times wherever they occur, and still shows what refers to what. */
function scrubberFor(
  { namespace, objects }: EndState,
  { isGenerated }: PictureOptions,
): (text: string) => string {
  const replacements = new Map([[namespace, "<namespace>"]]);
  const replace = (text: string) =>
    [...replacements].reduceRight((result, [from, to]) => result.replaceAll(from, () => to), text);
  // Shorter names first, since a generated name may begin with another.
  for (const object of [...objects].sort((a, b) => a.metadata.name.length - b.metadata.name.length)) {
    const { name, generateName } = object.metadata;
    if (generateName) replacements.set(name, `${replace(generateName)}*`);
    else if (isGenerated?.(replace(nameOf(object, namespace)))) {
      replacements.set(name, `${replace(name.slice(0, name.lastIndexOf("-") + 1))}*`);
    }
  }
  const uids = new Map<string, string>();
  const addresses = new Map<string, string>();
  for (const object of objects) {
    const name = replace(nameOf(object, namespace));
    uids.set(object.metadata.uid, `<uid of ${name}>`);
    const ips = groupKindOf(object) === "Service" && isRecord(object.spec) ? object.spec.clusterIPs : [];
    for (const ip of [ips].flat())
      if (typeof ip === "string" && ip !== "None") addresses.set(ip, `<IP of ${name}>`);
  }
  return (text) =>
    replace(text.replace(uuid, (uid) => uids.get(uid) ?? "<uid>"))
      .replace(timestamp, "<time>")
      .replace(/\d+(\.\d+){3}|[0-9a-f]*(:[0-9a-f]*){2,7}/g, (ip) => addresses.get(ip) ?? ip);
}

function withoutBookkeeping({ [member]: place, ...object }: AnyObject): JsonObject {
  const { uid, resourceVersion, generation, managedFields, creationTimestamp, ...metadata } = object.metadata;
  const { "deployment.kubernetes.io/revision": revision, ...annotations } = withoutRecords(
    metadata.annotations ?? {},
  );
  const finalizers = metadata.finalizers?.toSorted();
  const ownerReferences = metadata.ownerReferences?.toSorted((a, b) =>
    (a.kind + a.name).localeCompare(b.kind + b.name),
  );
  const steady: JsonObject = draft({
    ...object,
    metadata: { ...metadata, annotations, finalizers, ownerReferences },
  });
  if (workloadGroups.includes(groupOf(object))) delete steady.status;

  const { spec, status } = steady;
  const conditions: unknown[] = isRecord(status) && Array.isArray(status.conditions) ? status.conditions : [];
  const typeOf = (condition: unknown) => (isRecord(condition) ? String(condition.type) : "");
  conditions.sort((a, b) => typeOf(a).localeCompare(typeOf(b)));
  for (const part of [status, ...conditions]) {
    if (!isRecord(part) || part.observedGeneration === undefined) continue;
    part.observedGeneration = part.observedGeneration === generation ? "<current>" : "<behind>";
  }
  if (groupKindOf(object) === "Service" && isRecord(spec)) {
    for (const part of [spec, spec.ports].flat().filter(isRecord)) {
      for (const field of allocated) if (field in part) part[field] = "<port>";
    }
  }
  return steady;
}

export function flatten(root: unknown, scrub: (text: string) => string): Map<string, unknown> {
  const fields = new Map<string, unknown>();
  const visit = (value: unknown, path: (string | number)[]): void => {
    if (value instanceof Set) visit([...value].sort(), path);
    else if (value instanceof Map) visit(Object.fromEntries(value), path);
    else if (value instanceof Date) visit(value.toJSON(), path);
    else if (Array.isArray(value)) value.forEach((item, at) => visit(item, [...path, at]));
    else if (isRecord(value))
      for (const [key, item] of Object.entries(value)) visit(item, [...path, scrub(key)]);
    else if (value !== undefined)
      fields.set(formatPath(path), typeof value === "string" ? scrub(value) : value);
  };
  visit(root, []);
  return fields;
}
