export function quantile(values, fraction) {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(values.length * fraction) - 1)];
}

const measures = {
  importMs: "time, ms",
  heapMb: "retained heap, MB",
  peakRssMb: "peak RSS, MB",
  steadyRssMb: "steady RSS, MB",
  cpuMs: "CPU, ms",
  stallMs: "longest stall, ms",
  eventsPerCpuSecond: "events per CPU second",
  heapGrowthPercent: "heap growth, %",
  cpuMicroseconds: "CPU, µs",
  requests: "API requests",
  p99Ms: "p99 from change to write, ms",
};

/** Collects each run's figures, and sums them up. */
export class Results {
  /** By work, then measure, then peer. */
  samples = {};

  /** The peers take turns, so that a slow spell of the machine falls on all of them. */
  async collect(work, peers, runs, measureOnce) {
    for (let run = 1; run <= runs; run++) {
      for (const peer of peers) {
        const figures = await measureOnce(peer);
        console.error(
          `${work}, ${peer.name}, run ${run}:`,
          JSON.stringify(figures, (_, value) => (typeof value === "number" ? round(value) : value)),
        );
        for (const [measure, label] of Object.entries(measures)) {
          if (measure in figures)
            (((this.samples[work] ??= {})[label] ??= {})[peer.name] ??= []).push(figures[measure]);
        }
      }
    }
  }

  /** The ratio to Go is to the better of its two forms. */
  get rows() {
    return Object.entries(this.samples).flatMap(([work, byMeasure]) =>
      Object.entries(byMeasure).map(([measure, byPeer]) => {
        const median = (peer) => byPeer[peer] && quantile(byPeer[peer], 0.5);
        const higherIsBetter = measure === measures.eventsPerCpuSecond;
        const forms = ["controller-runtime", "controller-runtime, stripped"].map(median);
        const go = forms[0] && (higherIsBetter ? Math.max(...forms) : Math.min(...forms));
        const ratio = (other) => other && median("keelson") / other;
        return {
          work,
          measure,
          byPeer,
          higherIsBetter,
          toClientNode: ratio(median("client-node")),
          toGo: ratio(go),
        };
      }),
    );
  }

  table() {
    const names = [
      "keelson",
      "client-node",
      "controller-runtime",
      "controller-runtime, stripped",
      "JSON.parse",
    ];
    const cell = (values) => {
      if (!values) return "";
      const median = quantile(values, 0.5);
      return `${round(median).toLocaleString("en")} ±${Math.round(((Math.max(...values) - Math.min(...values)) / 2 / median) * 100)}%`;
    };
    const times = (ratio) => (ratio ? `${ratio.toFixed(2)}×` : "");
    const header = ["Work", "Measure", ...names, "To client-node", "To Go"];
    const body = this.rows.map(({ work, measure, byPeer, toClientNode, toGo }) => [
      work,
      measure,
      ...names.map((name) => cell(byPeer[name])),
      times(toClientNode),
      times(toGo),
    ]);
    return [header, header.map(() => "---"), ...body].map((row) => `| ${row.join(" | ")} |`).join("\n");
  }
}

function round(value) {
  return Number(value.toPrecision(3));
}
