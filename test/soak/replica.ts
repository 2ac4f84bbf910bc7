import { fork } from "node:child_process";
import { once } from "node:events";
import { renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ServiceAccount } from "keelson/kinds";
import { startRelay } from "keelson/testing";

/**
 * A replica that runs `program` in a process of its own, with a token that can be made to expire. Given the options
 * of a `relay`, it reaches the server through one of its own. `args` follow the usual arguments.
 */
export class Replica {
  /** An unhandled rejection or exception ends the process, so it shows here. */
  unexpectedExits = [];
  #cluster;
  #log;
  #program;
  #args;
  #tokenFile;
  #token;
  #process;

  static async start(name, cluster, log, { program, relay, args = [] }) {
    const replica = new Replica();
    Object.assign(replica, { name, relay: relay && (await startRelay(cluster.config, relay)) });
    replica.#cluster = cluster;
    replica.#log = log;
    replica.#program = program;
    replica.#args = args;
    replica.#tokenFile = join(dirname(cluster.kubeconfigPath), `${name}.token`);
    await replica.expireToken();
    await replica.launch();
    return replica;
  }

  async launch() {
    const { kubeconfigPath } = this.relay ?? this.#cluster;
    const child = fork(this.#program, [kubeconfigPath, this.#tokenFile, ...this.#args], {
      execArgv: ["--import=tsx", "--expose-gc"],
      stdio: ["ignore", this.#log, this.#log, "ipc"],
    });
    this.#process = child;
    child.on("exit", (code, signal) => {
      if (this.#process === child)
        this.unexpectedExits.push(`${this.name} exited by itself (${signal ?? code})`);
    });
    await this.#nextMessage();
  }

  async ask(question) {
    if (this.unexpectedExits.length > 0) throw new Error(this.unexpectedExits.join("\n"));
    this.#process.send(question);
    return this.#nextMessage();
  }

  async #nextMessage() {
    const heard = new AbortController();
    const next = (event) => once(this.#process, event, { signal: heard.signal });
    const exit = next("exit").then(() => Promise.reject(new Error(`${this.name} exited before it answered`)));
    const [message] = await Promise.race([next("message"), exit]).finally(() => heard.abort());
    return message;
  }

  signal(name) {
    this.#process.kill(name);
  }

  async kill(signal = "SIGKILL") {
    const child = this.#process;
    this.#process = undefined;
    if (child?.kill(signal)) await once(child, "exit");
  }

  /** Puts a new token in the file, as the kubelet does, and refuses the old one from now on. */
  async expireToken() {
    const request = { metadata: { name: "soak" }, spec: { expirationSeconds: 86_400 } };
    const { status } = await this.#cluster.client.create(ServiceAccount, request, { subresource: "token" });
    writeFileSync(`${this.#tokenFile}.new`, status.token, { mode: 0o600 });
    renameSync(`${this.#tokenFile}.new`, this.#tokenFile);
    if (this.#token) this.relay.fail({ token: this.#token }, 401);
    this.#token = status.token;
  }

  async [Symbol.asyncDispose]() {
    await this.kill();
    await this.relay?.stop();
  }
}
