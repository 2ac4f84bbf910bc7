// Prints what `mergePodTemplate` must know about each part of a Pod template.
import type { MergeRule } from "../../src/resource/merge-rule.js";
import type { Field } from "../../src/schemas/field.js";
import type { Parts } from "./parts.js";

/** The fields of which a part may have only one. The server checks this in code, and its OpenAPI does not say. */
const exclusive: Record<string, (fields: string[]) => string[]> = {
  EnvVar: () => ["value", "valueFrom"],
  EnvVarSource: (fields) => fields,
  LifecycleHandler: (fields) => fields,
  PodResourceClaim: (fields) => fields.filter((name) => name !== "name"),
  // The first is an old name for the second, and the server ignores it if both are given.
  PodSpec: () => ["serviceAccount", "serviceAccountName"],
  Probe: () => ["exec", "grpc", "httpGet", "tcpSocket"],
  Volume: (fields) => fields.filter((name) => name !== "name"),
  VolumeMount: () => ["subPath", "subPathExpr"],
};

/** In these, `type` decides which other field is allowed, so they are replaced whole. */
const discriminated = ["AppArmorProfile", "SeccompProfile"];

export function printMergeRules(parts: Parts): string {
  const rules = new Map<string, MergeRule>();

  /** The rule of a field, or `undefined` if neither it nor anything below it needs one. */
  function ruleOf(field: Field): MergeRule | string | undefined {
    if (field.$ref) return nameIfRuled(field.$ref);
    if (field["x-kubernetes-map-type"] === "atomic") return { atomic: true };
    if (field["x-kubernetes-list-type"] === "set") return { keys: {} };
    const keys = field["x-kubernetes-list-map-keys"];
    if (keys) {
      const item = field.items?.$ref ?? "";
      const defaults = keys.map((key) => [key, parts.get(item)?.properties?.[key]?.default ?? null] as const);
      const items = nameIfRuled(item);
      return { keys: Object.fromEntries(defaults), ...(items && { items }) };
    }
    const fields = Object.entries(field.properties ?? {}).flatMap(([name, each]) => {
      const rule = ruleOf(each);
      return rule ? [[name, rule] as const] : [];
    });
    return fields.length > 0 ? { fields: Object.fromEntries(fields) } : undefined;
  }

  function nameIfRuled(name: string): string | undefined {
    const part = parts.get(name);
    if (!part) throw new Error(`There is no part ${name}.`);
    const fields = Object.keys(part.properties ?? {});
    const oneOf = exclusive[name]?.(fields);
    const lost = oneOf?.find((field) => !fields.includes(field));
    if (lost) throw new Error(`${name} no longer has the field ${lost}.`);
    const own = discriminated.includes(name)
      ? { atomic: true as const }
      : (ruleOf(part) as MergeRule | undefined);
    if (!own && !oneOf) return undefined;
    rules.set(name, { ...own, ...(oneOf && { oneOf }) });
    return name;
  }

  nameIfRuled("PodTemplateSpec");
  const unused = [...Object.keys(exclusive), ...discriminated].find((name) => !rules.has(name));
  if (unused) throw new Error(`A Pod template no longer has the part ${unused}.`);
  const sorted = Object.fromEntries([...rules].sort(([a], [b]) => (a < b ? -1 : 1)));
  return `import type { MergeRule } from "./merge-rule.js";

export const mergeRules: Readonly<Record<string, MergeRule>> = ${JSON.stringify(sorted)};
`;
}
