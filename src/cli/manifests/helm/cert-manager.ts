// The objects that have cert-manager issue a chart's certificates.
import { serviceName } from "../certificates.js";
import { is, metricsService, own, type Source } from "./parts.js";
import { all, release, when } from "./template.js";

/** The names of the Secrets, which are also those of their Certificates. */
export const certificateSecrets = {
  authority: `${release.name}-ca`,
  webhook: `${serviceName(release.name)}-tls`,
  metrics: `${metricsService}-tls`,
};

/** Has cert-manager keep the `caBundle` of a webhook configuration or a CRD. */
export const injection = {
  "cert-manager.io/inject-ca-from": `${release.namespace}/${certificateSecrets.webhook}`,
};

export const hostOf = (service: string) => `${service}.${release.namespace}.svc`;

/**
 * A CA of the release's own signs the certificates. If they signed themselves, each renewal would replace what the
 * API server trusts before the kubelet had given the Pods their new files.
 */
export function certManagerObjects({ wide }: Source): unknown[] {
  const { authority, webhook, metrics } = certificateSecrets;
  const root = `${release.name}-self-signed`;
  const issuer = (name: string, spec: object) => own("cert-manager.io/v1", "Issuer", name, spec);
  const certificate = (name: string, by: string, spec: object) =>
    own("cert-manager.io/v1", "Certificate", name, {
      secretName: name,
      issuerRef: { kind: "Issuer", name: by },
      ...spec,
    });
  const serving = (name: string, service: string) =>
    certificate(name, authority, { dnsNames: [hostOf(service)] });
  const forMetrics = all(is.certManaged, is.secure);
  const signing = [
    issuer(root, { selfSigned: {} }),
    certificate(authority, root, {
      isCA: true,
      commonName: authority,
      duration: "87600h",
      privateKey: { rotationPolicy: "Never" },
    }),
    issuer(authority, { ca: { secretName: authority } }),
  ];
  return [
    ...signing.map((each) => when(wide.webhooks ? is.certManaged : forMetrics, each)),
    ...(wide.webhooks ? [when(is.certManaged, serving(webhook, serviceName(release.name)))] : []),
    when(forMetrics, serving(metrics, metricsService)),
  ];
}
