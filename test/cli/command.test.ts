import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { extract } from "tar";
import { describe, expect, test } from "vitest";
import { WebApp } from "../../examples/webapp/operator.js";
import { keelson, project, useBuild } from "./built.js";
import { objectsIn, root, temporaryFolder } from "./support.js";

useBuild();

const commands = [
  "init",
  "dev",
  "run",
  "manifests",
  "plan",
  "migrate",
  "docs",
  "types",
  "endpointslices",
  "why",
];
const noStack = expect.not.stringMatching(/^\s+at /m);

describe("arguments", () => {
  test("--help lists the commands, and --version is the package's", async () => {
    const help = await keelson(["--help"]);
    expect(help.code).toBe(0);
    for (const name of commands) expect(help.stdout).toMatch(new RegExp(`^  ${name} `, "m"));
    const { version } = JSON.parse(await readFile(join(root, "package.json"), "utf8"));
    expect(await keelson(["--version"])).toMatchObject({ code: 0, stdout: `${version}\n` });
  });

  test.for(commands)("the reference has every flag of %s", async (command) => {
    const { stdout } = await keelson([command, "--help"]);
    const manual = await readFile(join(root, "docs/reference/command.md"), "utf8");
    const flagsIn = (text) => text.match(/--[a-z][a-z-]*/g);
    expect(flagsIn(manual)).toEqual(expect.arrayContaining(flagsIn(stdout)));
  });

  test.for([
    [[], /Usage: keelson/],
    [["manifest"], /Did you mean manifests/],
    [["run", "--metrics-port", "http"], /whole number from 0 to 65535/],
    [["dev", "--context", ""], /It is empty/],
    [["manifests", "-n", "a\nkind: Secret"], /A namespace has/],
    [["manifests", "--format", "helm"], /needs --out/],
    [["manifests", "--out", "chart"], /needs --format/],
    [["manifests", "--format", "helm", "--out", "chart", "--member"], /for the home cluster/],
    [["manifests", "--only-crds", "--no-crds"], /cannot be used with/],
    [["types"], /name files or folders/],
  ])("%j is refused with exit code 2", async ([args, message]) => {
    const { code, stdout, stderr } = await keelson(args);
    expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: "", stderr: noStack });
    expect(stderr).toMatch(message);
  });
});

describe("a module", () => {
  test.for([
    ["is missing", undefined, /Found no operator at src\/operator\.ts/],
    ["has a syntax error", "export const = 1;", /operator\.ts:1:\d+/],
    ["exports nothing to run", "export const answer = 42;", /exports no resource, controller/],
    ["chooses its own cluster", "export const managerOptions = { config: {} };", /cannot have config/],
    ["has a misspelt permission", "export const permissions = [{ verb: [] }];", /unknown option "verb"/],
    ["is fine but has no cluster", "export function setup() {}", /Found no cluster/],
  ])("that %s is explained", async ([, source, message]) => {
    const { code, stderr } = await keelson(["run"], {
      cwd: await project(source ? { "operator.ts": source } : {}),
    });
    expect({ code, stderr }).toEqual({ code: 1, stderr: noStack });
    expect(stderr).toMatch(message);
  });
});

test("a module that makes a manager of its own is refused, with the line", async () => {
  const cwd = await project({
    "operator.ts": 'import { Manager } from "keelson"; await new Manager().run();',
  });
  const { code, stderr } = await keelson(["manifests"], { cwd });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/so the module must not.*\n.*operator\.ts:1/)]);
});

test("TypeScript in a CommonJS project is refused with the remedy", async () => {
  const cwd = await project({ "package.json": "{}", "operator.ts": "export function setup() {}" });
  const { code, stderr } = await keelson(["manifests"], { cwd });
  expect([code, stderr]).toEqual([1, expect.stringContaining("npm pkg set type=module")]);
});

test("a converter's CRD is printed once, though the module exports only its first version", async () => {
  const cwd = await project({
    "operator.js": `
      import { defineResource } from "keelson";
      import { defineConverter } from "keelson/webhook";
      import { z } from "zod";
      const [spec, same] = [z.object({}), (thing) => thing];
      export const Thing = defineResource({ group: "a.test", version: "v1", kind: "Thing", plural: "things", spec });
      export const converter = defineConverter({
        for: Thing.withVersion({ version: "v2", spec, toStored: same, fromStored: same }),
      });`,
  });
  const objects = objectsIn((await keelson(["manifests"], { cwd })).stdout);
  expect(objects.filter(({ kind }) => kind === "CustomResourceDefinition")).toMatchObject([
    { spec: { conversion: { strategy: "Webhook" } } },
  ]);
});

test("init names the project after its folder, and gives it this keelson", async () => {
  const cwd = await temporaryFolder();
  expect((await keelson(["init", "My Shop", "--group", "shop.test"], { cwd })).code).toBe(0);
  const read = (path) => readFile(join(cwd, "My Shop", path), "utf8");
  const { name, dependencies, scripts } = JSON.parse(await read("package.json"));
  expect(name).toBe("my-shop");
  await extract({ file: join(cwd, "My Shop", dependencies.keelson.replace("file:", "")), cwd });
  const packed = JSON.parse(await readFile(join(cwd, "package/package.json"), "utf8"));
  expect(await readFile(join(cwd, "package", packed.bin.keelson), "utf8")).not.toBe("");
  // npm asks for approval of a `prepare` script.
  expect(packed).not.toHaveProperty("scripts");
  expect(await read("src/operator.ts")).toContain('group: "shop.test"');
  expect(await read(".gitignore")).toContain("node_modules");

  const [workflow] = objectsIn(await read(".github/workflows/ci.yml"));
  const commands = workflow.jobs.check.steps.map(({ run }) => run).join("\n");
  const used = [...commands.matchAll(/^npm (?:run (\w+)|(test))/gm)].map(
    ([, script, test]) => script ?? test,
  );
  expect(used).toEqual(expect.arrayContaining(["test", "chart"]));
  expect(Object.keys(scripts)).toEqual(expect.arrayContaining(used));
});

test("init overwrites nothing", async () => {
  const cwd = await temporaryFolder({ "README.md": "mine" });
  const { code, stderr } = await keelson(["init"], { cwd });
  expect([code, stderr]).toEqual([1, expect.stringContaining("already has README.md")]);
  expect(await readdir(cwd)).toEqual(["README.md"]);
  expect(await readFile(join(cwd, "README.md"), "utf8")).toBe("mine");
});

test("types writes its output whole, and leaves it alone on failure", async () => {
  const crd = JSON.stringify(WebApp.crd());
  const cwd = await temporaryFolder({ "crd.json": crd, "bad.yaml": "a: [" });
  const written = () => readFile(join(cwd, "out/kinds.ts"), "utf8");

  expect((await keelson(["types", "crd.json", "--out", "out/kinds.ts"], { cwd })).code).toBe(0);
  const source = await written();
  expect(source).toContain("export const WebApp =");
  expect((await keelson(["types", "-"], { input: crd })).stdout).toBe(source);

  const failed = await keelson(["types", "crd.json", "bad.yaml", "--out", "out/kinds.ts"], { cwd });
  expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining("bad.yaml") });
  expect(await written()).toBe(source);
  expect((await keelson(["types", "crd.json", "--out", "out"], { cwd })).stderr).toContain(
    "Cannot write out",
  );
  expect(await readdir(cwd)).toEqual(["bad.yaml", "crd.json", "out"]);
});
