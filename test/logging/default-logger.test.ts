import { Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { defaultLogger } from "../../src/logging/default-logger.js";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

/** The default logger on a stand-in for standard error. */
function open({ isTTY = false, colours = false, level = "", format = "", failure } = {}) {
  const lines = [];
  const stderr = new Writable({
    write(chunk, _, done) {
      lines.push(String(chunk));
      done(failure);
    },
  });
  vi.spyOn(process, "stderr", "get").mockReturnValue(
    Object.assign(stderr, { isTTY, hasColors: () => colours }),
  );
  vi.stubEnv("KEELSON_LOG", level);
  vi.stubEnv("KEELSON_LOG_FORMAT", format);
  return { log: defaultLogger(), lines, stderr, texts: () => lines.map((line) => line.slice(9, -1)) };
}

test("a terminal gets readable lines", () => {
  const { log, lines, texts } = open({ isTTY: true });
  log
    .child({ controller: "web", object: "shop/a" })
    .warn({ err: new Error("why"), tries: 2, note: "a b" }, "Failed");
  log.debug("hidden");
  expect(lines[0]).toMatch(/^\d\d:\d\d:\d\d .*\n$/);
  expect(texts()).toEqual(['WARN  web shop/a Failed: why tries=2 note="a b"']);
});

test("colour follows standard error, whatever standard output is", () => {
  const { log, lines } = open({ isTTY: true, colours: true });
  log.error("Failed");
  expect(lines[0]).toContain("\x1b[31mERROR");
});

test("anything else gets JSON, without the other fields of an error", () => {
  const { log, lines } = open();
  log.error({ err: Object.assign(new Error("why"), { headers: { authorization: "token" } }) }, "Failed");
  expect(JSON.parse(lines[0])).toEqual({
    level: "error",
    time: expect.stringMatching(/^\d{4}-.*Z$/),
    msg: "Failed",
    err: { type: "Error", message: "why", stack: expect.stringContaining("default-logger.test") },
  });
});

test.each([true, false])("control characters are escaped in every place (terminal: %s)", (isTTY) => {
  const { log, lines } = open({ isTTY });
  const text = "a\n\r\x1b[2J\x7f\x9b\u2028\u202eb";
  log.warn({ controller: text, object: text, [text]: text, deep: [text], err: new Error(text) }, text);
  expect(lines[0].slice(0, -1)).not.toMatch(/[\p{Cc}\u2028\u202e]/u);
  if (isTTY) expect(lines[0]).toContain(String.raw`a\n\x0d\x1b[2J\x7f\x9b\u2028\u202eb`);
  else expect(JSON.parse(lines[0]).msg).toBe(text);
});

test.each([{}, { cause: new Error("why") }])(
  "a bug shows its frames, and a message cannot forge one: %$",
  (options) => {
    const { log, lines } = open({ isTTY: true });
    log.error({ err: new TypeError("bad\n    at forged", options) }, "Failed");
    expect(lines[0].split("\n")[1]).toMatch(/^ +at .*default-logger\.test/);
  },
);

test("a cause is told once", () => {
  const { log, texts } = open({ isTTY: true, colours: false });
  const cause = new Error("no licence");
  for (const message of ["Task", "Task: no licence"])
    log.error({ err: new Error(message, { cause }) }, "Failed");
  expect(texts()).toEqual(Array(2).fill("ERROR Failed: Task: no licence"));
});

test("fields may have any name and type", () => {
  const { log, texts } = open({ isTTY: true, colours: false });
  log.info({ level: 3, time: "noon", object: { name: "a" }, err: "plain" }, "Odd");
  expect(texts()).toEqual(['INFO  {"name":"a"} Odd: plain level=3 time=noon']);
});

test("the environment sets level and form, and a mistake there is named", () => {
  const { log, texts } = open({ level: "debug", format: "text" });
  log.debug("shown");
  expect(texts()).toEqual(["DEBUG shown"]);
  expect(open({ isTTY: true, level: "loud", format: "xml" }).texts()).toEqual([
    expect.stringContaining('KEELSON_LOG is "loud". Use one of'),
    expect.stringContaining('KEELSON_LOG_FORMAT is "xml". Use one of'),
  ]);
});

test("a closed pipe does not end the process", async () => {
  const { log, stderr } = open({ failure: new Error("EPIPE") });
  const emit = vi.spyOn(stderr, "emit");
  log.info("unheard");
  await nextTurn();
  expect(emit.mock.results[emit.mock.calls.findIndex(([name]) => name === "error")]).toEqual({
    type: "return",
    value: true,
  });
});
