// The objects by which Prometheus finds a release's metrics.
import { certificateSecrets, hostOf } from "./cert-manager.js";
import { is, labelled, metricsService, own, selector, type Source } from "./parts.js";
import { metricsReader } from "./rbac.js";
import { besides, computed, release, value, when } from "./template.js";

/** Tells this Service from that of the webhooks. */
const component = { "app.kubernetes.io/component": "metrics" };

export function metricsObjects({ expressions }: Source): unknown[] {
  const ports = [{ name: "metrics", port: value("metrics.port"), targetPort: "metrics" }];
  const endpoint = {
    port: "metrics",
    path: "/metrics",
    scheme: computed('ternary "https" "http" .Values.metrics.secure'),
    bearerTokenFile: when(is.secure, "/var/run/secrets/kubernetes.io/serviceaccount/token"),
    tlsConfig: when(is.secure, {
      // Each Pod signs its own certificate, so there is no CA to check it against.
      insecureSkipVerify: when(is.selfIssued, true),
      serverName: when(is.certManaged, hostOf(metricsService)),
      ca: when(is.certManaged, { secret: { name: certificateSecrets.metrics, key: "ca.crt" } }),
    }),
  };
  const monitor = own("monitoring.coreos.com/v1", "ServiceMonitor", release.name, {
    selector: { matchLabels: { ...selector, ...component } },
    endpoints: [endpoint],
  });
  const labels = besides("serviceMonitor.labels", { "app.kubernetes.io/name": expressions.name });
  return [
    when(is.measured, own("v1", "Service", metricsService, { selector, ports }, component)),
    metricsReader(),
    when(".Values.serviceMonitor.enabled", labelled(monitor, { labels })),
  ];
}
