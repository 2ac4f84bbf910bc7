import { UsageError } from "../core/errors.js";
import { draft, isRecord, type JsonObject } from "../core/json.js";
import { checkOptions } from "../core/options.js";
import { runtimeStatus } from "./crd-version.js";
import type { Defaults } from "./defaults.js";

type Convert = (object: never) => unknown;

/** How one version relates to the stored one. Without functions, only `apiVersion` differs. */
export interface ConvertibleVersion {
  readonly apiVersion: string;
  readonly hasStatus: boolean;
  readonly defaults: Defaults;
  readonly toStored?: Convert | undefined;
  readonly fromStored?: Convert | undefined;
}

/** Converts by way of the stored version, which is the first. The object given is left as it is. */
export async function convertObject(
  versions: readonly [ConvertibleVersion, ...ConvertibleVersion[]],
  object: JsonObject,
  apiVersion: string,
): Promise<JsonObject> {
  const find = (wanted: unknown) => {
    const found = versions.find((version) => version.apiVersion === wanted);
    if (found) return found;
    const known = versions.map((version) => version.apiVersion).join(", ");
    throw new UsageError(`Cannot convert from or to ${JSON.stringify(wanted)}. The versions are: ${known}.`);
  };
  const [from, to] = [find(object.apiVersion), find(apiVersion)];
  if (from === to) return draft(object);
  const stored = await step(object, from, versions[0], from.toStored, `toStored of ${from.apiVersion}`);
  return step(stored, versions[0], to, to.fromStored, `fromStored of ${to.apiVersion}`);
}

async function step(
  object: JsonObject,
  from: ConvertibleVersion,
  { apiVersion, hasStatus }: ConvertibleVersion,
  convert: Convert | undefined,
  where: string,
): Promise<JsonObject> {
  const { status: oldStatus, ...result } = draft(object);
  result.apiVersion = apiVersion;
  const converted = convert
    ? await convert(draft(from.defaults.fill(object)) as never)
    : { spec: result.spec };
  if (!isRecord(converted) || !isRecord(converted.spec)) {
    throw new UsageError(`${where} must return an object like { spec, status }.`);
  }
  result.spec = converted.spec;
  if (converted.metadata !== undefined) {
    // The server ignores or refuses a change to any other part of the metadata.
    const changed = Object.entries(converted.metadata as JsonObject).filter(([name]) => isEditable(name));
    result.metadata = { ...(result.metadata as JsonObject), ...Object.fromEntries(changed) };
  }
  checkOptions(`The result of ${where}`, converted, ["apiVersion", "kind", "metadata", "spec", "status"]);
  const status = isRecord(converted.status) ? { ...runtimePart(oldStatus), ...converted.status } : oldStatus;
  return hasStatus && status !== undefined ? { ...result, status } : result;
}

function isEditable(name: string): boolean {
  return name === "labels" || name === "annotations";
}

function runtimePart(status: unknown): JsonObject {
  if (!isRecord(status)) return {};
  return Object.fromEntries(Object.entries(status).filter(([name]) => Object.hasOwn(runtimeStatus, name)));
}
