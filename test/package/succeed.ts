import { expect } from "vitest";
import { start } from "../cli/support.js";

const quietNpm = { npm_config_audit: "false", npm_config_fund: "false", npm_config_prefer_offline: "true" };

/** Runs a command that must succeed, and gives its output. */
export async function succeed(cwd: string, command: string, ...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await start(command, args, { cwd, env: quietNpm }).ended;
  expect(code, `${command} ${args.join(" ")}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}
