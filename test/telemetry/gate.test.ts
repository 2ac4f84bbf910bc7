import { expect, test } from "vitest";
import { Gate } from "../../src/telemetry/metrics/gate.js";
import { ManualClock } from "../support/manual-clock.js";
import { recordingLogger } from "../support/recording-logger.js";

/** A gate before a pretended API server, which knows the tokens that start with "good". */
function gateOf() {
  const [clock, logger] = [new ManualClock(), recordingLogger()];
  const server = { reviewed: [], isAllowed: true, trouble: undefined };
  const create = async ({ kind }, { spec }, { signal }) => {
    if (kind !== "TokenReview") return { status: { allowed: server.isAllowed } };
    server.reviewed.push(spec.token);
    await server.trouble?.(spec.token, signal);
    return { status: { authenticated: spec.token.startsWith("good"), user: { username: "a" } } };
  };
  const gate = new Gate({ create }, { clock, logger });
  const ask = async (token) => (await gate.refusalOf(`Bearer ${token}`))?.status ?? 200;
  return { clock, logger, server, ask };
}

test("an answer is remembered, a refusal only briefly, and scrapes that overlap share one review", async () => {
  const { clock, server, ask } = gateOf();
  expect(await Promise.all([ask("good"), ask("good")])).toEqual([200, 200]);
  server.isAllowed = false;
  await clock.advance(59_999);
  expect([await ask("good"), server.reviewed]).toEqual([200, ["good"]]);
  await clock.advance(1);
  expect(await ask("good")).toBe(403);
  server.isAllowed = true;
  expect(await ask("good")).toBe(403);
  await clock.advance(5000);
  expect(await ask("good")).toBe(200);
});

test("many bad tokens push out one another, and not a good one", async () => {
  const { server, ask } = gateOf();
  await ask("good");
  for (let at = 0; at < 300; at++) expect(await ask(`bad${at}`)).toBe(401);
  server.reviewed.length = 0;
  for (const token of ["good", "bad299", "bad0"]) await ask(token);
  expect(server.reviewed).toEqual(["bad0"]);
});

test("a review that fails lets nobody in, is not remembered, and is logged once without the token", async () => {
  const { logger, server, ask } = gateOf();
  server.trouble = (token) => Promise.reject(new Error(`Cannot review ${token}`));
  expect([await ask("good-secret"), await ask("good-secret")]).toEqual([503, 503]);
  expect(logger.lines).toMatchObject([{ level: "error", reason: "Cannot review [redacted]" }]);
  expect(JSON.stringify(logger.lines)).not.toContain("good-secret");
  server.trouble = undefined;
  expect(await ask("good-secret")).toBe(200);
});

test("reviews that hang are limited in number and in time", async () => {
  const { clock, server, ask } = gateOf();
  await ask("good");
  server.trouble = (_, signal) => new Promise((_, reject) => (signal.onabort = () => reject(signal.reason)));
  const hanging = Array.from({ length: 16 }, (_, at) => ask(`good${at}`));
  expect([await ask("good16"), await ask("good")]).toEqual([429, 200]);
  await clock.advance(8000);
  expect(new Set(await Promise.all(hanging))).toEqual(new Set([503]));
});
