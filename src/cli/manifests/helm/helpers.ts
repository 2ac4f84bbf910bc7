// The parts of a chart that are template code and not objects.
import { longestName } from "../../package.js";

const hashLength = 8;

/** The named templates. `refusals` pairs a condition under which no release can work with what the user is told. */
export function helpers(chart: string, refusals: readonly (readonly [string, string])[]): string {
  const checks = refusals.map(
    ([condition, message]) => `{{- if ${condition} }}\n{{- fail ${JSON.stringify(message)} }}\n{{- end }}\n`,
  );
  return `{{/*
The name of the release's objects and Leases. One that "keelson run --name" would refuse is shortened, and gets a hash
that keeps it apart from others.
*/}}
{{- define "${chart}.fullname" -}}
{{- $name := .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-${chart}" .Release.Name) (contains "${chart}" .Release.Name)) }}
{{- if regexMatch "^[a-z]([a-z0-9-]{0,${longestName - 2}}[a-z0-9])?$" $name }}
{{- $name }}
{{- else }}
{{- $stem := regexReplaceAll "^[^a-z]+" (replace "." "-" $name) "" | default "${chart}" }}
{{- printf "%s-%s" (trunc ${longestName - hashLength - 1} $stem | trimSuffix "-") (sha256sum $name | trunc ${hashLength}) }}
{{- end }}
{{- end }}

{{- define "${chart}.serviceAccountName" -}}
{{- .Values.serviceAccount.name | default (include "${chart}.fullname" .) }}
{{- end }}

{{- define "${chart}.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion | toString }}
{{- printf "%s%s%s" .Values.image.repository (ternary "@" ":" (regexMatch "^[a-z0-9]+:" $tag)) $tag }}
{{- end }}

{{/* Stops a release that could not work. */}}
{{- define "${chart}.check" -}}
${checks.join("")}{{- end }}
`;
}

/** What is refused whatever the operator is. */
export const commonRefusals = [
  [
    "not (or .Values.serviceAccount.create .Values.serviceAccount.name)",
    "serviceAccount.create is false, so give serviceAccount.name the name of an account that exists.",
  ],
  [
    'kindIs "float64" .Values.image.tag',
    "image.tag was read as a number, so 1.10 would become 1.1. Put it in quotes, or use --set-string.",
  ],
  [
    "and .Values.serviceMonitor.enabled (not .Values.metrics.enabled)",
    "A ServiceMonitor would have nothing to scrape. Set metrics.enabled, or unset serviceMonitor.enabled.",
  ],
  [
    "ne 3 (list (int .Values.metrics.port) (int .Values.health.port) (int .Values.webhook.port) | uniq | len)",
    "Give metrics.port, health.port and webhook.port three different numbers.",
  ],
] as const;

export const noLeaseRefusal = [
  'or (gt (int .Values.replicas) 1) (ne (.Values.strategy | default dict | dig "type" "") "Recreate")',
  "This chart was generated with --no-leader-election, so two Pods would fight. Keep replicas at 1 and strategy.type at Recreate.",
] as const;
