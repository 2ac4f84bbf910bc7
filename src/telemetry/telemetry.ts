import type { Client } from "../client/client.js";
import type { Link } from "../cluster/link.js";
import { ignore } from "../core/async.js";
import { type InstrumentList, instrumentList } from "../core/instrument-list.js";
import type { EventSink } from "../core/instruments.js";
import { MemberEvents } from "./events/member-events.js";
import { EventRecorder } from "./events/recorder.js";
import { healthRoute } from "./health.js";
import { membersOf } from "./members.js";
import { type Address, checkTelemetryOptions, type TelemetryOptions } from "./options.js";
import type { Runtime } from "./runtime.js";
import { type Route, serve } from "./serve.js";
import { openTraces } from "./traces.js";

export { telemetryOptionNames, type TelemetryOptions } from "./options.js";
export type { Runtime };

/** Where the manager listens, once it has started. */
export interface Urls {
  /** The address of the metrics, such as `http://127.0.0.1:8080/metrics`. */
  readonly metrics?: string;
  /** The address under which /healthz and /readyz are, such as `http://127.0.0.1:8081`. */
  readonly health?: string;
  /** The inspector's address, such as `http://127.0.0.1:8082`. */
  readonly inspector?: string;
}

type Options = TelemetryOptions & { readonly leaderElection?: { readonly name: string } | undefined };

/** Starts and stops whatever shows a manager's work. What is not asked for is not loaded. */
export class Telemetry {
  urls: Urls = {};
  readonly #options: Options;
  readonly #runtime: Runtime;
  readonly #recorder: EventRecorder;
  readonly #memberEvents = new MemberEvents(() => membersOf(this.#runtime));
  readonly #leases = new Map<string, boolean>();
  /** The hooks of all parts, as one. */
  readonly #hooks = instrumentList();
  /** The instruments of clients other than the manager's, each with the number of controllers that use it. */
  readonly #adopted = new Map<InstrumentList, { users: number; unsubscribe: () => void }>();
  readonly #closers: (() => unknown)[] = [];
  #starting: Promise<void> | undefined;

  constructor(options: Options, runtime: Runtime) {
    checkTelemetryOptions(options);
    this.#options = options;
    this.#runtime = runtime;
    this.#recorder = new EventRecorder(runtime.env);
  }

  get isSendingEvents(): boolean {
    return this.#recorder.isSending || this.#memberEvents.isSending;
  }

  /** Sends Events to the member cluster that a client is connected to. */
  readonly eventsThrough = (client: Client): EventSink => this.#memberEvents.through(client);

  readonly flushEvents = (link: Link): Promise<void> => this.#memberEvents.flush(link);

  /** Measures a controller's client until released, if it is not the manager's, and sends Events to its cluster. */
  readonly adopt = (client: Client): { readonly events: EventSink; readonly release: () => void } => {
    const events: EventSink = (event) => this.#recorder.record(event, client);
    const { instruments } = client.env;
    if (instruments === this.#runtime.env.instruments) return { events, release: ignore };
    const adoption = this.#adopted.get(instruments) ?? {
      users: 0,
      unsubscribe: instruments.subscribe(this.#hooks),
    };
    this.#adopted.set(instruments, adoption);
    adoption.users++;
    const release = () => {
      if (--adoption.users > 0) return;
      adoption.unsubscribe();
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
    await Promise.all([this.#recorder.close(), this.#memberEvents.close()]);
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
    if (traces) this.#hooks.subscribe(traces);
    if (metrics ?? health ?? inspector) {
      this.#hooks.subscribe({ leaseHeld: (name, isHeld) => void leases.set(name, isHeld) });
    }
    const measuring = metrics && metricsModule?.openMetrics(runtime, metrics);
    const inspecting = inspectorModule?.openInspector(runtime, leases);
    for (const part of [measuring, inspecting]) {
      if (!part) continue;
      this.#hooks.subscribe(part.instruments);
      this.#closers.push(part.close);
    }
    this.#hookUp();
    // A standby reports 0, as client-go does, so that an alert can see that nobody leads.
    if (leaderElection) this.#hooks.leaseHeld?.(leaderElection.name, false);

    const probes = health ? [healthRoute(runtime, leases, health)] : [];
    const isShared = !!health?.port && health.port === metrics?.port;
    if (metrics?.secure && measuring) {
      const { serveSecurely } = await import("./metrics/secure.js");
      const listener = await serveSecurely(runtime, metrics, measuring.route);
      this.#closers.push(() => listener.close());
      this.urls = { metrics: `${listener.url}/metrics` };
    } else if (metrics && measuring) {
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
    for (const [instruments, adoption] of this.#adopted) {
      adoption.unsubscribe();
      adoption.unsubscribe = instruments.subscribe(this.#hooks);
    }
    this.#closers.push(this.#runtime.env.instruments.subscribe(this.#hooks));
  }

  async #serve(name: string, address: Address, routes: readonly Route[]): Promise<string> {
    const listener = await serve(name, address, routes, this.#runtime.env.logger);
    this.#closers.push(() => listener.close());
    return listener.url;
  }
}
