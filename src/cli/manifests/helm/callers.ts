// A chart's CRDs and webhook objects, which are those of the plain YAML.
import type { Manifest } from "../../../manager/rbac.js";
import type { AnyResource } from "../../../resource/resource.js";
import { isOnSecrets, type WebhookObjects } from "../webhooks.js";
import { certificateSecrets, injection } from "./cert-manager.js";
import { is, labelled } from "./parts.js";
import { all, any, computed, release, when } from "./template.js";

/** Helm never upgrades what is in a chart's crds/ folder, so a CRD is a template. Deleting one deletes its objects. */
export function crdTemplate(crd: Manifest): unknown {
  const given = crd.metadata.annotations ?? {};
  const isConverted = Boolean((crd.spec as ReturnType<AnyResource["crd"]>["spec"]).conversion?.webhook);
  const ours = [
    [".Values.crds.keep", { "helm.sh/resource-policy": "keep" }] as const,
    ...(isConverted ? [[is.certManaged, injection] as const] : []),
  ];
  const entries = ours.flatMap(([condition, map]) =>
    Object.entries(map).map(([key, text]) => [key, when(condition, text)] as const),
  );
  const annotations = { ...Object.fromEntries(entries), ...given };
  const isNeeded = any(...ours.map(([condition]) => condition));
  return when(
    ".Values.crds.enabled",
    labelled(crd, { annotations: Object.keys(given).length > 0 ? annotations : when(isNeeded, annotations) }),
  );
}

const issued = JSON.stringify(Object.values(certificateSecrets));

/** Until a certificate is issued, cert-manager keeps its key in another Secret, whose name is generated from its own. */
const isNextKey =
  "[object, oldObject].exists(s, s != null && has(s.metadata.labels) && " +
  `"cert-manager.io/next-private-key" in s.metadata.labels && ${issued}.exists(n, ` +
  '(has(s.metadata.name) ? s.metadata.name : s.metadata.generateName).startsWith(n + "-")))';

/** The Pods mount these Secrets, so they cannot start if a webhook has to admit them. */
const sparingCertManager = {
  name: "keelson.dev/not-own-issued-certificate",
  expression:
    `!(request.namespace == "${release.namespace}" && ` +
    `(has(request.name) && request.name in ${issued} || ${isNextKey}))`,
};

const isRecordOfRelease =
  'request.namespace == "%s" && has(request.name) && request.name.startsWith("sh.helm.release.v1.%s.v")';

/** Helm records a release in Secrets, before the Pods are ready. It must also be able to roll broken ones back. */
const sparingHelm = {
  name: "keelson.dev/not-own-release",
  expression: computed(`printf \`!(${isRecordOfRelease})\` $.Release.Namespace $.Release.Name`),
};

export function webhookTemplates(wide: WebhookObjects, narrow: WebhookObjects): unknown[] {
  const configurations = ({ configurations }: WebhookObjects, scope: string) =>
    configurations.map((configuration) => {
      const webhooks = configuration.webhooks.map((webhook) =>
        isOnSecrets(webhook)
          ? {
              ...webhook,
              matchConditions: [
                ...(webhook.matchConditions ?? []),
                sparingHelm,
                when(is.certManaged, sparingCertManager),
              ],
            }
          : webhook,
      );
      // With no Pods to answer, a configuration would refuse other people's writes.
      return when(
        all(is.running, ".Values.webhook.enabled", scope),
        labelled({ ...configuration, webhooks }, { annotations: when(is.certManaged, injection) }),
      );
    });
  return [
    when(is.selfIssued, labelled(wide.secret)),
    labelled(wide.service),
    ...configurations(wide, is.wide),
    ...configurations(narrow, is.narrow),
  ];
}
