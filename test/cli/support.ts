import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFailed, onTestFinished } from "vitest";
import { parseAllDocuments } from "yaml";

export const root = fileURLToPath(new URL("../..", import.meta.url));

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
  onTestFailed(() => console.error(`${[command, ...args].join(" ")}\n${output.stderr}`));
  /** Waits for as long as the program runs, so only the test's own limit applies. */
  const says = async (pattern: RegExp) => {
    let isRunning = true;
    while (isRunning && !pattern.test(output.stderr))
      isRunning = await Promise.race([once(child.stderr, "data").then(() => true), ended.then(() => false)]);
    expect(output.stderr).toMatch(pattern);
    return pattern.exec(output.stderr);
  };
  return { output, ended, stop, says };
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

export function objectsIn(yaml: string) {
  return parseAllDocuments(yaml, { version: "1.1" }).map((document) => document.toJS());
}

/** As if a module with these exports had been loaded. */
export function operatorOf(given: object) {
  const nothing = {
    args: [],
    resources: [],
    parts: [],
    webhooks: [],
    permissions: [],
    options: {},
    setup: undefined,
  };
  return { name: "demo", version: "1.2.3", args: [], ...nothing, ...given };
}
