/*
 * What the server made of earlier updates and merge patches: it drops `paused: false`, stores "1000m" as "1", and
 * fills in defaults. Such a write never equals the stored object, so keelson notes each place where a reply differs
 * from what was sent. A later write changes nothing if it differs from the cached object in just those ways.
 */
import { isRecord, jsonEqual, ownField } from "../../core/json.js";
import { problemOfCut } from "../../core/json-depth.js";
import type { KubeObject } from "../../core/object.js";
import { digest } from "../children/digest.js";
import type { KeyState } from "./key-state.js";

/** What is sent. A field that an update leaves out is to be removed, and one that a merge patch leaves out is not. */
export interface Sent {
  readonly verb: "update" | "patch";
  readonly value: unknown;
  /** The server drops a status that is sent to the object itself, which says nothing of one sent to the subresource. */
  readonly subresource?: "status" | undefined;
}

interface Difference {
  readonly path: readonly (string | number)[];
  readonly sent: unknown;
  readonly stored: unknown;
}

export function noteOutcome(state: KeyState, sent: Sent, reply: KubeObject): void {
  if (problemOfCut(reply)) return;
  for (const id of idsOfDifferences(sent, reply)) state.note(id);
}

export function wouldChangeNothing(state: KeyState, sent: Sent, cached: KubeObject): boolean {
  // An object that is nested too deeply cannot be compared, and this write may be what mends it.
  if (problemOfCut(cached)) return false;
  const metadata = isRecord(sent.value) && isRecord(sent.value.metadata) ? sent.value.metadata : {};
  const { resourceVersion = cached.metadata.resourceVersion, managedFields } = metadata;
  // A write that names another version is owed its conflict.
  if (resourceVersion !== cached.metadata.resourceVersion) return false;
  if (managedFields !== undefined && !jsonEqual(managedFields, cached.metadata.managedFields)) return false;
  return idsOfDifferences(sent, cached).every((id) => state.recalls(id));
}

function idsOfDifferences({ verb, value, subresource }: Sent, object: KubeObject): string[] {
  const { uid, labels, annotations } = object.metadata;
  let content: string | undefined;
  const ids = differences(value, object, [], verb === "patch").flatMap(({ path, sent, stored }) => {
    const [first, second] = path;
    if (first === "metadata" && ["resourceVersion", "managedFields"].includes(String(second))) return [];
    if (first === "metadata" && second === "generation" && verb === "update") return [];
    // If a status outlasts an update that has none, the kind ignores the status of updates, whatever it becomes later.
    if (first === "status" && path.length === 1 && sent === undefined) return [digest([uid, verb, "status"])];
    // A real value that vanishes went elsewhere, as `stringData` does, or is ruled out by another field for now.
    const hasVanished = stored === undefined && !isZero(sent);
    if (hasVanished) content ??= digest({ ...object, metadata: { labels, annotations }, status: undefined });
    return [digest([uid, verb, subresource, path, { sent, stored }, hasVanished && content])];
  });
  return [...new Set(ids)];
}

function differences(
  sent: unknown,
  stored: unknown,
  path: Difference["path"],
  isMerged: boolean,
): Difference[] {
  if (isRecord(sent) && isRecord(stored)) {
    const given = Object.keys(sent).filter((key) => sent[key] !== undefined);
    return [...new Set(isMerged ? given : [...given, ...Object.keys(stored)])].flatMap((key) =>
      differences(ownField(sent, key), ownField(stored, key), [...path, key], isMerged),
    );
  }
  if (Array.isArray(sent) && Array.isArray(stored) && sent.length === stored.length)
    return sent.flatMap((item, at) => differences(item, stored[at], [...path, at], false));
  const isEqual = sent === null && isMerged ? stored === undefined : jsonEqual(sent, stored);
  return isEqual || (isMerged && stored === undefined && onlyRemoves(sent)) ? [] : [{ path, sent, stored }];
}

function onlyRemoves(patch: unknown): boolean {
  const parts = isRecord(patch) ? Object.values(patch) : [];
  return parts.length > 0 && parts.every((part) => part == null);
}

/** The values that Go leaves out of its JSON. */
function isZero(value: unknown): boolean {
  return !value || (typeof value === "object" && Object.keys(value).length === 0);
}
