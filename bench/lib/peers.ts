// The programs that the benchmark compares, and how each is built and started.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { bundle } from "../../scripts/bundle.js";
import { runtimeEnv } from "../../src/cli/manifests/runtime-env.js";
import { benchPath } from "./processes.js";

const dockerfile = readFileSync(benchPath("../templates/operator/Dockerfile"), "utf8");
const entryPoint = JSON.parse(/^ENTRYPOINT (.*)$/m.exec(dockerfile)[1]);
const scriptAt = entryPoint.findIndex((word) => word.includes("keelson"));

/** Every Node peer gets the flags and the environment that the template's image and the manifests give keelson. */
const node = (script, ...args) => ({
  command: [process.execPath, ...entryPoint.slice(1, scriptAt), benchPath(script), ...args],
  env: { NODE_ENV: "production", ...runtimeEnv },
});
const go = (program, env) => ({ command: [benchPath(`out/${program}`)], env });

/** The peers by the names that `--peers` takes. Each has its column's heading, and a program for each job that it does. */
export const peers = {
  keelson: {
    name: "keelson",
    import: node("peers/node/import.mjs", "keelson", "keelson/kinds"),
    cache: node("peers/node/keelson-cache.mjs"),
    relist: node("peers/node/keelson-relist.mjs"),
    operator: node("../dist/cli/bin.js", "run", benchPath("out/webapp.mjs")),
  },
  go: {
    name: "controller-runtime, stripped",
    cache: go("cache", { STRIP: "1" }),
    operator: go("webapp", { STRIP: "1" }),
  },
  "go-unstripped": { name: "controller-runtime", cache: go("cache") },
  "client-node": {
    name: "client-node",
    import: node("peers/node/import.mjs", "../client-node/library.mjs"),
    cache: node("peers/client-node/cache.mjs"),
  },
  naive: { name: "naive client", cache: node("peers/node/naive.mjs") },
};

/** The two peers that do every work. */
export const rivals = [peers.keelson, peers.go];

/** Builds keelson's JavaScript, the example operator, the Go programs, and client-node's peer if it is among `chosen`. */
export async function buildPeers(chosen) {
  const run = (folder, command, ...args) =>
    execFileSync(command, args, { cwd: benchPath(folder), stdio: ["ignore", 2, 2] });
  mkdirSync(benchPath("out"), { recursive: true });
  await bundle(benchPath("../dist"));
  if (chosen.includes(peers["client-node"])) run("peers/client-node", "npm", "ci", "--silent");
  run("peers/go", "go", "build", "-o", benchPath("out/"), "./...");
  buildSync({
    entryPoints: [benchPath("../examples/webapp/operator.ts")],
    outfile: benchPath("out/webapp.mjs"),
    bundle: true,
    sourcemap: true,
    format: "esm",
    platform: "node",
    external: ["keelson", "zod"],
  });
}
