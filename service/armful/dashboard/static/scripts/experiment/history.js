// Allocation and reward over time.

import { periodFormat, share } from "../format.js";
import { html, nothing } from "../html.js";
import { card } from "../parts/card.js";
import { chart } from "../parts/chart.js";
import { NEUTRAL } from "../parts/palette.js";

const MOST_PERIODS = 200;

export function historyCharts(view) {
  const served = view.history.periods.filter((period) => !period.imported);
  const periods = served.length ? served : view.history.periods;
  if (!periods.length || !view.report.arms.length) return nothing;

  const { x, slots } = timeline(periods, view.traits.isPriceList);
  let source = "";
  if (periods.length < view.history.periods.length) source = " Imported rows are left out.";
  else if (!served.length) source = " These are imported rows.";
  return html`
    <div class="pair">
      ${allocation(view, x, slots, source)}
      ${view.traits.earns ? reward(view, x, slots, source) : nothing}
    </div>
  `;
}

/**
 * Evenly spaced times, each with its period's arms by id, or with none if it had no traffic. A
 * price list holds between its look-ups, so it `hasNoGaps`.
 */
function timeline(periods, hasNoGaps) {
  const first = Date.parse(periods[0].start);
  const width = Date.parse(periods[0].end) - first || 1;
  const span = Date.parse(periods.at(-1).start) - first;
  const length = Math.min(span / width + 1, MOST_PERIODS);
  const byStart = new Map(periods.map((period) => [Date.parse(period.start), period.arms]));
  const even = Array.from({ length }, (_, index) => first + index * width);
  const values = hasNoGaps ? [...byStart.keys()] : even;
  return {
    x: { title: "Time", isTime: true, values, format: periodFormat(width, span) },
    slots: values.map((start) => new Map(byStart.get(start)?.map((arm) => [arm.id, arm]))),
  };
}

function allocation({ report, colours }, x, slots, source) {
  const series = [...colours].map(([id, colour]) => ({
    name: id,
    colour,
    values: slots.map((arms) => arms.get(id)?.allocation),
  }));
  if (report.arms.length > colours.size || report.unlisted?.decisions) {
    const rest = (index) => series.reduce((left, { values }) => left - (values[index] ?? 0), 1);
    const values = slots.map((arms, index) => (arms.size ? zeroIfDust(rest(index)) : null));
    series.push({ name: "All others", colour: NEUTRAL, values });
  }
  const title = "Traffic over time";
  const gaps = slots.some((arms) => !arms.size) ? " Gaps had no traffic." : "";
  return card(
    { title, note: `Each arm's share of the decisions.${gaps}${source}` },
    chart({ label: title, type: "bar", stacked: true, x, y: { format: share }, series }),
  );
}

const zeroIfDust = (part) => (part < 1e-9 ? 0 : part);

function reward({ experiment, report, traits, colours }, x, slots, source) {
  const outcomes = experiment.reward.missing === "zero" ? "decisions" : "rewarded";
  const series = [...colours].map(([id, colour]) => {
    let [total, n] = [0, 0];
    const values = slots.map((arms) => {
      total += arms.get(id)?.reward_sum ?? 0;
      n += arms.get(id)?.[outcomes] ?? 0;
      return n ? total / n : null;
    });
    return { name: id, colour, values };
  });
  const title = `${traits.rewardName} over time`;
  const whose = report.arms.length > colours.size ? "The busiest arms'" : "Each arm's";
  return card(
    { title, note: `${whose} running average of the rewards received so far.${source}` },
    chart({ label: title, type: "line", x, y: traits.rewardAxis, series }),
  );
}
