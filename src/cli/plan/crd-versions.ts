// Compares what one version of a CRD offers beside its schema: whether it is served, its subresources and its columns.
import { jsonEqual } from "../../core/json.js";
import type { CustomResourceDefinitionVersion as Version } from "../../kinds/apiextensions.js";
import { preserveUnknown } from "../../resource/keywords.js";
import { breaks, type Finding, harmless, lacking, listed, shown, unrecognised } from "./crd-findings.js";
import { rootSchemaOf, withoutEmpty } from "./crd-schema.js";

const known = [
  ...["name", "served", "storage", "schema", "deprecated", "deprecationWarning"],
  ...["subresources", "additionalPrinterColumns", "selectableFields"],
];

export function compareVersion(before: Version, after: Version): Finding[] {
  return [
    ...compareServing(before, after),
    ...compareDeprecation(before, after),
    ...compareStatus(before, after),
    ...compareScale(before, after),
    ...compareSelectable(before, after),
    ...compareColumns(before, after),
    ...unrecognised(withoutEmpty(before), withoutEmpty(after), known),
    ...unrecognised({ ...before.subresources }, { ...after.subresources }, ["status", "scale"]),
  ];
}

function compareServing(before: Version, { name, served }: Version): Finding[] {
  if (before.served === served) return [];
  return served
    ? [harmless(`the version ${name} is now served.`)]
    : [breaks(`the version ${name} is no longer served, so requests for it fail.`)];
}

function compareDeprecation(before: Version, after: Version): Finding[] {
  if (Boolean(before.deprecated) !== Boolean(after.deprecated))
    return [harmless(`the version ${after.name} is ${after.deprecated ? "now" : "no longer"} deprecated.`)];
  return before.deprecationWarning === after.deprecationWarning
    ? []
    : [harmless("the deprecation warning changes.")];
}

function compareStatus(before: Version, after: Version): Finding[] {
  const [had, has] = [before, after].map(({ subresources }) => subresources?.status !== undefined);
  if (had === has) return [];
  if (had) return [breaks("the status subresource is removed.")];
  const root = rootSchemaOf(before);
  return (root.properties?.status ?? root[preserveUnknown])
    ? [breaks("the status subresource is added, so a write to the object itself no longer sets its status.")]
    : [harmless("the status subresource is added.")];
}

function compareScale(before: Version, after: Version): Finding[] {
  const [from, to] = [before.subresources?.scale, after.subresources?.scale];
  if (!from) return to ? [harmless("the scale subresource is added.")] : [];
  if (!to) return [breaks("the scale subresource is removed, so autoscalers and kubectl scale fail.")];
  return (["specReplicasPath", "statusReplicasPath", "labelSelectorPath"] as const).flatMap((key) => {
    const [old, now] = [from[key], to[key]];
    if (old === now) return [];
    if (old === undefined) return [harmless(`the scale subresource gains the ${key} ${shown(now)}.`)];
    if (now === undefined) return [breaks(`the scale subresource loses its ${key}.`)];
    return [breaks(`the ${key} of the scale subresource changes from ${shown(old)} to ${shown(now)}.`)];
  });
}

function compareSelectable(before: Version, after: Version): Finding[] {
  const [from, to] = [before, after].map((each) => each.selectableFields?.map(({ jsonPath }) => jsonPath));
  return [
    ...lacking(from, to).map((path) => breaks(`field selectors can no longer use ${path}.`)),
    ...lacking(to, from).map((path) => harmless(`field selectors can now use ${path}.`)),
  ];
}

function compareColumns(before: Version, after: Version): Finding[] {
  const columnsOf = ({ additionalPrinterColumns = [] }: Version) =>
    additionalPrinterColumns.map((column) => ({
      ...withoutEmpty(column),
      name: column.name,
      priority: column.priority ?? 0,
    }));
  const [from, to] = [columnsOf(before), columnsOf(after)];
  if (jsonEqual(from, to)) return [];
  const names = [...new Set([...lacking(from, to), ...lacking(to, from)].map(({ name }) => name))];
  if (names.length === 0) return [harmless("the columns of kubectl get change their order.")];
  const isIn = (columns: typeof from, name: string) => columns.some((column) => column.name === name);
  const fates = names.map((name) => {
    const fate = !isIn(from, name) ? "is added" : isIn(to, name) ? "changes" : "is removed";
    return `${shown(name)} ${fate}`;
  });
  return [harmless(`among the columns of kubectl get, ${listed(fates)}.`)];
}
