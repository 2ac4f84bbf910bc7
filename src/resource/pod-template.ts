import { UsageError } from "../core/errors.js";
import { isDictionary, isRecord, type JsonObject, ownField } from "../core/json.js";
import type { PodSpec, PodTemplateSpec } from "../kinds/core.js";
import type { MergeRule } from "./merge-rule.js";
import { mergeRules } from "./merge-rules.generated.js";

/** A Pod template that need not have `containers`, as a user writes it to adjust an operator's Pods. */
export interface PartialPodTemplateSpec {
  /** The Pods' metadata, such as labels and annotations. */
  readonly metadata?: PodTemplateSpec["metadata"];
  /** Any part of the Pods' spec. */
  readonly spec?:
    (Omit<PodSpec, "containers"> & { readonly containers?: PodSpec["containers"] | undefined }) | undefined;
}

/**
 * Merges a user's Pod template over ours, and changes neither. Lists that have keys, such as containers, `env` and
 * volumes, are merged item by item: ours keep their places, and their new ones follow. Other lists, and atomic maps
 * such as `nodeSelector`, are replaced. Where only one of several fields is allowed, theirs displaces ours.
 *
 * Containers, `env` and `volumes` are matched by name, `volumeMounts` by path, and `ports` by number and protocol.
 * Nothing can be removed from such a list. Because their variables follow ours, they can refer to ours as `$(NAME)`.
 * Label selectors, references to keys, and seccomp and AppArmor profiles are replaced whole. An empty string is a
 * value, and so displaces ours.
 */
export function mergePodTemplate(
  ours: PodTemplateSpec,
  theirs: PartialPodTemplateSpec | undefined,
): PodTemplateSpec {
  checkTemplate("our", ours);
  if (theirs === undefined) return ours;
  checkTemplate("their", theirs);
  const base = theirs.spec && !ours.spec ? { ...ours, spec: { containers: [] } } : ours;
  return merge(base, theirs, "PodTemplateSpec") as PodTemplateSpec;
}

/** The usual mistake is to pass a Pod's spec, whose fields would end up beside `spec`. */
function checkTemplate(whose: string, template: unknown): void {
  const where = `mergePodTemplate: ${whose} template`;
  if (!isDictionary(template)) throw new UsageError(`${where} must be an object like { metadata, spec }.`);
  const stray = Object.keys(template).find((name) => name !== "metadata" && name !== "spec");
  if (stray === undefined) return;
  throw new UsageError(
    `${where} has the field ${JSON.stringify(stray)}, but a Pod template has only metadata and spec. ` +
      "Pass a Pod's spec as { spec }.",
  );
}

function merge(ours: unknown, theirs: unknown, given: MergeRule | string | undefined): unknown {
  if (theirs == null) return ours;
  const rule = (typeof given === "string" ? mergeRules[given] : given) ?? {};
  if (Array.isArray(ours) && Array.isArray(theirs) && rule.keys) return mergeLists(ours, theirs, rule);
  return isRecord(ours) && isRecord(theirs) && !rule.atomic ? mergeObjects(ours, theirs, rule) : theirs;
}

function mergeObjects(ours: JsonObject, theirs: JsonObject, { fields, oneOf = [] }: MergeRule): JsonObject {
  // Keys are users' text, and assigning to `__proto__` would lose it.
  const merged = new Map(Object.entries(ours));
  const isGiven = (name: string) => ownField(theirs, name) != null;
  if (oneOf.some(isGiven)) for (const name of oneOf) if (!isGiven(name)) merged.delete(name);
  for (const name of Object.keys(theirs).filter(isGiven))
    merged.set(name, merge(merged.get(name), theirs[name], ownField(fields, name)));
  return Object.fromEntries(merged);
}

function mergeLists(ours: unknown[], theirs: unknown[], { keys = {}, items }: MergeRule): unknown[] {
  const keyOf = (item: unknown) =>
    JSON.stringify(isRecord(item) ? Object.entries(keys).map(([key, usual]) => item[key] ?? usual) : item);
  const changes = new Map<string, unknown>();
  for (const item of theirs) changes.set(keyOf(item), merge(changes.get(keyOf(item)), item, items));
  const taken = new Set(ours.map(keyOf));
  return [
    ...ours.map((item) => merge(item, changes.get(keyOf(item)), items)),
    ...[...changes].filter(([key]) => !taken.has(key)).map(([, item]) => item),
  ];
}
