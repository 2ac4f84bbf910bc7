import { say } from "../exit.js";

/** Tells how far a plan is: in one line that a terminal redraws, or in a line now and then for a log. The function returned ends that. */
export function showProgress(describe: () => string): () => void {
  const { stderr } = process;
  const clear = "\r\u001b[K";
  const timer = stderr.isTTY
    ? setInterval(() => stderr.write(clear + describe()), 200)
    : setInterval(() => say(describe()), 5000);
  return () => {
    clearInterval(timer);
    if (stderr.isTTY) stderr.write(clear);
  };
}
