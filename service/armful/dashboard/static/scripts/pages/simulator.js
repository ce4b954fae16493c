// Plays policies against made-up rates.

import { share } from "../format.js";
import { html } from "../html.js";
import { placeholder } from "../parts/card.js";
import { choice, field, form, numbersIn } from "../parts/forms.js";
import { toast } from "../parts/notices.js";
import { CONTENDERS } from "../simulator/contenders.js";
import { simulate } from "../simulator/job.js";
import { comparison } from "../simulator/results.js";

const EXPLORED_SHARE = 0.2;

export function simulatorPage({ show, signal }) {
  let [running, progress, result] = [null, 0, null];

  async function submit(values) {
    const request = requestFrom(values);
    running = new AbortController();
    try {
      advance(0);
      document.querySelector(".progress").scrollIntoView({ block: "nearest" });
      const answer = await simulate(request, advance, AbortSignal.any([signal, running.signal]));
      result = answer ?? result;
      toast(answer ? "The simulation is done." : "The simulation was cancelled.");
    } finally {
      running = null;
      draw();
    }
  }

  function advance(part) {
    progress = part;
    draw();
  }

  const progressCard = () => html`
    <div class="card progress">
      <label for="progress">Simulating… ${share(progress)}</label>
      <progress id="progress" value=${progress}></progress>
      <button type="button" @click=${() => running.abort()}>Cancel</button>
    </div>
  `;

  function draw() {
    const invitation = html`
      <div class="card invitation">
        ${placeholder("Run a simulation to see how much each policy loses while it learns.")}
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
        <div class="card">${form({ fields, action: "Run simulation", submit })}</div>
        <div>${running ? progressCard() : result ? comparison(result) : invitation}</div>
      </div>
    `);
  }

  draw();
}

const whole = (label, name, value) =>
  field(label, name, { type: "number", min: 1, step: 1, required: true, value });

const fields = html`
  ${field("True success rates, in percent", "rates", {
    required: true,
    value: "4, 5, 7",
    hint: "One for each arm. The policies are not told them.",
  })}
  <div class="side-by-side">
    ${whole("Decisions", "horizon", 10_000)} ${whole("Runs", "runs", 50)}
  </div>
  <fieldset>
    <legend>Policies</legend>
    ${CONTENDERS.map((contender) => choice({ ...contender, type: "checkbox", value: "on" }))}
  </fieldset>
`;

function requestFrom(values) {
  const rates = numbersIn(values.rates.replaceAll("%", " "), "Rates");
  if (rates.length < 2) throw new Error("Give at least two rates, as in 4, 5, 7.");
  if (rates.some((rate) => rate < 0 || rate > 100)) {
    throw new Error("Rates are percentages, so they must be from 0 to 100.");
  }
  const [horizon, runs] = [Number(values.horizon), Number(values.runs)];
  const m = Math.ceil((EXPLORED_SHARE * horizon) / rates.length);
  const policies = CONTENDERS.filter(({ name }) => values[name]).map(({ name }) =>
    name === "etc" ? { name, m } : name,
  );
  if (!policies.length) throw new Error("Tick at least one policy.");
  const environment = { type: "bernoulli", means: rates.map((rate) => rate / 100) };
  return { environment, policies, horizon, runs };
}
