import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { instrumentList } from "../../src/core/instrument-list.js";
import { Telemetry } from "../../src/telemetry/telemetry.js";
import { ManualClock } from "../support/manual-clock.js";
import { recordingLogger } from "../support/recording-logger.js";
import { get } from "./support.js";

const loading = vi.hoisted(() => ({ meanwhile: () => undefined }));
vi.mock("../../src/telemetry/inspector/inspector.js", async (original) => {
  await nextTurn();
  loading.meanwhile();
  return original();
});

test("a controller that starts while the parts load is measured, and its client is let go", async () => {
  const loops = [];
  const telemetry = new Telemetry(
    { metrics: { port: 0 }, inspector: { port: 0 } },
    {
      env: { clock: new ManualClock(), logger: recordingLogger(), instruments: instrumentList() },
      cache: { sharedInformers: [] },
      otherCaches: () => [],
      loops: () => loops,
      shards: () => undefined,
    },
  );
  onTestFinished(() => telemetry.close());
  const instruments = instrumentList();
  let adoption;
  loading.meanwhile = () => {
    adoption = telemetry.adopt({ env: { instruments } });
    const queue = { failures: new Map(), stats: { running: new Map(), fresh: 0, background: 0 } };
    loops.push({
      name: "early",
      workers: 1,
      queue,
      externals: [],
      informers: [],
      fights: { slowed: new Map() },
    });
  };
  await telemetry.start();

  const { body } = await get(telemetry.urls.metrics);
  expect.soft(body).toContain('controller_runtime_reconcile_errors_total{controller="early"} 0');
  adoption.release();
  expect(Object.values(instruments).filter(Boolean)).toEqual([]);
});
