import { onTestFinished } from "vitest";
import { ignore, whenAborted } from "../../src/core/async.js";
import { systemClock } from "../../src/core/clock.js";
import { recordingLogger } from "../support/recording-logger.js";
import { isHeld } from "./fleet.js";

/** No Lease runs out within a poll's time limit, so a handover that a test sees was a release. */
export const patient = { leaseMs: 120_000, renewDeadlineMs: 100_000, retryMs: 200 };

/** Runs `runElection` or `runShards` in real time until the test ends. */
export function startReplica(run, options, client, ledger, clock = systemClock) {
  const controller = new AbortController();
  const logger = recordingLogger();
  const tenures = [];
  const work = (tenure) => {
    ledger.began(tenure);
    tenures.push(tenure);
    return whenAborted(tenure.draining);
  };
  const done = run(options, { client, logger, clock, signal: controller.signal, work });
  done.catch(ignore);
  const stop = () => (controller.abort(), done);
  onTestFinished(() => stop().catch(ignore));
  return { logger, done, stop, held: () => tenures.filter(isHeld).map(({ name }) => name) };
}
