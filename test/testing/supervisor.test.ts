import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Supervisor } from "../../src/testing/supervisor.js";
import { isRunning, runProgram } from "./processes.js";

const prefix = join(tmpdir(), "keelson-test-");

async function startParent(prelude = "") {
  const parent = runProgram(`
    const { Supervisor } = await import("./src/testing/supervisor.ts");
    const supervisor = await Supervisor.start(${JSON.stringify(prefix)});
    const pid = await supervisor.run("sleep", "sleep", ["600"], process.env).pid.promise;
    ${prelude}
    console.log(JSON.stringify({ pid, folder: supervisor.folder }));`);
  const { pid, folder } = await parent.nextJson();
  const left = () => [isRunning(pid), existsSync(folder)];
  expect(left()).toEqual([true, true]);
  return { ...parent, left };
}

test.each(["SIGKILL", "SIGINT"])("nothing outlives a parent whose process group gets %s", async (signal) => {
  const { child, left } = await startParent();
  process.kill(-child.pid, signal);
  await expect.poll(left).toEqual([false, false]);
});

test("Ctrl-C leaves the programs running until the parent has drained", async () => {
  const { child, left, nextJson, exited } = await startParent(`
    process.once("SIGINT", async () => {
      const outcome = await supervisor.run("true", "true", [], process.env).ended;
      process.once("SIGUSR2", () => supervisor.close());
      console.log(JSON.stringify(outcome));
    });`);
  process.kill(-child.pid, "SIGINT");
  expect(await nextJson()).toBe("exit code 0");
  expect(left()).toEqual([true, true]);
  child.kill("SIGUSR2");
  expect(await exited).toEqual([0, null]);
  await expect.poll(left).toEqual([false, false]);
});

test("the parent cleans up if the supervisor itself is killed", async () => {
  const supervisor = await Supervisor.start(prefix);
  onTestFinished(() => supervisor.close());
  const program = supervisor.run("sh", "sh", ["-c", "echo $PPID; exec sleep 600"], process.env);
  const pid = await program.pid.promise;
  const supervisorPid = async () => Number(await readFile(program.logPath, "utf8"));
  await expect.poll(supervisorPid).toBeGreaterThan(1);
  process.kill(await supervisorPid(), "SIGKILL");
  await expect.poll(() => [isRunning(pid), existsSync(supervisor.folder)]).toEqual([false, false]);
});

test("names a program that cannot be run and a folder that cannot be made", async () => {
  const supervisor = await Supervisor.start(prefix);
  onTestFinished(() => supervisor.close());
  const absent = join(supervisor.folder, "absent");
  expect(await supervisor.run("absent", absent, [], {}).ended).toContain("ENOENT");
  await expect(Supervisor.start(join(absent, "data-"))).rejects.toThrow("Could not make a folder");
});
