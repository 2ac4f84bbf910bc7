import { onTestFinished } from "vitest";
import { checkSources } from "../../src/cluster/sources/options.js";
import { sourcesOf } from "../../src/cluster/sources/sources.js";
import { recordingLogger } from "../support/recording-logger.js";

/** Runs the one source of some options until the test ends, and keeps its reports. */
export function follow(options, { clock, takesParts = false, ...home }) {
  checkSources("fleet", options);
  const [stop, log, reports] = [new AbortController(), recordingLogger(), []];
  const record = (clusters, unlisted = []) => void reports.push({ clusters, unlisted });
  const env = { clock, logger: log, instruments: {} };
  const context = {
    ...home,
    env,
    signal: stop.signal,
    report: record,
    reportPart: takesParts ? record : undefined,
  };
  const done = sourcesOf(options)[0](context);
  const close = () => (stop.abort(), done);
  onTestFinished(close);
  const find = (name) => reports.at(-1)?.clusters.find((cluster) => cluster.name === name);
  return {
    log,
    reports,
    close,
    done,
    find,
    names: () =>
      reports
        .at(-1)
        ?.clusters.map(({ name }) => name)
        .sort(),
    /** A cluster's token, or the message of its Error. */
    state: (name) => find(name)?.config.user?.token ?? find(name)?.config.message,
  };
}
