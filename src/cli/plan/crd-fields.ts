// Walks two schemas side by side, and compares which fields there are and how the server stores and merges them.
import { jsonEqual, ownField } from "../../core/json.js";
import { intOrString, pick, preserveUnknown, type Structural } from "../../resource/keywords.js";
import { checkKeywords, compareChecks } from "./crd-checks.js";
import { breaks, type Finding, harmless, listed, shown, unrecognised } from "./crd-findings.js";
import { fieldPath, typeName } from "./crd-schema.js";

/** A difference at one field. The path of the whole object is empty. */
export interface FieldFinding extends Finding {
  readonly path: string;
}

export interface SchemaDifference {
  readonly findings: FieldFinding[];
  /** The paths of the fields whose documentation differs. */
  readonly redescribed: string[];
}

const embeddedResource = "x-kubernetes-embedded-resource";
const listType = "x-kubernetes-list-type";
const listKeys = "x-kubernetes-list-map-keys";
const mapType = "x-kubernetes-map-type";

const documentation = ["description", "title", "example", "externalDocs"];
const known = [
  ...["type", "properties", "required", "items", "additionalProperties", "default", "nullable"],
  ...[intOrString, preserveUnknown, embeddedResource, listType, listKeys, mapType],
  ...documentation,
  ...checkKeywords,
];

/** Both schemas are plain ones. A field that is new, removed or retyped is one finding, whatever lies below it. */
export function compareSchemas(installed: Structural, next: Structural): SchemaDifference {
  const difference: SchemaDifference = { findings: [], redescribed: [] };
  const report = (path: string, findings: readonly Finding[]) =>
    difference.findings.push(...findings.map((finding) => ({ ...finding, path })));

  const visit = (before: Structural, after: Structural, path: string): void => {
    if (typeName(before) !== typeName(after)) {
      report(path, [breaks(`the type changes from ${typeName(before)} to ${typeName(after)}.`)]);
      return;
    }
    if (!jsonEqual(pick(before, documentation), pick(after, documentation)))
      difference.redescribed.push(path);
    report(path, [
      ...compareDefault(before.default, after.default),
      ...compareChecks(before, after),
      ...compareStorage(before, after),
      ...compareMerging(before, after),
      ...unrecognised({ ...before }, { ...after }, known),
    ]);
    for (const name of fieldNames(before, after)) {
      const [from, to] = [ownField(before.properties, name), ownField(after.properties, name)];
      report(fieldPath(path, name), comparePresence(before, after, name));
      if (from && to) visit(from, to, fieldPath(path, name));
    }
    for (const keyword of ["items", "additionalProperties"] as const) {
      const [from, to] = [before[keyword], after[keyword]];
      if (from && to) visit(from, to, `${path}[*]`);
    }
  };
  visit(installed, next, "");
  return difference;
}

/** The names are sorted, because the server returns fields in another order than the code declares them. */
function fieldNames(...objects: readonly Structural[]): string[] {
  const names = objects.flatMap(({ properties = {}, required = [] }) => [
    ...Object.keys(properties),
    ...required,
  ]);
  return [...new Set(names)].sort();
}

/** Whether an object keeps keys that its schema does not name. */
function isOpen(object: Structural): boolean {
  return object[preserveUnknown] === true || object.additionalProperties !== undefined;
}

/** Compares whether two objects have a field, and whether they require it. */
function comparePresence(before: Structural, after: Structural, name: string): Finding[] {
  const [from, to] = [ownField(before.properties, name), ownField(after.properties, name)];
  const [wasRequired, isRequired] = [before, after].map(({ required = [] }) => required.includes(name));
  if (from && !to) {
    const fate = isOpen(after) ? "" : ", and the server drops its value from stored objects";
    return [breaks(`the field is removed${fate}.`)];
  }
  if (!from && to) return [newField(before, after, to, isRequired === true)];
  if (wasRequired === isRequired) return [];
  if (!isRequired) return [harmless("the field is no longer required.")];
  return to?.default === undefined
    ? [breaks("the field becomes required, and has no default.")]
    : [harmless("the field becomes required, and its default fills it in.")];
}

function newField(before: Structural, after: Structural, field: Structural, isRequired: boolean): Finding {
  if (isRequired && field.default === undefined)
    return breaks("the field is new and required, and has no default.");
  if (isOpen(before))
    return breaks(
      "the field is new where any key was kept, so stored objects may hold a value that does not fit.",
    );
  if (field.default === undefined) return harmless("the field is new and optional.");
  const text = `the field is new, and stored objects get its default of ${shown(field.default)}`;
  return after.maxProperties === undefined
    ? harmless(`${text}.`)
    : breaks(`${text}, which may take them past the maximum number of keys.`);
}

function compareDefault(from: unknown, to: unknown): Finding[] {
  if (jsonEqual(from, to)) return [];
  if (from === undefined)
    return [breaks(`there is a new default of ${shown(to)}, which stored objects get too.`)];
  if (to === undefined) return [breaks(`the default of ${shown(from)} is removed.`)];
  return [breaks(`the default changes from ${shown(from)} to ${shown(to)}.`)];
}

/** What it means when a keyword appears, and when it goes. */
const switches = [
  [
    "nullable",
    breaks("the value may now be null, so clients may read a null that the server used to drop or refuse."),
    breaks("the value may no longer be null."),
  ],
  [
    preserveUnknown,
    harmless("unknown fields are now kept."),
    breaks("unknown fields are no longer kept, and the server drops them from stored objects."),
  ],
  [
    embeddedResource,
    breaks("the value must now be a Kubernetes object, with an apiVersion and a kind."),
    breaks(
      "the value is no longer taken for a Kubernetes object, whose apiVersion, kind and metadata are kept.",
    ),
  ],
] as const;

/** Compares what the server keeps of a value. */
function compareStorage(before: Structural, after: Structural): Finding[] {
  const findings = switches.flatMap(([keyword, on, off]) =>
    before[keyword] === after[keyword] ? [] : [after[keyword] ? on : off],
  );
  if (before.additionalProperties && !after.additionalProperties)
    findings.push(breaks("the object is no longer a map that takes any key."));
  if (!before.additionalProperties && after.additionalProperties)
    findings.push({ breaking: isOpen(before), text: "the object becomes a map that takes any key." });
  return findings;
}

/** Any change here alters what a server-side apply replaces, and a set or a map also refuses duplicates. */
function compareMerging(before: Structural, after: Structural): Finding[] {
  const keysOf = (list: Structural) => listed((list[listKeys] ?? []).toSorted().map(shown));
  const change = (subject: string, from: string, to: string) =>
    from === to ? [] : [breaks(`the ${subject} from ${from} to ${to}.`)];
  const ofType = change("list type changes", before[listType] ?? "atomic", after[listType] ?? "atomic");
  return [
    ...(ofType.length > 0 ? ofType : change("list's keys change", keysOf(before), keysOf(after))),
    ...change("map type changes", before[mapType] ?? "granular", after[mapType] ?? "granular"),
  ];
}
