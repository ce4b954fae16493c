// What the policy gains over the holdout.

import { range, signed } from "../format.js";
import { html, nothing } from "../html.js";
import { card, facts, placeholder } from "../parts/card.js";
import { intervalPlot, scaleOf } from "../parts/interval.js";
import { heldOn } from "./ramp.js";
import { direction } from "./traits.js";

const READINGS = {
  ahead: "Ahead of the holdout.",
  behind: "Behind the holdout.",
  equivalent: "As good as the holdout, and no better.",
  collecting: "Too early to call.",
};

export function liftCard({ experiment, report, traits }) {
  const { lift, lift_verdict: verdict } = report;
  if (!lift && (!experiment.holdout || experiment.holdout === 1)) return nothing;
  const note = html`What the policy earns per decision, against ${heldOn(experiment, report)}.`;
  const waiting = placeholder("Lift appears once both sides have decisions that have settled.");
  return card({ title: "Lift", note }, lift ? figures(lift, verdict, traits) : waiting);
}

function figures(lift, verdict, traits) {
  const { value, interval } = lift;
  const [gain, clear] = [signed(traits.gain), direction(lift)];
  const reach = Math.max(...[value, ...(interval ?? [])].map(Math.abs)) * 1.1;
  const colour = { gain: "--good", loss: "--bad" }[clear] ?? "--muted";
  const reading = interval
    ? `The difference is probably ${range(interval, gain)}.`
    : "There is too little data to say how sure this is.";
  return html`
    <div class="lift">
      ${facts("totals", [
        ["With the policy", traits.worth(lift.policy_mean)],
        ["Held out", traits.worth(lift.holdout_mean)],
        ["Difference", html`<span class=${clear ?? nothing}>${gain(value)}</span>`],
      ])}
      <div>
        ${intervalPlot({ value, interval, scale: scaleOf([-reach, reach]), colour, zero: true })}
        <div class="ends" aria-hidden="true">
          <span>Worse</span><span>No difference</span><span>Better</span>
        </div>
        <p><strong>${READINGS[verdict?.state]}</strong> ${reading}</p>
      </div>
    </div>
  `;
}
