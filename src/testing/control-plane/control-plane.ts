import { generateKeyPairSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { access, cp, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { get } from "node:https";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { abortable, ignore } from "../../core/async.js";
import { pause, systemClock } from "../../core/clock.js";
import { toError } from "../../core/errors.js";
import { writeKubeconfig } from "../kubeconfig.js";
import type { Binaries } from "./binaries.js";
import { apiServerFlags, controllerManagerFlags, etcdFlags, etcdUrl, files } from "./flags.js";
import { type Supervised, Supervisor, cleanExit } from "../supervisor.js";

export interface ControlPlaneOptions {
  readonly binaries: Binaries;
  readonly apiServerArgs: readonly string[];
  /** Default: there is none. */
  readonly controllerManager?: { controllers: readonly string[]; args: readonly string[] } | undefined;
  /** Proposes a port for the API server. */
  readonly choosePort?: () => Promise<number>;
}

/** A limit for a hang. A start takes seconds, but many times that on a starved machine. */
const startLimitMs = 300_000;
const probeLimitMs = 15_000;
const probeEveryMs = 100;
const portAttempts = 5;

/** The processes of a cluster, each of which can be stopped and started again at the same address. */
export class ControlPlane {
  readonly binaries: Binaries;
  readonly #options: ControlPlaneOptions;
  readonly #supervisor: Supervisor;
  readonly #token = randomBytes(32).toString("hex");
  #port = 0;
  #etcd: Supervised | undefined;
  #apiServer: Supervised | undefined;
  #controllerManager: Supervised | undefined;
  #managerStarted: Promise<void> = Promise.resolve();
  #isManagerStartQueued = false;
  readonly #covered = new Map<string, Promise<void>>();

  /** Starts etcd and the API server. */
  static async start(options: ControlPlaneOptions, signal?: AbortSignal): Promise<ControlPlane> {
    signal?.throwIfAborted();
    const plane = new ControlPlane(options, await Supervisor.start(join(tmpdir(), "keelson-cluster-")));
    try {
      await plane.#writeCredentials();
      await plane.startEtcd(signal);
      await plane.#startOnFreePort(signal);
      const ca = await readFile(plane.#path(files.servingCertificate), "utf8");
      await writeKubeconfig(plane.kubeconfigPath, { server: plane.#server, ca, token: plane.#token });
      return plane;
    } catch (error) {
      await plane.stop();
      throw error;
    }
  }

  private constructor(options: ControlPlaneOptions, supervisor: Supervisor) {
    this.binaries = options.binaries;
    this.#options = options;
    this.#supervisor = supervisor;
  }

  /** Holds the data, the credentials and each component's log. */
  get folder(): string {
    return this.#supervisor.folder;
  }

  get hasControllerManager(): boolean {
    return Boolean(this.#options.controllerManager && this.binaries.controllerManager);
  }

  get kubeconfigPath(): string {
    return this.#path(files.kubeconfig);
  }

  stop(): Promise<void> {
    return this.#supervisor.close();
  }

  /** Kills the running one first, if there is one. So do the other two starts. */
  async startEtcd(signal?: AbortSignal): Promise<void> {
    await this.stopEtcd();
    const socket = this.#path(files.etcdSocket);
    await rm(socket, { force: true });
    this.#etcd = this.#run("etcd", this.binaries.etcd, etcdFlags());
    await this.#waitFor(this.#etcd, () => access(socket), signal);
  }

  async stopEtcd(): Promise<void> {
    await this.#etcd?.kill();
  }

  async startApiServer(signal?: AbortSignal): Promise<void> {
    await this.stopApiServer();
    const flags = apiServerFlags(this.#port, this.#options.apiServerArgs);
    this.#apiServer = this.#run("kube-apiserver", this.binaries.apiServer, flags);
    const ready = async () => {
      await this.#probe("/readyz", signal);
      // It reports ready a moment before it has made this namespace.
      await this.#probe("/api/v1/namespaces/default", signal);
    };
    await this.#waitFor(this.#apiServer, ready, signal);
  }

  async stopApiServer(): Promise<void> {
    await this.#apiServer?.kill();
  }

  /** Does nothing in a cluster without one. Calls that come during a start share the next one. */
  startControllerManager(signal?: AbortSignal): Promise<void> {
    if (!this.#isManagerStartQueued) {
      this.#isManagerStartQueued = true;
      this.#managerStarted = this.#managerStarted.catch(ignore).then(() => {
        this.#isManagerStartQueued = false;
        return this.#replaceControllerManager();
      });
    }
    return abortable(this.#managerStarted, signal);
  }

  /**
   * Resolves once the garbage collector knows these results of `installCrds`. It looks for new kinds when it starts,
   * and after that only every 30 s. Many tests install the same CRD, and only the first need restart it.
   */
  async collectGarbageOf(crds: readonly string[], signal?: AbortSignal): Promise<void> {
    const news = crds.filter((crd) => !this.#covered.has(crd));
    if (news.length > 0) {
      const restarted = this.startControllerManager();
      for (const crd of news) this.#covered.set(crd, restarted);
      restarted.catch(() => news.forEach((crd) => this.#covered.delete(crd)));
    }
    await abortable(Promise.all(crds.flatMap((crd) => this.#covered.get(crd) ?? [])), signal);
  }

  /** Discards all history, so that a watch or a page from before now gets a real 410 from etcd. */
  async compactEtcd(): Promise<void> {
    const status = JSON.parse(await this.#etcdctl("get", "none", "--write-out=json")) as {
      header: { revision: number };
    };
    await this.#etcdctl("compact", String(status.header.revision), "--physical");
  }

  /** The result takes etcd back to this moment, with no revision bump, and restarts the rest. */
  async snapshotEtcd(): Promise<() => Promise<void>> {
    const [data, copy] = [this.#path(files.etcdData), await mkdtemp(this.#path("snapshot-"))];
    // The files of a frozen etcd are what a crash would leave, and it recovers from those.
    await this.#etcd?.signal("SIGSTOP");
    await cp(data, copy, { recursive: true, filter: (path) => !path.endsWith(".tmp") }).finally(() =>
      this.#etcd?.signal("SIGCONT"),
    );
    return async () => {
      await this.stopApiServer();
      await this.stopEtcd();
      await rm(data, { recursive: true });
      await cp(copy, data, { recursive: true });
      await this.startEtcd();
      await this.startApiServer();
      await this.startControllerManager();
    };
  }

  get #server(): string {
    return `https://127.0.0.1:${this.#port}`;
  }

  #path(name: string): string {
    return join(this.folder, name);
  }

  /** The environment is not inherited: ETCD_* variables and proxies would change what these programs do. */
  #run(name: string, command: string, args: readonly string[]): Supervised {
    // Collecting garbage less often trades some memory for CPU, which tests have less of.
    return this.#supervisor.run(name, command, args, { GOGC: "200" });
  }

  async #replaceControllerManager(): Promise<void> {
    const [binary, options] = [this.binaries.controllerManager, this.#options.controllerManager];
    if (!binary || !options) return;
    await this.#controllerManager?.kill();
    const flags = controllerManagerFlags(options.controllers, options.args);
    const manager = (this.#controllerManager = this.#run("kube-controller-manager", binary, flags));
    // It serves no port, so its log is the one sign of life that holds for any choice of controllers.
    const started = async () => {
      const log = await readFile(manager.logPath, "utf8");
      if (!/Started controller|Waiting for caches to sync/.test(log))
        throw new Error("no controller has started");
    };
    await this.#waitFor(manager, started, undefined);
  }

  async #etcdctl(...args: string[]): Promise<string> {
    if (!this.binaries.etcdctl) throw new Error("These control-plane binaries include no etcdctl.");
    const limits = ["--dial-timeout=60s", "--command-timeout=60s"];
    const run = this.#run("etcdctl", this.binaries.etcdctl, [`--endpoints=${etcdUrl}`, ...limits, ...args]);
    const outcome = await run.ended;
    if (outcome !== cleanExit) throw await run.failure(`failed (${outcome})`);
    return readFile(run.logPath, "utf8");
  }

  async #writeCredentials(): Promise<void> {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    const key = privateKey.export({ type: "sec1", format: "pem" });
    await writeFile(this.#path(files.serviceAccountKey), key, { mode: 0o600 });
    await writeFile(this.#path(files.tokens), `${this.#token},admin,admin,system:masters\n`, { mode: 0o600 });
  }

  /** Another program can take the port between our finding it free and the server binding it. */
  async #startOnFreePort(signal: AbortSignal | undefined): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      this.#port = await (this.#options.choosePort ?? freePort)();
      try {
        await this.startApiServer(signal);
        return;
      } catch (error) {
        const taken = toError(error).message.includes("address already in use");
        if (!taken || attempt === portAttempts) throw error;
      }
    }
  }

  /** Repeats a check until it stops throwing. */
  async #waitFor(
    component: Supervised,
    check: () => Promise<void>,
    signal: AbortSignal | undefined,
  ): Promise<void> {
    const deadline = systemClock.now() + startLimitMs;
    for (;;) {
      const problem = await check().then(() => undefined, toError);
      signal?.throwIfAborted();
      // Nothing can start without etcd, so its end is the cause to show.
      for (const needed of [this.#etcd, component]) {
        if (needed?.outcome !== undefined)
          throw await needed.failure(`ended while starting (${needed.outcome})`);
      }
      if (!problem) return;
      if (systemClock.now() > deadline) {
        throw await component.failure(`was not ready within ${startLimitMs / 1000} s (${problem.message})`);
      }
      await pause(systemClock, probeEveryMs, signal);
    }
  }

  /** The token is sent only to a server that holds our certificate, never to a rival for the port. */
  async #probe(path: string, signal: AbortSignal | undefined): Promise<void> {
    const ca = await readFile(this.#path(files.servingCertificate));
    const headers = { authorization: `Bearer ${this.#token}` };
    await new Promise<void>((resolve, reject) => {
      const options = { ca, headers, signal, agent: false, timeout: probeLimitMs };
      const request = get(this.#server + path, options, (response) => {
        response.on("error", reject).resume();
        if (response.statusCode === 200) resolve();
        else reject(new Error(`${path} answered with HTTP ${String(response.statusCode)}`));
      });
      request.on("error", reject).on("timeout", () => request.destroy(new Error(`${path} did not answer`)));
    });
  }
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
