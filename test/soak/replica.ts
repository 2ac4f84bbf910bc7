import { fork } from "node:child_process";
import { once } from "node:events";
import { renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ServiceAccount } from "keelson/kinds";
import { startRelay } from "keelson/testing";

/** A replica in a process of its own, behind a relay of its own, with a token that can be made to expire. */
export class Replica {
  /** An unhandled rejection or exception ends the process, so it shows here. */
  unexpectedExits = [];
  #cluster;
  #log;
  #tokenFile;
  #token;
  #process;

  static async start(name, cluster, log, { http2 }) {
    const replica = new Replica();
    Object.assign(replica, { name, relay: await startRelay(cluster.config, { http2 }) });
    replica.#cluster = cluster;
    replica.#log = log;
    replica.#tokenFile = join(dirname(cluster.kubeconfigPath), `${name}.token`);
    await replica.expireToken();
    await replica.launch();
    return replica;
  }

  async launch() {
    const child = fork(
      new URL("replica-process.ts", import.meta.url),
      [this.relay.kubeconfigPath, this.#tokenFile],
      {
        execArgv: ["--import=tsx", "--expose-gc"],
        stdio: ["ignore", this.#log, this.#log, "ipc"],
      },
    );
    this.#process = child;
    child.on("exit", (code, signal) => {
      if (this.#process === child)
        this.unexpectedExits.push(`${this.name} exited by itself (${signal ?? code})`);
    });
    await once(child, "message");
  }

  async ask(question) {
    if (this.unexpectedExits.length > 0) throw new Error(this.unexpectedExits.join("\n"));
    this.#process.send(question);
    const [answer] = await once(this.#process, "message");
    return answer;
  }

  signal(name) {
    this.#process.kill(name);
  }

  async kill() {
    const child = this.#process;
    this.#process = undefined;
    if (child?.kill("SIGKILL")) await once(child, "exit");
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
    await this.relay.stop();
  }
}
