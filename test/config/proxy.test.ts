import { expect, test } from "vitest";
import { proxyFor } from "../../src/config/proxy.js";

const proxy = (server, env, proxyUrl?) => proxyFor({ server, namespace: "default", proxyUrl }, env)?.href;

test("the server's scheme picks the variable, and upper case wins", () => {
  const env = { HTTPS_PROXY: "http://upper:1", https_proxy: "http://lower:1", http_proxy: "plain:2" };
  expect(proxy("https://api.test", env)).toBe("http://upper:1/");
  expect(proxy("https://api.test", { ...env, HTTPS_PROXY: "" })).toBe("http://lower:1/");
  expect(proxy("http://api.test", env)).toBe("http://plain:2/");
  expect(proxy("https://api.test", { HTTP_PROXY: "http://a", ALL_PROXY: "http://a" })).toBeUndefined();
});

test("proxy-url overrides every variable, even for loopback", () => {
  const env = { HTTPS_PROXY: "http://other", NO_PROXY: "*" };
  expect(proxy("https://127.0.0.1", env, "socks5h://own:1080")).toBe("socks5://own:1080");
});

test("an unsupported scheme is named, and its password is not", () => {
  expect(() => proxy("https://api.test", { HTTPS_PROXY: "socks4://me:s3cret@a" })).toThrow(
    /^HTTPS_PROXY has the unsupported scheme "socks4"(?!.*s3cret)/,
  );
});

test.each([
  ["localhost", "", true],
  ["127.8.0.1", "", true],
  ["[::1]", "", true],
  ["api.test", "*", true],
  ["api.test", "other, API.test ,", true],
  ["eu.api.test", "api.test", true],
  ["myapi.test", "api.test", false],
  ["api.test", ".api.test", false],
  ["eu.api.test", ".api.test", true],
  ["api.test", "*.api.test", false],
  ["eu.api.test", "*.api.test", true],
  ["api.test", "api.test:443", true],
  ["api.test:6443", "api.test:443", false],
  ["bücher.test", "bücher.test", true],
  ["10.96.0.1", "10.96.0.0/12", true],
  ["10.112.0.1", "10.96.0.0/12", false],
  ["10.96.0.1", "10.96.0.0/99,:443,0.1", false],
  ["10.96.0.1:6443", "10.96.0.1:6443", true],
  ["10.96.0.1", "::/0", false],
  ["[fd00::1]", "fd00::/8", true],
  ["[fd00::1]", "fd00:0:0::1", true],
  ["[fd00::1]", "[fd00::1]:443", true],
  ["[fd00::1]", "[fd00::1]:6443", false],
])("%s with NO_PROXY=%j goes direct: %s", (host, NO_PROXY, direct) => {
  expect(proxy(`https://${host}`, { HTTPS_PROXY: "http://proxy.test", NO_PROXY }) === undefined).toBe(direct);
});
