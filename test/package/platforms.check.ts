// The packed keelson on each runtime and on the oldest server that docs/releases.md promises.
import { execFile } from "node:child_process";
import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, inject, test } from "vitest";
import { findConda } from "../../src/testing/control-plane/conda.js";
import { start, temporaryFolder } from "../cli/support.js";
import { succeed } from "./succeed.js";

const { scratch, tarball } = inject("packed");
const cwd = join(scratch, "smoke");

beforeAll(async () => {
  await mkdir(cwd);
  await writeFile(join(cwd, "package.json"), '{ "type": "module" }');
  await copyFile(new URL("smoke.js", import.meta.url), join(cwd, "smoke.js"));
  await promisify(execFile)("npm", ["install", "--no-audit", "--prefer-offline", tarball, "zod@4"], { cwd });
});

async function smoke(command, args, env = {}) {
  const { code, stdout, stderr } = await start(command, [...args, "smoke.js"], { cwd, env }).ended;
  expect(code, stderr).toBe(0);
  const seen = JSON.parse(stdout);
  expect(seen).toMatchObject({
    children: ["second"],
    refusal: expect.stringContaining("no bad children"),
    cleaned: ["a"],
    ready: "ok",
    isInTemporaryFolder: true,
  });
  return seen;
}

// Each comes from the npm package that holds its program for this machine, which needs no install script.
const { platform, arch } = process;
const runtimes = [
  ...[22, 23, 24, 25, 26].map((major) => [`node@${major}`, `node-${platform}-${arch}`, "bin/node", []]),
  ["bun@1", `@oven/bun-${platform}-${arch === "arm64" ? "aarch64" : arch}`, "bin/bun", []],
  [
    "deno@2",
    `@deno/${platform}-${arch}${platform === "linux" ? "-glibc" : ""}`,
    "deno",
    ["run", "--allow-all"],
  ],
];

test.for(runtimes)("an operator runs on %s", async ([runtime, name, program, args]) => {
  const folder = await temporaryFolder({ "package.json": "{}" });
  await succeed(folder, "npm", "install", "--ignore-scripts", `${name}@${runtime.split("@")[1]}`);
  const seen = await smoke(join(folder, "node_modules", name, program), args, { DENO_NO_UPDATE_CHECK: "1" });
  expect(seen.runtime).toMatch(`${runtime}.`);
});

test("an operator runs on Kubernetes 1.30", async () => {
  const conda = await findConda(process.env);
  expect(conda, "Install micromamba, which fetches this server from conda-forge.").toBeDefined();
  const prefix = join(await temporaryFolder(), "kubernetes");
  const channel = ["--override-channels", "--channel", "conda-forge"];
  await succeed(
    cwd,
    conda,
    "create",
    "--yes",
    "--prefix",
    prefix,
    ...channel,
    "kubernetes-server=1.30",
    "etcd",
  );
  const seen = await smoke(process.execPath, [], { KUBEBUILDER_ASSETS: join(prefix, "bin") });
  expect(seen.minor).toMatch(/^30/);
});
