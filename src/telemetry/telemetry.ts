import type { Client } from "../client/client.js";
import { ignore } from "../core/async.js";
import type { EventSink, Instruments } from "../core/instruments.js";
import { attach } from "./attach.js";
import { EventRecorder } from "./events/recorder.js";
import { healthRoute } from "./health.js";
import { type Address, checkTelemetryOptions, type TelemetryOptions } from "./options.js";
import type { Runtime } from "./runtime.js";
import { type Route, serve } from "./serve.js";
import { openTraces } from "./traces.js";

export { telemetryOptionNames, type TelemetryOptions } from "./options.js";
export type { Runtime };

/** Where the manager listens, once it has started. */
export interface Urls {
  /** Such as `http://127.0.0.1:8080/metrics`. */
  readonly metrics?: string;
  /** Such as `http://127.0.0.1:8081`, under which are /healthz and /readyz. */
  readonly health?: string;
  /** Such as `http://127.0.0.1:8082`. */
  readonly inspector?: string;
}

type Options = TelemetryOptions & { readonly leaderElection?: { readonly name: string } | undefined };

/** Starts and stops whatever shows a manager's work. What is not asked for is not loaded. */
export class Telemetry {
  urls: Urls = {};
  readonly #options: Options;
  readonly #runtime: Runtime;
  readonly #recorder: EventRecorder;
  readonly #leases = new Map<string, boolean>();
  /** The hooks of all parts, as one. */
  readonly #hooks: Instruments = {};
  /** Other clients than the manager's, each with the number of controllers that use it. */
  readonly #adopted = new Map<Instruments, { users: number; detach: () => void }>();
  readonly #closers: (() => unknown)[] = [];
  #starting: Promise<void> | undefined;

  constructor(options: Options, runtime: Runtime) {
    checkTelemetryOptions(options);
    this.#options = options;
    this.#runtime = runtime;
    this.#recorder = new EventRecorder(runtime.client);
  }

  get isSendingEvents(): boolean {
    return this.#recorder.isSending;
  }

  /** Measures a controller's client until released, if it is not the manager's, and sends Events to its cluster. */
  readonly adopt = (client: Client): { readonly events: EventSink; readonly release: () => void } => {
    const events: EventSink = (event) => this.#recorder.record(event, client);
    const { instruments } = client;
    if (instruments === this.#runtime.client.instruments) return { events, release: ignore };
    const adoption = this.#adopted.get(instruments) ?? { users: 0, detach: attach(instruments, this.#hooks) };
    this.#adopted.set(instruments, adoption);
    adoption.users++;
    const release = () => {
      if (--adoption.users > 0) return;
      adoption.detach();
      this.#adopted.delete(instruments);
    };
    return { events, release };
  };

  /** Called first of all as the manager starts. */
  start(): Promise<void> {
    return (this.#starting ??= this.#start());
  }

  /** Called last of all as it stops, while the client is still open, and even if `start` never was. */
  async close(): Promise<void> {
    await this.#starting?.catch(ignore);
    await this.#recorder.close();
    for (const close of this.#closers.splice(0).reverse()) await close();
  }

  async #start(): Promise<void> {
    const { metrics, health, inspector, leaderElection } = this.#options;
    const [runtime, leases] = [this.#runtime, this.#leases];
    const [traces, metricsModule, inspectorModule] = [
      await openTraces(runtime),
      metrics && (await import("./metrics/metrics.js")),
      inspector && (await import("./inspector/inspector.js")),
    ];
    // No await from here to `#hookUp`: a controller that started in between would be missed, or hooked twice.
    attach(this.#hooks, traces ?? {});
    if (metrics ?? health ?? inspector) {
      attach(this.#hooks, { leaseHeld: (name, isHeld) => void leases.set(name, isHeld) });
    }
    const measuring = metrics && metricsModule?.openMetrics(runtime, metrics);
    const inspecting = inspectorModule?.openInspector(runtime, leases);
    for (const part of [measuring, inspecting]) {
      if (!part) continue;
      attach(this.#hooks, part.instruments);
      this.#closers.push(part.close);
    }
    this.#hookUp();
    // A standby reports 0, as client-go does, so that an alert can see that nobody leads.
    if (leaderElection) this.#hooks.leaseHeld?.(leaderElection.name, false);

    const probes = health ? [healthRoute(runtime, leases, health)] : [];
    const isShared = !!health?.port && health.port === metrics?.port;
    if (metrics && measuring) {
      const url = await this.#serve("metrics", metrics, [measuring.route, ...(isShared ? probes : [])]);
      this.urls = { metrics: `${url}/metrics`, ...(isShared && { health: url }) };
    }
    if (health && !isShared)
      this.urls = { ...this.urls, health: await this.#serve("health", health, probes) };
    if (inspector && inspecting) {
      const url = await this.#serve("the inspector", { port: inspector.port }, [inspecting.route]);
      this.urls = { ...this.urls, inspector: url };
    }
  }

  /** The engine may have started controllers before the manager, when there were no hooks to hear of it. */
  #hookUp(): void {
    for (const [instruments, adoption] of this.#adopted) adoption.detach = attach(instruments, this.#hooks);
    this.#closers.push(attach(this.#runtime.client.instruments, this.#hooks));
  }

  async #serve(name: string, address: Address, routes: readonly Route[]): Promise<string> {
    const listener = await serve(name, address, routes, this.#runtime.client.logger);
    this.#closers.push(() => listener.close());
    return listener.url;
  }
}
