// Running the operator with only the permissions that `keelson manifests` would give it.
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import type { Client } from "../../client/client.js";
import { parseObject } from "../../client/encoding/body.js";
import type { Reply } from "../../client/transport/exchange.js";
import { pause, systemClock } from "../../core/clock.js";
import type { Instruments } from "../../core/instruments.js";
import { defineKind } from "../../core/kind.js";
import { SubjectAccessReview } from "../../kinds/authorization.js";
import { Namespace } from "../../kinds/core.js";
import { type Account, type Grant, grantsFor, memberGrantsFor, type Needs } from "../../manager/grants.js";
import { declaredNeeds } from "../../manager/needs.js";
import { type Manifest, rbacObjects } from "../../manager/rbac.js";
import { unlessOvertaken } from "../kubelet/pod-status.js";
import { inMember } from "./journal.js";
import { addControllers, managerOptions } from "./operator.js";
import type { SandboxOptions } from "./options.js";
import type { Feed, OperatorIdentity } from "./surroundings.js";

const effectLimitMs = 60_000;
const denial = /User "system:serviceaccount:[^"]*" cannot .*/;

/** What the operator of a sandbox declares. */
export function needsOf(
  { controllers, manager, rbac, logger }: SandboxOptions,
  namespace: string,
  feed: Feed | undefined,
): Promise<Needs> {
  const { permissions = [] } = typeof rbac === "object" ? rbac : {};
  const options = { ...managerOptions(namespace, manager, feed), logger };
  return declaredNeeds({ account: accountIn(namespace), options, permissions }, (each) =>
    addControllers(each, controllers, namespace),
  );
}

/** The operator's account in one cluster of a sandbox, its roles, and what it has been refused. */
export class OperatorAccount implements OperatorIdentity {
  readonly user: string;
  readonly #admin: Client;
  readonly #account: Account;
  readonly #member: string | undefined;
  readonly #installed: Manifest[] = [];
  /** Whether each has been reported. An operator repeats a refused request, and a test need hear of it only once. */
  readonly #denials = new Map<string, boolean>();

  /** The writes of `admin` count as nobody's, so exploration does not compare the roles. */
  constructor(admin: Client, namespace: string, member?: string) {
    this.#admin = admin;
    this.#member = member;
    this.#account = accountIn(namespace);
    this.user = userOf(this.#account);
  }

  /** A refusal is noted here, where it arrives, because the operator may catch it or only log it. */
  readonly instruments: Instruments = {
    aroundRequest: async (_request, send) => {
      const reply = await send();
      if (reply.status !== 403) return reply;
      const bytes = await buffer((reply as unknown as Reply).body);
      const [text] = denial.exec(String(parseObject(bytes.toString())?.message)) ?? [];
      if (text && !this.#denials.has(text)) this.#denials.set(text, false);
      const consume: Reply["consume"] = (take) => Promise.resolve(bytes).then(take);
      return { ...reply, body: Readable.from([bytes]), consume };
    },
  };

  /** Makes the accounts and their roles, and resolves once the server honours them. */
  async grant(needs: Needs, signal: AbortSignal | undefined): Promise<void> {
    const account = this.#account;
    const { namespace } = account;
    const grants = this.#member === undefined ? grantsFor(needs) : memberGrantsFor(needs);
    const objects = rbacObjects(account, grants);
    for (const name of new Set(objects.map(({ metadata }) => metadata.namespace ?? namespace))) {
      if (name !== namespace)
        await this.#admin.create(Namespace, { metadata: { name } }).catch(unlessOvertaken);
    }
    for (const object of objects) {
      signal?.throwIfAborted();
      this.#installed.push(object);
      await this.#admin.create(kindOf(object), object).catch(unlessOvertaken);
    }
    await Promise.all(grants.map((grant) => this.#untilHonoured(grant, signal)));
  }

  throwIfDenied(): void {
    const unreported = [...this.#denials].flatMap(([text, isReported]) => (isReported ? [] : [text]));
    if (unreported.length === 0) return;
    for (const text of unreported) this.#denials.set(text, true);
    throw new Error(
      `The operator asked for what its generated RBAC does not allow${inMember(this.#member)}:\n  - ${unreported.join("\n  - ")}\n` +
        `Declare the kind in the controller, or add the verb to its ` +
        (this.#member === undefined
          ? `"permissions". If the operator's module exports permissions, pass them as rbac: { permissions }.`
          : `"fleet.permissions", or to "permissions" with runsIn: "fleet".`),
    );
  }

  /** Removes the roles outside the namespace. An account elsewhere stays, as other sandboxes may be using it. */
  async revoke(): Promise<void> {
    const outside = this.#installed.filter(
      ({ kind, metadata }) => kind !== "ServiceAccount" && metadata.namespace !== this.#account.namespace,
    );
    await Promise.all(
      outside.map((object) => {
        const { name = "", namespace } = object.metadata;
        return this.#admin.delete(kindOf(object), { name, namespace });
      }),
    );
    this.throwIfDenied();
  }

  /** The server authorizes from a cache, which learns of a role a moment after it is stored. */
  async #untilHonoured({ account, verbs, ...target }: Grant, signal: AbortSignal | undefined): Promise<void> {
    const [resource, subresource] = target.resource.split("/");
    const { namespace, group, name } = target;
    const resourceAttributes = { namespace, group, resource, subresource, name, verb: verbs[0] };
    const review = { metadata: {}, spec: { user: userOf(account), resourceAttributes } };
    const deadline = systemClock.now() + effectLimitMs;
    while (!(await this.#admin.create(SubjectAccessReview, review, { signal })).status?.allowed) {
      if (systemClock.now() > deadline) {
        throw new Error(
          `startSandbox: the cluster does not honour a role for ${target.resource}. Is RBAC on?`,
        );
      }
      await pause(systemClock, 10, signal);
    }
  }
}

function accountIn(namespace: string): Account {
  return { namespace, name: "keelson-operator" };
}

function userOf({ namespace, name }: Account): string {
  return `system:serviceaccount:${namespace}:${name}`;
}

function kindOf({ apiVersion, kind }: Manifest) {
  return defineKind({ apiVersion, kind });
}
