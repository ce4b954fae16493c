// Differences from a control or a holdout, with their intervals. The metrics and the breakdown both
// show these.

import { aligned, amount, change, rate, signed } from "../format.js";
import { html, nothing } from "../html.js";
import { badge } from "../parts/card.js";
import { intervalPlot, scaleOf, within } from "../parts/interval.js";
import { direction } from "./traits.js";

const WIDEST_CHANGE = 1; // so that one vague interval does not flatten the rest
const COLOURS = { gain: "--good", loss: "--bad" };
export const BREACHED = { tone: "bad", label: "Guardrail breached" };

/** The reward, as an outcome. Its gains are in reward × value, so a value of −1 reverses them. */
export const rewardOutcome = ({ experiment: { reward }, report, traits }) => ({
  id: reward.metric ?? traits.rewardName,
  type: reward.type,
  better: traits.isLowerBetter ? "lower" : "higher",
  isReversed: traits.isLowerBetter,
  /** Its results may be rates while its gains are money. */
  isGainAnAmount: report.scale !== "rate" && !traits.isLowerBetter,
});

/** What to say of an outcome whose difference is in another unit than its results. */
export const unitRemark = ({ type, isGainAnAmount }) =>
  type === "binary" && isGainAnAmount && "The difference is in value per decision.";

/** A row for each of `arms` but the control. `outcome` says what their means are of. */
export function rowsAgainst(control, arms, outcome) {
  const base = arms.find(({ id }) => id === control);
  const row = ({ id, mean, standing, versus_control: gain }) => ({
    name: id,
    means: [mean, base?.mean],
    gain: gain && outcome.isReversed ? reversed(gain) : gain,
    isBreach: outcome.guardrail && standing === "worse",
    outcome,
  });
  return arms.filter((arm) => arm !== base).map(row);
}

const reversed = ({ value, interval }) => ({
  value: -value,
  interval: interval?.map((end) => -end).reverse(),
});

/**
 * The columns for `rows`, which share a scale. `sides` are the titles of their two `means`, and the
 * second is null if there is nothing to compare with.
 */
export function gainColumns(rows, sides) {
  const ends = rows.flatMap(({ gain }) => gain?.relative_interval ?? []);
  const reach = Math.min(Math.max(0.01, ...ends.map(Math.abs)), WIDEST_CHANGE);
  const scale = scaleOf([-reach, reach]);
  const side = (title, index) =>
    title && {
      title,
      cell: ({ means, outcome }) => (outcome.type === "binary" ? rate : amount)(means[index]),
    };
  const arm = ({ name, isBreach }) =>
    html`<bdi>${name}</bdi> ${isBreach ? badge(BREACHED) : nothing}`;
  const relative = { title: "Change", kind: "wide", cell: (row) => changeCell(row, scale) };
  return [
    rows[0]?.name != null && { title: "Arm", kind: "text", cell: arm },
    ...sides.map(side),
    sides[1] && { title: "Difference", cell: differenceCell },
    ends.length > 0 && relative,
  ];
}

function differenceCell({ gain, outcome }) {
  if (!gain) return html`<span class="muted">Not compared yet</span>`;
  const isInPoints = outcome.type === "binary" && !outcome.isGainAnAmount;
  const [scale, unit] = isInPoints ? [100, " pts"] : [1, ""];
  const width = gain.interval ? gain.interval[1] - gain.interval[0] : Math.abs(gain.value);
  const format = signed(aligned(10 * (width || Math.abs(gain.value)) || 1, undefined, scale));
  return html`
    <span class=${direction(gain, outcome.better) ?? nothing}>${format(gain.value)}${unit}</span>
    ${gain.interval ? within(gain.interval, format) : html`<small>Too early to say</small>`}
  `;
}

/** A share of a figure that may be at zero says nothing, so it has no interval and is not shown. */
function changeCell({ gain, outcome }, scale) {
  const { relative: value, relative_interval: interval } = gain ?? {};
  if (!interval) return change(null);
  const tone = direction(gain, outcome.better);
  return html`
    <div class="estimate">
      <div><span class=${tone ?? nothing}>${change(value)}</span>${within(interval, change)}</div>
      ${intervalPlot({ value, interval, scale, colour: COLOURS[tone] ?? "--muted", zero: true })}
    </div>
  `;
}
