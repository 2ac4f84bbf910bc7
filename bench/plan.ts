// How long `keelson plan` takes beside a real start of the same build, as processes against a real API server.
// docs/performance.md has the figures.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { cp, mkdtemp, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { defineResource } from "keelson";
import { z } from "zod";
import { bundle } from "../scripts/bundle.js";
import { benchCluster, inParallel } from "./lib/cluster.js";

const [objects, rounds] = [Number(process.argv[2] ?? 2000), 5];
const resource = { group: "bench.example.com", version: "v1", kind: "Site", plural: "sites" };
const Site = defineResource({ ...resource, spec: z.object({ image: z.string() }), status: z.object({}) });

/** Each Site has a Deployment and a ConfigMap. A real run ends its process once every object has run. */
const operator = `
  import { defineController, defineResource } from "keelson";
  import { ConfigMap, Deployment } from "keelson/kinds";
  import { z } from "zod";
  export const Site = defineResource({ ...${JSON.stringify(resource)}, spec: z.object({ image: z.string() }), status: z.object({}) });
  const done = new Set();
  export const sites = defineController({
    name: "site", for: Site, owns: [ConfigMap, Deployment], plannable: true,
    async reconcile({ metadata: { name }, spec }, ctx) {
      const labels = { app: name };
      const containers = [{ name: "app", image: spec.image, env: [{ name: "BUILD", value: process.env.BUILD }] }];
      await ctx.apply(ConfigMap, { metadata: { name }, data: { name } });
      await ctx.apply(Deployment, { metadata: { name }, spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } } });
      await ctx.prune();
      ctx.setCondition("Ready", true, "Applied");
      if (!ctx.isPlan && done.add(name).size === ${objects}) process.kill(process.pid, "SIGTERM");
    },
  });`;

const root = fileURLToPath(new URL("..", import.meta.url));
const folder = await mkdtemp(join(tmpdir(), "keelson-bench-plan-"));
process.on("exit", () => rmSync(folder, { recursive: true }));
// The module is inside the package, so that it finds keelson by the package's own name.
bundle(join(folder, "dist"));
await cp(join(root, "package.json"), join(folder, "package.json"));
await symlink(join(root, "node_modules"), join(folder, "node_modules"));
await writeFile(join(folder, "operator.js"), operator);

await using cluster = await benchCluster([Site]);
await inParallel(objects, 8, (at) =>
  cluster.client.create(Site, {
    metadata: { namespace: "default", name: `site-${at}` },
    spec: { image: "app" },
  }),
);

/** Resolves to the seconds from the start of the process to its end, and to the first line that it printed. */
async function time(command, build) {
  const began = performance.now();
  const args = ["dist/cli/bin.js", command, "--kubeconfig", cluster.kubeconfigPath];
  const child = spawn(process.execPath, args, {
    cwd: folder,
    env: { BUILD: build },
    stdio: ["ignore", "pipe", "ignore"],
  });
  const [output, [code]] = await Promise.all([text(child.stdout), once(child, "close")]);
  if (code !== 0) throw new Error(`keelson ${command} ended with ${code}.\n${output}`);
  return { seconds: Number(((performance.now() - began) / 1000).toFixed(1)), says: output.split("\n")[0] };
}

await time("run", "0");
const rows = [];
for (let round = 1; round <= rounds; round++) {
  for (const [upgrade, build] of [
    ["unchanged", round - 1],
    ["every Deployment changes", round],
  ]) {
    const [plan, start] = [await time("plan", String(build)), await time("run", String(build))];
    rows.push({
      upgrade,
      "plan, s": plan.seconds,
      "real start, s": start.seconds,
      "the plan says": plan.says,
    });
  }
}
console.table(rows);
