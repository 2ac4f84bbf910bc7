// The request that turns one status into another, and what the server's refusal of it says.
import type { JsonPatchOperation, Patch } from "../../client/client.js";
import type { ApiError } from "../../core/errors.js";
import { jsonEqual, type JsonObject, mergePatchBetween, ownField } from "../../core/json.js";

/**
 * The fields that differ, each with its new value. Only keelson's own resources are known to store a null. Any
 * other kind may drop it, so there a null equals an absent field.
 */
export function changesBetween(from: JsonObject, to: JsonObject, isOwnKind: boolean): JsonObject | undefined {
  const names = isOwnKind
    ? Object.keys({ ...from, ...to }).filter((name) => !jsonEqual(ownField(from, name), ownField(to, name)))
    : Object.keys(mergePatchBetween(from, to) ?? {});
  const valueOf = (name: string) => (isOwnKind ? ownField(to, name) : (ownField(to, name) ?? undefined));
  return names.length > 0 ? Object.fromEntries(names.map((name) => [name, valueOf(name)])) : undefined;
}

/**
 * A patch that makes those changes. It is conditional on the version, which is the only guard that works: the
 * status of a custom resource ignores a wrong UID. A merge patch reads null as a removal, so a field that holds a
 * null, before or after, goes in a JSON Patch.
 */
export function statusPatch(from: JsonObject, changes: JsonObject, resourceVersion: string): Patch {
  const replaced = Object.keys(changes).map((name) => ownField(from, name));
  if (!holdsNull([changes, replaced])) {
    const merge = { metadata: { resourceVersion }, status: mergePatchBetween(from, { ...from, ...changes }) };
    return { merge };
  }
  const json: JsonPatchOperation[] = [
    { op: "replace", path: "/metadata/resourceVersion", value: resourceVersion },
  ];
  if (Object.keys(from).length === 0) json.push({ op: "add", path: "/status", value: {} });
  for (const [name, value] of Object.entries(changes)) {
    const path = `/status/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    json.push(value === undefined ? { op: "remove", path } : { op: "add", path, value });
  }
  return { json };
}

function holdsNull(value: unknown): boolean {
  return value === null || (typeof value === "object" && Object.values(value).some(holdsNull));
}

/** The fields that the server has no place for, such as `status.endpoints[0].url`. It names them only in its message. */
export function unknownFields({ status }: ApiError): string[] {
  const [, complaints = ""] = (status.message ?? "").split("strict decoding error: ").slice(-2);
  return [...complaints.matchAll(/unknown field "(status\.[^"]+)"/g)].flatMap(([, field]) => field ?? []);
}

/** The names of the status's own fields that hold something which the server refuses. */
export function refusedFields(error: ApiError): string[] {
  const invalid = error.status.details?.causes?.flatMap(({ field }) => field ?? []) ?? [];
  return [...invalid, ...unknownFields(error)].flatMap((field) => /^status\.([^.[]+)/.exec(field)?.[1] ?? []);
}

export function pathOf(field: string): (string | number)[] {
  return [...field.matchAll(/\[(\d+)\]|[^.[]+/g)].map(([name, index]) => (index ? Number(index) : name));
}
