import { abortable } from "../../core/async.js";

interface Run<T> {
  readonly result: Promise<T>;
  readonly abort: AbortController;
  waiters: number;
}

/** Work that concurrent callers share. It is aborted when the last of them stops waiting. */
export class SharedTask<T> {
  readonly #work: (signal: AbortSignal) => Promise<T>;
  #run: Run<T> | undefined;

  constructor(work: (signal: AbortSignal) => Promise<T>) {
    this.#work = work;
  }

  async join(signal: AbortSignal | undefined): Promise<T> {
    signal?.throwIfAborted();
    const run = (this.#run ??= this.#start());
    run.waiters++;
    try {
      return await abortable(run.result, signal);
    } finally {
      if (--run.waiters === 0) {
        this.#forget(run.abort);
        run.abort.abort();
      }
    }
  }

  #start(): Run<T> {
    const abort = new AbortController();
    return { result: this.#work(abort.signal).finally(() => this.#forget(abort)), abort, waiters: 0 };
  }

  #forget(abort: AbortController): void {
    if (this.#run?.abort === abort) this.#run = undefined;
  }
}
