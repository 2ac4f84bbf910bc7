export function quantile(values, fraction) {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(values.length * fraction) - 1)];
}

export const count = (number) => number.toLocaleString("en");

const measures = {
  wallMs: "time, ms",
  heapMb: "retained heap, MB",
  rssMb: "RSS, MB",
  peakRssMb: "peak RSS, MB",
  steadyRssMb: "steady RSS, MB",
  cpuMs: "CPU, ms",
  idleCpu: "CPU, ms a second",
  stallMs: "longest stall, ms",
  eventsPerCpuSecond: "events per CPU second",
  heapGrowthPercent: "heap growth, %",
  cpuMicroseconds: "CPU, µs",
  requests: "API requests",
  writes: "writes sent",
  p50Ms: "p50 from change to write, ms",
  p90Ms: "p90 from change to write, ms",
};
const goForms = ["controller-runtime, stripped", "controller-runtime"];

/** Collects each run's figures, and sums them up. */
export class Results {
  /** The lists of samples that this process has begun. Any other list is from an earlier one, and is replaced. */
  #fresh = new Set();

  /** Only `peers` are measured. `samples` are by work, then measure, then peer. */
  constructor(peers, samples) {
    Object.assign(this, { peers, samples });
  }

  chosen(peers) {
    return peers.filter((peer) => this.peers.includes(peer));
  }

  /** The peers take turns, so that a slow spell of the machine falls on all of them. */
  async collect(work, peers, runs, measureOnce) {
    for (let run = 0; run < runs; run++) {
      for (const peer of this.chosen(peers)) this.add(work, peer, await measureOnce(peer));
    }
  }

  add(work, { name }, figures) {
    const rounded = JSON.stringify(figures, (_, value) => (typeof value === "number" ? round(value) : value));
    console.error(`${work}: ${name}: ${rounded}`);
    for (const [measure, label] of Object.entries(measures)) {
      if (!(measure in figures)) continue;
      const byPeer = ((this.samples[work] ??= {})[label] ??= {});
      if (!this.#fresh.has(byPeer[name])) this.#fresh.add((byPeer[name] = []));
      byPeer[name].push(figures[measure]);
    }
  }

  /** The ratio to Go is to the better of those of its forms that ran. */
  get rows() {
    return Object.entries(this.samples).flatMap(([work, byMeasure]) =>
      Object.entries(byMeasure).map(([measure, byPeer]) => {
        const higherIsBetter = measure === measures.eventsPerCpuSecond;
        const ratioTo = (names) => {
          const medians = names.filter((name) => byPeer[name]).map((name) => quantile(byPeer[name], 0.5));
          if (!byPeer.keelson || medians.length === 0) return undefined;
          const ours = quantile(byPeer.keelson, 0.5);
          const theirs = higherIsBetter ? Math.max(...medians) : Math.min(...medians);
          // No writes on either side is a tie.
          return ours === theirs ? 1 : ours / theirs;
        };
        const ratios = { toClientNode: ratioTo(["client-node"]), toGo: ratioTo(goForms) };
        return { work, measure, byPeer, higherIsBetter, ...ratios };
      }),
    );
  }

  table() {
    const { rows } = this;
    const names = ["keelson", ...goForms, "client-node", "naive client"].filter((name) =>
      rows.some(({ byPeer }) => byPeer[name]),
    );
    const header = ["Work", "Measure", "To Go", "To client-node", ...names];
    const body = rows.map(({ work, measure, byPeer, toClientNode, toGo }, at) => [
      work === rows[at - 1]?.work ? "" : work,
      measure,
      times(toGo),
      times(toClientNode),
      ...names.map((name) => cell(byPeer[name])),
    ]);
    return [header, header.map(() => "---"), ...body].map((row) => `| ${row.join(" | ")} |`).join("\n");
  }
}

export function times(ratio) {
  if (ratio === undefined) return "";
  return ratio === Infinity ? "∞" : `${ratio.toFixed(2)}×`;
}

/** A median ± half the range. A single run has no range to show. */
function cell(values) {
  if (!values) return "";
  const [median, range] = [quantile(values, 0.5), Math.max(...values) - Math.min(...values)];
  if (median === 0) return range === 0 ? "0" : `0 ±${count(round(range / 2))}`;
  const spread = values.length > 1 ? ` ±${Math.round((range / 2 / median) * 100)}%` : "";
  return count(round(median)) + spread;
}

function round(value) {
  return Number(value.toPrecision(3));
}
