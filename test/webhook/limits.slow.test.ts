import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";

test("under a heap of 384 MB, reviews that would not fit are refused and the others are answered", async () => {
  const program = fileURLToPath(new URL("small-heap.ts", import.meta.url));
  const flags = ["--max-old-space-size=384", "--import", "tsx", program];
  const { stdout } = await promisify(execFile)(process.execPath, flags, { timeout: 100_000 });
  const { crowd, ...answers } = JSON.parse(stdout);
  const allowed = { uid: "u1", allowed: true };
  expect(answers).toEqual({
    emptyMaps: {
      uid: "u1",
      allowed: false,
      code: 413,
      message: "The AdmissionReview of ConfigMap n/a is too large. It may hold 1000000 values at most.",
    },
    mostThatFits: allowed,
    converted: { status: 413, start: expect.stringContaining("--max-old-space-size") },
    ordinaryList: { status: 200, start: expect.stringContaining("Success") },
    small: allowed,
    after: allowed,
  });
  expect(new Set(crowd)).toEqual(new Set([200, 429]));
});
