import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Lease, Secret } from "keelson/kinds";
import { startRelay } from "keelson/testing";
import { expect, onTestFailed, onTestFinished, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";

const cluster = useCluster();
const keys = Array.from({ length: 24 }, (_, at) => `key-${at}`);
const now = () => Number(process.hrtime.bigint() / 1000n);

/** A replica with a relay of its own, and the record of its runs. */
async function startReplica(namespace) {
  const relay = await startRelay(cluster.config);
  onTestFinished(() => relay.stop());
  const sharding = {
    name: "group",
    namespace,
    shards: 6,
    // Each fault waits out a Lease, but with less no renewal gets through while the machine is starved.
    leaseMs: 9000,
    renewDeadlineMs: 6000,
    retryMs: 500,
  };
  const settings = JSON.stringify({ kubeconfig: relay.kubeconfigPath, namespace, sharding });
  const program = fileURLToPath(new URL("replica.ts", import.meta.url));
  const child = spawn(process.execPath, ["--import=tsx", program, settings], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  // By then all its lines have been read.
  const exited = once(child, "close");
  const replica = { relay, child, exited, runs: [], hasFrozen: false };
  const log = [];
  onTestFailed(() => console.log(`Replica ${child.pid}:\n${log.join("\n")}`));
  const endRuns = (at, key) => {
    for (const run of replica.runs) if (key === undefined || run.key === key) run.end ??= at;
  };
  createInterface(child.stdout).on("line", (line) => {
    const { type, key, at, text } = JSON.parse(line);
    if (type === "log") log.push(`${(at / 1e6).toFixed(1)} ${text}`);
    else if (type === "begin") replica.runs.push({ key, begin: at, pid: child.pid });
    // A paused run does nothing. What it does on waking is judged by its writes.
    else endRuns(at, key);
    replica.hasFrozen ||= type === "frozen";
  });
  replica.kill = async () => {
    child.kill("SIGKILL");
    const at = now();
    await exited;
    endRuns(at);
  };
  return replica;
}

test(
  "three processes go through a join, SIGSTOP, a partition, SIGTERM and SIGKILL",
  { timeout: 300_000 },
  async () => {
    const { put, client, namespace } = await stage(cluster);
    const folder = await mkdtemp(join(tmpdir(), "keelson-replicas-"));
    onTestFinished(() => rm(folder, { recursive: true }));
    const slowly = { interval: 200, timeout: 120_000 };
    const rounds = [];
    const children = async () =>
      (await client.list(Secret, { namespace })).map(
        ({ metadata: { labels } }) => `${labels.key} ${labels.round}`,
      );
    const expected = () => rounds.flatMap((round) => keys.map((key) => `${key} ${round}`));
    const change = async (round) => {
      rounds.push(round);
      await Promise.all(keys.map((key) => put(key, { round })));
      await expect.poll(async () => new Set(await children()), slowly).toEqual(new Set(expected()));
    };
    const shares = async () => {
      const leases = await client.list(Lease, { namespace });
      const holders = (part) =>
        leases.filter(({ metadata }) => metadata.name.includes(part)).map(({ spec }) => spec.holderIdentity);
      return holders("-member-").map(
        (member) => holders("-shard-").filter((holder) => holder === member).length,
      );
    };
    const untilShared = async (...working) => {
      await expect.poll(shares, slowly).toEqual(working.map(() => 6 / working.length));
      const since = now();
      const busyKeys = () =>
        new Set(
          working.flatMap(({ runs }) => runs.filter(({ begin }) => begin > since).map(({ key }) => key)),
        );
      await expect.poll(busyKeys, slowly).toEqual(new Set(keys));
    };

    const replicas = await Promise.all([startReplica(namespace), startReplica(namespace)]);
    await change("start");
    await untilShared(...replicas);
    const [a, b, c] = [...replicas, (replicas[2] = await startReplica(namespace))];
    await expect.poll(async () => (await shares()).length, slowly).toBe(3);
    await change("join");
    await untilShared(a, b, c);

    await put(keys[0], { round: "sigstop", freezeLock: join(folder, "lock") });
    await expect.poll(() => replicas.some(({ hasFrozen }) => hasFrozen), slowly).toBe(true);
    await change("sigstop");
    replicas.find(({ hasFrozen }) => hasFrozen).child.kill("SIGCONT");
    await untilShared(a, b, c);

    const heal = a.relay.blackHole();
    await change("partition");
    await untilShared(b, c);
    heal();
    await untilShared(a, b, c);

    const leaving = change("sigterm");
    b.child.kill("SIGTERM");
    expect(await b.exited).toEqual([0, null]);
    await leaving;
    await untilShared(a, c);

    await Promise.all([change("sigkill"), c.kill()]);
    await untilShared(a);
    a.child.kill("SIGTERM");
    expect(await a.exited).toEqual([0, null]);

    expect((await children()).sort()).toEqual(expected().sort());
    expect(await shares()).toEqual([]);
    const runs = replicas.flatMap((replica) => replica.runs).sort((one, other) => one.begin - other.begin);
    const overlaps = keys.flatMap((key) => {
      const ofKey = runs.filter((run) => run.key === key);
      return ofKey.slice(1).flatMap((run, at) => (run.begin < ofKey[at].end ? [[ofKey[at], run]] : []));
    });
    expect(overlaps).toEqual([]);
  },
);
