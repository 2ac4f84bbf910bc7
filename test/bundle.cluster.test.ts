import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { project, useBuild } from "./cli/built.js";
import { start, temporaryFolder } from "./cli/support.js";
import { useCluster } from "./support/cluster.js";

useBuild();
const cluster = useCluster();
const manual = await readFile(new URL("../docs/cli.md", import.meta.url), "utf8");
const banners = { cjs: "", esm: /--banner:js='(.*)'/.exec(manual)[1] };

// It uses each part that keelson loads only on demand: pino, YAML, metrics and the inspector.
const contents = `
  import { defineController, Manager } from "keelson";
  import { ConfigMap, Secret } from "keelson/kinds";

  const reconcile = ({ metadata: { name } }, ctx) => ctx.apply(Secret, { metadata: { name } });
  const manager = new Manager({
    namespace: process.argv[2],
    leaderElection: { name: "bundle", namespace: process.argv[2], leaseMs: 600_000, renewDeadlineMs: 300_000 },
    metrics: { port: 0 },
    inspector: { port: 0 },
  });
  manager.add(defineController({ name: "twin", for: ConfigMap, owns: [Secret], reconcile })).run();
  manager.start().then(() => console.error("urls", manager.urls.metrics, manager.urls.inspector));`;

test.for(["cjs", "esm"])("an operator bundled as %s runs with no node_modules", async (format) => {
  const [cwd, namespace] = await Promise.all([temporaryFolder(), cluster.namespace()]);
  const outfile = join(cwd, format === "esm" ? "operator.mjs" : "operator.cjs");
  await build({
    stdin: { contents, resolveDir: await project() },
    bundle: true,
    platform: "node",
    format,
    banner: { js: banners[format] },
    outfile,
    logLevel: "error",
  });
  await cluster.client.create(ConfigMap, { metadata: { namespace, name: "a" } });
  const env = { KUBECONFIG: cluster.kubeconfigPath, NODE_PATH: "" };
  const operator = start(process.execPath, [outfile, namespace], { cwd, env });
  const [, metrics, inspector] = await operator.says(/urls (\S+) (\S+)\n/);

  await expect.poll(() => cluster.client.get(Secret, { namespace, name: "a" })).toBeDefined();
  expect(await (await fetch(new URL("/metrics", metrics))).text()).toContain('controller="twin"');
  expect(await (await fetch(inspector)).text()).toMatch(/<!doctype html>/i);
  expect((await operator.stop()).code).toBe(0);
});

/** Runs a module that has the built keelson, and prints the CommonJS files and parts of Node that it loaded. */
async function runWithReport(code) {
  const main = `
    import { createRequire } from "node:module";
    import { Manager } from "keelson";
    import "keelson/webhook";
    process.on("exit", () => console.log(Object.keys(createRequire(import.meta.url).cache), process.moduleLoadList.join()));
    const config = { server: "https://127.0.0.1:1", namespace: "default" };
    ${code}`;
  return start(process.execPath, ["main.js"], {
    cwd: await project({ "main.js": main }),
    env: { KEELSON_LOG: "info" },
  }).ended;
}

test("a program with its own logger loads no pino, and no other library", async () => {
  const { code, stdout, stderr } = await runWithReport(`
    const logger = { debug() {}, info() {}, warn() {}, error() {}, child: () => logger };
    new Manager({ config, logger }).env.logger.info("Mine");`);
  expect(code, stderr).toBe(0);
  expect(stdout.match(/[\w-]+\.c?js/g).sort()).toEqual(["http.cjs", "load-pino.cjs"]);
  expect(stdout).not.toContain("undici");
});

test.for(["process.exit(1)", "throw new Error()"])(
  "the default logger's first lines outlive %s",
  async (ending) => {
    const { stdout, stderr } = await runWithReport(`
    const { logger } = new Manager({ config }).env;
    logger.info("First");
    logger.child({ a: 1 }).warn("Second");
    ${ending};`);
    expect(stdout).toContain("vendor/pino.cjs");
    expect(stderr.split("\n", 2).map((line) => JSON.parse(line).msg)).toEqual(["First", "Second"]);
  },
);
