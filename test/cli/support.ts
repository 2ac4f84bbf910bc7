import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { expect, onTestFinished } from "vitest";
import { parseAllDocuments } from "yaml";

export const root = fileURLToPath(new URL("../..", import.meta.url));

/** A limit for a hang. From source, each process compiles keelson anew, which is slow on a busy machine. */
export const startMs = 100_000;

const tsx = pathToFileURL(createRequire(import.meta.url).resolve("tsx")).href;

/** Starts a program that can find no cluster unless it is given one. It is ended with the test. */
export function start(command: string, args: string[], { cwd = root, env = {}, input = "" } = {}) {
  const child = spawn(command, args, {
    cwd,
    env: {
      ...process.env,
      KUBECONFIG: join(root, "no-such-kubeconfig"),
      KUBERNETES_SERVICE_HOST: "",
      ...env,
    },
  });
  const output = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
  child.stdin.on("error", () => {}).end(input);
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  const stop = (signal: NodeJS.Signals = "SIGTERM") => {
    child.kill(signal);
    return ended;
  };
  onTestFinished(async () => void (await stop()));
  const says = async (pattern: RegExp) => {
    await expect
      .poll(() => child.exitCode !== null || pattern.test(output.stderr), { timeout: startMs })
      .toBe(true)
      .catch(() => {});
    expect(output.stderr).toMatch(pattern);
    return pattern.exec(output.stderr);
  };
  return { output, ended, stop, says };
}

/** The command, from source. */
export function startKeelson(args: string[], options: Parameters<typeof start>[2] = {}) {
  const env = { TSX_TSCONFIG_PATH: join(root, "test/cli/tsconfig.source.json"), ...options.env };
  return start(process.execPath, ["--import", tsx, join(root, "src/cli/bin.ts"), ...args], {
    ...options,
    env,
  });
}

export function keelson(...call: Parameters<typeof startKeelson>) {
  return startKeelson(...call).ended;
}

export async function temporaryFolder(files: Record<string, string> = {}): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "keelson-cli-"));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  for (const [path, content] of Object.entries(files)) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), content);
  }
  return folder;
}

/** A project named "demo" that borrows this repository's packages. */
export async function project(files: Record<string, string> = {}): Promise<string> {
  const manifest = JSON.stringify({ name: "@acme/demo", version: "1.2.3", type: "module" });
  const folder = await temporaryFolder({ "package.json": manifest, ...files });
  await symlink(join(root, "node_modules"), join(folder, "node_modules"));
  return folder;
}

export function objectsIn(yaml: string) {
  return parseAllDocuments(yaml, { version: "1.1" }).map((document) => document.toJS());
}

/** As if a module with these exports had been loaded. */
export function operatorOf(given: object) {
  const nothing = { resources: [], parts: [], webhooks: [], permissions: [], options: {}, setup: undefined };
  return { name: "demo", version: "1.2.3", ...nothing, ...given };
}
