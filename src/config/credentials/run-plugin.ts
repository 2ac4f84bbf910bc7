import { ignore, onAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { toError } from "../../core/errors.js";
import { ConfigError, type ExecPlugin } from "../config.js";
import { mebibyte } from "../files.js";

const deadlineMs = 2 * 60_000;
/** A person may be typing a password or finding a phone. */
const interactiveDeadlineMs = 10 * 60_000;

export interface PluginRun {
  /** The value of KUBERNETES_EXEC_INFO. */
  readonly info: string;
  readonly interactive: boolean;
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

const batchRemedy =
  'To run a .cmd or .bat file, write "command: cmd.exe", and begin args with "/c" and the file\'s path.';

/** Node's own errors carry the arguments, which may be secret, so only their code is passed on. */
function startFailure({ installHint }: ExecPlugin, error: unknown): string {
  const { code = "an unknown error" } = error as NodeJS.ErrnoException;
  if (code !== "ENOENT") return `could not be started (${code}). Check its permissions and arguments.`;
  // A kubeconfig must not be able to send escape codes to a terminal.
  const hint = installHint?.replace(/[^\P{C}\t\n]/gu, "").trim();
  const problem = `was not found. ${hint ?? "Install it, or correct the command or PATH."}`;
  // Node's search of PATH passes over batch files, where kubectl's finds them.
  return process.platform === "win32" ? `${problem} ${batchRemedy}` : problem;
}

/** Runs an exec plugin to its end and returns what it printed. Its stderr is ours. */
export async function runPlugin(
  plugin: ExecPlugin,
  { info, interactive, clock, signal }: PluginRun,
): Promise<Buffer> {
  const { spawn } = await import("node:child_process");
  signal.throwIfAborted();
  const failure = (problem: string) => new ConfigError(`The exec plugin ${plugin.command} ${problem}`);
  // Node refuses them, because cmd.exe would read the arguments as commands.
  if (process.platform === "win32" && /\.(cmd|bat)$/i.test(plugin.command)) {
    throw failure(`needs a shell, and plugins run without one. ${batchRemedy}`);
  }
  const start = () => {
    try {
      return spawn(plugin.command, plugin.args ?? [], {
        env: { ...process.env, ...plugin.env, KUBERNETES_EXEC_INFO: info },
        stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
        windowsHide: true,
      });
    } catch (error) {
      throw failure(startFailure(plugin, error));
    }
  };

  const child = start();
  const limitMs = interactive ? interactiveDeadlineMs : deadlineMs;
  let [cancelDeadline, unlink] = [ignore, ignore];
  try {
    return await new Promise<Buffer>((resolve, reject) => {
      const fail = (problem: string) => reject(failure(problem));
      child.on("error", (error) => fail(startFailure(plugin, error)));
      if (child.pid === undefined) return;

      const chunks: Buffer[] = [];
      let size = 0;
      child.stdout.on("data", (chunk: Buffer) => {
        size += chunk.length;
        if (size > mebibyte) fail("printed over 1 MiB. It must print only an ExecCredential.");
        else chunks.push(chunk);
      });
      child.on("close", (code, killedBy) => {
        if (code === 0) resolve(Buffer.concat(chunks));
        else
          fail(
            `ended with ${killedBy ?? `exit code ${code ?? "?"}`}. See its messages on stderr, or log in again.`,
          );
      });
      cancelDeadline = clock.after(limitMs, () =>
        fail(`did not finish in ${limitMs / 1000} s. Run it by hand to see what it waits for.`),
      );
      unlink = onAbort(signal, () => reject(toError(signal.reason)));
    });
  } finally {
    cancelDeadline();
    unlink();
    if (child.pid !== undefined) {
      child.kill("SIGKILL");
      // A process that the plugin started may still hold the pipe.
      child.stdout.destroy();
    }
  }
}
