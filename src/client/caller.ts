import type { Logger } from "../core/logger.js";
import type { WriteObserver } from "../core/writes.js";
import type { Sender } from "./call/sender.js";
import type { Discovery } from "./discovery/discovery.js";
import type { RootLogin } from "./identity/root-login.js";
import type { DeriveOptions, ServiceAccountOptions } from "./options.js";

/** The whole state of a Client. Deriving a client copies it with a few fields changed. */
export interface Caller extends Sender {
  /** Only a root client has one. */
  readonly login: RootLogin | undefined;
  readonly logger: Logger;
  readonly discovery: Discovery;
  readonly fieldManager: string | undefined;
  readonly author: object | undefined;
  /** One set for a root client and everything derived from it. */
  readonly observers: Set<WriteObserver>;
  /** The accounts that open clients act as, also one set for a root client and everything derived from it. */
  readonly accounts: Set<ServiceAccountOptions>;
  readonly onWrite: readonly WriteObserver[];
  /** Hears of each Secret that is read, so that its values can be masked. */
  readonly onSecret: DeriveOptions["onSecret"];
  readonly streamSignal: DeriveOptions["streamSignal"];
}
