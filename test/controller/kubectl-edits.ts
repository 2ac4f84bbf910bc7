// A seeded game between an operator, whose wishes change, and a person with the real kubectl.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { draft } from "keelson";
import { Deployment, Secret, Service, StatefulSet } from "keelson/kinds";
import { expect, onTestFinished } from "vitest";
import { mergePatchBetween } from "../../src/core/json.js";
import { applying, deployment, podOf } from "./others-fields.js";

/*
 * A slot is one thing that both sides may write, with the forms that it can take. `write` gives an object one of
 * them, or with `undefined` none. `read` says which it has, in terms that ignore defaults.
 */
const field = (parentOf, name, forms, read = (value) => value) => ({
  forms,
  write: (object, form) => void (parentOf(object)[name] = form),
  read: (object) => read(parentOf(object)[name]),
});
const item = (parentOf, name, isIt, forms, read) => ({
  forms,
  write(object, form) {
    const items = [...(parentOf(object)[name] ?? []).filter((each) => !isIt(each)), ...(form ? [form] : [])];
    parentOf(object)[name] = items.length > 0 ? items : undefined;
  },
  read: (object) => (parentOf(object)[name] ?? []).filter(isIt).map(read),
});
const named = (parentOf, list, name, forms, read) =>
  item(
    parentOf,
    list,
    (each) => each.name === name,
    forms.map((form) => ({ name, ...form })),
    read,
  );

const specOf = (object) => object.spec;
const appOf = (object) => podOf(object).containers.find(({ name }) => name === "app");
const within = (parentOf, name) => (object) => (parentOf(object)[name] ??= {});
const resourcesOf = within(appOf, "resources");
const labelsOf = within((object) => object.metadata, "labels");
const which =
  (...names) =>
  (value) =>
    names.filter((name) => value?.[name] !== undefined);

const valueFrom = { fieldRef: { fieldPath: "metadata.name" } };
const label = field(labelsOf, "tier", ["a", "b"]);
const podSlots = {
  label,
  image: {
    ...field(appOf, "image", ["app:1", "app:2"]),
    isRequired: true,
    set: (form) => ["image", `app=${form}`],
  },
  env: {
    ...named(appOf, "env", "MODE", [{ value: "a" }, { value: "b" }, { valueFrom }], (env) => [
      env.value,
      !env.valueFrom,
    ]),
    set: (form) => !form?.valueFrom && ["env", "-c", "app", form ? `MODE=${form.value}` : "MODE-"],
  },
  port: named(
    appOf,
    "ports",
    "http",
    [{ containerPort: 80 }, { containerPort: 81 }],
    (port) => port.containerPort,
  ),
  probe: field(
    appOf,
    "livenessProbe",
    [{ httpGet: { port: 80 } }, { tcpSocket: { port: 80 } }, { exec: { command: ["true"] } }],
    which("httpGet", "tcpSocket", "exec"),
  ),
  volume: named(
    podOf,
    "volumes",
    "data",
    [{ emptyDir: {} }, { secret: { secretName: "s" } }, { configMap: { name: "c" } }],
    which("emptyDir", "secret", "configMap"),
  ),
  cpu: {
    ...field(within(resourcesOf, "requests"), "cpu", ["1", "2"]),
    set: (form) => form && ["resources", "-c", "app", `--requests=cpu=${form}`],
  },
};
/** Slots that the operator never writes. */
const podAdditions = {
  theirEnv: named(appOf, "env", "THEIRS", [{ value: "a" }, { value: "b" }], (env) => env.value),
  theirPort: named(appOf, "ports", "debug", [{ containerPort: 9000 }], (port) => port.containerPort),
  theirVolume: named(podOf, "volumes", "theirs", [{ emptyDir: {} }], which("emptyDir")),
  theirMemory: field(within(resourcesOf, "requests"), "memory", ["1Gi"]),
  sidecar: named(podOf, "containers", "proxy", [{ image: "proxy" }], ({ image }) => image),
};
const theirLabel = field(labelsOf, "theirs", ["a", "b"]);
const rolling = (rollingUpdate) => ({ type: "RollingUpdate", rollingUpdate });
const secretKey = (name) =>
  field(
    within((object) => object, "data"),
    name,
    [btoa("a"), btoa("b")],
  );

export const games = (Backup) => [
  {
    name: "Deployment",
    kind: Deployment,
    base: deployment({ replicas: 2 }),
    handOver: ["spec.replicas"],
    slots: {
      ...podSlots,
      strategy: field(
        specOf,
        "strategy",
        [{ type: "Recreate" }, rolling({ maxSurge: 1 }), rolling({ maxSurge: 2 })],
        (strategy) =>
          strategy?.type === "Recreate" ? strategy : (strategy?.rollingUpdate.maxSurge ?? "25%"),
      ),
    },
    additions: { ...podAdditions, theirLabel },
  },
  {
    name: "StatefulSet",
    kind: StatefulSet,
    base: deployment({ replicas: 2 }),
    slots: {
      ...podSlots,
      strategy: field(
        specOf,
        "updateStrategy",
        [{ type: "OnDelete" }, rolling({ partition: 1 })],
        (strategy) => (strategy?.type === "OnDelete" ? strategy : (strategy?.rollingUpdate?.partition ?? 0)),
      ),
    },
    additions: { ...podAdditions, theirLabel },
  },
  {
    name: "Service",
    kind: Service,
    base: { metadata: { name: "x" }, spec: { ports: [{ name: "base", port: 1 }] } },
    slots: {
      label,
      http: named(
        specOf,
        "ports",
        "http",
        [{ port: 80 }, { port: 81 }, { port: 80, protocol: "UDP" }],
        (port) => [port.port, port.protocol ?? "TCP"],
      ),
      selector: field(specOf, "selector", [{ app: "a" }, { app: "a", track: "b" }]),
      type: {
        forms: [
          { type: "ClusterIP" },
          { type: "NodePort" },
          { type: "LoadBalancer", ranges: ["10.0.0.0/8"] },
        ],
        write: ({ spec }, form) =>
          Object.assign(spec, { type: form?.type, loadBalancerSourceRanges: form?.ranges }),
        read: ({ spec }) => [spec.type ?? "ClusterIP", spec.loadBalancerSourceRanges],
      },
    },
    additions: {
      theirLabel,
      theirPort: named(specOf, "ports", "debug", [{ port: 9000 }, { port: 9001 }], ({ port }) => port),
    },
  },
  {
    name: "Secret",
    kind: Secret,
    base: { metadata: { name: "x" }, data: { base: btoa("a") } },
    slots: { label, one: secretKey("one"), two: secretKey("two.pem") },
    outlastAdoption: ["one", "two"],
    additions: { theirLabel, theirKey: secretKey("theirs") },
    asApplied: ({ data, ...rest }) => ({
      ...rest,
      stringData: Object.fromEntries(Object.entries(data).map(([key, value]) => [key, value && atob(value)])),
    }),
  },
  {
    name: "Backup",
    kind: Backup,
    base: { metadata: { name: "x" }, spec: { note: "base" } },
    slots: {
      label,
      store: {
        isRequired: true,
        forms: [{ s3: { bucket: "a" } }, { s3: { bucket: "b" } }, { disk: { path: "/" } }],
        write: ({ spec }, { s3, disk }) => Object.assign(spec, { s3, disk }),
        read: ({ spec }) => [spec.s3, spec.disk],
      },
      job: item(
        specOf,
        "jobs",
        ({ hour }) => hour === 1,
        [
          { name: "a", hour: 1 },
          { name: "b", hour: 1 },
        ],
        ({ name }) => name,
      ),
      cpu: field(within(specOf, "limits"), "cpu", ["1", "2"]),
      atomic: field(specOf, "atomic", [{ a: "1" }, { b: "1" }]),
    },
    additions: {
      theirLabel,
      extra: field(specOf, "extra", ["a", "b"]),
      theirMemory: field(within(specOf, "limits"), "memory", ["1Gi"]),
      theirJob: named(specOf, "jobs", "theirs", [{ hour: 2 }, { hour: 3 }], ({ hour }) => hour),
    },
  },
];

/** Plays one game, and checks after each round that the child is as it must be and that nothing more is written. */
export async function play(cluster, game, { seed, rounds }) {
  const { kind, slots, additions, handOver, asApplied = (body) => body } = game;
  const all = { ...slots, ...additions };
  const random = seeded(`${seed} ${game.name}`);
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const formFor = ({ forms, isRequired }) => pick(isRequired ? forms : [...forms, undefined]);
  const randomForms = () =>
    Object.fromEntries(Object.entries(slots).map(([name, slot]) => [name, formFor(slot)]));
  const objectWith = (forms) => {
    const object = { apiVersion: kind.apiVersion, kind: kind.kind, ...draft(game.base) };
    for (const [name, form] of Object.entries(forms)) if (form) all[name].write(object, draft(form));
    return object;
  };

  const entry = pick([{}, {}, { metadataOnly: true }]);
  const s = await applying(cluster, kind, entry);
  const story = [`seed ${seed}`];
  const person = await personAt(cluster, s, kind, story);
  const wanted = randomForms();
  /** What the person has written in the slots that the operator does not want. */
  const theirs = {};
  let replicas = game.base.spec?.replicas;
  let accepted = 0;
  const send = (how) => s[how](asApplied(objectWith(wanted)), { adopt: true, handOver });

  if (random() < 0.5) {
    const words = pick([["create"], ["apply"], ["apply", "--server-side"]]);
    const made = randomForms();
    await person.make(words, objectWith(made));
    for (const name of game.outlastAdoption ?? []) if (!wanted[name]) theirs[name] = made[name];
  }
  await send("want");

  for (let round = 0; round <= rounds; round++) {
    const live = draft(await s.live());
    const readAll = (object) =>
      Object.fromEntries(Object.entries(all).map(([name, { read }]) => [name, read(object)]));
    const forms = Object.fromEntries(Object.keys(all).map((name) => [name, wanted[name] ?? theirs[name]]));
    const told = `${story.join("\n")}\n${s.error ?? ""}`;
    expect([s.error, readAll(live)], told).toEqual([undefined, readAll(objectWith(forms))]);
    if (replicas) expect(live.spec.replicas, told).toBe(replicas);
    await s.reset();
    await s.poke("a");
    await s.settle();
    // A partial cache cannot tell a late change of a workload's status from drift, which is allowed one idle apply.
    const wokenByChild = s.runs.filter(({ causes }) => causes.some(({ object }) => object?.name === "x"));
    expect(s.writes().length, told).toBeLessThanOrEqual(entry.metadataOnly ? wokenByChild.length : 0);
    if (round === rounds) break;

    const isStopped = random() < 0.3;
    if (isStopped) await s.stop();
    story.push(isStopped ? "the operator stops" : "the operator runs");
    const edited = new Set();
    for (let edits = pick([1, 2, 3]); edits > 0; edits--) {
      const name = pick([...Object.keys(slots), ...Object.keys(all), ...(replicas ? ["replicas"] : [])]);
      if (name === "replicas") {
        const count = pick([3, 4, 5]);
        if ((await person.run(["scale", person.target, `--replicas=${count}`])) && handOver) replicas = count;
      } else {
        const [slot, form] = [all[name], formFor(all[name])];
        story.push(`the person sets ${name} to ${JSON.stringify(form)}`);
        const set = slot.set?.(form);
        const way = pick(["edit", "apply", "merge", "json", ...(set ? ["set", "set"] : [])]);
        const isDone = await (way === "set"
          ? person.run(["set", set[0], person.target, ...set.slice(1)])
          : person.change(way, (object) => slot.write(object, draft(form))));
        if (isDone && !wanted[name]) theirs[name] = form;
        if (isDone) accepted++;
        edited.add(name);
      }
      if (!isStopped) await s.settle();
    }
    for (const name of new Set([pick(Object.keys(slots)), pick(Object.keys(slots))])) {
      const form = formFor(slots[name]);
      // A field that a person rewrote, and that the operator drops before it has put it back, is the person's.
      if (!form && isStopped && edited.has(name)) continue;
      wanted[name] = form;
      if (form) theirs[name] = undefined;
      story.push(`the operator wants ${name} to be ${JSON.stringify(form)}`);
    }
    await send(isStopped ? "restart" : "want");
  }
  expect(accepted, story.join("\n")).toBeGreaterThanOrEqual(rounds / 2);
}

async function personAt(cluster, s, kind, story) {
  const folder = await mkdtemp(join(tmpdir(), "keelson-kubectl-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = join(folder, "object.json");
  const [group, version] = kind.apiVersion.split("/");
  const target = `${version ? `${kind.plural}.${group}` : kind.plural}/x`;
  const flags = ["--kubeconfig", cluster.kubeconfigPath, "--cache-dir", folder, "-n", s.namespace];
  // The editor replaces the file that kubectl gives it.
  const env = { PATH: process.env.PATH, HOME: folder, TMPDIR: folder, KUBE_EDITOR: `cp ${file}` };

  /** Resolves to whether the server took the change. Like anybody, the person sometimes asks for what is invalid. */
  async function run(words) {
    const error = await promisify(execFile)(cluster.kubectl, [...words, ...flags], { env }).catch(
      (thrown) => thrown,
    );
    story.push(
      `  kubectl ${words.slice(0, 4).join(" ")}${error.code ? `: ${error.stderr.slice(0, 300)}` : ""}`,
    );
    return !error.code;
  }
  return {
    target,
    run,
    async make(words, object) {
      story.push(`made as ${JSON.stringify(object)}`);
      await writeFile(file, JSON.stringify(object));
      expect(await run([...words, "-f", file]), story.join("\n")).toBe(true);
    },
    async change(way, write) {
      const { status, metadata: stored, ...content } = await s.live();
      const { managedFields, resourceVersion, generation, ...metadata } = stored;
      const before = { ...content, metadata };
      const after = draft(before);
      write(after);
      if (way === "merge") {
        const patch = JSON.stringify(mergePatchBetween(before, after) ?? {});
        return run(["patch", target, "--type=merge", "-p", patch]);
      }
      if (way === "json") {
        const parts = { "/spec": after.spec, "/data": after.data, "/metadata/labels": after.metadata.labels };
        const steps = Object.entries(parts).flatMap(([path, value]) =>
          value ? [{ op: "add", path, value }] : [],
        );
        return run(["patch", target, "--type=json", "-p", JSON.stringify(steps)]);
      }
      if (way === "edit") {
        // A custom kind needs its version. That of a workload would be outdated by its status at any moment.
        if (!status) after.metadata.resourceVersion = resourceVersion;
        await writeFile(file, JSON.stringify(after));
        return run(["edit", target, "-o", "json", "--validate=false"]);
      }
      // A client-side apply removes only what the last one had, so the person first applies the object as it is.
      for (const object of [before, after]) {
        const { name, labels } = object.metadata;
        await writeFile(file, JSON.stringify({ ...object, metadata: { name, labels } }));
        if (!(await run(["apply", "--validate=false", "-f", file]))) return false;
      }
      return true;
    },
  };
}

function seeded(text) {
  let count = 0;
  return () => createHash("sha256").update(`${text} ${count++}`).digest().readUInt32BE() / 2 ** 32;
}
