import { setMaxListeners } from "node:events";
import { onAbort } from "../core/async.js";
import { systemClock, type Clock } from "../core/clock.js";
import { UsageError } from "../core/errors.js";
import { instrumentList } from "../core/instrument-list.js";
import { checkBoolean, checkNumber, checkOptions } from "../core/options.js";
import { defaultLogger } from "../logging/default-logger.js";
import type { Sender } from "./call/sender.js";
import type { Caller } from "./caller.js";
import { Discovery } from "./discovery/discovery.js";
import { Identity } from "./identity/identity.js";
import { RootLogin } from "./identity/root-login.js";
import type { ClientOptions, DeriveOptions, ServiceAccountOptions } from "./options.js";
import { segment } from "./call/paths.js";
import { RateLimiter } from "./call/rate-limiter.js";
import { serviceAccountLogin } from "./identity/service-account.js";
import { Warnings } from "./call/warnings.js";

const defaultTimeoutMs = 60_000;
const sharedNames = ["qps", "burst", "userAgent", "fieldManager"];
const rootNames = ["config", ...sharedNames, "timeoutMs", "logger", "clock", "instruments", "member"];
const deriveNames = [
  "serviceAccount",
  ...sharedNames,
  "signal",
  "streamSignal",
  "guard",
  "author",
  "onWrite",
  "onSecret",
];

export function rootCaller(options: ClientOptions): Caller {
  checkOptions("new Client", options, rootNames);
  checkNumber("new Client", "timeoutMs", options.timeoutMs, { min: 1 });
  const { clock = systemClock, logger = defaultLogger(), fieldManager } = options;
  const { timeoutMs = defaultTimeoutMs, userAgent = `keelson/node-${process.versions.node}` } = options;
  if (typeof userAgent !== "string" || !/^[!-~]([ -~]*[!-~])?$/.test(userAgent)) {
    throw new UsageError(`new Client: userAgent must be printable ASCII, such as "my-operator/1.2".`);
  }
  const login = new RootLogin(options, { clock, logger });
  const unlimited: Sender = {
    identity: new Identity(() => login.open(), clock),
    clock,
    instruments: instrumentList(options.instruments),
    warnings: new Warnings(logger),
    timeoutMs,
    userAgent,
    member: options.member,
    limiter: undefined,
    signals: [],
    guards: [],
  };
  return {
    ...unlimited,
    login,
    limiter: limiterFor("new Client", clock, options),
    logger,
    discovery: new Discovery(unlimited),
    fieldManager,
    author: undefined,
    observers: new Set(),
    accounts: new Set(),
    onWrite: [],
    onSecret: undefined,
    streamSignal: undefined,
  };
}

export function derivedCaller(parent: Caller, options: DeriveOptions): Caller {
  checkOptions("client.derive", options, deriveNames);
  const { serviceAccount, qps, burst, signal, guard, onWrite } = options;
  const account = serviceAccount === undefined ? undefined : toAccount(serviceAccount);
  // Every call in flight listens to it, and Node would warn of a leak past ten.
  if (signal) setMaxListeners(0, signal);
  let { userAgent, limiter } = parent;
  if (options.userAgent) userAgent = extend(userAgent, options.userAgent);
  if (account) userAgent = extend(userAgent, `serviceaccount:${account.name}`);
  if (qps !== undefined || burst !== undefined) {
    limiter = limiterFor("client.derive", parent.clock, { qps: qps ?? limiter?.qps, burst });
  }
  return {
    ...parent,
    login: undefined,
    identity: account ? accountIdentity(parent, account) : parent.identity,
    userAgent,
    limiter,
    fieldManager: options.fieldManager ?? parent.fieldManager,
    author: options.author ?? parent.author,
    signals: signal ? [...parent.signals, signal] : parent.signals,
    guards: guard ? [...parent.guards, guard] : parent.guards,
    onWrite: onWrite ? [...parent.onWrite, onWrite] : parent.onWrite,
    onSecret: options.onSecret ?? parent.onSecret,
    streamSignal: options.streamSignal ?? parent.streamSignal,
  };
}

function extend(userAgent: string, suffix: string): string {
  return `${userAgent}/${suffix.replace(/[^!-~]/g, "_")}`;
}

function limiterFor(where: string, clock: Clock, { qps, burst }: Pick<ClientOptions, "qps" | "burst">) {
  checkNumber(where, "qps", qps);
  checkNumber(where, "burst", burst, { min: qps ? 1 : 0, integer: true });
  if (burst && qps === undefined)
    throw new UsageError(`${where}: burst limits nothing unless qps is set too.`);
  return qps ? new RateLimiter(clock, qps, burst) : undefined;
}

function toAccount(given: string | ServiceAccountOptions): ServiceAccountOptions {
  const account = typeof given === "string" ? { name: given } : given;
  checkOptions("serviceAccount", account, ["name", "namespace", "create"]);
  checkBoolean("serviceAccount", "create", account.create);
  segment("act as a service account", "name", account.name);
  if (account.namespace !== undefined) segment("act as a service account", "namespace", account.namespace);
  return account;
}

function accountIdentity(parent: Caller, account: ServiceAccountOptions): Identity {
  // A token serves every call of the new client, so no one caller's guard, signal or authorship applies to it.
  const issuer: Caller = { ...parent, guards: [], onWrite: [], author: undefined };
  const login = () => serviceAccountLogin({ ...issuer, signals: [identity.signal] }, account);
  const identity: Identity = new Identity(login, parent.clock, parent.identity);
  const listed = { ...account };
  parent.accounts.add(listed);
  onAbort(identity.signal, () => parent.accounts.delete(listed));
  return identity;
}
