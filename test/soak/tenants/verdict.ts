import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { Event, Lease } from "keelson/kinds";
import { password, passwordStem, tenants } from "./hostile.js";
import { Gadget, leaseName, longRefusal } from "./operator.js";

const allowedRatio = 3;
/** With fewer samples than this, fewer than ten lie beyond the 99th percentile, and it is mostly chance. */
const fewestSamples = 1000;

/** The nearest-rank percentile of one of the samples' times. */
export function percentile(samples, timeOf, percent) {
  const sorted = samples.map(timeOf).sort((one, other) => one - other);
  return sorted[Math.ceil((sorted.length * percent) / 100) - 1];
}

const rows = {
  "Change to write": ({ total }) => total,
  "  the same, less the call": ({ total, call }) => total - call,
  "  change to its own event (control)": ({ control }) => control,
  "  that event to the run": ({ wait }) => wait,
  "  the call": ({ call }) => call,
  "  the call's end to the write's event": ({ write }) => write,
};

/** Compares the quiet tenant's two phases. It gives a table to print, and what is wrong. */
export function judgeLatency(alone, beside) {
  const line = (title, cells) => title.padEnd(38) + cells.map((cell) => cell.padStart(11)).join("");
  const figures = (samples, timeOf) => [50, 99, 100].map((percent) => percentile(samples, timeOf, percent));
  const ratioOf = (timeOf) => percentile(beside, timeOf, 99) / percentile(alone, timeOf, 99);
  const table = [
    line(`ms, of ${alone.length} and ${beside.length} samples`, [
      ...["alone p50", "p99", "max"],
      ...["beside p50", "p99", "max"],
      "p99 ratio",
    ]),
    ...Object.entries(rows).map(([title, timeOf]) => {
      const cells = [...figures(alone, timeOf), ...figures(beside, timeOf), ratioOf(timeOf)];
      return line(
        title,
        cells.map((cell) => cell.toFixed(1)),
      );
    }),
  ];
  if (alone.length < fewestSamples)
    return {
      table: [...table, `The ratio is judged only with --samples ${fewestSamples} or more.`],
      problems: [],
    };
  const ratio = ratioOf(({ total }) => total);
  const problem = `the quiet tenant's p99 is ${ratio.toFixed(2)} times its figure alone, and may be ${allowedRatio}`;
  return { table, problems: ratio <= allowedRatio ? [] : [problem] };
}

/** Follows the Lease, to tell who has held it and how late a renewal has been. */
export class LeaseRecord {
  /** A holder that lost the Lease and got it back is here twice. */
  holders = [];
  longestGapMs = 0;
  #stop = new AbortController();
  #error;

  constructor(client) {
    this.#watch(client).catch((error) => (this.#error = error));
  }

  problems(planned) {
    if (this.#error) throw this.#error;
    return this.holders.length === planned
      ? []
      : [`the Lease has had ${this.holders.length} holders, not ${planned}: ${this.holders.join(", ")}`];
  }

  async #watch(client) {
    const options = {
      namespace: "default",
      fields: { "metadata.name": leaseName },
      resourceVersion: "0",
      signal: this.#stop.signal,
    };
    let last;
    for await (const { object } of client.watch(Lease, options)) {
      const { holderIdentity, renewTime } = object.spec;
      if (holderIdentity && holderIdentity === last?.holderIdentity)
        this.longestGapMs = Math.max(this.longestGapMs, Date.parse(renewTime) - Date.parse(last.renewTime));
      else if (holderIdentity) this.holders.push(holderIdentity);
      last = object.spec;
    }
    throw new Error("The server ended the watch of the Lease.");
  }

  [Symbol.dispose]() {
    this.#stop.abort();
  }
}

/** Readiness must name the namespaces that the operator cannot watch, and no others. Liveness must pass. */
export async function healthProblems(replica, missing) {
  const { health } = await replica.ask("urls");
  const [live, ready] = await Promise.all(
    ["/healthz", "/readyz?verbose"].map((path) => fetch(new URL(path, health))),
  );
  const [liveText, text] = await Promise.all([live.text(), ready.text()]);
  return [
    ...(live.ok ? [] : [`/healthz fails: ${liveText}`]),
    ...(ready.ok || missing.length > 0 ? [] : [`/readyz fails: ${text}`]),
    ...["tenant-quiet", ...Object.values(tenants)]
      .filter((namespace) => text.includes(namespace) !== missing.includes(namespace))
      .map((namespace) => `/readyz ${missing.includes(namespace) ? "omits" : "names"} ${namespace}: ${text}`),
  ];
}

const hasPassword = (text) => text.includes(passwordStem) || text.includes(btoa(password));

/** Whoever can read a tenant's Gadgets or Events must not find the password there. */
export async function* leaksInCluster(client) {
  for (const kind of [Gadget, Event]) {
    for (const object of await client.list(kind, { namespace: tenants.broken }))
      if (hasPassword(JSON.stringify(object))) yield `${kind.kind} ${object.metadata.name} has the password`;
  }
}

/** The log must have the errors that quote the password, or its absence from the log would prove nothing. */
export async function logProblems(logPath, { expectsQuotes }) {
  let [leaks, quotes] = [0, 0];
  for await (const line of createInterface({ input: createReadStream(logPath) })) {
    if (hasPassword(line)) leaks++;
    if (line.includes(longRefusal)) quotes++;
  }
  return [
    ...(leaks > 0 ? [`${leaks} lines of the log have the password`] : []),
    ...(expectsQuotes && quotes === 0 ? ["the log has none of the errors that quote the password"] : []),
  ];
}
