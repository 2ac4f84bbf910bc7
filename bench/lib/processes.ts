import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const benchPath = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** Starts a program that answers in JSON lines. It inherits no environment, so no stray tuning and no proxy. */
export function launch({ command, env = {} }, args, kubeconfig) {
  const child = spawn(command[0], [...command.slice(1), ...args], {
    env: { KEELSON_LOG: "warn", ...(kubeconfig && { KUBECONFIG: kubeconfig }), ...env },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    async next() {
      const { value, done } = await lines.next();
      if (done) throw new Error(`${command.join(" ")} ended without an answer`);
      return JSON.parse(value);
    },
    sendLine: () => child.stdin.write("\n"),
    async [Symbol.asyncDispose]() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}

export async function figuresOf(program, args, kubeconfig) {
  await using running = launch(program, args, kubeconfig);
  return await running.next();
}
