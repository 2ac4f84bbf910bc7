import { STATUS_CODES } from "node:http";
import { apiError, type ApiError, type Status } from "../../core/errors.js";
import { isRecord, type JsonObject } from "../../core/json.js";
import { parseObject } from "../encoding/body.js";
import { ConnectionError } from "./connection-error.js";
import type { Redact } from "./redact.js";
import type { Destination } from "../transport/dial.js";
import type { Reply, TransportFailure } from "../transport/exchange.js";

interface Circumstances {
  readonly action: string;
  /** The advice for a request that went out and got no complete answer. */
  readonly ifUnanswered: string;
  readonly destination: Destination;
  /** Whether the configuration names the authorities to trust. */
  readonly hasAuthority: boolean;
}

/** OpenSSL's codes for a certificate that no trusted authority has signed. */
const unknownIssuer = /^UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)|SELF_SIGNED/;
const trustOnMachine =
  "Its certificate is from an unknown authority. Give that as the kubeconfig's certificate-authority, or name " +
  "its root's PEM file in NODE_EXTRA_CA_CERTS. The system's own store is read only from Node 22.15 on.";

export function connectionError(
  failure: TransportFailure,
  { action, ifUnanswered, destination, hasAuthority }: Circumstances,
): ConnectionError {
  const { origin } = destination.server;
  const { message: why, code, stage } = failure;
  // A proxy's URL may hold a password.
  const proxy = `${destination.proxy?.protocol ?? ""}//${destination.proxy?.host ?? ""}`;
  const isUntrusted = unknownIssuer.test(code ?? "");
  const trustRemedy = isUntrusted && !hasAuthority ? trustOnMachine : undefined;
  const proxyRemedy = isUntrusted
    ? "Add the proxy's authority to the kubeconfig's certificate-authority."
    : "Check proxy-url in the kubeconfig, or HTTPS_PROXY, HTTP_PROXY and NO_PROXY.";
  const explanations = {
    proxy: `the proxy ${proxy} gave no connection to ${origin} (${why}). ${trustRemedy ?? proxyRemedy}`,
    connect: `${origin} is out of reach (${why}). Check that the cluster is running and that this is its address.`,
    tls: `the TLS handshake with ${origin} failed (${why}). ${trustRemedy ?? tlsRemedy(code)}`,
    declined: `${origin} did not take the request (${why}). It may be shutting down, so try again.`,
    sent: `no complete answer came from ${origin} (${why}). ${ifUnanswered}`,
  };
  return new ConnectionError(`Cannot ${action}: ${explanations[stage]}`, { code });
}

export function upgradeIgnored(action: string): ConnectionError {
  return new ConnectionError(
    `Cannot ${action}: the request for a WebSocket got an ordinary answer. ` +
      `Check that every proxy in front of the API server passes WebSockets on.`,
  );
}

function tlsRemedy(code = ""): string {
  if (code.includes("ALTNAME")) return "Use an address that its certificate names, or set tls-server-name.";
  if (code === "ECONNRESET" || code === "EPIPE") {
    return "The server hung up. Try again if it is restarting, and otherwise check the client certificate.";
  }
  if (code.includes("WRONG_VERSION")) return "If the server speaks plain HTTP, start its URL with http://.";
  return "Check that the kubeconfig's certificate-authority and client certificate are this cluster's, and in date.";
}

const longestForeignMessage = 300;

/** The Status in a failed reply. Proxies, and the server itself for unknown paths, send plain text. */
export function statusOf(reply: Reply, text: string, redact: Redact): Status {
  const parsed = parseObject(text);
  const status: Partial<Status> =
    parsed?.kind === "Status"
      ? redactStatus(parsed, redact)
      : { message: redact(text).replace(/\s+/g, " ").trim().slice(0, longestForeignMessage) };
  const retryAfter = reply.headers["retry-after"] ?? "";
  if (!/^\d+$/.test(retryAfter)) return { ...status, code: reply.status };
  return {
    ...status,
    code: reply.status,
    details: { ...status.details, retryAfterSeconds: Number(retryAfter) },
  };
}

export function statusOfEvent(object: JsonObject): Status {
  return { ...object, code: typeof object.code === "number" ? object.code : 500 };
}

interface Advice {
  /** Replaces the remedy that the status suggests. */
  readonly remedy?: string | undefined;
  /** Whether the server is a member of the fleet, whose RBAC is declared and installed apart from home's. */
  readonly isMember?: boolean;
}

export function refusal(action: string, status: Status, advice: Advice = {}): ApiError {
  const { code, reason = STATUS_CODES[code], message = "" } = status;
  const gist = withFewRules(withoutQuotedObject(message)).trim();
  const sentence = `Cannot ${action}: ${gist || "the server gave no explanation"} (${`${code} ${reason ?? ""}`.trim()}).`;
  const remedy = advice.remedy ?? remedyFor(status, advice);
  return apiError(remedy ? `${sentence} ${remedy}` : sentence, status);
}

/** For an unknown field in a patch, the server quotes the whole object before it names the field. */
function withoutQuotedObject(message: string): string {
  const [start, end] = [message.indexOf(": Invalid value: "), message.lastIndexOf(": strict decoding error")];
  return start >= 0 && start < end ? message.slice(end + ": ".length) : message;
}

const escalation = "is attempting to grant RBAC permissions not currently held:";
const mostRulesShown = 2;

/** The server gives a line to each rule that the user may not grant, which would push the remedy out of a condition. */
function withFewRules(message: string): string {
  if (!message.includes(escalation)) return message;
  const [head = "", ...rules] = message.replace(/ \(groups=\[.*?\]\)/, "").split("\n");
  const more = rules.length - mostRulesShown;
  return `${head} ${rules.slice(0, mostRulesShown).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

function redactStatus(status: Partial<Status>, redact: Redact): Partial<Status> {
  const clean = <T extends { message?: string | undefined }>(part: T): T =>
    typeof part.message === "string" ? { ...part, message: redact(part.message) } : part;
  const causes: unknown = status.details?.causes;
  if (!Array.isArray(causes)) return clean(status);
  return { ...clean(status), details: { ...status.details, causes: causes.filter(isRecord).map(clean) } };
}

const memberPermissions = `the controller's "fleet.permissions" ("permissions" with runsIn: "fleet")`;
const updateMember = `apply the output of "keelson manifests --member" in that cluster again`;

/** In a member the right is most often declared already, and only the member's roles are older than the operator. */
function denialRemedy({ isMember }: Advice): string {
  const how = isMember
    ? `${updateMember}, which an upgrade does not do. A right that no declared kind brings must first be in ${memberPermissions}`
    : `add it to the controller's "permissions"`;
  return `Grant that with a Role or ClusterRole, and bind it to this user. If the keelson command makes your RBAC, ${how}.`;
}

function howToDeclare(entry: string, { isMember }: Advice): string {
  const where = isMember ? `${memberPermissions}, and ${updateMember}` : `the controller's "permissions"`;
  return `If the keelson command makes your RBAC, add ${entry} to ${where}.`;
}

function escalationRemedy({ details }: Status, advice: Advice): string {
  const rule = "Kubernetes lets a user grant only the rights that it holds, unless it has the verb";
  if (details?.kind?.endsWith("bindings")) {
    const entry = `{ resource: ClusterRole (or Role), resourceNames: [the name in roleRef], verbs: ["bind"] }`;
    return `${rule} "bind" on the role. ${howToDeclare(entry, advice)}`;
  }
  const entry = `{ resource: ${details?.kind === "roles" ? "Role" : "ClusterRole"}, verbs: ["escalate"] }`;
  return `${rule} "escalate", which lets it grant any. ${howToDeclare(`those rights or ${entry}`, advice)}`;
}

function remedyFor(status: Status, advice: Advice): string | undefined {
  const { code, message = "" } = status;
  if (code === 401) {
    return "The server does not accept these credentials. Log in again, or renew the token or client certificate.";
  }
  if (code === 403 && message.includes('User "system:anonymous"')) {
    return "The request carried no credentials. Check the user of the kubeconfig's context.";
  }
  if (code === 403 && message.includes('User "') && message.includes('" cannot ')) {
    return denialRemedy(advice);
  }
  if (code === 403 && message.includes(escalation)) return escalationRemedy(status, advice);
  if (code === 407) return "The proxy wants a login. Put user:password@ in its URL.";
  if (code >= 300 && code < 400) return "Redirects are not followed, so give the API server's own URL.";
  if (message.includes("strict decoding error")) {
    return (
      "Correct the field, or update the CRD if it is older than this code. " +
      'A client call can pass fieldValidation: "Warn" to have the server drop it.'
    );
  }
  return undefined;
}
