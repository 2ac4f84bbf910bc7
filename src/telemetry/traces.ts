import { messageOf, toError } from "../core/errors.js";
import type { Instruments } from "../core/instruments.js";
import { isRecord } from "../core/json.js";
import { maskSecrets, touchedBy } from "./mask-secrets.js";
import { isFailure } from "./outcome.js";
import type { Runtime } from "./runtime.js";

/** Where every copy of the OpenTelemetry API keeps what an SDK has registered. */
const registrations = Symbol.for("opentelemetry.js.api.1");
const mostClusters = 100;

/** Hooks that make a span for each run and each request, if an SDK is registered. Otherwise nothing is loaded. */
export async function openTraces(runtime: Runtime): Promise<Instruments | undefined> {
  const registered: unknown = Reflect.get(globalThis, registrations);
  if (!isRecord(registered) || !registered.trace) return undefined;
  const { trace, SpanKind, SpanStatusCode } = await import("@opentelemetry/api");
  const tracer = trace.getTracer("keelson");

  return {
    aroundRun(run, work) {
      const { controller, cluster, id, object, causes } = run;
      const attributes = {
        "keelson.controller": controller,
        "keelson.cluster": cluster,
        "keelson.run.id": id,
        "keelson.run.causes": causes.map((cause) =>
          "object" in cause
            ? `${cause.type} ${cause.object.kind}/${cause.object.name}${cause.object.cluster ? ` @ ${cause.object.cluster}` : ""}`
            : cause.type,
        ),
        "keelson.object.kind": object.kind,
        "keelson.object.name": object.name,
        "k8s.namespace.name": object.namespace,
      };
      // A root, since the context at hand is that of whichever run or request happened to wake the queue.
      return tracer.startActiveSpan(`reconcile ${controller}`, { root: true, attributes }, async (span) => {
        try {
          const report = await work();
          span.setAttribute("keelson.run.result", report.result);
          const others = new Set(
            [...report.reads, ...report.writes.map((write) => write.object)].flatMap(
              (each) => each.cluster ?? [],
            ),
          );
          if (others.size > 0) span.setAttribute("keelson.run.clusters", [...others].slice(0, mostClusters));
          if (report.error && isFailure(report.result)) {
            const message = maskSecrets(runtime, touchedBy(run, report), messageOf(report.error));
            span
              .setAttribute("error.type", report.error.name)
              .setStatus({ code: SpanStatusCode.ERROR, message });
          }
          return report;
        } finally {
          span.end();
        }
      });
    },

    async aroundRequest({ method, host, path, watch, retry }, send) {
      const [, address = host, port] = /^(.*):(\d+)$/.exec(host) ?? [];
      const attributes = {
        "http.request.method": method,
        "http.request.resend_count": retry || undefined,
        "server.address": address,
        "server.port": Number(port) || undefined,
        "url.path": path,
        "keelson.watch": watch || undefined,
      };
      // Never made active, or a new connection would keep this span's context for as long as it lives.
      const span = tracer.startSpan(method, { kind: SpanKind.CLIENT, attributes });
      const fail = (type: string) =>
        span.setAttribute("error.type", type).setStatus({ code: SpanStatusCode.ERROR });
      try {
        const reply = await send();
        span.setAttribute("http.response.status_code", reply.status);
        // A 404 is how a get learns that there is no such object.
        if (reply.status >= 400 && reply.status !== 404) fail(String(reply.status));
        return reply;
      } catch (error) {
        fail(toError(error).name);
        throw error;
      } finally {
        span.end();
      }
    },
  };
}
