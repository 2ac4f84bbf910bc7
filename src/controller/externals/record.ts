/*
 * The record of an owner's externals. This is a stored format: later versions must go on reading it.
 *
 * It is JSON in an annotation, which survives a restore from backup where a status often does not. It names the object
 * that it is for by kind, namespace and name, and not by UID. So a restored object keeps its things, and a copy of the
 * YAML under another name starts afresh.
 */
import { TerminalError } from "../../core/errors.js";
import { isRecord, ownField } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";
import { externalsMark, ownerAnnotationValue } from "../children/marks.js";

/** One thing outside the cluster. Fields that a later release adds are kept as they are. */
export interface Thing {
  /** That of its definition. */
  readonly name: string;
  /** Absent for the empty key. */
  readonly key?: string | undefined;
  readonly token: string;
  /** Absent while the outcome of `create` is unknown. */
  readonly id?: string | undefined;
  /** Present if the id came from `adopt`, so that the thing does not carry the token. */
  readonly adopted?: true | undefined;
  /** What a prune has done: begun to delete the thing, or left it in place for good. */
  readonly pruned?: "deleting" | "retained" | undefined;
}

/** What tells the things of one owner apart. */
export type Place = Pick<Thing, "name" | "key">;

export interface ExternalsRecord {
  /** Oldest first. */
  readonly things: readonly Thing[];
  /** It rises with each write, so that an older record which is written back is known for one. A person's may lack it. */
  readonly revision?: number | undefined;
}

/** All of an object's annotations may have 256 KiB. */
export const largestRecord = 128 * 1024;
export const longestId = 2048;

/** A place as text, such as `bucket` or `user/alice`. */
export function labelOf({ name, key }: Place): string {
  return key ? `${name}/${key}` : name;
}

export function recordText({ metadata }: KubeObject, controller: string): string | undefined {
  return ownField(metadata.annotations, externalsMark(controller));
}

export function formatRecord(owner: KubeObject, { revision, things }: ExternalsRecord): string | undefined {
  return things.length > 0
    ? JSON.stringify({ for: ownerAnnotationValue(owner), revision, things })
    : undefined;
}

/** An owner's record, or `undefined` if it has none of its own. It throws for a damaged one. */
export function readRecord(owner: KubeObject, controller: string): ExternalsRecord | undefined {
  const text = recordText(owner, controller);
  if (text === undefined) return undefined;
  const record = parse(text);
  if (isRecord(record) && typeof record.for === "string") {
    if (record.for !== ownerAnnotationValue(owner)) return undefined;
    const { things, revision } = record;
    if (Array.isArray(things) && things.every(isThing) && new Set(things.map(labelOf)).size === things.length)
      return { things, revision: typeof revision === "number" ? revision : undefined };
  }
  throw new TerminalError(
    `The annotation ${externalsMark(controller)} is damaged, so nothing outside the cluster is made or deleted for this ` +
      `object. Restore it. To give up what it recorded, remove it and the finalizer of the same name.`,
  );
}

/** The same for those who only look on, to whom a damaged record is an empty one. */
export function thingsOf(owner: KubeObject, controller: string): readonly Thing[] {
  try {
    return readRecord(owner, controller)?.things ?? [];
  } catch {
    return [];
  }
}

export function stateOf(
  { id, pruned }: Thing,
  owner: KubeObject,
): "creating" | "made" | "deleting" | "retained" {
  if (!pruned && owner.metadata.deletionTimestamp) return "deleting";
  return pruned ?? (id === undefined ? "creating" : "made");
}

export function isId(value: unknown): value is string {
  return typeof value === "string" && value !== "" && value.length <= longestId;
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** An empty token could make `find` give everything, and so have it deleted. */
function isThing(value: unknown): value is Thing {
  if (!isRecord(value) || !Object.values(value).every((field) => typeof field !== "object")) return false;
  const { name, key = "", token, id, adopted = true, pruned = "deleting" } = value;
  return (
    typeof name === "string" &&
    typeof key === "string" &&
    typeof token === "string" &&
    /^[0-9a-f-]{36}$/.test(token) &&
    (id === undefined || isId(id)) &&
    adopted === true &&
    (pruned === "deleting" || pruned === "retained")
  );
}
