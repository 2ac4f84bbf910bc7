import { UsageError } from "../core/errors.js";
import { draft } from "../core/json.js";
import { checkKind, describeKind, groupOf, type Kind } from "../core/kind.js";
import type { Labels } from "../core/labels.js";
import { checkFunction, checkNumber, checkOptions } from "../core/options.js";
import type { Draft } from "../core/shapes.js";
import { admit } from "./admit.js";
import type { Admission } from "./ask.js";
import type { AdmissionContext, Operation, Reviewed } from "./context.js";
import { toSelector } from "./selectors.js";
import { Webhook } from "./webhook.js";

interface AdmissionOptions<K extends Kind = Kind, Sub = string | undefined, Op = Operation> {
  /** A domain of at least three parts, such as `replicas.example.com`. Users see it in refusals. */
  readonly name: string;
  /**
   * The kind to review. Requests for its other versions arrive converted to this one.
   * @shown Kind
   */
  readonly for: K;
  /**
   * The operations to review. A validator may add `"DELETE"`. Default: CREATE and UPDATE, or CONNECT for a
   * subresource such as `exec`.
   * @shown ("CREATE" | "UPDATE" | "DELETE" | "CONNECT")[]
   */
  readonly operations?: readonly Op[] | undefined;
  /**
   * Reviews this subresource, such as `status` or `scale`. A webhook on the object does not see these, so `kubectl
   * scale` needs its own. Default: the object itself.
   * @shown string
   */
  readonly subresource?: Sub;
  /** Reviews only objects that match, before or after the change. Default: all. */
  readonly labels?: Labels | undefined;
  /** Reviews only objects in namespaces that match. Default: all. */
  readonly namespaceLabels?: Labels | undefined;
  /** CEL expressions that must all hold for the API server to call. Default: none. */
  readonly matchConditions?: readonly { readonly name: string; readonly expression: string }[] | undefined;
  /** What the API server does when it gets no answer. `"Ignore"` allows the request. Default: `"Fail"`. */
  readonly failurePolicy?: "Fail" | "Ignore" | undefined;
  /** How long the API server waits, rounded up to seconds, at most 30,000. Default: 10,000. */
  readonly timeoutMs?: number | undefined;
}

const optionNames = [
  ...["name", "for", "operations", "subresource", "labels", "namespaceLabels"],
  ...["matchConditions", "failurePolicy", "timeoutMs"],
];

/**
 * Describes a webhook that allows a request unless `validate` calls `ctx.deny`. Returning an error, `false`, messages
 * or `{ allowed: false }` counts as a crash.
 *
 * For a resource of your own, the object and `ctx.oldObject` have their defaults. An integer above 2^53 reaches any
 * webhook as a `bigint`, whatever its type says, and goes back with the same digits.
 *
 * A validator of the object does not see status writes. One of the `status` subresource should judge only the status,
 * or an object that breaks a new rule cannot report what is wrong with it.
 *
 * If it throws for an update in which the operator changes only finalizers, and throws again for an update that changes
 * nothing, the request is allowed. The operator is the user of the server's client, or a controller's `serviceAccount`.
 * keelson learns that user from a SelfSubjectReview, which needs no permission.
 */
export function defineValidator<K extends Kind, const Sub extends string | undefined = undefined>(
  options: AdmissionOptions<K, Sub> & {
    /**
     * Checks the object. For a DELETE, that is the stored one.
     * @shown (object, ctx: AdmissionContext) => unknown
     */
    readonly validate: (object: Reviewed<K, Sub>, ctx: AdmissionContext<Reviewed<K, Sub>>) => unknown;
  },
): Webhook {
  checkOptions("defineValidator", options, [...optionNames, "validate"]);
  return define("defineValidator", "validate", options, options.validate);
}

/**
 * Describes a webhook whose `mutate` edits the object in place. It may be called again on its own result. Fields that
 * your types do not know stay as they are. Returning an error or `{ allowed: false }` counts as a crash.
 *
 * When an update only removes finalizers from a deleted object, the edits are dropped, since they would make that an
 * ordinary update. The mutator can still put back a finalizer that somebody other than the operator removed.
 */
export function defineMutator<K extends Kind, const Sub extends string | undefined = undefined>(
  options: AdmissionOptions<K, Sub, "CREATE" | "UPDATE"> & {
    /**
     * Edits the object in place.
     * @shown (object, ctx: AdmissionContext) => unknown
     */
    readonly mutate: (object: Draft<Reviewed<K, Sub>>, ctx: AdmissionContext<Reviewed<K, Sub>>) => unknown;
  },
): Webhook {
  checkOptions("defineMutator", options, [...optionNames, "mutate"]);
  return define("defineMutator", "mutate", options, options.mutate);
}

const namePattern = /^(?=.{1,240}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?){2,}$/;

/** The core group's subresources that open a connection. */
const connections = new Set<string | undefined>(["attach", "exec", "portforward", "proxy"]);

function define(
  where: string,
  type: Admission["type"],
  options: AdmissionOptions,
  decide: Admission["decide"],
): Webhook {
  const { name, for: kind, subresource, labels, namespaceLabels, matchConditions } = options;
  const { failurePolicy = "Fail", timeoutMs = 10_000 } = options;
  const expect = (holds: boolean, remedy: string) => {
    if (!holds) throw new UsageError(`${where}: ${remedy}.`);
  };
  const matches = (value: unknown, pattern: RegExp) => typeof value === "string" && pattern.test(value);
  const allowed = type === "mutate" ? ["CREATE", "UPDATE"] : ["CREATE", "UPDATE", "DELETE", "CONNECT"];
  expect(matches(name, namePattern), 'name must be a domain of three or more parts, like "size.example.com"');
  checkKind(`${where}: for`, kind);
  checkFunction(where, type, decide);
  const isConnection = groupOf(kind) === "" && connections.has(subresource);
  const { operations = isConnection ? ["CONNECT"] : ["CREATE", "UPDATE"] } = options;
  expect(Boolean(kind.plural), `a rule needs the plural of ${describeKind(kind)}. Give it to defineKind`);
  // The server accepts a rule that can never match, and then lets everything through.
  expect(
    !isConnection || (type === "validate" && [operations].flat().includes("CONNECT")),
    `${subresource ?? ""} arrives only as CONNECT. Use defineValidator, and leave operations out`,
  );
  expect(
    Array.isArray(operations) &&
      operations.length > 0 &&
      operations.every((each: string) => allowed.includes(each)),
    `operations must be an array with some of: ${allowed.join(", ")}`,
  );
  expect(
    subresource !== undefined || operations.some((each) => each !== "CONNECT"),
    'CONNECT needs a subresource, like "exec"',
  );
  expect(matches(subresource ?? "none", /^[a-z][a-z0-9-]*$/), 'subresource must be one name, like "status"');
  expect(matches(failurePolicy, /^(Fail|Ignore)$/), 'failurePolicy must be "Fail" or "Ignore"');
  checkNumber(where, "timeoutMs", timeoutMs, { min: 1 });
  expect(timeoutMs <= 30_000, "timeoutMs must be at most 30000, which is the API server's limit");
  expect(Array.isArray(matchConditions ?? []), "matchConditions must be an array of { name, expression }");
  for (const each of matchConditions ?? [])
    checkOptions(`${where}: matchConditions`, each, ["name", "expression"]);

  const rule = {
    apiGroups: [groupOf(kind)],
    apiVersions: [kind.apiVersion.replace(/^.*\//, "")],
    resources: [[kind.plural, subresource].filter(Boolean).join("/")],
    operations: [...new Set<Operation>(operations)],
  };
  const entry = {
    name,
    admissionReviewVersions: ["v1"],
    sideEffects: "NoneOnDryRun",
    failurePolicy,
    timeoutSeconds: Math.ceil(timeoutMs / 1000),
    rules: [rule],
    ...(type === "mutate" && { reinvocationPolicy: "IfNeeded" }),
    ...(labels !== undefined && { objectSelector: toSelector(where, labels) }),
    ...(namespaceLabels !== undefined && { namespaceSelector: toSelector(where, namespaceLabels) }),
    ...(matchConditions && { matchConditions: draft(matchConditions) }),
  };
  const admission = { type, name, kind, subresource, operations: rule.operations, decide };
  return new Webhook(name, { type, entry }, (request, around) => admit(admission, request, around));
}
