import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile, rename, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { Client, defineKind, defineResource, loadConfig } from "keelson";
import { ConfigMap, CustomResourceDefinition, ValidatingWebhookConfiguration } from "keelson/kinds";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { useCluster } from "../support/cluster.js";
import { keelson, project, startKeelson, useBuild } from "./built.js";

useBuild();
const cluster = useCluster();
// A limit for a hang. One test starts a control plane and three generations.
vi.setConfig({ testTimeout: 300_000 });

const operator = (group: string) => `
import { Client, defineController, defineResource } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { defineValidator } from "keelson/webhook";
import { z } from "zod";
import { word } from "./word.js";

export const Note = defineResource({ group: "${group}", version: "v1", kind: "Note", plural: "notes", spec: z.object({}) });
export const note = defineController({
  name: "note",
  for: Note,
  owns: [ConfigMap],
  async reconcile({ metadata: { name } }, ctx) {
    const secrets = await ctx.client.list(Secret).then(() => "allowed", (error) => error.name);
    await using ambient = new Client();
    await ctx.apply(ConfigMap, { metadata: { name }, data: { word, secrets, server: (await ambient.config()).server } });
  },
});
export const check = defineValidator({
  name: "check.${group}",
  for: Note,
  validate: ({ metadata }, ctx) => { if (metadata.name === "bad") ctx.deny("a bad name"); },
});
export const Memo = defineResource({ group: "${group}", version: "v1", kind: "Memo", plural: "memos", spec: z.object({ text: z.string() }) })
  .withVersion({
    version: "v2",
    spec: z.object({ body: z.string() }),
    toStored: ({ spec }) => ({ spec: { text: spec.body } }),
    fromStored: ({ spec }) => ({ spec: { body: spec.text + " " + word } }),
  });
export const farewell = {
  name: "farewell",
  run: ({ signal }) => new Promise((end) => signal.addEventListener("abort", end)).then(() => console.error("drained " + word)),
};
`;
const word = (text: string) => `export const word = "${text}";`;
/** In one step, so that a stall cannot show the watcher half a save. */
async function save(cwd: string, source: string) {
  await writeFile(join(cwd, "draft"), source);
  await rename(join(cwd, "draft"), join(cwd, "word.ts"));
}
const noteIn = (group: string) => defineKind({ apiVersion: `${group}/v1`, kind: "Note" });

test("dev uses a cluster of its own, reloads on save, survives a syntax error and cleans up", async () => {
  const group = "local.dev.test";
  const Theirs = defineResource({
    group,
    version: "v1",
    kind: "Theirs",
    plural: "theirs",
    spec: z.object({}),
  });
  const cwd = await project({
    "operator.ts": operator(group),
    "word.ts": word("one"),
    "theirs.json": JSON.stringify(Theirs.crd()),
  });
  const dev = startKeelson(["dev", "--crds", "theirs.json"], {
    cwd,
    env: { KUBECONFIG: cluster.kubeconfigPath },
  });
  const [, inspector] = await dev.says(/Inspector: (\S+)/);
  const [, kubeconfig] = await dev.says(/KUBECONFIG=(\S+)/);
  const config = await loadConfig({ kubeconfig });
  await using client = new Client({ config });
  const create = (name: string) => client.create(noteIn(group), { metadata: { name }, spec: {} });
  const data = async (name: string) => (await client.get(ConfigMap, name))?.data;

  expect(await client.list(Theirs)).toEqual([]);
  await create("a");
  await expect
    .poll(() => data("a"))
    .toEqual({ word: "one", secrets: "ForbiddenError", server: config.server });
  await expect(create("bad")).rejects.toThrow("a bad name");
  const memoAt = (version: string) => defineKind({ apiVersion: `${group}/${version}`, kind: "Memo" });
  const converted = async () => (await client.get(memoAt("v2"), "a")).spec.body;
  await client.create(memoAt("v1"), { metadata: { name: "a" }, spec: { text: "take" } });
  expect(await converted()).toBe("take one");

  await save(cwd, "export const = ;");
  await dev.says(/word\.ts:1:\d+[^]*The last good version is still running/);
  await create("b");
  await expect.poll(() => data("b")).toMatchObject({ word: "one" });

  await save(cwd, word("two"));
  await dev.says(/drained one[^]*Reloaded/);
  await expect.poll(() => data("a")).toMatchObject({ word: "two" });
  await expect(create("bad")).rejects.toThrow("a bad name");
  await expect.poll(converted).toBe("take two");
  const why = await keelson(["why", "note/a", "--url", inspector]);
  expect(why).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Note default/a, in the controller note"),
  });

  expect(await dev.stop("SIGINT")).toMatchObject({ code: 0, stderr: expect.stringContaining("drained two") });
  expect(existsSync(kubeconfig)).toBe(false);
  expect(await cluster.client.get(CustomResourceDefinition, `notes.${group}`)).toBeUndefined();
});

test("dev on a named cluster registers no webhook, and stays there when the current context changes", async () => {
  const group = "named.dev.test";
  const namespace = await cluster.namespace();
  const access = JSON.parse(await readFile(cluster.kubeconfigPath, "utf8"));
  const cwd = await project({
    "operator.ts": operator(group),
    "word.ts": word("one"),
    kubeconfig: JSON.stringify(access),
  });
  const dev = startKeelson(["dev", "--kubeconfig", "kubeconfig", "-n", namespace], { cwd });
  await dev.says(/webhooks are served only on the local control plane[^]*Memo.* is left as it is[^]*Running/);
  await cluster.client.create(noteIn(group), { metadata: { namespace, name: "bad" }, spec: {} });
  expect(await cluster.client.get(ValidatingWebhookConfiguration, "demo")).toBeUndefined();

  await writeFile(join(cwd, "kubeconfig"), JSON.stringify({ ...access, "current-context": "another" }));
  await save(cwd, word("two"));
  await dev.says(/Reloaded/);
  await expect
    .poll(async () => (await cluster.client.get(ConfigMap, { namespace, name: "bad" }))?.data)
    .toMatchObject({ word: "two", server: cluster.config.server });
  expect((await dev.stop()).code).toBe(0);
});

test("dev takes the inspector's port from the module, unless the flag gives one", async () => {
  const holder = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void holder.close());
  await once(holder, "listening");
  const { port } = holder.address();
  const cwd = await project({
    "operator.js": `export const managerOptions = { inspector: { port: ${port} } }; export function setup() {}`,
  });
  const dev = (...flags) => startKeelson(["dev", "--kubeconfig", cluster.kubeconfigPath, ...flags], { cwd });

  const [outcome] = await dev().says(/Running|The operator has stopped/);
  expect(outcome).toBe("The operator has stopped");
  await dev("--inspector-port=0").says(/Running/);
});
