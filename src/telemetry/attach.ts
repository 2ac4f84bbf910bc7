import type { Instruments } from "../core/instruments.js";

type Hook = (...args: unknown[]) => unknown;
type Hooks = Record<string, Hook | undefined>;

/** Adds hooks to the instruments that all layers share, beside any that are there. The result removes them. */
export function attach(instruments: Instruments, added: Instruments): () => void {
  const shared = instruments as Hooks;
  const removers = Object.entries(added as Record<string, Hook>).map(([name, hook]) => {
    const earlier = shared[name];
    // Emptied on removal, since hooks that were added later may go on calling this one.
    let both: Hook | undefined = earlier ? join(name, earlier, hook) : hook;
    const installed: Hook = (...args) => (both ?? earlier ?? neutral(name))(...args);
    shared[name] = installed;
    return () => {
      both = undefined;
      if (shared[name] === installed) shared[name] = earlier;
    };
  });
  return () => removers.forEach((remove) => remove());
}

function join(name: string, outer: Hook, inner: Hook): Hook {
  if (name.startsWith("around")) return (info, work) => outer(info, () => inner(info, work));
  return (...args) => {
    // A hook may return a function, to be told how things ended.
    const [first, second] = [outer(...args), inner(...args)];
    return isHook(first) && isHook(second) ? join(name, first, second) : (first ?? second);
  };
}

function neutral(name: string): Hook {
  return name.startsWith("around") ? (_info, work) => (work as Hook)() : () => undefined;
}

function isHook(value: unknown): value is Hook {
  return typeof value === "function";
}
