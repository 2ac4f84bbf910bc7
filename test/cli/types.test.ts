import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import fc from "fast-check";
import ts from "typescript";
import { afterAll, describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { generateTypes } from "../../src/cli/types/generate.js";
import { compile, root } from "../resource/compile.js";

const scratch = await mkdtemp(join(tmpdir(), "keelson-types-"));
afterAll(() => rm(scratch, { recursive: true }));

async function folderWith(files) {
  const folder = await mkdtemp(join(scratch, "case-"));
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), content);
  }
  return folder;
}

function crd({ kind = "Widget", group = "example.com", versions = ["v1"], spec = { type: "object" } } = {}) {
  const openAPIV3Schema = { type: "object", required: ["spec"], properties: { spec } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `things.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind, plural: `${kind.toLowerCase()}s` },
      versions: versions.map((name) => ({ name, served: name !== "v0", schema: { openAPIV3Schema } })),
    },
  };
}

const fromText = (stdin, more = {}) => generateTypes({ paths: ["-"], stdin, ...more });
const fromCrds = (...crds) => fromText(JSON.stringify(crds));
const namesIn = ({ exports }) => exports.map(({ name }) => name);

/** What the compiler says of a generated module and a file that uses it. */
async function complaintsAbout(generated, use) {
  // Checking against the core alone keeps the rest of the package out of this compilation.
  const core = ["kind", "object"].map(
    (name) => `export * from ${JSON.stringify(`${root}src/core/${name}.js`)};`,
  );
  const folder = await folderWith({
    "package.json": '{ "type": "module" }',
    "keelson.ts": core.join("\n"),
    "generated.ts": generated,
    "use.ts": use,
  });
  const files = ["generated.ts", "use.ts"].map((name) => join(folder, name));
  return compile(files, { types: [], paths: { keelson: [join(folder, "keelson.ts")] } });
}

test("the module compiles, and its types are those of the schema", async () => {
  const spec = {
    type: "object",
    required: ["size", "mode"],
    properties: {
      size: { type: "integer", description: "Ends */ here.\n@ts-expect-error" },
      mode: { type: "string", enum: ["a", 'b"c'] },
      "dashed-name": {
        type: "array",
        items: { type: "array", items: { "x-kubernetes-int-or-string": true } },
      },
      labels: { type: "object", nullable: true, additionalProperties: { type: "string" } },
      values: { "x-kubernetes-preserve-unknown-fields": true },
      open: {
        type: "object",
        properties: { a: { type: "boolean" } },
        "x-kubernetes-preserve-unknown-fields": true,
      },
      template: { type: "object", "x-kubernetes-embedded-resource": true },
    },
  };
  const awkward = ["ObjectMeta", "class", "Record", "Object", "my-kind"].map((kind) => crd({ kind }));
  const { source } = await fromCrds(crd({ spec }), ...awkward);
  const use = `
      import type { InputOf, ObjectOf } from "keelson";
      import { Widget } from "./generated.js";
      declare const read: ObjectOf<typeof Widget>;
      const names: ["example.com/v1", "Widget"] = [Widget.apiVersion, Widget.kind];
      const whole: Widget = read;
      const grid: readonly (readonly (number | string)[])[] | undefined = read.spec["dashed-name"];
      const known: [boolean | undefined, string | undefined] = [read.spec.open?.a, read.spec.template?.kind];
      const written: InputOf<typeof Widget> = {
        metadata: {},
        spec: { size: 1, mode: 'b"c', labels: null, values: [1], open: { other: 1 } },
      };
      // @ts-expect-error Not in the enum.
      const mode: Widget["spec"]["mode"] = "z";
      // @ts-expect-error The size is required.
      const spec: Widget["spec"] = { mode: "a" };
      // @ts-expect-error Readonly.
      whole.spec.size = 2;`;
  expect(await complaintsAbout(source, use)).toEqual([]);
});

test("a required field with a default is optional to write and present to read, at every depth", async () => {
  const sized = {
    type: "object",
    required: ["name", "size"],
    properties: { name: { type: "string" }, size: { type: "integer", default: 0 } },
  };
  const spec = {
    type: "object",
    required: ["mode", "one", "list", "map", "inner"],
    properties: {
      mode: { type: "string", enum: ["a", "b"], default: "a" },
      one: sized,
      list: { type: "array", items: sized },
      map: { type: "object", additionalProperties: sized },
      inner: { ...sized, "x-kubernetes-embedded-resource": true },
    },
  };
  const { source } = await fromCrds(
    crd({ spec }),
    crd({ kind: "Kind", spec: { ...sized, default: { name: "a" } } }),
  );
  const use = `
      import type { InputOf, ObjectOf } from "keelson";
      import { Kind, Widget } from "./generated.js";
      const [metadata, named] = [{}, { name: "a" }];
      const spec = { one: named, list: [named], map: { a: named }, inner: named };
      const written: [InputOf<typeof Widget>, InputOf<typeof Kind>] = [{ metadata, spec }, { metadata }];
      declare const read: ObjectOf<typeof Widget>;
      const { mode, one, list, map, inner } = read.spec;
      const present: ["a" | "b", ...number[]] = [mode, one.size, list[0]!.size, map.a!.size, inner.size];
      const again: [Widget, InputOf<typeof Widget>, "example.com/v1", "Widget"] = [read, read, Widget.apiVersion, Widget.kind];
      // @ts-expect-error The name has no default.
      const nameless: InputOf<typeof Widget> = { metadata, spec: { ...spec, list: [{}] } };`;
  expect(await complaintsAbout(source, use)).toEqual([]);
});

test("no description, enum value or property name breaks out of the code", async () => {
  const pieces = ['"', "'", "`", "\\", "*/", "/*", "*", "/", "\n", "\r", "\u2028", "\u202e", "\0", "\ud800"];
  const unit = fc.constantFrom(
    ...pieces,
    "${a}",
    "};",
    "@internal",
    "@ts-ignore",
    "__proto__",
    "a",
    "é",
    "$&",
  );
  const text = fc.string({ unit, maxLength: 8 });
  const property = fc.asyncProperty(text, text, text, async (name, value, description) => {
    const spec = { type: "object", required: [name], properties: { [name]: { enum: [value], description } } };
    const { source } = await fromCrds(crd({ spec }));

    const file = ts.createSourceFile("a.ts", source, ts.ScriptTarget.Latest);
    expect(file.parseDiagnostics).toEqual([]);
    expect(file.commentDirectives).toBeUndefined();
    expect(file.statements).toHaveLength(3);
    const members = file.statements[1].members[3].type.members;
    expect(members.map((member) => [member.name.text, member.type.literal.text])).toEqual([[name, value]]);
    expect(members[0].jsDoc?.[0].tags).toBeUndefined();
    expect(source).not.toMatch(/[\u2028\u202e\r]/);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

describe("the same CRD gives the same module", async () => {
  const widget = crd({ spec: { type: "string", description: "Größe\nin cm", enum: ["no", "1"] } });
  const other = { apiVersion: "v1", kind: "ConfigMap" };
  const [text, json] = [stringify(widget, { version: "1.1" }), JSON.stringify(widget, undefined, 2)];
  const { source } = await fromText(text);

  test.each(
    Object.entries({
      "among other documents": `# Comment\n---\n${stringify(other)}---\n---\n${text}...\n---\njust text\n`,
      twice: `${text}---\n${text}`,
      "in a List": stringify({ kind: "List", items: [other, widget] }, { version: "1.1" }),
      "as the server lists it": JSON.stringify({
        kind: "CustomResourceDefinitionList",
        items: [{ spec: widget.spec }],
      }),
      "as JSON": json,
      "as jq prints it": `${JSON.stringify(other)}\n${json}\n`,
      "with a mark and CRLF": `\uFEFF${text.replaceAll("\n", "\r\n")}`,
      "as UTF-16LE": Buffer.from(`\uFEFF${json}`, "utf16le"),
      "as UTF-16BE": Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
      "with merge keys and yes": `base: &base { group: example.com }\n${text
        .replace("group: example.com", "<<: *base")
        .replace("served: true", "served: yes")}`,
      "with a merge that overrides a key": text.replace(
        "group: example.com",
        "group: other.io\n  <<: { group: example.com }",
      ),
      "with directives": `%YAML 1.1\n---\n${stringify(other)}...\n%YAML 1.1\n---\n${text}`,
      "with a quoted text that is not indented": text.replace("metadata:", "note: 'one\ntwo'\nmetadata:"),
    }),
  )("%s", async (_, content) => {
    const folder = await folderWith({ "crd.yaml": content });
    expect((await generateTypes({ paths: [folder] })).source).toBe(source);
  });
});

test("folders are searched deeply, and files that hold no CRD need not be readable", async () => {
  const folder = await folderWith({
    "a/b/widget.yml": stringify(crd()),
    "gadget.json": JSON.stringify(crd({ kind: "Gadget" })),
    "templates/deployment.yaml": "{{- if .Values.on }}\n: [",
    "patch.yaml": "kind: CustomResourceDefinition\nmetadata: { name: a }\nspec: { conversion: {} }",
    "node_modules/x.yaml": stringify(crd({ kind: "Hidden" })),
  });
  const empty = join(folder, "templates");
  const result = await generateTypes({ paths: [folder, empty] });
  expect(namesIn(result)).toEqual(["Gadget", "Widget"]);
  expect(result.emptyPaths).toEqual([empty]);
});

test("the preferred version has the kind's name, and clashes are settled in any order", async () => {
  const crds = [
    crd({ versions: ["v0", "v1beta1", "v2alpha1", "v1"] }),
    crd({ kind: "WidgetV1beta1" }),
    crd({ kind: "Cluster", group: "a.io" }),
    crd({ kind: "Cluster", group: "3b.x-k8s.io" }),
  ];
  const result = await fromCrds(...crds);
  expect(result.exports.map(({ name, apiVersion }) => `${name} ${apiVersion}`)).toEqual([
    "_3bXK8sIoCluster 3b.x-k8s.io/v1",
    "AIoCluster a.io/v1",
    "Widget example.com/v1",
    "WidgetV1beta1_2 example.com/v1beta1",
    "WidgetV2alpha1 example.com/v2alpha1",
    "WidgetV1beta1 example.com/v1",
  ]);
  expect((await fromCrds(...crds.toReversed())).source).toBe(result.source);
});

test("only keeps groups, kinds and CRDs by name", async () => {
  const text = JSON.stringify([
    crd(),
    crd({ kind: "A", group: "a.io" }),
    crd({ kind: "B" }),
    crd({ kind: "C" }),
  ]);
  expect(namesIn(await fromText(text, { only: ["a.io", "B", "cs.example.com"] }))).toEqual(["A", "B", "C"]);
  await expect(fromText(text, { only: ["b.io"] })).rejects.toThrow("The groups are: a.io, example.com.");
});

test.each([
  ["", "no CustomResourceDefinition with a served version in standard input"],
  ["a: 1\n---\nb: [1\n", /^standard input:\d+:\d+: this is not valid YAML/],
  ["{{- if .Values.crds }}\nkind: CustomResourceDefinition\n{{- end }}", "Helm template"],
  ["a:\n\tb: 1", "not tabs"],
  [`// Widgets\n${JSON.stringify(crd())}`, "starts with //"],
  ["a: *missing", "an alias"],
  ["a: 1\n---\nb: 2\n---\nc: d: e\n", /^standard input:5:4: /],
  [`${"[".repeat(300)}${"]".repeat(300)}`, "nested over 200 deep"],
  ["&a [*a]", /alias|nested over/],
  [JSON.stringify(crd({ kind: 'A"; b' })), 'the CRD "things.example.com" is not valid: kind is'],
  [JSON.stringify(crd({ versions: [] })), "needs a list in spec.versions"],
  [JSON.stringify([crd(), crd({ spec: { type: "string" } })]), "has one schema in"],
])("bad input is explained: %$", async (text, message) => {
  await expect(fromText(text)).rejects.toThrow(message);
});

test("a missing file is named", async () => {
  await expect(generateTypes({ paths: [join(scratch, "absent.yaml")] })).rejects.toThrow(
    "absent.yaml: there is no such",
  );
});
