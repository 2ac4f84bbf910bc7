import type { Loop } from "../../controller/loop/loop.js";
import type { Instruments, RunReport } from "../../core/instruments.js";
import { isBug, isFailure } from "../outcome.js";
import { controllersOf, loopsOf, type Runtime } from "../runtime.js";
import { externalMetrics } from "./external-metrics.js";
import type { Families } from "./families.js";

const queueBuckets = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10, 100, 1000];
const reconcileBuckets = [
  0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5,
  1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60,
];

const resultLabels: Record<RunReport["result"], string> = {
  success: "success",
  requeue_after: "requeue_after",
  conflict: "requeue",
  aborted: "requeue",
  error: "error",
  terminal: "error",
  timeout: "error",
};

/** controller-runtime's metrics for controllers and their queues. A controller's series end when it does. */
export function controllerMetrics(families: Families, runtime: Runtime): Instruments {
  const counter = (name: string, help: string) => families.counter(name, help, ["controller"]);
  const total = families.counter("controller_runtime_reconcile_total", "Runs, by result.", [
    "controller",
    "result",
  ]);
  const counters = {
    errors: counter("controller_runtime_reconcile_errors_total", "Runs that failed."),
    terminal: counter(
      "controller_runtime_terminal_reconcile_errors_total",
      "Runs that threw a TerminalError.",
    ),
    panics: counter(
      "controller_runtime_reconcile_panics_total",
      "Runs that threw a TypeError, RangeError or ReferenceError.",
    ),
    timeouts: counter("controller_runtime_reconcile_timeouts_total", "Runs that passed their time limit."),
    skipped: counter("keelson_skipped_writes_total", "Writes not sent, as they would have changed nothing."),
  };
  const time = families.histogram(
    "controller_runtime_reconcile_time_seconds",
    "How long runs take.",
    ["controller"],
    reconcileBuckets,
  );
  const queueLabels = ["name", "controller"];
  const adds = families.counter("workqueue_adds_total", "Keys that became ready to run.", queueLabels);
  const retries = families.counter("workqueue_retries_total", "Keys that were given a retry.", queueLabels);
  const queueTime = (name: string, help: string) => families.histogram(name, help, queueLabels, queueBuckets);
  const waiting = queueTime("workqueue_queue_duration_seconds", "How long a ready key waits for a worker.");
  const working = queueTime("workqueue_work_duration_seconds", "How long a worker takes over a key.");

  /** A replacement may start before the controller of the same name has stopped, and each cluster has a life of its own. */
  const lives = new Map<string, number>();
  const seriesOf = (controller: string) => [
    ...Object.values(resultLabels).map((result) => ({ metric: total, labels: { controller, result } })),
    ...[...Object.values(counters), time].map((metric) => ({ metric, labels: { controller } })),
    ...[adds, retries, waiting, working].map((metric) => ({ metric, labels: queueOf(controller) })),
  ];
  const controllerStarted = (controller: string) => {
    const earlier = lives.get(controller) ?? 0;
    lives.set(controller, earlier + 1);
    if (earlier > 0) return;
    for (const { metric, labels } of seriesOf(controller)) {
      if ("zero" in metric) metric.zero(labels);
      else metric.inc(labels, 0);
    }
  };
  // The engine may have started some before the manager.
  for (const { name } of runtime.loops()) if (!lives.has(name)) controllerStarted(name);
  sampleLoops(families, runtime, (loop) => lives.has(loop.name));

  const externals = externalMetrics(families, runtime);

  return {
    controllerStarted,
    controllerStopped(controller) {
      const left = (lives.get(controller) ?? 1) - 1;
      lives.set(controller, left);
      if (left > 0) return;
      lives.delete(controller);
      externals.forget(controller);
      for (const { metric, labels } of seriesOf(controller)) metric.remove(labels);
    },
    queued(controller, event) {
      if (lives.has(controller)) (event === "add" ? adds : retries).inc(queueOf(controller));
    },
    dequeued(controller, waitedMs) {
      if (lives.has(controller)) waiting.observe(queueOf(controller), waitedMs / 1000);
    },
    async aroundRun({ controller }, work) {
      const report = await work();
      if (!lives.has(controller)) return report;
      const { result, error, durationMs, writes, externalCalls = [] } = report;
      const labels = { controller };
      total.inc({ controller, result: resultLabels[result] });
      time.observe(labels, durationMs / 1000);
      working.observe(queueOf(controller), durationMs / 1000);
      if (isFailure(result)) counters.errors.inc(labels);
      if (result === "terminal") counters.terminal.inc(labels);
      if (result === "timeout") counters.timeouts.inc(labels);
      if (result === "error" && isBug(error)) counters.panics.inc(labels);
      counters.skipped.inc(labels, writes.filter(({ outcome }) => outcome === "skipped").length);
      if (externalCalls.length > 0) externals.count(controller, externalCalls);
      return report;
    },
  };
}

function queueOf(controller: string): Record<string, string> {
  return { name: controller, controller };
}

function sampleLoops(families: Families, runtime: Runtime, isLive: (loop: Loop) => boolean): void {
  const loops = () => loopsOf(runtime).filter(isLive);
  const controllers = () => [...controllersOf(runtime).values()].filter(([loop]) => isLive(loop));
  const byController = (name: string, help: string, valueOf: (loop: Loop) => number) =>
    families.sampled(name, help, ["controller"], () =>
      loops().map((loop) => [{ controller: loop.name }, valueOf(loop)]),
    );
  const byRunningTime = (name: string, help: string, combine: (a: number, b: number) => number) =>
    families.sampled(name, help, ["name", "controller"], () =>
      controllers().map((all) => {
        const starts = all.flatMap(({ queue }) => [...queue.stats.running.values()]);
        const ages = starts.map((since) => runtime.env.clock.now() - since);
        return [queueOf(all[0].name), ages.reduce((a, b) => combine(a, b), 0) / 1000];
      }),
    );

  families.sampled("controller_runtime_max_concurrent_reconciles", "Workers.", ["controller"], () =>
    controllers().map(([{ name, workers }]) => [{ controller: name }, workers]),
  );
  byController(
    "controller_runtime_active_workers",
    "Runs under way.",
    ({ queue }) => queue.stats.running.size,
  );
  byController("keelson_failing_keys", "Keys that wait for a retry.", ({ queue }) => queue.failures.size);
  byController(
    "keelson_looping_keys",
    "Keys slowed for rewriting one object.",
    ({ fights }) => fights.slowed.size,
  );
  byRunningTime(
    "workqueue_unfinished_work_seconds",
    "The time so far of all runs under way.",
    (a, b) => a + b,
  );
  byRunningTime(
    "workqueue_longest_running_processor_seconds",
    "The time so far of the oldest run.",
    Math.max,
  );
  families.sampled(
    "workqueue_depth",
    "Keys that wait for a worker.",
    ["name", "controller", "priority"],
    () =>
      loops().flatMap(({ name, queue: { stats } }) => [
        [{ ...queueOf(name), priority: "0" }, stats.fresh],
        [{ ...queueOf(name), priority: "-100" }, stats.background],
      ]),
  );
}
