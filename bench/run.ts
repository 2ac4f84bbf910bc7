// Runs keelson and its peers in turn on the same work. docs/performance.md has the method.
import { readFileSync, writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { buildPeers, peers } from "./lib/peers.js";
import { plot } from "./lib/plot.js";
import { benchPath } from "./lib/processes.js";
import { Results } from "./lib/results.js";
import { measureBursts, measurePaced } from "./works/events.js";
import { measureScaling } from "./works/scaling.js";
import { measureIdle, measureStartUp } from "./works/start-up.js";
import { measureLarge, measurePaged, measureRelist, measureStreamed } from "./works/syncs.js";
import { measureWebApp } from "./works/webapp.js";

/** `paged` comes before the works that replay, because it renews the recordings that they use. */
const works = {
  webapp: measureWebApp,
  startup: measureStartUp,
  idle: measureIdle,
  paged: measurePaged,
  streamed: measureStreamed,
  large: measureLarge,
  relist: measureRelist,
  burst: measureBursts,
  paced: measurePaced,
  scaling: measureScaling,
};
const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    runs: { type: "string", default: "3" },
    objects: { type: "string", default: "10000" },
    peers: { type: "string", default: Object.keys(peers).join() },
    keep: { type: "boolean" },
  },
});
const size = { runs: Number(flags.runs), objects: Number(flags.objects) };
const chosen = flags.peers.split(",");
const isCount = (number) => Number.isInteger(number) && number >= 1;
if (
  !positionals.every((name) => Object.hasOwn(works, name)) ||
  !chosen.every((name) => Object.hasOwn(peers, name)) ||
  !isCount(size.runs) ||
  !isCount(size.objects / 100)
) {
  throw new Error(
    `Usage: npm run bench -- [${Object.keys(works).join("] [")}] [--runs 3] ` +
      `[--objects 10000, a multiple of 100] [--peers ${Object.keys(peers).join()}] [--keep]`,
  );
}
if (parseInt(process.versions.node) < 24 || process.platform !== "linux") {
  throw new Error("The benchmark needs Linux, Go and Node 24 or later.");
}

const samplesFile = benchPath("out/samples.json");
const results = new Results(
  chosen.map((name) => peers[name]),
  flags.keep ? JSON.parse(readFileSync(samplesFile, "utf8")) : {},
);
await buildPeers(results.peers);

for (const name of positionals.length > 0 ? positionals : Object.keys(works)) {
  const began = performance.now();
  try {
    await works[name](results, size);
    console.error(`The work "${name}" took ${Math.round((performance.now() - began) / 1000)} s.`);
  } catch (error) {
    console.error(`The work "${name}" failed. Run it again with --keep.`, error);
    process.exitCode = 1;
  }
  writeFileSync(samplesFile, JSON.stringify(results.samples));
  writeFileSync(benchPath("out/table.md"), `${results.table()}\n`);
  writeFileSync(benchPath("out/performance.svg"), plot(results.rows));
}

console.log(
  `Node ${process.versions.node}, ${cpus().length} × ${cpus()[0].model}. Medians of ${size.runs} runs ± half their range.\n`,
);
console.log(results.table());
