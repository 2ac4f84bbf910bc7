import { type ChildProcess, spawn } from "node:child_process";
import { rmSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { type Deferred, deferred, ignore } from "../core/async.js";

/**
 * The supervisor's whole program. It is text so that it survives bundlers and needs no loader.
 * The kernel closes its IPC channel however the parent ends, and that is its cue to clean up.
 */
const program = `
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const folder = fs.mkdtempSync(process.env.KEELSON_FOLDER_PREFIX);
const children = new Set();
let closing = false;
const tell = (message) => process.connected && process.send(message, () => {});
function finish() {
  if (!closing || children.size > 0) return;
  try {
    fs.rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
  } finally {
    process.kill(-process.pid, "SIGKILL"); // The whole group, in case a child left children.
  }
}
function close() {
  closing = true;
  for (const child of children) child.kill("SIGKILL");
  finish();
}
for (const event of ["disconnect", "SIGTERM", "SIGINT", "SIGHUP", "uncaughtException"]) process.on(event, close);
process.on("message", ({ id, command, args, env, log }) => {
  if (closing) return;
  const output = fs.openSync(log, "a");
  const child = spawn(command, args, { cwd: folder, env, stdio: ["ignore", output, output] });
  fs.closeSync(output);
  children.add(child);
  const end = (outcome) => {
    children.delete(child);
    tell({ type: "ended", id, outcome });
    finish();
  };
  child.on("spawn", () => tell({ type: "started", id, pid: child.pid }));
  child.on("error", (error) => end(error.message));
  child.on("exit", (code, signal) => end(signal ?? "exit code " + code));
});
if (process.connected) tell({ type: "ready", folder });
else close();
`;

type Report =
  | { type: "ready"; folder: string }
  | { type: "started"; id: number; pid: number }
  | { type: "ended"; id: number; outcome: string };

export const cleanExit = "exit code 0";
const tailLines = 20;

/** One run of a program under a supervisor. */
export class Supervised {
  readonly name: string;
  readonly logPath: string;
  readonly pid = deferred<number>();
  readonly #ended = deferred<string>();
  #outcome: string | undefined;

  constructor(name: string, logPath: string) {
    this.name = name;
    this.logPath = logPath;
  }

  /** How it ended, or `undefined` while it runs. */
  get outcome(): string | undefined {
    return this.#outcome;
  }

  get ended(): Promise<string> {
    return this.#ended.promise;
  }

  markEnded(outcome: string): void {
    this.#outcome ??= outcome;
    this.pid.reject(new Error(`${this.name} did not start: ${outcome}`));
    this.#ended.resolve(outcome);
  }

  async signal(name: NodeJS.Signals): Promise<void> {
    const pid = await this.pid.promise.catch(ignore);
    if (pid && this.#outcome === undefined) signalIfAlive(pid, name);
  }

  async kill(): Promise<void> {
    await this.signal("SIGKILL");
    await this.ended;
  }

  /** An error that says what went wrong and shows the end of the log, which is about to be deleted. */
  async failure(problem: string): Promise<Error> {
    const log = await readFile(this.logPath, "utf8").catch(() => "");
    const tail = log.trimEnd().split("\n").slice(-tailLines);
    const shown = tail.map((line) => `  ${line.slice(0, 500)}`).join("\n");
    return new Error(`${this.name} ${problem}.${log ? ` Its log ends:\n${shown}` : ""}`);
  }
}

function signalIfAlive(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has just ended by itself.
  }
}

/**
 * Owns a private folder and the programs that work in it, and ends both when this process ends, even by
 * SIGKILL. They have a process group of their own, so Ctrl-C leaves them up while this process drains.
 */
export class Supervisor {
  readonly #process: ChildProcess;
  readonly #ready: Deferred<void> = deferred();
  readonly #gone: Deferred<void> = deferred();
  readonly #running = new Map<number, Supervised>();
  #folder = "";
  #nextId = 0;

  /** The folder's path is `prefix` and a random ending. */
  static async start(prefix: string): Promise<Supervisor> {
    const child = spawn(process.execPath, ["-e", program], {
      detached: true,
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      // Runtimes disagree on where the arguments of `-e` begin, so the prefix is not one.
      env: { ...process.env, NODE_OPTIONS: "", KEELSON_FOLDER_PREFIX: prefix },
    });
    const supervisor = new Supervisor(child);
    const fail = (cause: unknown) => {
      supervisor.#ready.reject(
        new Error(`Could not make a folder at ${prefix}*. Is it writable?`, { cause }),
      );
      void supervisor.#cleanUp();
    };
    child.on("message", (report: Report) => supervisor.#receive(report));
    child.on("error", fail).on("exit", () => fail(undefined));
    await supervisor.#ready.promise;
    return supervisor;
  }

  private constructor(child: ChildProcess) {
    this.#process = child;
  }

  get folder(): string {
    return this.#folder;
  }

  /** Runs a program in the folder, with its output in `<name>.log` there. */
  run(name: string, command: string, args: readonly string[], env: NodeJS.ProcessEnv): Supervised {
    const id = this.#nextId++;
    const child = new Supervised(name, join(this.#folder, `${name}.log`));
    if (this.#process.connected) {
      // Done here and at once, so that nobody takes the last run's log for this one's.
      rmSync(child.logPath, { force: true });
      this.#running.set(id, child);
      this.#process.send({ id, command, args, env, log: child.logPath }, ignore);
    } else {
      child.markEnded("already stopped");
    }
    return child;
  }

  /** Resolves once the programs and the folder are gone. */
  close(): Promise<void> {
    if (this.#process.connected) this.#process.disconnect();
    return this.#gone.promise;
  }

  #receive(report: Report): void {
    switch (report.type) {
      case "ready":
        this.#folder = report.folder;
        this.#ready.resolve();
        return;
      case "started":
        return this.#running.get(report.id)?.pid.resolve(report.pid);
      case "ended":
        this.#running.get(report.id)?.markEnded(report.outcome);
        this.#running.delete(report.id);
    }
  }

  /** Repeats the supervisor's own last steps, since it may have been killed before them. */
  async #cleanUp(): Promise<void> {
    if (this.#process.pid) signalIfAlive(-this.#process.pid, "SIGKILL");
    for (const child of this.#running.values()) child.markEnded("stopped");
    this.#running.clear();
    if (this.#folder) await rm(this.#folder, { recursive: true, force: true, maxRetries: 10 }).catch(ignore);
    this.#gone.resolve();
  }
}
