// keelson as a new user gets it. It is built from a clone of the last commit, and never in this checkout.
import { existsSync } from "node:fs";
import { mkdtemp, readFile, rename, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { execFile } from "node:child_process";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { objectsIn, root, start, temporaryFolder } from "../cli/support.js";

const quietNpm = { npm_config_audit: "false", npm_config_fund: "false", npm_config_prefer_offline: "true" };
let scratch: string;
let clone: string;
let tarball: string;

beforeAll(async () => {
  const exec = promisify(execFile);
  scratch = await mkdtemp(join(tmpdir(), "keelson-package-"));
  clone = join(scratch, "keelson");
  await exec("git", ["clone", "--quiet", root, clone]);
  await symlink(join(root, "node_modules"), join(clone, "node_modules"));
  const { stdout } = await exec("npm", ["pack", "--silent", "--pack-destination", scratch], { cwd: clone });
  tarball = join(scratch, stdout.trim());
});
afterAll(() => rm(scratch, { recursive: true, force: true }));

async function succeed(cwd: string, command: string, ...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await start(command, args, { cwd, env: quietNpm }).ended;
  expect(code, `${command} ${args.join(" ")}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

test("publint and are-the-types-wrong find nothing in the tarball", async () => {
  expect(await succeed(root, "node_modules/.bin/publint", "--strict", tarball)).toContain("All good");
  await succeed(root, "node_modules/.bin/attw", tarball, "--profile", "esm-only");
});

const program = `
import { setTimeout } from "node:timers/promises";
import { defineController, Manager } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import "keelson/endpointslice";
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

    const withoutTsx = await start(join(cwd, "node_modules/.bin/keelson"), ["manifests"], { cwd }).ended;
    expect(withoutTsx).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("npm install --save-dev tsx"),
    });
  },
);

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
