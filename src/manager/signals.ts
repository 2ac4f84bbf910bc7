import { ignore, LinkedAbort, onAbort } from "../core/async.js";

const terminationSignals = ["SIGTERM", "SIGINT"] as const;

/**
 * Aborts on the first SIGTERM or SIGINT, or with `signal`, and keeps the process alive until it is aborted.
 * It then stops listening, so a second signal ends the process as it would without keelson.
 */
export function untilTerminated(signal: AbortSignal | undefined): LinkedAbort {
  const termination = new LinkedAbort(signal);
  const terminate = () => termination.abort();
  const keepAlive = setInterval(ignore, 2 ** 30);
  for (const name of terminationSignals) process.on(name, terminate);
  onAbort(termination.signal, () => {
    clearInterval(keepAlive);
    for (const name of terminationSignals) process.off(name, terminate);
  });
  return termination;
}
