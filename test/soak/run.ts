// Runs the fault campaign and then the tenant campaign. Their methods are at the top of fault-campaign.ts and
// tenants/campaign.ts, and their current figures are in docs/guarantees.md.
import { mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { seededRandom } from "../support/manual-clock.js";
import { runFaultCampaign } from "./fault-campaign.js";
import { runTenantCampaign } from "./tenants/campaign.js";
import { misdeeds } from "./tenants/hostile.js";

const campaigns = { faults: runFaultCampaign, tenants: runTenantCampaign };

const count = (usual, least = 1) => ({
  default: String(usual),
  read(text, flag) {
    if (/^\d+$/.test(text) && Number(text) >= least) return Number(text);
    throw new Error(`--${flag} must be a whole number, and at least ${least}.`);
  },
});
const someOf = (known) => ({
  default: known.join(","),
  read(text, flag) {
    if (text.split(",").every((name) => known.includes(name))) return new Set(text.split(","));
    throw new Error(`--${flag} takes one or more of ${known.join(",")}, with commas between them.`);
  },
});
const flags = {
  campaigns: someOf(Object.keys(campaigns)),
  seed: count(1),
  rounds: count(5),
  // The fault campaign.
  objects: count(2000),
  faults: count(500),
  // The tenant campaign.
  samples: count(2000),
  failing: count(2000),
  "call-ms": count(20, 0),
  misdeeds: someOf(misdeeds),
};
const { values } = parseArgs({
  options: Object.fromEntries(
    Object.entries(flags).map(([name, flag]) => [name, { type: "string", default: flag.default }]),
  ),
});
const options = Object.fromEntries(
  Object.entries(values).map(([name, text]) => [name, flags[name].read(text, name)]),
);

function dice(salt) {
  const random = seededRandom(options.seed * 7919 + salt);
  const between = (low, high) => Math.floor(low + random() * (high - low));
  return { random, between, pick: (choices) => choices[between(0, choices.length)] };
}
const began = performance.now();
const say = (line) =>
  console.log(`${((performance.now() - began) / 60_000).toFixed(1).padStart(5)} min  ${line}`);

const logFolder = mkdtempSync(join(tmpdir(), "keelson-soak-"));
say(`Seed ${options.seed}. The replicas log to ${logFolder}, which is kept if a campaign fails.`);
for (const name of options.campaigns) {
  const logPath = join(logFolder, `${name}.log`);
  say(`Campaign: ${name}`);
  await campaigns[name](options, { dice, say, logPath, log: openSync(logPath, "a") });
}
rmSync(logFolder, { recursive: true });
