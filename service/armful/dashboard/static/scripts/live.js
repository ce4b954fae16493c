// Keeps a page's data fresh.

const PAUSE_MS = 2_000;
const REST_PER_WORK = 4; // a slow server is asked less often

export class Live {
  data = null;
  /** Why the latest load failed, if it did. `data` is then from an earlier one. */
  error = null;
  paused = false;
  #load;
  #draw;
  #signal;
  #timer;
  #turn = 0;

  /** Calls `load` and then `draw`, again and again, until `signal` is aborted. */
  constructor(load, draw, signal) {
    this.#load = load;
    this.#draw = draw;
    this.#signal = signal;
    document.addEventListener("visibilitychange", () => this.#tick(), { signal });
  }

  /** Loads now. An answer that is still on its way is dropped, as it may predate a change. */
  async refresh() {
    if (this.#signal.aborted) return;
    clearTimeout(this.#timer);
    const [turn, started] = [++this.#turn, performance.now()];
    const outcome = await this.#load().then(
      (data) => ({ data, error: null }),
      (error) => ({ error }),
    );
    if (turn !== this.#turn) return;
    Object.assign(this, outcome);
    const rest = Math.min(REST_PER_WORK * (performance.now() - started), 10 * PAUSE_MS);
    this.#timer = setTimeout(() => this.#tick(), this.error ? PAUSE_MS : Math.max(PAUSE_MS, rest));
    this.#draw();
  }

  toggle() {
    this.paused = !this.paused;
    this.#draw();
    this.#tick();
  }

  #tick() {
    if (!this.paused && !document.hidden) this.refresh();
  }
}
