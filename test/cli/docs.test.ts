import { mkdir, readdir, readFile, symlink } from "node:fs/promises";
import { join } from "node:path";
import { Command } from "commander";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { Database } from "../../examples/database/operator.js";
import { code, text } from "../../src/cli/docs/markdown.js";
import { referenceFor } from "../../src/cli/docs/reference.js";
import { docsCommand } from "../../src/cli/docs/usage.js";
import { embed } from "../../src/schemas/index.js";
import { Affinity, Container, HTTPHeader, Toleration } from "../../src/zod/index.js";
import { thing } from "../resource/support.js";
import { root, temporaryFolder } from "./support.js";

const referenceOf = (shape, more?) => referenceFor([thing(z.object(shape), more).crd()]);
const headingsIn = (reference) => reference.match(/^#.*/gm);

/** The cells after the name, in the row of a field. */
function cellsOf(reference, name) {
  const row = reference.split("\n").find((line) => line.startsWith(`| \`${name}\` |`));
  const [type, required, usual, validation, description] = row.slice(2, -2).split(" | ").slice(1);
  return { type, required, usual, validation, description };
}

describe("the reference", () => {
  test("has a kind's names, its served versions and their deprecation", () => {
    const spec = z.object({ size: z.int() });
    const crd = thing(spec, {
      scope: "Cluster",
      shortNames: ["th", "thg"],
      categories: ["all"],
      description: "Something.",
      status: spec,
      scale: { specReplicasPath: ".spec.size", statusReplicasPath: ".status.size" },
      selectableFields: [".spec.size"],
      validations: [{ rule: "has(self.spec)", message: "needs a spec" }],
    })
      .withVersion({ version: "v1beta1", spec, deprecated: "Use *v1*." })
      .withVersion({ version: "v1alpha1", spec })
      .crd();
    crd.spec.versions[2].served = false;
    const reference = referenceFor([crd]);
    expect(reference.split("\n")).toEqual(
      expect.arrayContaining([
        "| [Thing](#example-com-thing) | `example.com` | Something. |",
        "| `example.com` | Cluster | `things` | `thing` | `th`, `thg` | `all` |",
        "| [`v1`](#example-com-thing-v1) | yes | no |",
        "| [`v1beta1`](#example-com-thing-v1beta1) | no | yes |",
        "**This version is deprecated.** Use \\*v1\\*.",
        "Autoscalers and `kubectl scale` set `spec.size`.",
        "Field selectors may use `spec.size`.",
        "- rule `has(self.spec)`: needs a spec",
      ]),
    );
    expect(reference).not.toContain("v1alpha1");
  });

  const member = (type, shape) => z.strictObject({ type: z.literal(type), ...shape });
  // prettier-ignore
  test.each([
    [z.int().describe("How many."), { type: "integer", required: "yes", usual: "", validation: "", description: "How many." }],
    [z.boolean().default(false), { type: "boolean", required: "no", usual: "`false`" }],
    [z.number().gt(0).max(5).multipleOf(2), { validation: "above 0<br />at most 5<br />a multiple of 2" }],
    [z.int32().meta({ format: "int32" }), { validation: "format `int32`" }],
    [z.string().min(1).max(3).regex(/^a+$/), { validation: "1 to 3 characters<br />matches `^a+$`" }],
    [z.enum(["a", "b"]).nullable(), { type: "string or null", validation: 'one of `"a"`, `"b"`' }],
    [z.array(z.int().min(1).describe("A port.")).min(1), { type: "list of integer", validation: "at least 1 item<br />each item: at least 1", description: "A port." }],
    [z.record(z.string(), z.array(z.union([z.int(), z.string()]))), { type: "map of (list of (integer or string))" }],
    [z.array(z.string()).meta({ "x-kubernetes-list-type": "set" }), { validation: "items are unique" }],
    [z.looseObject({}), { type: "object", validation: "unknown fields are kept" }],
    [z.unknown(), { type: "any", validation: "" }],
    [z.int().meta({ "x-kubernetes-validations": [{ rule: "self > 1", messageExpression: "'no'" }] }), { validation: "rule `self > 1`, with the message `'no'`" }],
    [
      z.discriminatedUnion("type", [member("git", { url: z.string() }), member("none", {})]),
      { validation: 'exactly one of these: (`type`: equal to `"git"`; has `type`, `url`) or (`type`: equal to `"none"`; has `type`; has no `url`)' },
    ],
  ])("has a row for a field: %#", (field, cells) => {
    expect(cellsOf(referenceOf({ a: field }), "a")).toMatchObject(cells);
  });

  test("has a section for each object, and each link leads to its own, however alike the paths are", () => {
    const leaf = z.object({ x: z.string() });
    const reference = referenceOf({
      a: z.object({ b: z.array(leaf) }),
      "a.b": leaf,
      "a-b": leaf,
      A: leaf,
      é: leaf,
    });
    const paths = ["spec", "spec.a", "spec.a.b[*]", 'spec["a.b"]', "spec.a-b", "spec.A", "spec.é"];
    expect(headingsIn(reference).slice(3)).toEqual(paths.map((path) => `#### \`${path}\``));

    const anchors = [...reference.matchAll(/<a id="(.*)"><\/a>\n\n#+ (.*)/g)];
    const titles = new Map(anchors.map(([, id, title]) => [id, title]));
    expect(titles.size).toBe(anchors.length);
    for (const [, id] of reference.matchAll(/\]\(#(.*?)\)/g)) expect(titles.has(id), id).toBe(true);
    const titleOf = (name) => titles.get(/#(.*)\)/.exec(cellsOf(reference, name).type)[1]);
    expect(["b", "a.b", "a-b"].map(titleOf)).toEqual(["`spec.a.b[*]`", '`spec["a.b"]`', "`spec.a-b`"]);
  });

  test("does not depend on the order of the kinds", () => {
    const crds = [thing(z.object({})).crd(), Database.crd()];
    expect(referenceFor(crds)).toBe(referenceFor(crds.toReversed()));
  });
});

describe("a Kubernetes type", () => {
  test("is one row in the database example", () => {
    const reference = referenceFor([Database.crd()]);
    expect(["storage", "resources", "template"].map((name) => cellsOf(reference, name).type)).toEqual([
      "Kubernetes `Quantity`",
      "Kubernetes `ResourceRequirements`",
      "Kubernetes `PodTemplateSpec` (`containers` may be left out)",
    ]);
    expect(reference.split("\n").length).toBeLessThan(100);
  });

  test("is named however it is embedded, and keeps what the user adds", () => {
    const reference = referenceOf({
      affinity: Affinity.describe("Where it runs.").nullable().default({}),
      tolerations: z.array(Toleration).max(3),
      selector: z.looseObject({}).meta(embed("LabelSelector")),
      apart: Affinity.shape.podAntiAffinity,
    });
    expect(cellsOf(reference, "affinity")).toMatchObject({
      type: "Kubernetes `Affinity` or null",
      usual: "`{}`",
      description: "Where it runs.",
    });
    expect(cellsOf(reference, "tolerations").type).toBe("list of Kubernetes `Toleration`");
    expect(cellsOf(reference, "selector").type).toBe("Kubernetes `LabelSelector`");
    expect(cellsOf(reference, "apart").type).toBe("Kubernetes `PodAffinity` or `PodAntiAffinity`");
  });

  test("is not named if it was changed, or if a schema could equal it by chance", () => {
    const note = z.string().optional();
    const reference = referenceOf({
      cut: Container.pick({ name: true, resources: true }),
      tightened: Toleration.extend({ key: z.string().max(5).optional() }),
      header: HTTPHeader,
      state: z.object({
        type: z.string(),
        status: z.string(),
        reason: note,
        message: note,
        lastTransitionTime: note.meta({ format: "date-time" }),
      }),
    });
    for (const name of ["cut", "tightened", "header", "state"])
      expect(cellsOf(reference, name).type).toMatch(/^\[object\]/);
    expect(cellsOf(reference, "resources").type).toBe("Kubernetes `ResourceRequirements`");
  });
});

describe("users' text", () => {
  test.each([
    ["a | b \\| c", "a &#124; b \\\\&#124; c"],
    ["<script>&amp;", "&lt;script&gt;&amp;amp;"],
    ["{{ x }} {% y %}", "\\{\\{ x \\}\\} \\{\\% y %\\}"],
    ["*a* _b_ snake_case ~c~ `d` $e$", "\\*a\\* \\_b\\_ snake_case \\~c\\~ \\`d\\` \\$e\\$"],
    [
      "[x](y) https://a.example www.b.example c@d.example",
      "\\[x\\](y) https\\://a.example www\\.b.example c<span>@</span>d.example",
    ],
    ["    one\r\n\ntwo\u001b\n", "one<br /><br />two\\\\x1b"],
    ["# a", "\\# a"],
    ["---", "\\---"],
    ["1. a", "1\\. a"],
  ])("%j is escaped as prose", (given, written) => {
    expect(text(given)).toBe(written);
  });

  test.each([
    ["^[a-z]*<b>$", "`^[a-z]*<b>$`"],
    ["a|b*", "<code>a&#124;b\\*</code>"],
    ["`", "<code>\\`</code>"],
    ["{{a}}", "<code>\\{\\{a\\}\\}</code>"],
    ["a &&\nb", "<code>a &amp;&amp;<br />b</code>"],
  ])("%j is escaped as code", (given, written) => {
    expect(code(given)).toBe(written);
  });

  test("breaks no table wherever it stands", () => {
    const odd = "a|`\n\n# {{ <script>";
    const field = z.enum([odd]).default(odd).describe(odd);
    const rules = { "x-kubernetes-validations": [{ rule: odd, message: odd }], pattern: odd };
    const shape = { [odd]: z.object({ field }).describe(odd), ruled: z.string().meta(rules) };
    const reference = referenceOf(shape, { description: odd, deprecated: odd });
    expect(reference).not.toMatch(/\{\{|<script/);
    expect(headingsIn(reference)).toHaveLength(5);
    for (const block of reference.trim().split("\n\n")) {
      const widths = new Set(block.split("\n").map((line) => line.split("|").length));
      expect(widths.size, block).toBe(1);
      expect(block.includes("|"), block).toBe(block.startsWith("| "));
    }
  });
});

describe("keelson docs", () => {
  const operator = `
    import { z } from ${JSON.stringify(join(root, "node_modules/zod/index.js"))};
    import { defineResource } from ${JSON.stringify(join(root, "src/index.ts"))};
    console.log("loading");
    const [spec, same] = [z.object({ size: z.int() }), (object) => object];
    export const First = defineResource({ group: "example.com", version: "v1", kind: "Box", plural: "boxes", spec });
    export const Box = First.withVersion({ version: "v2", spec, toStored: same, fromStored: same });
  `;

  /** Runs the command in this process, and gives back the console that it takes. */
  async function run(...args) {
    const output = { stdout: "", stderr: "" };
    const spies = ["stdout", "stderr"].map((name) =>
      vi.spyOn(process[name], "write").mockImplementation((written) => Boolean((output[name] += written))),
    );
    const own = globalThis.console;
    const program = new Command().exitOverride();
    docsCommand(program);
    try {
      await program.parseAsync(["docs", ...args], { from: "user" });
      return output;
    } finally {
      globalThis.console = own;
      for (const spy of spies) spy.mockRestore();
    }
  }

  async function project(files) {
    const folder = await temporaryFolder({ "package.json": '{ "type": "module" }', ...files });
    return (name) => join(folder, name);
  }

  test("prints each kind once, without what the module logs, and writes the same to --out", async () => {
    const at = await project({ "operator.js": operator });
    const printed = await run(at("operator.js"));
    expect(headingsIn(printed.stdout).join()).toBe(
      "# API reference,## Box,### Box v1,#### `spec`,### Box v2,#### `spec`",
    );
    expect(printed.stdout).not.toContain("loading");
    expect(printed.stderr).toContain("loading");

    const saved = await run(at("operator.js"), "--out", at("docs/api.md"));
    expect(saved).toEqual({ stdout: "", stderr: expect.stringContaining("Wrote the reference for 1 kind") });
    expect(await readFile(at("docs/api.md"), "utf8")).toBe(printed.stdout);
  });

  test.each([
    ['throw new Error("broken");', /Cannot load .*broken/],
    ["export const setup = () => {};", /exports no resource.*defineResource/],
  ])("leaves the output as it was if the module is %j", async (source, message) => {
    const at = await project({ "operator.js": source, "api.md": "old" });
    await expect(run(at("operator.js"), "-o", at("api.md"))).rejects.toThrow(message);
    expect(await readFile(at("api.md"), "utf8")).toBe("old");
  });

  test("does not write over the module or a folder", async () => {
    const at = await project({ "operator.js": operator });
    await symlink(at("operator.js"), at("link.md"));
    await mkdir(at("docs"));
    await expect(run(at("operator.js"), "-o", at("link.md"))).rejects.toThrow("Give --out a .md file.");
    await expect(run(at("operator.js"), "-o", at("docs"))).rejects.toThrow(`Cannot write ${at("docs")}`);
    expect((await readdir(at("."))).sort()).toEqual(["docs", "link.md", "operator.js", "package.json"]);
  });
});
