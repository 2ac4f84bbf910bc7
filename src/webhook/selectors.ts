import type { Namespaces } from "../cache/informer.js";
import { UsageError } from "../core/errors.js";
import { type Labels, type LabelSelector, parseLabels } from "../core/labels.js";

export function toSelector(where: string, labels: Labels): LabelSelector {
  const matchExpressions = parseLabels(labels).map(({ key, operator, values }) => {
    if (operator !== "Gt" && operator !== "Lt")
      return { key, operator, ...(values.length > 0 && { values }) };
    throw new UsageError(
      `${where}: a webhook cannot select with "<" or ">". Use matchConditions for "${key}".`,
    );
  });
  return { matchExpressions };
}

export function toNamespaceSelector(where: string, namespace: Namespaces): LabelSelector {
  if (typeof namespace === "object" && "labels" in namespace) return toSelector(where, namespace.labels);
  const values = [namespace].flat();
  return { matchExpressions: [{ key: "kubernetes.io/metadata.name", operator: "In", values }] };
}
