import { isRecord, jsonEqual, ownField } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";

export type FieldPath = readonly (string | number)[];

const mostPaths = 20;
/** These change with every write, so they say nothing. */
const bookkeeping: unknown[] = ["resourceVersion", "generation", "managedFields"];

/** The first paths at which two states of an object differ. It is cheap, as equal parts are mostly one object. */
export function changedFields(before: KubeObject, after: KubeObject): FieldPath[] {
  const paths: FieldPath[] = [];
  const visit = (a: unknown, b: unknown, path: FieldPath): void => {
    if (a === b || paths.length >= mostPaths) return;
    if (path.length === 2 && path[0] === "metadata" && bookkeeping.includes(path[1])) return;
    const [left = {}, right = {}] = [a, b];
    if (isRecord(left) && isRecord(right)) {
      for (const key of new Set([...Object.keys(right), ...Object.keys(left)])) {
        visit(ownField(left, key), ownField(right, key), [...path, key]);
      }
    } else if (Array.isArray(a) && Array.isArray(b) && a.length === b.length) {
      for (const [at, item] of a.entries()) visit(item, b[at], [...path, at]);
    } else if (!jsonEqual(a, b)) {
      paths.push(path);
    }
  };
  visit(before, after, []);
  return paths;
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
