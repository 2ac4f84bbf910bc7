import { ApiError } from "../../core/errors.js";
import { isRecord, type JsonObject } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import type { Ref } from "../../core/object.js";
import { checkNumber } from "../../core/options.js";
import { parseObject, TooLargeError, unexpectedReply } from "../encoding/body.js";
import { checkCall } from "../call/check-call.js";
import type { Caller } from "../caller.js";
import { parseWithoutManagedFields } from "../encoding/managed-fields.js";
import type { GetOptions, ListOptions, PagesOptions } from "../options.js";
import { withQuery } from "../call/paths.js";
import { Call } from "../call/call.js";
import type { Page } from "../shapes.js";
import { confirmAbsent, locate, rethrow, selectorQuery, toRef, type Target } from "./target.js";

export const listOptionNames = ["namespace", "labels", "fields", "metadataOnly", "managedFields", "signal"];
const defaultPageSize = 500;
const maxListRestarts = 3;

/** An aggregated API may not know the metadata-only form, and then sends whole objects. */
export function acceptMetadata(as: "PartialObjectMetadata" | "PartialObjectMetadataList") {
  return { accept: `application/json;as=${as};g=meta.k8s.io;v=v1,application/json` };
}

/** The server leaves the type out of list items, and calls every metadata-only object PartialObjectMetadata. */
export function asKind({ apiVersion, kind }: Kind, object: JsonObject, metadataOnly = false): JsonObject {
  if (metadataOnly) return { apiVersion, kind, metadata: object.metadata };
  return object.kind === undefined ? { apiVersion, kind, ...object } : object;
}

export function parserFor({ managedFields = true }: ListOptions): typeof parseObject {
  return managedFields ? parseObject : parseWithoutManagedFields;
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
  const target = await locate(caller, "get", kind, "object", { ...options, ...toRef("get", ref) });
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
  return asKind(kind, object, metadataOnly);
}

export async function list(caller: Caller, kind: Kind, options: ListOptions): Promise<unknown[]> {
  checkCall("client.list", options, listOptionNames);
  for (let restarts = 0; ; restarts++) {
    const all: unknown[] = [];
    try {
      for await (const { items } of pages(caller, kind, options)) for (const item of items) all.push(item);
      return all;
    } catch (error) {
      // Going on from an expired token would mix two moments in one list.
      if (!(error instanceof ApiError && error.code === 410) || restarts === maxListRestarts) throw error;
    }
  }
}

export async function* pages(
  caller: Caller,
  kind: Kind,
  options: PagesOptions,
): AsyncGenerator<Page<unknown>> {
  checkCall("client.pages", options, [...listOptionNames, "limit"]);
  checkNumber("client.pages", "limit", options.limit, { min: 1, integer: true });
  const { metadataOnly, signal } = options;
  const selectors = selectorQuery(options);
  const target = await locate(caller, "list", kind, "everywhere", options);
  const { action } = target;
  const headers = metadataOnly ? acceptMetadata("PartialObjectMetadataList") : undefined;
  let limit = options.limit ?? defaultPageSize;

  const fetchPage = async (
    token: string | undefined,
  ): Promise<Page<unknown> & { next: string | undefined }> => {
    const path = withQuery(target.path, { ...selectors, limit, continue: token });
    let page: JsonObject;
    try {
      page = await new Call(caller, {
        action,
        method: "GET",
        path,
        headers,
        signal,
        repeat: "lost",
      }).object(parserFor(options));
    } catch (error) {
      if (!(error instanceof TooLargeError) || limit === 1) return rethrow(caller, target, error);
      limit = Math.ceil(limit / 8);
      return fetchPage(token);
    }
    // Go writes an empty list as null. Any other answer without items must not pass for an empty list.
    const items: unknown = page.items === null ? [] : page.items;
    if (!hasMetadata(page) || !Array.isArray(items) || !items.every(hasMetadata))
      throw unexpectedReply(action);
    const { resourceVersion = "", continue: next } = page.metadata as Partial<Record<string, string>>;
    return { items: items.map((item) => asKind(kind, item, metadataOnly)), resourceVersion, next };
  };

  let token: string | undefined;
  do {
    const { next, ...page } = await fetchPage(token);
    token = next;
    yield page;
  } while (token);
}
