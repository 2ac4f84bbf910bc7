// Prints `keelson/kinds`: a type for each kind and part, and a value for each kind.
import { kindHead, printInterface, type PrintOptions } from "../../src/cli/types/print-type.js";
import {
  type Api,
  type Definition,
  fileOf,
  handWritten,
  referenceOf,
  shortName,
  withNulls,
} from "./openapi.js";

function printFile(
  file: string,
  definitions: readonly Definition[],
  names: ReadonlyMap<string, string>,
): string {
  const imports = new Map<string, Set<string>>();
  const use = (from: string, name: string) => {
    if (from !== `./${file}.js`) imports.set(from, (imports.get(from) ?? new Set<string>()).add(name));
    return name;
  };
  const options: PrintOptions = {
    docs: false,
    openEnums: true,
    nameOf(schema) {
      const id = referenceOf(schema);
      if (id === undefined) return undefined;
      if (shortName(id) === "ObjectMeta") return use("../core/object.js", "ObjectMeta");
      return handWritten.get(shortName(id)) ?? use(`./${fileOf(id)}.js`, names.get(id) ?? id);
    },
  };
  const blocks = definitions.map(({ id, schema, kind }) => {
    const name = names.get(id) ?? id;
    if (!kind && !schema.properties) return `export type ${name} = { readonly [key: string]: unknown };\n`;
    const head = kind && kindHead(kind.apiVersion, kind.kind, use("../core/object.js", "ObjectMeta"));
    const type = printInterface(name, withNulls(name, schema), options, head);
    if (!kind?.plural) return type;
    const kindType = `${use("../core/kind.js", "Kind")}<${name}, ${name}, "${kind.apiVersion}", "${kind.kind}">`;
    const value = JSON.stringify(kind, undefined, 2);
    return `${type}\nexport const ${name}: ${kindType} = /* @__PURE__ */ Object.freeze(${value});\n`;
  });
  const lines = [...imports].map(([from, used]) => [from, [...used].sort().join(", ")] as const).sort();
  return [lines.map(([from, used]) => `import type { ${used} } from "${from}";\n`).join(""), ...blocks].join(
    "\n",
  );
}

/** The source of each file in src/kinds, by its name without the ending. */
export function printKinds({ definitions, names }: Api): [string, string][] {
  const groups = [...new Set(definitions.map(({ id }) => fileOf(id)))].sort();
  const sources = groups.map((group): [string, string] => {
    const own = definitions.filter(({ id }) => fileOf(id) === group);
    return [group, printFile(group, own, names)];
  });
  const index = [
    `export type { ObjectMeta, OwnerReference } from "../core/object.js";`,
    ...groups.map((group) => `export * from "./${group}.js";`),
  ];
  return [...sources, ["index", index.join("\n")]];
}
