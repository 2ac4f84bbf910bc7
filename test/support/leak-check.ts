// A worker runs one test file after another, so whatever a file leaves in the process would meet the next file.
// This setup runs around each file, and fails the one that left something, rather than its victim.
import { afterAll, expect, vi } from "vitest";

const events = ["SIGINT", "SIGTERM", "exit", "uncaughtException", "unhandledRejection"];
const handles = ["TCPServerWrap", "ProcessWrap"];

function processState() {
  const resources = process.getActiveResourcesInfo();
  return {
    folder: process.cwd(),
    hasFakeTimers: vi.isFakeTimers(),
    listeners: Object.fromEntries(events.map((name) => [name, process.listenerCount(name)])),
    serversAndChildren: resources.filter((name) => handles.includes(name)).sort(),
  };
}

const before = processState();
const environment = { ...process.env };

// Hooks run in reverse, so this one follows the file's own.
afterAll(async () => {
  // Only names are compared, as a failure would print the values.
  const names = Object.keys({ ...environment, ...process.env });
  const changed = names.filter((name) => process.env[name] !== environment[name]);
  expect(changed, "This file left environment variables changed. Restore them").toEqual([]);
  const message = "This file left something in its worker. Undo it, or name the file *.isolated.test.ts";
  await vi.waitFor(() => expect(processState(), message).toEqual(before), { timeout: 30_000, interval: 10 });
});
