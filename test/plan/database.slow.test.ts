import { readFile } from "node:fs/promises";
import { Job, PersistentVolumeClaim, Secret, Service, StatefulSet } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { expect, test } from "vitest";
import { Database } from "../../examples/database/operator.js";
import { diff } from "../../src/cli/plan/diff.js";
import { useBuild } from "../cli/built.js";
import { edited, site, summariesOf, writesOf } from "./support.js";

useBuild();

test("the real writes of an upgrade of the database example are the planned ones", async () => {
  // No workload controller runs, so whatever changes is the operator's doing.
  await using cluster = await startCluster({
    crds: [Database],
    controllerManager: { controllers: ["garbagecollector"] },
  });
  const kinds = [Database, StatefulSet, Service, Secret, PersistentVolumeClaim, Job];
  const { plan, planText, run, create } = await site(cluster, kinds, "operator.ts");
  const old = await readFile(new URL("../../examples/database/operator.ts", import.meta.url), "utf8");
  const names = ["orders", "stock", "users"];
  for (const name of names)
    await create(Database, name, {
      spec: { image: "db:1", storage: "1Gi", replicas: name === "users" ? 3 : 1 },
    });
  await run(old, (objects) => names.every((name) => objects.get(`Database/${name}`).status.conditions));

  expect(await plan(old, "--fail-on=restart,delete,breaking")).toEqual({
    findings: [],
    unforeseen: [],
    unchecked: [],
    code: 0,
  });

  // It renames the Service, gives every Pod another port, and changes an immutable field of the larger sets.
  const next = edited(
    old,
    ["Service, { metadata: { name },", "Service, { metadata: { name: `${name}-peers` },"],
    ["containerPort: 9100", "containerPort: 9187"],
    [
      'podManagementPolicy: "Parallel"',
      'podManagementPolicy: spec.replicas > 2 ? "OrderedReady" : "Parallel"',
    ],
  );
  const planned = await plan(next, "--fail-on=restart");
  expect(planned.code).toBe(3);
  expect(summariesOf(planned.findings)).toEqual([
    "3 Services are pruned.",
    "1 StatefulSet is deleted and made again, so Pods restart as they are deleted.",
    "2 StatefulSets: the Pod template changes, so Pods restart as they are deleted.",
    "3 Services are created.",
  ]);
  expect(summariesOf(planned.unforeseen)).toEqual([
    expect.stringMatching(/^3 Databases may run again.*readiness/),
  ]);
  const { stdout, code } = await planText(next, "--fail-on=breaking");
  expect(code).toBe(0);
  expect(stdout).toContain(
    "~ spec.template.spec.containers[name=database].ports[name=metrics].containerPort: 9100 -> 9187",
  );

  const { writes, before, after } = await run(
    next,
    (objects) =>
      names.every((name) => !objects.has(`Service/${name}`)) &&
      objects.get("StatefulSet/users")?.spec.podManagementPolicy === "OrderedReady",
  );
  expect(writes).toEqual(writesOf(planned));
  for (const { type, objects, sample } of planned.findings.filter(({ type }) => type !== "delete")) {
    const id = `${objects[0].kind}/${objects[0].name}`;
    const [from, to] = [before, after].map((each) => each.get(id) && { ...each.get(id), status: undefined });
    expect(sample.diff, `${type} ${id}`).toEqual(diff(from, to));
  }
  expect((await plan(next)).findings).toEqual([]);
});
