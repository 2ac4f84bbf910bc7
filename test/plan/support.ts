import { isDeepStrictEqual } from "node:util";
import { startRelay } from "keelson/testing";
import { expect, onTestFinished } from "vitest";
import { createNamespace } from "../../src/testing/sandbox/site.js";
import { keelson, project, startKeelson } from "../cli/built.js";

/** A namespace in which builds of an operator are run and planned. Each build is the source of a module. */
export async function site(cluster, kinds, file = "operator.js") {
  const { client } = cluster;
  const namespace = await createNamespace(client);
  const relay = await startRelay(cluster.config);
  onTestFinished(() => relay.stop());
  const flags = ["-n", namespace, "--kubeconfig", relay.kubeconfigPath];
  const folders = new Map();
  const folderOf = async (source) => {
    if (!folders.has(source)) folders.set(source, await project({ [file]: source }));
    return folders.get(source);
  };
  const snapshot = async () => {
    const objects = (await Promise.all(kinds.map((kind) => client.list(kind, { namespace })))).flat();
    return new Map(objects.map((object) => [`${object.kind}/${object.metadata.name}`, object]));
  };

  /** Every plan also proves that it sent nothing but reads and dry runs, and so no Lease and no Event. */
  async function planText(source, ...args) {
    const before = await snapshot();
    relay.clearRequests();
    const result = await keelson(["plan", ...flags, ...args], { cwd: await folderOf(source) });
    const sent = relay
      .requests()
      .filter(
        ({ verb, resource }) => !["get", "list", "watch"].includes(verb) && !resource.endsWith("reviews"),
      );
    expect(sent.filter(({ query }) => query.dryRun !== "All")).toEqual([]);
    expect(await snapshot()).toEqual(before);
    return result;
  }

  async function plan(source, ...args) {
    const { stdout, code, stderr } = await planText(source, "--json", ...args);
    expect(stdout, stderr).not.toBe("");
    return { ...JSON.parse(stdout), code };
  }

  /** Runs a build until a test of the namespace's objects passes, and resolves to what became of each that changed. */
  async function run(source, isDone) {
    const before = await snapshot();
    const operator = startKeelson(["run", ...flags], { cwd: await folderOf(source) });
    await expect.poll(async () => !!isDone(await snapshot())).toBe(true);
    expect((await operator.stop()).code).toBe(0);
    const after = await snapshot();
    const contentOf = ({ metadata: { resourceVersion, managedFields, ...metadata }, ...rest }) => [
      metadata,
      rest,
    ];
    const fateOf = (old, next) => {
      if (!old || !next) return old ? "delete" : "create";
      if (old.metadata.uid !== next.metadata.uid) return "replace";
      return isDeepStrictEqual(contentOf(old), contentOf(next)) ? undefined : "update";
    };
    const writes = [...new Set([...before.keys(), ...after.keys()])].flatMap((id) => {
      const fate = fateOf(before.get(id), after.get(id));
      return fate ? `${fate} ${id}` : [];
    });
    return { writes: writes.sort(), before, after };
  }

  const create = (kind, name, rest = {}) =>
    client.create(kind, { ...rest, metadata: { namespace, name, ...rest.metadata } });
  return { namespace, relay, flags, plan, planText, run, create };
}

/** The writes of a plan, in the form in which `run` gives the real ones. */
export function writesOf({ findings }) {
  return findings
    .filter(({ type }) => ["create", "update", "replace", "delete"].includes(type))
    .flatMap(({ type, objects }) => objects.map(({ kind, name }) => `${type} ${kind}/${name}`))
    .sort();
}

export const summariesOf = (groups) => groups.map(({ summary }) => summary);

/** A source with some of its text replaced, each piece of which must be there. */
export function edited(source, ...pairs) {
  return pairs.reduce((text, [from, to]) => {
    expect(text).toContain(from);
    return text.replace(from, to);
  }, source);
}
