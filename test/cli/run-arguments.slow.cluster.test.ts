import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { keelson, project, startKeelson, useBuild } from "./built.js";
import { objectsIn } from "./support.js";

useBuild();
const cluster = useCluster();

const parsing = `
  import { parseArgs } from "node:util";
  const { values } = parseArgs({ options: { name: { type: "string" }, help: { type: "boolean" } } });
  console.error("parsed " + JSON.stringify(values));
  export function setup() {}`;

test.for(["run", "dev", "manifests", "plan", "migrate"])(
  "under %s a module finds what follows -- in process.argv, and nothing else",
  async (command) => {
    const cwd = await project({ "operator.js": parsing });
    const ours = command === "manifests" ? ["--name", "ours"] : ["--kubeconfig", cluster.kubeconfigPath];
    const parsed = async (...args) =>
      (await startKeelson([command, ...ours, ...args], { cwd }).says(/parsed (.*)\n/))[1];
    expect(await Promise.all([parsed("--", "--name", "a b", "--help"), parsed("operator.js", "--")])).toEqual(
      ['{"name":"a b","help":true}', "{}"],
    );
  },
);

test("manifests passes the module's flags on, last and as the text that they are", async () => {
  const cwd = await project({ "operator.js": parsing });
  const theirs = ["--", "--name", "$(HOME) {{ x }}"];
  const objects = objectsIn((await keelson(["manifests", ...theirs], { cwd })).stdout);
  const [{ args }] = objects.find(({ kind }) => kind === "Deployment").spec.template.spec.containers;
  expect(args.slice(-3)).toEqual(["--", "--name", "$$(HOME) {{ x }}"]);
  await keelson(["manifests", "--format=helm", "--out=chart", ...theirs], { cwd });
  const [values] = objectsIn(await readFile(join(cwd, "chart/values.yaml"), "utf8"));
  expect(values.moduleArgs).toEqual(args.slice(-2));
});

test("without -- a module finds keelson's own arguments, and a bare -- is passed on", async () => {
  const cwd = await project({
    "operator.js": "console.error(...process.argv.slice(2)); export function setup() {}",
  });
  expect((await keelson(["manifests", "--name", "a"], { cwd })).stderr).toBe("manifests --name a\n");
  const objects = objectsIn((await keelson(["manifests", "--"], { cwd })).stdout);
  const [{ args }] = objects.find(({ kind }) => kind === "Deployment").spec.template.spec.containers;
  expect(args.slice(-2)).toEqual(["--", "--"]);
});

test("an unknown flag before -- is keelson's to refuse, and one after it is the module's", async () => {
  const cwd = await project({ "operator.js": parsing });
  expect(await keelson(["run", "--region=eu"], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/unknown option '--region=eu'[^]*A module's own flags go after --/),
  });
  expect(await keelson(["run", "--", "--region=eu"], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Cannot load .*Unknown option '--region'/),
  });
});

test("a lone script after -- is still the module, unless one was named, and is never taken for the main program", async () => {
  const source = (name) => `
    console.error("${name}", JSON.stringify(process.argv.slice(2)), process.argv[1].endsWith("bin.js"));
    export function setup() {}`;
  const cwd = await project({ "operator.js": source("usual"), "other.js": source("other") });
  const heard = async (...args) => (await keelson(["manifests", ...args], { cwd })).stderr;
  expect(
    await Promise.all([heard("--", "other.js"), heard("operator.js", "--", "other.js"), heard("--", "eu")]),
  ).toEqual([
    'other ["manifests","--","other.js"] true\n',
    'usual ["other.js"] true\n',
    'usual ["eu"] true\n',
  ]);
});

test.for([
  ['controller "old"', 'defineController({ name: "old", for: Old, reconcile() {} })'],
  ['webhook "old.a.test"', 'defineValidator({ name: "old.a.test", for: Old, validate() {} })'],
])("a module whose %s uses a version that it no longer serves is refused", async ([name, user]) => {
  const cwd = await project({
    "operator.js": `
      import { defineController, defineResource } from "keelson";
      import { defineValidator } from "keelson/webhook";
      import { z } from "zod";
      const at = (version) => ({ version, spec: z.object({}) });
      const names = { group: "a.test", kind: "Thing", plural: "things" };
      const Old = defineResource({ ...names, ...at("v1alpha1") });
      export const Thing = defineResource({ ...names, ...at("v1") }).withVersion({ ...at("v1alpha1"), served: false });
      export const user = ${user};`,
  });
  expect(await keelson(["manifests"], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`The ${name} uses a.test/v1alpha1 Thing, which has served: false`),
  });
});
