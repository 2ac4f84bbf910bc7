// The sets of objects that caches sync. A real API server stores them once, and its answers are kept in bench/out,
// with their defaults and managedFields, for the replay server to send again.
import { createWriteStream, existsSync } from "node:fs";
import { readFile, rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { Namespace, Pod } from "keelson/kinds";
import { writeKubeconfig } from "../../src/testing/kubeconfig.js";
import { benchCluster, createWithStatus, inParallel } from "./cluster.js";
import { Database, database, pod } from "./objects.js";
import { benchPath, launch } from "./processes.js";

/** Each set is in the namespace of its name. A Pod's name starts with its template's, so a list keeps replicas together. */
const sets = {
  similar: { kind: Pod, make: (number) => pod("similar", number, `shared-${number % 100}`) },
  distinct: { kind: Pod, make: (number) => pod("distinct", number, `own-${number}`) },
  databases: { kind: Database, make: (number) => database("databases", number) },
};

const fileOf = (set, size) => benchPath(`out/recorded-${set}-${size}.ndjson`);

/** Creates a set in a cluster, and records it in the order of a list. */
export async function load({ client }, set, size) {
  console.error(`Creating ${size} objects in the namespace ${set}`);
  const { kind, make } = sets[set];
  const stored = [];
  await client.create(Namespace, { metadata: { name: set } });
  await inParallel(size, 16, async (number) =>
    stored.push(await createWithStatus(client, kind, make(number))),
  );
  stored.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  await save(fileOf(set, size), stored);
}

/** Gives a set's objects. It starts a cluster only if no earlier run has recorded the set at this size. */
export async function recorded(set, size) {
  if (!existsSync(fileOf(set, size))) {
    await using cluster = await benchCluster([Database]);
    await load(cluster, set, size);
  }
  const lines = (await readFile(fileOf(set, size), "utf8")).trimEnd().split("\n");
  return lines.map((line) => JSON.parse(line));
}

/** Starts the replay server. `sendUpdates` has it send the first `burst` updates at once, and the rest at a pace. */
export async function startReplay(objects, updates = [], burst = 0) {
  const files = [benchPath("out/objects.ndjson"), benchPath("out/updates.ndjson")];
  await save(files[0], objects);
  await save(files[1], updates);
  const args = ["-objects", files[0], "-updates", files[1], "-burst", String(burst)];
  const server = launch({ command: [benchPath("out/replay")] }, args);
  const kubeconfig = benchPath("out/replay.kubeconfig");
  await writeKubeconfig(kubeconfig, { ...(await server.next()), token: "unchecked" });
  await Promise.all(files.map((file) => rm(file)));
  return { kubeconfig, sendUpdates: server.sendLine, [Symbol.asyncDispose]: server[Symbol.asyncDispose] };
}

/** The file gets its name last, so that an interrupted run leaves no half recording for the next to use. */
async function save(path, objects) {
  const lines = Iterator.from(objects).map((object) => `${JSON.stringify(object)}\n`);
  await pipeline(lines, createWriteStream(`${path}.part`, { highWaterMark: 1 << 20 }));
  await rename(`${path}.part`, path);
}
