import type { Client } from "../client/client.js";
import { UsageError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { checkOptions } from "../core/options.js";
import type { MutatingWebhook } from "../kinds/admissionregistration.js";
import { defaultLogger } from "../logging/default-logger.js";
import type { AnyResource } from "../resource/resource.js";

/** The optional `client` that becomes `ctx.client`, and the optional `log`. */
export interface HandleOptions {
  /** Becomes `ctx.client`. Default: none, and using `ctx.client` throws. */
  readonly client?: Client | undefined;
  /** Default: the client's, or standard error. */
  readonly log?: Logger | undefined;
}

export interface Surroundings {
  readonly client: Client | undefined;
  readonly log: Logger;
}

export interface Answer {
  readonly response: Response;
  /** Whether the user's function threw. */
  readonly crashed: boolean;
}

/** What the API server must be told about a webhook, apart from where it is. */
export type Registration =
  | { readonly type: "validate" | "mutate"; readonly entry: Omit<MutatingWebhook, "clientConfig"> }
  | { readonly type: "convert"; readonly resource: AnyResource };

type Respond = (request: Request, surroundings: Surroundings) => Promise<Answer>;

/** A validator, a mutator or a converter. Give it to `webhookServer`, or mount `handle` in a server of your own. */
export class Webhook {
  /** The webhook's name. A converter has that of its CRD. */
  readonly name: string;
  /** Where `webhookServer` serves it, and where generated configurations point. */
  readonly path: string;
  /** @internal */
  readonly registration: Registration;
  /** @internal */
  readonly respond: Respond;

  /** @internal */
  constructor(name: string, registration: Registration, respond: Respond) {
    this.name = name;
    this.path = `/${registration.type}/${name}`;
    this.registration = registration;
    this.respond = respond;
  }

  /**
   * Answers one review. Bad input and crashes become refusals, never rejections. An admission review always gets HTTP
   * 200, and its refusal has the code 403 for a denial, 400 if it is malformed or for another kind, 413 if it is too
   * large, 429 if too many large ones are in flight, and 500 for a crash. A conversion gets 400, 413 and 429 as its
   * HTTP status, and `Failure` for a crash. For a crash on a Secret, the log has the error's class and stack, but not
   * its message.
   */
  readonly handle = async (request: Request, options: HandleOptions = {}): Promise<Response> => {
    checkOptions(`Webhook "${this.name}": handle`, options, ["client", "log"]);
    const { client, log = client?.env.logger ?? defaultLogger() } = options;
    return (await this.respond(request, { client, log: log.child({ webhook: this.name }) })).response;
  };
}

export function checkWebhooks(where: string, webhooks: unknown): void {
  if (!Array.isArray(webhooks) || !webhooks.every((each) => each instanceof Webhook)) {
    throw new UsageError(
      `${where}: webhooks must be an array of results of defineValidator, defineMutator and defineConverter.`,
    );
  }
  const twin = webhooks.find(({ path }, at) => webhooks.findIndex((other) => other.path === path) !== at);
  if (twin) throw new UsageError(`${where}: two webhooks of one type are named "${twin.name}". Rename one.`);
}
