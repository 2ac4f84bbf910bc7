// Runs keelson and its peers in turn on the same work. docs/performance.md has the method.
import { writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { plot } from "./lib/plot.js";
import { benchPath, buildAll, figuresOf, peers } from "./lib/processes.js";
import { Results } from "./lib/results.js";
import { measureCaches } from "./works/caches.js";
import { measureScaling } from "./works/scaling.js";
import { measureWebApp } from "./works/webapp.js";

const works = {
  import: (results, { runs }) => results.collect("Import", peers.import, runs, (peer) => figuresOf(peer, [])),
  caches: measureCaches,
  scaling: measureScaling,
  webapp: measureWebApp,
};
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { runs: { type: "string", default: "3" }, objects: { type: "string", default: "10000" } },
});
const size = { runs: Number(values.runs), objects: Number(values.objects) };
if (!positionals.every((name) => name in works) || !(size.runs >= 1) || size.objects % 5 !== 0) {
  throw new Error(`Usage: npm run bench -- [${Object.keys(works).join("] [")}] [--runs 3] [--objects 10000]`);
}
if (parseInt(process.versions.node) < 24 || process.platform !== "linux") {
  throw new Error("The benchmark needs Linux, Go and Node 24 or later.");
}

buildAll();
const results = new Results();
for (const name of positionals.length > 0 ? positionals : Object.keys(works))
  await works[name](results, size);

console.log(
  `Node ${process.versions.node}, ${cpus().length} × ${cpus()[0].model}. Medians of ${size.runs} runs ± half their range.\n`,
);
console.log(results.table());
writeFileSync(benchPath("out/samples.json"), JSON.stringify(results.samples));
writeFileSync(benchPath("out/performance.svg"), plot(results.rows));
