// Writes the tables of one version: one for the whole object, and a section for each object below it.
import type { Structural } from "../../resource/keywords.js";
import { fieldPath, typeName } from "../plan/crd-schema.js";
import { builtInTypesOf } from "./built-in-types.js";
import { code, heading, json, lineBreak, link, table, type Target, type Targets, text } from "./markdown.js";
import { validationOf } from "./validation.js";

/** An object that has a table. The path of the whole object is empty. */
export interface Section {
  readonly path: string;
  readonly schema: Structural;
  readonly target: Target;
}

/** What a row says of a value, in Markdown. */
interface Value {
  readonly type: string;
  readonly validation: readonly string[];
  readonly descriptions: readonly string[];
  /** The object that the value is, or that it is a list or a map of. */
  readonly section?: Section | undefined;
}

type SectionMaker = (path: string, schema: Structural) => Section;

const head = ["Field", "Type", "Required", "Default", "Validation", "Description"];

/** The blocks of Markdown for a version's fields. Each object is followed by those inside it, in declared order. */
export function objectBlocks(root: Section, targets: Targets): string[] {
  const sectionAt: SectionMaker = (path, schema) => ({
    path,
    schema,
    target: targets.add(`${root.target.id} ${path}`, code(path)),
  });
  const blocksOf = ({ path, schema, target }: Section): string[] => {
    const fields = Object.entries(schema.properties ?? {}).map(([name, field]) => {
      const value = valueOf(field, fieldPath(path, name), sectionAt);
      return { section: value.section, row: rowOf(name, field, value, schema) };
    });
    const rows = fields.map(({ row }) => row);
    const inner = fields.flatMap(({ section }) => section ?? []);
    return [
      table(head, rows),
      ...inner.flatMap((section) => [
        heading(4, section.target),
        ...descriptionOf(section.schema),
        `This is part of ${link(target)}.`,
        ...blocksOf(section),
      ]),
    ];
  };
  return blocksOf(root);
}

function rowOf(name: string, field: Structural, value: Value, parent: Structural): string[] {
  return [
    // Quotes show where a name with spaces ends.
    /^[^\s\p{Cc}]+$/u.test(name) ? code(name) : json(name),
    value.type,
    parent.required?.includes(name) ? "yes" : "no",
    field.default === undefined ? "" : json(field.default),
    value.validation.join(lineBreak),
    value.descriptions.join(lineBreak),
  ];
}

function valueOf(schema: Structural, path: string, sectionAt: SectionMaker): Value {
  const own = { validation: validationOf(schema), descriptions: descriptionOf(schema) };
  const orNull = (type: string) => (schema.nullable && type !== "any" ? `${type} or null` : type);
  const builtIn = path === "metadata" ? ["ObjectMeta"] : builtInTypesOf(schema);
  if (builtIn.length > 0)
    return { ...own, type: orNull(`Kubernetes ${builtIn.map(builtInName).join(" or ")}`) };
  if (schema.properties) {
    const section = sectionAt(path, schema);
    return { ...own, type: orNull(link(section.target, "object")), section };
  }
  const member = schema.items ?? schema.additionalProperties;
  if (!member) return { ...own, type: orNull(typeName(schema)) };

  // The members of a list or a map have no row, so theirs is folded into this one.
  const [container, each] = schema.items ? ["list", "each item"] : ["map", "each value"];
  const inner = valueOf(member, `${path}[*]`, sectionAt);
  const ofEach = [
    ...inner.validation,
    ...(member.default === undefined ? [] : [`default ${json(member.default)}`]),
  ];
  const memberType = inner.type.includes(" or ") ? `(${inner.type})` : inner.type;
  return {
    type: `${container} of ${memberType}${schema.nullable ? ", or null" : ""}`,
    validation: [...own.validation, ...ofEach.map((phrase) => `${each}: ${phrase}`)],
    descriptions: [...new Set([...own.descriptions, ...inner.descriptions])],
    section: inner.section,
  };
}

/** The partial template is keelson's own type, which those who write objects would look up in vain. */
function builtInName(name: string): string {
  return name === "PartialPodTemplateSpec" ? "`PodTemplateSpec` (`containers` may be left out)" : code(name);
}

/** The description, or the title in its place, or nothing. */
export function descriptionOf({ description, title }: Structural): string[] {
  const words = text(description ?? title ?? "");
  return words === "" ? [] : [words];
}
