import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { start, temporaryFolder } from "./cli/support.js";
import { useCluster } from "./support/cluster.js";

const cluster = useCluster();
const manual = await readFile(new URL("../docs/cli.md", import.meta.url), "utf8");
const banners = { cjs: "", esm: /--banner:js='(.*)'/.exec(manual)[1] };

// It uses each part that keelson loads only on demand: YAML, metrics and the inspector.
const contents = `
  import { defineController, Manager } from "../src/index.js";
  import { ConfigMap, Secret } from "../src/kinds/index.js";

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
    stdin: { contents, resolveDir: import.meta.dirname },
    bundle: true,
    platform: "node",
    format,
    banner: { js: banners[format] },
    outfile,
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
