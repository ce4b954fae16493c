// Plays policies against made-up rates.

import { share } from "../format.js";
import { field, number, sideBySide, someOf } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { numbersIn } from "../forms/reading.js";
import { html } from "../html.js";
import { keep, recall } from "../kept.js";
import { placeholder } from "../parts/card.js";
import { toast } from "../parts/notices.js";
import { CONTENDERS } from "../simulator/contenders.js";
import { simulate } from "../simulator/job.js";
import { comparison } from "../simulator/results.js";

const EXPLORED_SHARE = 0.2;

export function simulatorPage({ show, signal }) {
  let [running, progress, last] = [null, 0, recall("simulated")];

  async function submit(values) {
    running = new AbortController();
    try {
      advance(0);
      document.querySelector(".progress").scrollIntoView({ block: "nearest" });
      const stop = AbortSignal.any([signal, running.signal]);
      const result = await simulate(requestFrom(values), advance, stop);
      if (result) keep("simulated", (last = { ...result, rates: values.rates }));
      toast(result ? "The simulation is done." : "The simulation was cancelled.");
    } finally {
      running = null;
      draw();
    }
  }

  function advance(part) {
    progress = part;
    draw();
  }

  function cancel() {
    running.abort();
    draw();
  }

  const progressCard = () => html`
    <div class="card progress">
      <label for="progress">
        ${running.signal.aborted ? "Cancelling…" : `Simulating… ${share(progress)}`}
      </label>
      <progress id="progress" value=${progress}></progress>
      <button type="button" @click=${cancel}>Cancel</button>
    </div>
  `;

  function draw() {
    const invitation = html`
      <div class="card invitation">
        ${placeholder("Run a simulation to see what each policy loses, and when it has a verdict.")}
      </div>
    `;
    show(html`
      <header class="page-head">
        <div>
          <h1>Simulator</h1>
          <p class="muted">Try policies on made-up rates before you give them real traffic.</p>
        </div>
      </header>
      <div class="workbench">
        <div class="card">
          ${form({ fields, action: "Run simulation", submit, keptAs: "simulator" })}
        </div>
        <div>${running ? progressCard() : last.results ? comparison(last) : invitation}</div>
      </div>
    `);
  }

  draw();
}

const whole = (label, name, value) =>
  number(label, name, { whole: true, min: 1, required: true, value });

const fields = [
  field("True success rates, in percent", "rates", {
    required: true,
    sentAs: "environment",
    value: "4, 5, 7",
    hint: "One for each arm. The policies are not told them.",
    read: (text) => numbersIn(text, { percent: true, min: 0, max: 100 }),
  }),
  sideBySide(whole("Decisions", "horizon", 20_000), whole("Runs", "runs", 50)),
  someOf("Policies", "policies", CONTENDERS),
];

function requestFrom({ rates, horizon, runs, policies }) {
  const m = Math.ceil((EXPLORED_SHARE * horizon) / rates.length);
  return {
    environment: { type: "bernoulli", means: rates },
    policies: policies.map((name) => (name === "etc" ? { name, m } : name)),
    horizon,
    runs,
  };
}
