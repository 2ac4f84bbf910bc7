// The names of the webhooks' objects, as `keelson manifests` gives them and as `keelson run` finds them.
import type { Client } from "../../client/client.js";
import { SelfSubjectRulesReview } from "../../kinds/authorization.js";
import type { Account } from "../../manager/grants.js";
import type { Location } from "../../webhook/certificates/self-issued.js";

export function serviceName(operator: string): string {
  return `${operator}-webhooks`;
}

/** Names the Secret and the configurations. Those have no namespace, so their name holds it. */
export function certificateName({ name, namespace }: Account): string {
  return `${serviceName(name)}.${namespace}`;
}

export function ownNamespace(operator: string): string {
  return `${operator}-system`;
}

/** How `keelson run` issues its certificate. */
export function certificatesFor(account: Account) {
  return {
    name: certificateName(account),
    hosts: [`${certificateName(account)}.svc`],
    locate: async (client: Client) => locationAmong(await secretsGranted(client, account), account),
  };
}

/**
 * The Secrets that the operator may write by name. Kustomize moves and renames objects without telling the Pod, but it
 * does follow a Secret's name into the roles. Any account may ask for its own rules.
 */
async function secretsGranted(client: Client, { namespace }: Account): Promise<string[]> {
  const { status } = await client.create(SelfSubjectRulesReview, { metadata: {}, spec: { namespace } });
  return (status?.resourceRules ?? [])
    .filter(({ resources, verbs }) => resources?.includes("secrets") && verbs.includes("patch"))
    .flatMap(({ resourceNames }) => resourceNames ?? []);
}

/** Finds the certificate's Secret among these, with whatever prefix and suffix it was given. The Service has the same. */
export function locationAmong(secrets: readonly string[], account: Account): Location | undefined {
  const usual = certificateName(account);
  const from = serviceName(account.name);
  const name = secrets.includes(usual)
    ? usual
    : secrets.toSorted().find((secret) => secret.includes(`${from}.`));
  if (name === undefined) return undefined;

  // After the dot come the namespace that was printed and then the suffix, with nothing to tell where one ends. Where
  // there are several readings the certificate covers them all, and no CRD is changed.
  const dot = name.indexOf(`${from}.`) + from.length;
  const [stem, tail] = [name.slice(0, dot), name.slice(dot + 1)];
  const likely = [account.namespace, ownNamespace(account.name)].filter((each) => tail.startsWith(each));
  const ends =
    likely.length > 0
      ? likely.map(({ length }) => length)
      : [...tail.matchAll(/-|$/g)].map(({ index }) => index);
  const services = [...new Set(ends.map((end) => stem + tail.slice(end)))];
  const [to = from] = services;
  return {
    name,
    hosts: services.map((service) => `${service}.${account.namespace}.svc`),
    renaming: services.length === 1 && to !== from ? { from, to } : undefined,
  };
}
