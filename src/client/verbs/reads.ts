import { isRecord, type JsonObject } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { refForClient } from "../../core/refs.js";
import { isSecret } from "../../core/secrets.js";
import { parseObject, unexpectedReply } from "../encoding/body.js";
import { checkCall } from "../call/check-call.js";
import type { Caller } from "../caller.js";
import { parseWithoutManagedFields } from "../encoding/managed-fields.js";
import { SharingParser } from "../encoding/sharing-parser.js";
import { type GetOptions, type ListOptions, sharingParts } from "../options.js";
import { Call } from "../call/call.js";
import { confirmAbsent, locate, type Target } from "./target.js";

export const listOptionNames = ["namespace", "labels", "fields", "metadataOnly", "managedFields", "signal"];

/** An aggregated API may not know the metadata-only form, and then sends whole objects. */
export function acceptMetadata(as: "PartialObjectMetadata" | "PartialObjectMetadataList") {
  return { accept: `application/json;as=${as};g=meta.k8s.io;v=v1,application/json` };
}

/** The server leaves the type out of list items, and calls every metadata-only object PartialObjectMetadata. */
export function asKind({ apiVersion, kind }: Kind, object: JsonObject, metadataOnly = false): JsonObject {
  if (metadataOnly) return { apiVersion, kind, metadata: object.metadata };
  return object.kind === undefined ? { apiVersion, kind, ...object } : object;
}

/** What parses the pages or the events of one list or watch. */
export function parserFor(options: ListOptions): (bytes: Buffer) => JsonObject | undefined {
  if (options.managedFields ?? true) return (bytes) => parseObject(bytes.toString());
  if (!options[sharingParts]) return parseWithoutManagedFields;
  const parser = new SharingParser();
  return (bytes) => parser.parse(bytes) ?? parseWithoutManagedFields(bytes);
}

export function hasMetadata(value: unknown): value is JsonObject & { metadata: JsonObject } {
  return isRecord(value) && isRecord(value.metadata);
}

export async function get(
  caller: Caller,
  kind: Kind,
  ref: Ref | string,
  options: GetOptions,
): Promise<unknown> {
  checkCall("client.get", options, ["subresource", "metadataOnly", "signal"]);
  const target = await locate(caller, "get", kind, "object", { ...options, ...refForClient("get", ref) });
  try {
    return await fetchObject(caller, target, options.metadataOnly);
  } catch (error) {
    await confirmAbsent(caller, target, error);
    return undefined;
  }
}

export async function fetchObject(caller: Caller, target: Target, metadataOnly = false): Promise<JsonObject> {
  const { kind, action, path, signal } = target;
  const headers = metadataOnly ? acceptMetadata("PartialObjectMetadata") : undefined;
  const object = await new Call(caller, {
    action,
    method: "GET",
    path,
    headers,
    signal,
    repeat: "lost",
  }).object();
  if (!hasMetadata(object)) throw unexpectedReply(action);
  return delivered(caller, kind, object, metadataOnly);
}

/** An object in the form that the caller gets. */
export function delivered(
  caller: Caller,
  kind: Kind,
  object: Parameters<typeof asKind>[1],
  metadataOnly = false,
) {
  const result = asKind(kind, object, metadataOnly);
  if (isSecret(kind)) caller.onSecret?.(result as Partial<KubeObject> as KubeObject);
  return result;
}
