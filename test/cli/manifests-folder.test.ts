// What generating again does to a chart's folder. Helm itself reads charts in helm.slow.test.ts.
import { chmod, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { defineController } from "keelson";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { WebApp, webapp } from "../../examples/webapp/operator.js";
import { writeChart } from "../../src/cli/manifests/helm/chart.js";
import { writeBase } from "../../src/cli/manifests/kustomize.js";
import { operatorOf, temporaryFolder } from "./support.js";

let stderr;
beforeEach(() => void (stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true)));
afterEach(() => stderr.mockRestore());

const crdFile = "templates/crd-webapps.example.com.yaml";

async function folderOf(files = {}) {
  const root = await temporaryFolder(files);
  const read = (path) => readFile(join(root, path), "utf8");
  const write = (path, content) => writeFile(join(root, path), content);
  return {
    root,
    read,
    write,
    edit: async (path, from, to) => write(path, (await read(path)).replace(from, to)),
    yaml: async (path) => parse(await read(path), { version: "1.1" }),
    generate: (flags = {}, given = {}) =>
      writeChart(root, operatorOf({ resources: [WebApp], parts: [webapp], ...given }), flags),
    async all() {
      const paths = (await readdir(root, { recursive: true })).filter((path) => path.includes("."));
      return Object.fromEntries(await Promise.all(paths.map(async (path) => [path, await read(path)])));
    },
  };
}

async function generated(flags = {}) {
  const folder = await folderOf();
  await folder.generate(flags);
  return folder;
}

test.for([
  [undefined, "demo", ""],
  ["a", "a", ""],
  ["a:1.10", "a", "1.10"],
  ["host:5000/a", "host:5000/a", ""],
  ["host:5000/a:no", "host:5000/a", "no"],
  ["a@sha256:00", "a", "sha256:00"],
  ["host:5000/a:1@sha256:00", "host:5000/a", "1@sha256:00"],
])("the image %s is split into %j and %j", async ([image, repository, tag]) => {
  expect((await (await generated({ image })).yaml("values.yaml")).image).toMatchObject({ repository, tag });
});

test("the same input gives the same bytes, and the image is remembered", async () => {
  const folder = await generated({ image: "a:1" });
  const first = await folder.all();
  await folder.generate();
  expect(await folder.all()).toEqual(first);
  expect(await (await generated({ image: "a:1" })).all()).toEqual(first);
});

test("an image tag that was the version follows it, and any other is warned of when the version moves", async () => {
  const folder = await generated({ image: "a:1.2.3" });
  await folder.generate({}, { version: "1.3.0" });
  expect((await folder.yaml("values.yaml")).image).toMatchObject({ repository: "a", tag: "" });
  await folder.generate({ image: "a:v1.4.0" }, { version: "1.4.0" });
  await folder.generate({}, { version: "1.4.0" });
  expect(stderr.mock.calls.join()).not.toContain("warning");
  await folder.generate({}, { version: "1.5.0" });
  expect(stderr.mock.calls.join()).toContain(
    'warning: appVersion is now 1.5.0, but image.tag is still "v1.4.0"',
  );
});

test("a chart names the other namespaces that it needs, and the members that must come first", async () => {
  const folder = await generated();
  expect(stderr.mock.calls.join()).not.toMatch(/must exist|--member/);
  const parts = [defineController({ name: "hub", for: WebApp, fleet: { reads: [WebApp] }, reconcile() {} })];
  await folder.generate({}, { parts, options: { fleet: { secrets: { namespace: "fleet", labels: "a" } } } });
  expect(stderr.mock.calls.join()).toMatch(/must exist first: fleet\.\n[^]*"keelson manifests --member"/);
});

test("--webhook-port is the chart's default", async () => {
  expect((await (await generated({ webhookPort: 10_250 })).yaml("values.yaml")).webhook.port).toBe(10_250);
});

test("edited values stay, untouched ones follow their defaults, and missing ones that are needed come back", async () => {
  const folder = await generated({ image: "a:1" });
  await folder.edit("values.yaml", "replicas: 2", "replicas: 5 # for the sales");
  await folder.edit("values.yaml", /^resources:\n( .*\n)+/m, "mine: { on: 'no' }\n");
  await folder.edit("values.yaml", /^health:\n( .*\n)+/m, "");
  await folder.generate({ image: "b:2", replicas: 3 });

  const values = await folder.yaml("values.yaml");
  expect(values).toMatchObject({ image: { repository: "b", tag: "2" }, replicas: 5, health: { port: 8081 } });
  expect(values).not.toHaveProperty("resources");
  expect(await folder.read("values.yaml")).toMatch(/replicas: 5 # for the sales[^]*mine: \{ on: 'no' \}/);
  expect(JSON.parse(await folder.read("values.schema.json")).properties).toHaveProperty("mine");
  expect(stderr.mock.calls.join()).toContain("keeps your replicas, though its default is now 3");
});

test("the user's values keep their spelling when others change", async () => {
  const folder = await generated({ image: "a:1" });
  const items = "2030-01-01T00:00:00Z,1:30,1.10,yes,0644,&a é,*a,e2,.,08,1_000,12345678901234567890,.inf";
  const mine = `e2:\n${items.replace(/([^,]+),?/g, "  - $1\n")}`;
  await folder.edit("values.yaml", /$/, mine);
  await folder.generate({ image: "a:0o7" });
  expect(await folder.read("values.yaml")).toContain(mine);
  expect(await folder.read("values.yaml")).toContain('tag: "0o7"');
  expect(JSON.parse(await folder.read("values.schema.json")).properties).toHaveProperty("e2");

  await folder.write("values.yaml", "# Only a note\n");
  await folder.generate();
  expect(await folder.read("values.yaml")).toContain("# Only a note");
});

test("a list that gets a new default keeps its anchor, and its items stay text for Helm", async () => {
  const folder = await generated();
  await folder.edit("values.yaml", "moduleArgs: []", "moduleArgs: &args []\nmine: *args");
  await folder.generate({}, { args: ["--mode", "0o7", "a\u2028b"] });
  expect(await folder.read("values.yaml")).toMatch(/&args\s+- --mode\s+- "0o7"\s+- "a\u2028b"\nmine: \*args/);
});

test("the schema allows the values of the chart's dependencies", async () => {
  const folder = await generated();
  await folder.edit("Chart.yaml", /$/, "dependencies: [{ name: redis }, { name: redis, alias: queue }]\n");
  await folder.generate();
  const { properties } = JSON.parse(await folder.read("values.schema.json"));
  expect(Object.keys(properties)).toEqual(expect.arrayContaining(["redis", "queue", "tags"]));
});

test.skipIf(process.platform === "win32")("values that only their owner may read stay so", async () => {
  const folder = await generated();
  await chmod(join(folder.root, "values.yaml"), 0o600);
  await folder.generate({ image: "a:2" });
  expect((await stat(join(folder.root, "values.yaml"))).mode & 0o777).toBe(0o600);
});

test("a base whose generated folder was deleted, or never committed, is made again", async () => {
  const folder = await folderOf();
  await writeBase(folder.root, "demo", []);
  await folder.edit("kustomization.yaml", /$/, "namespace: mine\n");
  const before = await folder.all();
  await rm(join(folder.root, "generated"), { recursive: true });
  await writeBase(folder.root, "demo", []);
  expect(await folder.all()).toEqual(before);
});

test("the chart's version follows the operator's until it is edited", async () => {
  const folder = await generated();
  await folder.edit("Chart.yaml", /description: .*/, "description: Mine");
  await folder.generate({}, { version: "2.0.0+7" });
  expect(await folder.yaml("Chart.yaml")).toMatchObject({ version: "2.0.0+7", appVersion: "2.0.0_7" });
  await folder.edit("Chart.yaml", /^version: .*/m, "version: 9.0.0");
  await folder.generate({}, { version: "3.0.0" });
  expect(await folder.yaml("Chart.yaml")).toMatchObject({
    version: "9.0.0",
    appVersion: "3.0.0",
    description: "Mine",
  });
});

test("a template that is no longer needed goes, and the user's stay, even a copy of it", async () => {
  const folder = await generated();
  const mine = { "templates/mine.yaml": "a: b\n", "templates/copy.yaml": await folder.read(crdFile) };
  for (const [path, content] of Object.entries(mine)) await folder.write(path, content);
  await folder.generate({ crds: false });
  expect(await folder.all()).toMatchObject(mine);
  expect(await folder.all()).not.toHaveProperty([crdFile]);
});

test("values whose lines end in a bare CR are not taken for one long comment", async () => {
  const folder = await generated();
  await folder.edit("values.yaml", "replicas: 2", "replicas: 5");
  await folder.edit("values.yaml", /\n/g, "\r");
  await folder.generate({ image: "a:2" });
  expect(await folder.yaml("values.yaml")).toMatchObject({ replicas: 5, image: { tag: "2" } });
});

test("files with a byte order mark and CRLF count as unchanged", async () => {
  const folder = await generated({ image: "a:1" });
  for (const [path, text] of Object.entries(await folder.all()))
    await folder.write(path, `\uFEFF${text.replaceAll("\n", "\r\n")}`);
  const saved = await folder.all();
  await folder.generate();
  expect(await folder.all()).toEqual(saved);
  await folder.generate({ image: "a:2", crds: false });
  expect(await folder.read("values.yaml")).toBe(
    await (await generated({ image: "a:2" })).read("values.yaml"),
  );
  expect(await folder.all()).not.toHaveProperty([crdFile]);
});

test.for([
  [
    "an edited template",
    (f) => f.edit("templates/rbac.yaml", /$/, "# mine\n"),
    /Edits to templates\/rbac\.yaml/,
  ],
  ["an edited template that is to go", (f) => f.edit(crdFile, /$/, "# mine\n"), /Edits to templates\/crd-/],
  ["an edited schema", (f) => f.edit("values.schema.json", '"object"', "object"), /Edits to values\.schema/],
  [
    "the user's file in our place",
    (f) => f.write("templates/metrics.yaml", "a: b"),
    /did not write templates\/metrics/,
  ],
  [
    "values that are not YAML",
    (f) => f.write("values.yaml", "a: 1\nb: ["),
    /Cannot read .*values\.yaml.* line 2/,
  ],
  [
    "values in two documents",
    (f) => f.edit("values.yaml", /$/, "---\n"),
    /line \d+ starts a second document/,
  ],
  ["values that are a list", (f) => f.write("values.yaml", "- a"), /does not hold a map/],
  [
    "values in UTF-16",
    (f) => f.write("values.yaml", Buffer.from("\uFEFFa: b", "utf16le")),
    /not saved as UTF-8/,
  ],
  ["a section that is not a map", (f) => f.write("values.yaml", "image: a:1"), /image is not a plain map/],
])("with %s, nothing is written", async ([, spoil, message]) => {
  const folder = await generated();
  await spoil(folder);
  const before = await folder.all();
  await expect(folder.generate({ image: "b:2", crds: false })).rejects.toThrow(message);
  expect(await folder.all()).toEqual(before);
});

test("a folder that is someone else's is refused", async () => {
  const files = { "Chart.yaml": "name: theirs\n", "kustomization.yaml": "resources: []\n" };
  const theirs = await folderOf(files);
  await expect(theirs.generate()).rejects.toThrow("did not write Chart.yaml");
  await expect(writeBase(theirs.root, "demo", [])).rejects.toThrow("did not write kustomization.yaml");
  await expect(writeBase(join(theirs.root, "Chart.yaml"), "demo", [])).rejects.toThrow(
    "Give --out another folder",
  );
  expect(await theirs.all()).toEqual(files);
  await expect((await generated()).generate({}, { name: "other" })).rejects.toThrow(
    "for demo, not for other",
  );
});

test("without the schema, every value counts as the user's", async () => {
  const folder = await generated({ image: "a:1" });
  const values = await folder.read("values.yaml");
  await rm(join(folder.root, "values.schema.json"));
  await folder.generate({ image: "b:2" });
  expect(await folder.read("values.yaml")).toBe(values);
  expect(stderr.mock.calls.join()).toContain('keeps your image.tag, though its default is now "2"');
});
