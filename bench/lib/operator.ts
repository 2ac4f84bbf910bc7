// Runs a WebApp operator as a Pod would, and measures it from outside, so that Node and Go are read in the same way.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readdirSync, readFileSync } from "node:fs";
import { get } from "node:http";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { benchPath } from "./processes.js";

const host = "127.0.0.1";
const patienceMs = 600_000;

/**
 * Starts a peer's operator with the flags of the generated manifests, and waits until it is ready. One that is
 * `deployed` also holds a Lease, and is probed and scraped. Without that, it only has its ports open.
 */
export async function startOperator(peer, cluster, { name = "webapp", deployed = true } = {}) {
  const { command, env } = peer.operator;
  const [metricsPort, healthPort] = await freePorts(2);
  const flags = [
    `--name=${name}`,
    ...(deployed ? ["--leader-election"] : []),
    `--host=${host}`,
    `--metrics-port=${metricsPort}`,
    `--health-port=${healthPort}`,
  ];
  const logFile = benchPath("out/operator.log");
  const log = openSync(logFile, "a");
  const began = performance.now();
  const child = spawn(command[0], [...command.slice(1), ...flags], {
    env: { KUBECONFIG: cluster.kubeconfigPath, ...env },
    stdio: ["ignore", log, log],
  });
  closeSync(log);
  const exited = once(child, "exit");
  const timers = [];
  const stop = async (signal) => {
    timers.forEach(clearInterval);
    child.kill(signal);
    await exited;
  };

  /** Asks `isDone` again and again, and fails if the operator has ended or takes far too long. */
  async function until(what, everyMs, isDone) {
    const deadline = performance.now() + patienceMs;
    while (!(await isDone())) {
      const hasEnded = child.exitCode !== null || child.signalCode !== null;
      if (hasEnded || performance.now() > deadline) {
        await stop("SIGKILL");
        throw new Error(`${peer.name} ${hasEnded ? "ended" : "timed out"} before ${what}. See ${logFile}.`);
      }
      await setTimeout(everyMs);
    }
  }

  await until("it was ready", 20, async () => (await read(healthPort, "/readyz")) !== undefined);
  const readyMs = performance.now() - began;
  if (deployed) {
    timers.push(
      setInterval(read, 5000, healthPort, "/readyz"),
      setInterval(read, 20_000, healthPort, "/healthz"),
      setInterval(read, 20_000, metricsPort, "/metrics"),
    );
  }
  return {
    readyMs,
    until,
    cpuMs: () => cpuMsOf(child.pid),
    rssMb: () => statusMb(child.pid, "VmRSS"),
    peakRssMb: () => statusMb(child.pid, "VmHWM"),
    reconciles: async () =>
      sumOf((await read(metricsPort, "/metrics")) ?? "", /^controller_runtime_reconcile_total/),
    /** Stops the operator as the kubelet does, so that it releases its Lease. */
    terminate: () => stop("SIGTERM"),
    [Symbol.asyncDispose]: () => stop("SIGKILL"),
  };
}

/** Adds up the series of a Prometheus page whose lines match every pattern. */
export function sumOf(page, ...patterns) {
  return page
    .split("\n")
    .filter((line) => patterns.every((pattern) => pattern.test(line)))
    .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

/**
 * The scheduler's count of nanoseconds, for all threads. /proc/PID/stat counts in steps of 10 ms, which is too coarse
 * for an idle process. A thread that has ended would be missed, but Node and Go both keep theirs.
 */
function cpuMsOf(pid) {
  return readdirSync(`/proc/${pid}/task`)
    .map((thread) => parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8")) / 1e6)
    .reduce((sum, ms) => sum + ms);
}

function statusMb(pid, field) {
  const [, kib] = new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"));
  return (kib * 1024) / 1e6;
}

/** Gives a page, or nothing unless it comes with a 200. Each request has a new connection, as the kubelet's do. */
async function read(port, path) {
  try {
    const response = await new Promise((resolve, reject) =>
      get({ host, port, path, agent: false }, resolve).on("error", reject),
    );
    const page = await text(response);
    return response.statusCode === 200 ? page : undefined;
  } catch {
    return undefined;
  }
}

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, host));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}
