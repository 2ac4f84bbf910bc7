import { isRecord, ownField } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";

export type FieldPath = readonly (string | number)[];

const mostPaths = 20;
/** Parts this deep count as changed unless they are one object, as equal parts of cached objects are. */
const mostSteps = 32;
/** How much of a key a path shows. Those of labels, annotations and ConfigMaps fit. */
const longestKey = 320;
/** Metadata that changes with every write, and so says nothing about this one. */
const bookkeeping: unknown[] = ["resourceVersion", "generation", "managedFields"];

/** The first paths at which two states of an object differ. Finding them is cheap, as equal parts are mostly one object. */
export function changedFields(before: KubeObject, after: KubeObject): FieldPath[] {
  const paths: FieldPath[] = [];
  const path: (string | number)[] = [];
  const compare = (a: unknown, b: unknown): void => {
    const [left = {}, right = {}] = [a, b];
    if (path.length < mostSteps && isRecord(left) && isRecord(right)) {
      for (const key of Object.keys(right)) visit(key, ownField(left, key), right[key]);
      for (const key of Object.keys(left)) if (!Object.hasOwn(right, key)) visit(key, left[key], undefined);
    } else if (path.length < mostSteps && Array.isArray(a) && Array.isArray(b) && a.length === b.length) {
      for (const at of a.keys()) visit(at, a[at], b[at]);
    } else {
      paths.push([...path]);
    }
  };
  const visit = (step: string | number, a: unknown, b: unknown): void => {
    if (a === b || paths.length >= mostPaths) return;
    if (path.length === 1 && path[0] === "metadata" && bookkeeping.includes(step)) return;
    path.push(typeof step === "string" && step.length > longestKey ? shorten(step) : step);
    compare(a, b);
    path.pop();
  };
  if (before !== after) compare(before, after);
  return paths;
}

/** The result is copied, because a slice would keep the whole key in memory. */
function shorten(key: string): string {
  return structuredClone(`${key.slice(0, longestKey)}…`);
}

/** Such as `spec.containers[0].image` or `metadata.labels["example.com/tier"]`. */
export function formatPath(path: FieldPath): string {
  return path
    .map((step) =>
      typeof step === "string" && /^[\w-]+$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`,
    )
    .join("")
    .replace(/^\./, "");
}
