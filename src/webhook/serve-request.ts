import type { IncomingMessage, ServerResponse } from "node:http";
import { ignore } from "../core/async.js";
import { toError } from "../core/errors.js";
import type { Instruments } from "../core/instruments.js";
import type { Surroundings, Webhook } from "./webhook.js";

/** Carries one exchange between Node's server and a webhook. It never rejects. */
export async function serveRequest(
  routes: ReadonlyMap<string, Webhook>,
  { client, log }: Surroundings,
  instruments: Instruments | undefined,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
): Promise<void> {
  const webhook = routes.get((incoming.url ?? "").replace(/\?.*/s, ""));
  if (!webhook) return void outgoing.writeHead(404).end("No webhook is served at this path.");
  if (incoming.method !== "POST") return void outgoing.writeHead(405, { allow: "POST" }).end("Use POST.");

  // Only known paths are counted, so a caller cannot invent metric labels.
  const report = instruments?.webhookRequest?.(webhook.path);
  const hungUp = new AbortController();
  outgoing.once("close", () => {
    if (!outgoing.writableFinished) hungUp.abort(new Error("The API server stopped waiting."));
  });
  const body: AsyncIterableIterator<Uint8Array> = incoming.iterator({ destroyOnReturn: false });
  try {
    const { "content-type": type = "", "content-length": length } = incoming.headers;
    const request = new Request(`https://localhost${webhook.path}`, {
      method: "POST",
      headers: { "content-type": type, ...(length && { "content-length": length }) },
      body,
      duplex: "half",
      signal: hungUp.signal,
    });
    const around = { client, log: log.child({ webhook: webhook.name }) };
    const { response, crashed } = await webhook.respond(request, around);
    const bytes = Buffer.from(await response.arrayBuffer());
    outgoing.writeHead(response.status, Object.fromEntries(response.headers)).end(bytes);
    // A Request follows its signal only weakly, so this use also keeps it alive until now.
    if (request.signal.aborted) around.log.warn("The answer came after the caller had stopped waiting");
    report?.(response.status, crashed);
  } catch (error) {
    log.error({ err: toError(error), webhook: webhook.name }, "Cannot answer a review");
    outgoing.destroy();
    report?.(500, true);
  }
  // A caller may finish sending before it reads, so the rest of a refused body is discarded, not cut off.
  await body.return?.().catch(ignore);
  incoming.resume();
}
