import { type ChildProcess, fork } from "node:child_process";
import { extname } from "node:path";
import { deferred, ignore, settlesWithin } from "../../core/async.js";
import { systemClock } from "../../core/clock.js";
import { say } from "../exit.js";
import { moduleArguments } from "../operator/module-arguments.js";
import type { Assignment, Go, Report } from "./messages.js";

/** A Pod's default grace period. */
const graceMs = 30_000;
const entry = new URL(`child${extname(import.meta.url)}`, import.meta.url);

/** One version of the user's code. It has its own process, as a module cannot be unloaded. */
export class Generation {
  readonly #child: ChildProcess;
  readonly #loaded = deferred<boolean>();
  readonly #exited = deferred();
  #isStopping = false;

  static fork(assignment: Assignment, kubeconfig: string, onReport: (report: Report) => void): Generation {
    const env = { ...process.env, KUBECONFIG: kubeconfig };
    return new Generation(fork(entry, [JSON.stringify(assignment), ...moduleArguments()], { env }), onReport);
  }

  private constructor(child: ChildProcess, onReport: (report: Report) => void) {
    this.#child = child;
    const end = () => {
      this.#loaded.resolve(false);
      this.#exited.resolve();
    };
    child.on("exit", end);
    child.on("error", (error) => {
      say(`error: ${error.message}`);
      if (child.pid === undefined) end();
    });
    child.on("message", (report: Report) => {
      if (report.type === "loaded") this.#loaded.resolve(true);
      else onReport(report);
    });
  }

  /** False if the process ended first. It has touched no cluster yet. */
  get loaded(): Promise<boolean> {
    return this.#loaded.promise;
  }

  /** Resolves when the process has ended, to whether it was asked to. */
  async ended(): Promise<boolean> {
    await this.#exited.promise;
    return this.#isStopping;
  }

  go(message: Go): void {
    this.#child.send(message, ignore);
  }

  /** No signal is sent: after a Ctrl-C it would be the second, which ends a manager without a drain. */
  async stop(): Promise<void> {
    this.#isStopping = true;
    if (this.#child.connected) this.#child.disconnect();
    if (await settlesWithin(systemClock, graceMs, this.#exited.promise)) return;
    say(`The operator did not stop within ${graceMs / 1000} s, and is being killed.`);
    await this.kill();
  }

  async kill(): Promise<void> {
    this.#isStopping = true;
    this.#child.kill("SIGKILL");
    await this.#exited.promise;
  }
}
