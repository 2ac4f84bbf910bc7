import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { thing } from "./support.js";

const cluster = useCluster();
const [spec, status] = [z.object({}), z.object({})];
const define = (kind, more) =>
  thing(spec, { group: "readiness.resource.test", kind, plural: `${kind.toLowerCase()}s`, status, ...more });
const Plain = define("Plain");
const Eager = define("Eager", { startsInProgress: true });
const Later = define("Later").withVersion({ version: "v2", spec, status, startsInProgress: true });
beforeAll(() => cluster.serve(Plain, Eager, Later));

test.skipIf(!cluster.kubectl)("kubectl get shows readiness, and trouble beside a stale Ready", async () => {
  const s = await stage(cluster);
  const condition = (type, reason, message = "", state = "True") => ({
    type,
    status: state,
    reason,
    message,
    lastTransitionTime: "2030-01-01T00:00:00Z",
  });
  const ready = condition("Ready", "Serving");
  const stalled = condition("Stalled", "TerminalError", "no such plan");
  for (const [name, conditions] of Object.entries({
    failing: [ready, condition("Reconciling", "Retrying", "timed out")],
    healthy: [ready],
    new: undefined,
    paused: [ready, stalled, condition("Paused", "Paused")],
    stalled: [ready, stalled],
    waiting: [condition("Ready", "SecretMissing", "no db", "False")],
  })) {
    await s.create(Plain, { metadata: { name }, spec: {} });
    if (conditions) await s.edit(Plain, name, { status: { conditions } }, { subresource: "status" });
  }
  const cache = await mkdtemp(join(tmpdir(), "keelson-kubectl-"));
  onTestFinished(() => rm(cache, { recursive: true }));
  const flags = ["--kubeconfig", cluster.kubeconfigPath, "--cache-dir", cache, "-n", s.namespace];
  const { stdout } = await promisify(execFile)(cluster.kubectl, [
    ...flags,
    "get",
    "plains.readiness.resource.test",
  ]);
  expect(
    stdout
      .replace(/ \d+s\b/g, " ")
      .replace(/ +/g, " ")
      .replace(/ $/gm, "")
      .trim()
      .split("\n"),
  ).toEqual([
    "NAME READY STALLED REASON AGE MESSAGE",
    "failing True Retrying timed out",
    "healthy True Serving",
    "new",
    "paused True True Paused",
    "stalled True True TerminalError no such plan",
    "waiting False SecretMissing no db",
  ]);
});

test("a resource with its own columns, or with no status, gets no others", () => {
  const columns = (more) => define("Own", more).crd().spec.versions[0].additionalPrinterColumns;
  const printerColumns = [{ name: "Name", type: "string", jsonPath: ".metadata.name" }];
  expect([
    columns({ printerColumns }),
    columns({ printerColumns: [] }),
    columns({ status: undefined }),
  ]).toEqual([printerColumns, [], undefined]);
});

test("with startsInProgress, a new object is unobserved until its first run, at no write", async () => {
  const s = await stage(cluster);
  const create = async (kind, name = "a") => (await s.create(kind, { metadata: { name }, spec: {} })).status;
  expect(await create(Plain)).toBeUndefined();
  expect(await create(Eager)).toEqual({ observedGeneration: 0 });
  expect(await create(Later)).toEqual({ observedGeneration: 0 });
  expect(await create(Later.versions.v2, "b")).toEqual({ observedGeneration: 0 });

  await s.start({ for: Eager });
  await s.settle();
  expect((await s.get(Eager, "a")).status).toEqual({ observedGeneration: 1 });
  expect(s.writes()).toEqual(["patch eagers/a/status"]);
});

test("startsInProgress is refused where there is no status to hold it", () => {
  expect(() => define("Bad", { status: undefined, startsInProgress: true })).toThrow("needs a status");
  expect(() => define("Bad", { startsInProgress: "yes" })).toThrow("true or false");
  const added = { version: "v2", spec, status, startsInProgress: true };
  expect(() => define("Bad", { status: undefined }).withVersion(added)).toThrow("in the stored one");
});
