// Arms against the control, as relative changes with their intervals. The metrics and the
// breakdown both show these.

import { amount, change, rate, signed } from "../format.js";
import { html, nothing } from "../html.js";
import { intervalPlot, scaleOf, within } from "../parts/interval.js";

const WIDEST_CHANGE = 1; // so that one vague interval does not flatten the rest
const COLOURS = { gain: "--good", loss: "--bad" };

/**
 * A row for each arm of `arms` but the control. `outcome` says what their means are of: its
 * `type`, and which way is `better`.
 */
export function rowsAgainst(control, arms, { type, better = "higher" }) {
  const format = type === "binary" ? rate : amount;
  const base = arms.find(({ id }) => id === control);
  return arms
    .filter((arm) => arm !== base)
    .map((arm) => ({ arm, base, format, tone: toneOf(arm.versus_control, better) }));
}

function toneOf(gain, better) {
  const [low, high] = gain?.interval ?? [];
  if (!(low > 0 || high < 0)) return null;
  return low > 0 === (better === "higher") ? "gain" : "loss";
}

/** The columns for `rows`, which share a scale. */
export function gainColumns(rows) {
  const ends = rows.flatMap(({ arm }) => arm.versus_control?.relative_interval ?? []);
  const reach = Math.min(Math.max(0.01, ...ends.map(Math.abs)), WIDEST_CHANGE);
  const scale = scaleOf([-reach, reach]);
  const hasControl = rows.some(({ base }) => base);
  return [
    { title: "Arm", isText: true, cell: ({ arm }) => html`<bdi>${arm.id}</bdi>` },
    { title: "Result", cell: ({ arm, format }) => format(arm.mean) },
    hasControl && { title: "Control", cell: ({ base, format }) => format(base?.mean) },
    hasControl && { title: "Change", wide: true, cell: (row) => gainCell(row, scale) },
  ];
}

function gainCell({ arm: { versus_control: gain }, format, tone }, scale) {
  if (!gain) return html`<span class="muted">Not compared yet</span>`;
  const { relative: value, relative_interval: interval } = gain;
  // A share of a control that may be at zero says nothing, so the plain difference stands in.
  if (!interval && gain.interval) {
    const plain = signed(format === rate ? (part) => `${amount(100 * part)} pts` : format);
    return html`<span class=${tone ?? nothing}>${plain(gain.value)}</span>
      ${within(gain.interval, plain)}`;
  }
  const colour = COLOURS[tone] ?? "--muted";
  return html`
    <div class="estimate">
      <div>
        <span class=${tone ?? nothing}>${change(value)}</span>
        ${interval ? within(interval, change) : html`<small>Too early to say</small>`}
      </div>
      ${intervalPlot({ value, interval, scale, colour, zero: true })}
    </div>
  `;
}
