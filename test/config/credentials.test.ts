import { readFile, rm } from "node:fs/promises";
import { inspect } from "node:util";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ConfigError } from "../../src/config/config.js";
import { openCredentials } from "../../src/config/credentials/open-credentials.js";
import { makeAuthority } from "../support/certificates.js";
import { ManualClock } from "../support/manual-clock.js";
import { recordingLogger } from "../support/recording-logger.js";
import { execV1, sandbox, scriptPlugin } from "./support.js";

const authority = await makeAuthority();
const [oldPair, newPair] = [await authority.issue("old"), await authority.issue("new")];

function open(config) {
  const [clock, logger] = [new ManualClock(), recordingLogger()];
  const credentials = openCredentials({ server: "https://127.0.0.1:1", ...config }, { clock, logger });
  const authorization = async () => (await credentials.current()).headers.authorization;
  return { clock, logger, credentials, authorization };
}

describe("files", () => {
  test("a token is reread after 50 s, and keeps the connection's material", async () => {
    const box = await sandbox();
    const { clock, credentials } = open({ user: { tokenFile: await box.write("token", "old\n") } });
    const first = await credentials.current();
    await box.write("token", Buffer.from("\uFEFFnew\r\n", "utf16le"));
    await clock.advance(49_999);
    expect(await credentials.current()).toBe(first);
    await clock.advance(1);
    const second = await credentials.current();
    expect([first.headers.authorization, second.headers.authorization]).toEqual(["Bearer old", "Bearer new"]);
    expect(second.tls).toBe(first.tls);
    expect(clock.pendingTimers).toBe(0);
  });

  test("an emptied or missing token file keeps the last token, with one warning", async () => {
    const box = await sandbox();
    const tokenFile = await box.write("token", "s3cret");
    const { credentials, logger, authorization } = open({ user: { token: "inline", tokenFile } });
    const first = await credentials.current();
    await box.write("token", "");
    expect(await credentials.rejected(first)).toBe(false);
    await rm(tokenFile);
    expect(await credentials.rejected(first)).toBe(false);
    expect(await authorization()).toBe("Bearer s3cret");
    expect(logger.lines.filter((line) => line.level === "warn")).toHaveLength(1);
    expect(logger.text()).toContain(tokenFile);
    expect(logger.text()).not.toContain("s3cret");
  });

  test("a file that is missing at first fails until it appears", async () => {
    const box = await sandbox();
    const { authorization } = open({ user: { tokenFile: box.path("token") } });
    await expect(authorization()).rejects.toThrow("no such file");
    await box.write("token", "t");
    expect(await authorization()).toBe("Bearer t");
  });

  test("a certificate is taken only together with its key", async () => {
    const box = await sandbox();
    const user = {
      certFile: await box.write("cert", oldPair.cert),
      keyFile: await box.write("key", oldPair.key),
    };
    const { credentials } = open({ user });
    const first = await credentials.current();
    await box.write("cert", newPair.cert);
    expect(await credentials.rejected(first)).toBe(false);
    await box.write("key", newPair.key);
    expect(await credentials.rejected(first)).toBe(true);
    expect((await credentials.current()).tls).toEqual(newPair);
  });

  test("a bundle that is cut inside any block is not taken", async () => {
    const box = await sandbox();
    const { credentials } = open({ caFile: await box.write("ca", authority.cert) });
    const first = await credentials.current();
    const bundle = oldPair.cert + authority.cert;
    for (const length of [0, 100, oldPair.cert.length + 3, oldPair.cert.length + 100, bundle.length - 3]) {
      await box.write("ca", bundle.slice(0, length));
      expect(await credentials.rejected(first)).toBe(false);
    }
    await box.write("ca", bundle);
    expect(await credentials.rejected(first)).toBe(true);
  });
});

describe("an exec plugin", () => {
  const shell = (script, more = {}) =>
    open({
      user: {
        exec: {
          apiVersion: execV1,
          command: "/bin/sh",
          args: ["-c", script],
          interactiveMode: "Never",
          ...more,
        },
      },
    });

  async function hungPlugin() {
    const box = await sandbox();
    const opened = shell('echo $$ > "$PID_FILE"; exec sleep 600', { env: { PID_FILE: box.path("pid") } });
    const pid = async () => Number(await readFile(box.path("pid"), "utf8").catch(() => 0));
    const isRunning = async () => {
      try {
        return (await pid()) > 0 && process.kill(await pid(), 0);
      } catch {
        return false;
      }
    };
    return { ...opened, isRunning };
  }

  test("runs again only at expiry, or when its own credential is rejected", async () => {
    const plugin = await scriptPlugin(await sandbox());
    const { clock, credentials, authorization } = open({ user: { exec: plugin.exec } });
    await plugin.grant({ token: "a", expirationTimestamp: "2030-01-01T02:00:00+01:00" });
    const first = await credentials.current();
    await plugin.grant({ token: "b" });
    await clock.advance(3_599_000);
    expect(await authorization()).toBe("Bearer a");
    await clock.advance(1000);
    expect(await authorization()).toBe("Bearer b");
    await clock.advance(86_400_000);
    expect(await credentials.rejected(first)).toBe(true);
    expect(await plugin.runs()).toHaveLength(2);
    expect(await credentials.rejected(await credentials.current())).toBe(false);
    expect(await plugin.runs()).toHaveLength(3);
    expect(clock.pendingTimers).toBe(0);
  });

  test("is tried again after a failure", async () => {
    const plugin = await scriptPlugin(await sandbox());
    const { authorization } = open({ user: { exec: plugin.exec } });
    await plugin.print("");
    await expect(authorization()).rejects.toThrow(ConfigError);
    await plugin.grant({ token: "a" });
    expect(await authorization()).toBe("Bearer a");
  });

  test.each([
    ["Your token is s3cret", "must be a map"],
    ['{"status": {"token": "s3cret"', "not valid YAML"],
    [{ apiVersion: "s3cret", status: { token: "s3cret" } }, `must be ${execV1}`],
    [{ apiVersion: execV1 }, "must have a token"],
    [{ apiVersion: execV1, status: { token: "s3cret\nx" } }, "line break"],
    [{ apiVersion: execV1, status: { token: "s3cret", expirationTimestamp: "s3cret" } }, "RFC 3339"],
    [
      { apiVersion: execV1, status: { clientKeyData: "s3cret" } },
      "clientCertificateData holds no certificate",
    ],
    [
      { apiVersion: execV1, status: { clientCertificateData: oldPair.cert, clientKeyData: newPair.key } },
      "not the key",
    ],
  ])("has its bad output explained but not quoted: %#", async (output, expected) => {
    const plugin = await scriptPlugin(await sandbox());
    await plugin.print(output);
    const error = await open({ user: { exec: plugin.exec } })
      .authorization()
      .catch((thrown) => thrown);
    expect(error.message).toContain(expected);
    expect(error.message).toContain(plugin.exec.command);
    expect(inspect(error)).not.toMatch(/s3cret|PRIVATE/);
  });

  test.each([
    ["echo s3cret; exit 3", {}, "exit code 3"],
    ["exec yes s3cret 2>&-", {}, "printed over 1 MiB"],
    [
      "s3cret",
      { command: "keelson-no-such-plugin", installHint: "Get it\x1b here" },
      "not found. Get it here",
    ],
    ["s3cret\0", {}, "could not be started"],
    ["s3cret", { interactiveMode: "Always" }, "not a terminal"],
  ])("fails clearly: %j %j", async (script, more, expected) => {
    const { authorization, clock } = shell(script, more);
    const error = await authorization().catch((thrown) => thrown);
    expect(error.message).toContain(expected);
    expect(inspect(error, { depth: null })).not.toContain("s3cret");
    expect(clock.pendingTimers).toBe(0);
  });

  test.each(["keelson-no-such-plugin.CMD", "keelson-no-such-plugin.bat", "keelson-no-such-plugin"])(
    "on Windows, %s is pointed to cmd.exe",
    async (command) => {
      const platform = vi.spyOn(process, "platform", "get").mockReturnValue("win32");
      onTestFinished(() => platform.mockRestore());
      await expect(shell("", { command }).authorization()).rejects.toThrow(
        /\.cmd or \.bat.*command: cmd\.exe/,
      );
    },
  );

  test("is killed at its deadline", async () => {
    const { clock, authorization, isRunning } = await hungPlugin();
    const outcome = authorization().catch((error) => error.message);
    await expect.poll(isRunning).toBe(true);
    await clock.advance(120_000);
    expect(await outcome).toContain("did not finish in 120 s");
    await expect.poll(isRunning).toBe(false);
  });

  test("outlives one caller, and is killed when the last gives up", async () => {
    const { clock, credentials, isRunning } = await hungPlugin();
    const callers = [new AbortController(), new AbortController()];
    const [first, second] = callers.map(({ signal }) =>
      credentials.current({ signal }).catch((error) => error.name),
    );
    await expect.poll(isRunning).toBe(true);
    callers[0].abort();
    expect(await first).toBe("AbortError");
    expect([await isRunning(), clock.pendingTimers]).toEqual([true, 1]);
    callers[1].abort();
    expect(await second).toBe("AbortError");
    await expect.poll(isRunning).toBe(false);
    expect(clock.pendingTimers).toBe(0);
  });
});
