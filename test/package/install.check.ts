// keelson as a new user gets it.
import { existsSync } from "node:fs";
import { readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, inject, test } from "vitest";
import { objectsIn, root, start, temporaryFolder } from "../cli/support.js";
import { succeed } from "./succeed.js";

const { scratch, clone, tarball } = inject("packed");

test("publint and are-the-types-wrong find nothing in the tarball", async () => {
  expect(await succeed(root, "node_modules/.bin/publint", "--strict", tarball)).toContain("All good");
  await succeed(root, "node_modules/.bin/attw", tarball, "--profile", "esm-only");
});

test("an install takes under 10 MB of disk, with the manual and the bundled libraries' licences", async () => {
  const cwd = await temporaryFolder({ "package.json": "{}" });
  await succeed(cwd, "npm", "install", tarball);
  expect(parseInt(await succeed(cwd, "du", "-sk", "node_modules"))).toBeLessThan(10e6 / 1024);

  const read = (path) => readFile(join(cwd, "node_modules/keelson", path), "utf8");
  expect(await read("docs/production.md")).toContain("# Running in production");
  const licences = await read("dist/vendor/LICENSES.txt");
  // tar comes with minipass inside it, where no bundler sees it.
  for (const name of ["pino", "tar", "minipass"]) expect(licences).toMatch(new RegExp(`^${name} \\d`, "m"));
});

const program = `
import { setTimeout } from "node:timers/promises";
import { defineController, Manager } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import "keelson/endpointslice";
import "keelson/schemas";
import "keelson/webhook";

const cluster = await startCluster({ controllerManager: false });
const manager = new Manager({ config: cluster.config, namespace: "default" });
const reconcile = ({ metadata: { name } }, ctx) => ctx.apply(Secret, { metadata: { name } });
await manager.add(defineController({ name: "twin", for: ConfigMap, owns: [Secret], reconcile })).start();
await cluster.client.create(ConfigMap, { metadata: { name: "a" } });
while (!(await cluster.client.get(Secret, "a"))) await setTimeout(50);
await manager.stop();
await cluster.stop();
console.log("reconciled");
`;

test.for(["a tarball", "a git URL"])(
  "installed from %s, a program reconciles and exits by itself",
  async (source) => {
    const cwd = await temporaryFolder({
      "package.json": '{ "type": "module" }',
      "main.mjs": program,
      "operator.ts": "",
    });
    await succeed(cwd, "npm", "install", source === "a tarball" ? tarball : `git+${pathToFileURL(clone)}`);
    expect(await succeed(cwd, process.execPath, "main.mjs")).toBe("reconciled\n");
    expect(existsSync(join(cwd, "node_modules/zod"))).toBe(false);

    const withoutTsx = await start(join(cwd, "node_modules/.bin/keelson"), ["manifests"], { cwd }).ended;
    expect(withoutTsx).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("npm install --save-dev tsx"),
    });
  },
);

const embedding = `
import { defineResource } from "keelson";
import { PartialPodTemplateSpec, PodSpec, Quantity } from "keelson/zod";
import { z } from "zod";

export const spec = z.object({
  template: PartialPodTemplateSpec,
  placement: PodSpec.pick({ affinity: true }).optional(),
  size: Quantity.default("1Gi"),
});
export const Thing = defineResource({ group: "a.test", version: "v1", kind: "Thing", plural: "things", spec });
console.log(JSON.stringify([Thing.crd(), spec.parse({ template: { spec: {} }, size: 1 })]));
`;

test("keelson/zod gives one CRD with the oldest and the newest zod, and a project can emit its types", async () => {
  const cwd = await temporaryFolder({ "package.json": '{ "type": "module" }', "main.ts": embedding });
  const tsc = join(root, "node_modules/.bin/tsc");
  const outputs = [];
  for (const zod of ["zod@4.2.0", "zod@latest"]) {
    await succeed(cwd, "npm", "install", tarball, zod, "@types/node@20");
    await succeed(
      cwd,
      tsc,
      "main.ts",
      "--strict",
      "--declaration",
      "--module",
      "nodenext",
      "--types",
      "node",
    );
    outputs.push(JSON.parse(await succeed(cwd, process.execPath, "main.js")));
  }
  expect(outputs[0]).toEqual(outputs[1]);
  expect(outputs[0][1]).toEqual({ template: { spec: {} }, size: "1" });

  await succeed(cwd, "npm", "install", "zod@3");
  const { stderr } = await start(process.execPath, ["main.js"], { cwd }).ended;
  expect(stderr).toContain("keelson/zod needs zod 4.2 or later");
});

test("from an empty folder, init, test, dev, manifests and the production build work with no edits", async () => {
  const folder = await temporaryFolder();
  await succeed(folder, "npm", "install", "--prefix", "tool", tarball);
  await succeed(folder, "tool/node_modules/.bin/keelson", "init", "made/hello", "--group", "hello.test");
  // The project depends on nothing around it.
  const cwd = join(folder, "hello");
  await rename(join(folder, "made/hello"), cwd);
  await rename(join(folder, "tool"), join(scratch, "tool"));
  expect(existsSync(join(cwd, ".gitignore"))).toBe(true);
  await succeed(cwd, "npm", "install");
  const lock = JSON.parse(await readFile(join(cwd, "package-lock.json"), "utf8"));
  expect(lock.packages["node_modules/keelson"].resolved).toMatch(/^file:vendor\//);

  expect(await succeed(cwd, "npm", "test")).toMatch(/1 passed/);
  await succeed(cwd, "npm", "run", "typecheck");
  const manifests = await succeed(cwd, "npm", "run", "--silent", "manifests");
  expect(objectsIn(manifests).map(({ kind, metadata }) => `${kind} ${metadata.name}`)).toEqual(
    expect.arrayContaining(["CustomResourceDefinition greetings.hello.test", "Deployment hello"]),
  );

  const own = join(cwd, "node_modules/.bin/keelson");
  const dev = start(own, ["dev"], { cwd });
  const [, inspector] = await dev.says(/Inspector: (\S+)/);
  const [, kubeconfig] = await dev.says(/KUBECONFIG=(\S+)/);
  const create = `
    import { Client, defineKind, loadConfig } from "keelson";
    const client = new Client({ config: await loadConfig({ kubeconfig: process.argv[1] }) });
    const sample = JSON.parse(process.argv[2]);
    await client.create(defineKind({ apiVersion: sample.apiVersion, kind: sample.kind }), sample);
    await client.close();`;
  const [sample] = objectsIn(await readFile(join(cwd, "sample.yaml"), "utf8"));
  await succeed(
    cwd,
    process.execPath,
    "--input-type=module",
    "-e",
    create,
    kubeconfig,
    JSON.stringify(sample),
  );
  const why = async () => (await start(own, ["why", "greeting/world", "--url", inspector]).ended).stdout;
  await expect.poll(why).toContain("Ready=True  Greeted");
  const source = join(cwd, "src/operator.ts");
  await writeFile(source, (await readFile(source, "utf8")).replace("Greeted", "Reloaded"));
  await expect.poll(why).toContain("Ready=True  Reloaded");
  expect((await dev.stop("SIGINT")).code).toBe(0);

  // The Dockerfile's steps, after which there is neither tsx nor a compiler.
  await succeed(cwd, "npm", "run", "build");
  await succeed(cwd, "npm", "prune", "--omit=dev", "--omit=optional");
  expect(existsSync(join(cwd, "node_modules/tsx"))).toBe(false);
  expect(await succeed(cwd, own, "manifests", "dist/operator.js")).toBe(manifests);

  const another = join(scratch, "tool/node_modules/.bin/keelson");
  const refused = await start(another, ["manifests", "dist/operator.js"], { cwd }).ended;
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("another copy of keelson") });
});
