import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { issueCertificate } from "../../src/webhook/certificates/issue.js";
import { advance, readKeyring, storedForm } from "../../src/webhook/certificates/keyring.js";

const day = (number) => new Date(Date.UTC(2030, 0, 1 + number));
const hosts = ["a.test", "::1"];
const [current, next] = await Promise.all([issueCertificate(hosts, day(0)), issueCertificate(hosts, day(0))]);

test("the stored form stays as released", () => {
  const keyring = { current, next, previous: "old", since: day(1).getTime() };
  const annotations = {
    "keelson.dev/certificate-format": "1",
    "keelson.dev/overlap-since": "2030-01-02T00:00:00Z",
  };
  const data = {
    "ca.crt": btoa("old" + current.cert + next.cert),
    "tls.crt": btoa(current.cert),
    "tls.key": btoa(current.key),
    "next.crt": btoa(next.cert),
    "next.key": btoa(next.key),
    "previous.crt": btoa("old"),
  };
  expect(storedForm(keyring)).toEqual({ annotations, data });
  expect(readKeyring({ metadata: { annotations }, data })).toEqual(keyring);
  expect(
    readKeyring({ metadata: { annotations }, data: { ...data, "tls.key": data["next.key"] } }),
  ).toBeUndefined();
});

test("an empty Secret is taken over, and a later format is not", () => {
  expect(readKeyring({ metadata: { name: "a" } })).toBeUndefined();
  const annotations = { "keelson.dev/certificate-format": "2" };
  expect(() => readKeyring({ metadata: { name: "a", annotations } })).toThrow(/left alone/);
});

test("a new host gets a successor that keeps the old ones", async () => {
  expect(await advance({ current }, { hosts, now: day(1), isTrusted: true })).toBeUndefined();
  const staged = await advance({ current }, { hosts: ["b.test"], now: day(1), isTrusted: true });
  const certificate = new X509Certificate(staged.next.cert);
  expect([
    certificate.checkHost("a.test"),
    certificate.checkHost("b.test"),
    certificate.checkIP("::1"),
  ]).toEqual(["a.test", "b.test", "::1"]);
});

test("the wait starts again when trust is lost, unless the certificate has expired", async () => {
  const keyring = { current, next, since: day(250).getTime() };
  expect(await advance(keyring, { hosts, now: day(251), isTrusted: false })).toEqual({ current, next });
  expect(await advance(keyring, { hosts, now: day(366), isTrusted: false })).toMatchObject({ current: next });
});

test("a certificate from a clock that was three days ahead is replaced as soon as its successor is trusted", async () => {
  const situation = { hosts, now: day(-3), isTrusted: true };
  for (const keyring of [{ current }, { current, next }]) {
    const staged = await advance(keyring, situation);
    expect(Date.parse(new X509Certificate(staged.next.cert).validFrom)).toBeLessThan(day(-3).getTime());
    expect(await advance(staged, { ...situation, isTrusted: false })).toBeUndefined();
    expect((await advance(staged, situation)).current).toBe(staged.next);
  }
});
