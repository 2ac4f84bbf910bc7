import { Manager, UsageError } from "keelson";
import { expect, test } from "vitest";

test.each([
  [{ metrics: true }, /metrics: expected an options object/],
  [{ metrics: {} }, /port must be a whole number/],
  [{ health: { port: 70_000 } }, /up to 65535/],
  [{ health: { port: "8080" } }, /port must be a whole number/],
  [{ metrics: { port: 0, host: "" } }, /host must be an address/],
  [{ metrics: { port: 0, extra: "text" } }, /extra must be a function/],
  [{ metrics: { port: 0, secure: "yes" } }, /give true, or \{ certFile, keyFile \}/],
  [{ metrics: { port: 0, secure: { certFile: "a" } } }, /give true, or/],
  [{ metrics: { port: 8080, secure: true }, health: { port: 8080 } }, /probes have no login/],
  [{ inspector: { port: 0, host: "localhost" } }, /unknown option "host"/],
  [{ inspector: { port: 8080 }, health: { port: 8080 } }, /cannot share port 8080/],
  [{ metrics: { port: 8080 }, health: { port: 8080, host: "::1" } }, /give both the same host/],
  [{ health: { port: 0, ready: [() => true] } }, /give checks by name/],
  [{ health: { port: 0, live: null } }, /give checks by name/],
  [{ health: { port: 0, ready: { db: true } } }, /db must be a function/],
  [{ health: { port: 0, live: { "a/b": () => true } } }, /goes in a URL/],
  [{ health: { port: 0, live: { ping: () => true } } }, /named "ping" already/],
])("refuses %j", (options, message) => {
  expect(() => new Manager(options)).toThrow(message);
  expect(() => new Manager(options)).toThrow(UsageError);
});
