import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

export const benchPath = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** Builds keelson, the example operator and the peers. */
export function buildAll() {
  const run = (folder, command, ...args) =>
    execFileSync(command, args, { cwd: benchPath(folder), stdio: ["ignore", 2, 2] });
  mkdirSync(benchPath("out"), { recursive: true });
  run("..", "npm", "run", "--silent", "build");
  run("peers/client-node", "npm", "ci", "--silent");
  run("peers/go", "go", "build", "-o", benchPath("out/"), "./...");
  buildSync({
    entryPoints: [benchPath("../examples/webapp/operator.ts")],
    outfile: benchPath("out/webapp.mjs"),
    bundle: true,
    format: "esm",
    platform: "node",
    external: ["keelson", "zod"],
  });
}

/** Starts a program that answers in JSON lines. It gets no environment but its own, so no tuning and no proxy. */
export function launch({ command, env = {} }, args, kubeconfig) {
  const child = spawn(command[0], [...command.slice(1), ...args], {
    env: { KEELSON_LOG: "warn", ...(kubeconfig && { KUBECONFIG: kubeconfig }), ...env },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const next = async () => {
    const { value, done } = await lines.next();
    if (done) throw new Error(`${command.join(" ")} ended without an answer`);
    return JSON.parse(value);
  };
  return {
    next,
    ask() {
      child.stdin.write("\n");
      return next();
    },
    async [Symbol.asyncDispose]() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}

export async function figuresOf(peer, args, kubeconfig) {
  await using program = launch(peer, args, kubeconfig);
  return await program.next();
}

const node = (name, ...args) => ({ name, command: [process.execPath, benchPath(args[0]), ...args.slice(1)] });
const go = (program) => [
  { name: "controller-runtime", command: [benchPath(`out/${program}`)] },
  { name: "controller-runtime, stripped", command: [benchPath(`out/${program}`)], env: { STRIP: "1" } },
];

export const peers = {
  import: [
    node("keelson", "peers/node/import.mjs", "keelson", "keelson/kinds"),
    node("client-node", "peers/node/import.mjs", "../client-node/library.mjs"),
  ],
  cache: [
    node("keelson", "peers/node/keelson-cache.mjs"),
    node("client-node", "peers/client-node/cache.mjs"),
    ...go("cache"),
    node("JSON.parse", "peers/node/floor.mjs"),
  ],
  relist: [node("keelson", "peers/node/keelson-relist.mjs")],
  webapp: [node("keelson", "peers/node/keelson-webapp.mjs"), ...go("webapp")],
};
