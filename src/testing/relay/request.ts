import type { IncomingHttpHeaders } from "node:http";

export const writeVerbs = ["create", "update", "patch", "apply", "delete", "deletecollection"] as const;
export const verbs = ["get", "list", "watch", ...writeVerbs] as const;
/** One of `get`, `list`, `watch`, `create`, `update`, `patch`, `apply`, `delete` and `deletecollection`. */
export type Verb = (typeof verbs)[number];

/** A request as Kubernetes sees it. A part that it lacks is the empty string. It holds no body, token or command. */
export interface RelayedRequest {
  /**
   * The request's verb. An exec, an attach or a port forward is a `get` whichever method it came by, as it writes no
   * object.
   */
  readonly verb: Verb;
  /** The API group. */
  readonly group: string;
  /** The plural, such as `configmaps`. Empty for discovery and other paths that name no resource. */
  readonly resource: string;
  /** The subresource, such as `status`. */
  readonly subresource: string;
  /** The namespace that the request names. */
  readonly namespace: string;
  /** The object's name. For a create, the name in its body. For a list or watch, the name in its field selector. */
  readonly name: string;
  /** The path of the URL. */
  readonly path: string;
  /** The parameters of the URL. */
  readonly query: Readonly<Record<string, string | undefined>>;
  /** The caller's User-Agent header. */
  readonly userAgent: string;
  /** What the server or a fault answered, even if that reply was then lost. `undefined` until then. */
  readonly status: number | undefined;
}

/** The relay's own view, in which it fills in the status. */
export type RequestRecord = Omit<RelayedRequest, "status"> & { status: number | undefined };

interface Incoming {
  readonly method: string;
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
}

export function describeRequest({ method, url, headers }: Incoming, body: Buffer): RequestRecord {
  const [path = "", ...search] = url.split("?");
  const query = Object.fromEntries(new URLSearchParams(search.join("?")));
  const target = parsePath(path);
  if (isExec(target)) delete query.command;
  const verb = isPodStream(target) ? "get" : verbOf(method, target, query, headers);
  let { name } = target;
  if (verb === "create") name ||= nameInBody(body);
  if (verb === "list" || verb === "watch") {
    name = /(?:^|,)metadata\.name==?([^,]*)/.exec(query.fieldSelector ?? "")?.[1] ?? "";
  }
  return { verb, ...target, name, path, query, userAgent: headers["user-agent"] ?? "", status: undefined };
}

type Target = Pick<RelayedRequest, "group" | "resource" | "subresource" | "namespace" | "name">;

export const podStreams: readonly (string | undefined)[] = ["exec", "attach", "portforward"];

function isPodStream({ group, resource, subresource }: Target): boolean {
  return group === "" && resource === "pods" && podStreams.includes(subresource);
}

export function isExec(target: Target): boolean {
  return isPodStream(target) && target.subresource === "exec";
}

function parsePath(path: string): Target {
  const [root, ...rest] = path.split("/").filter(Boolean).map(decode);
  const group = root === "apis" ? (rest.shift() ?? "") : "";
  const parts = root === "api" || root === "apis" ? rest.slice(1) : [];
  // namespaces/x/status is a part of the Namespace x, not a resource inside it.
  const inNamespace = parts[0] === "namespaces" && !["status", "finalize", undefined].includes(parts[2]);
  const namespace = inNamespace ? (parts[1] ?? "") : "";
  const [resource = "", name = "", subresource = ""] = inNamespace ? parts.slice(2) : parts;
  return { group, resource, subresource, namespace, name };
}

function verbOf(
  method: string,
  target: Target,
  query: RelayedRequest["query"],
  headers: IncomingHttpHeaders,
): Verb {
  const isCollection = target.resource !== "" && target.name === "";
  switch (method) {
    case "POST":
      return "create";
    case "PUT":
      return "update";
    case "PATCH":
      return headers["content-type"]?.startsWith("application/apply-patch") ? "apply" : "patch";
    case "DELETE":
      return isCollection ? "deletecollection" : "delete";
    default:
      if (!isCollection) return "get";
      return /^(false|0)$/i.test(query.watch ?? "false") ? "list" : "watch";
  }
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function nameInBody(body: Buffer): string {
  try {
    const { name } = (JSON.parse(body.toString()) as { metadata: { name?: unknown } }).metadata;
    return typeof name === "string" ? name : "";
  } catch {
    // What is wrong with a body is for the server to say.
    return "";
  }
}
