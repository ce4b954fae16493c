// How the policies compared.

import { aligned, amount, count, plural, share } from "../format.js";
import { html } from "../html.js";
import { card } from "../parts/card.js";
import { chart } from "../parts/chart.js";
import { prose } from "../parts/notices.js";
import { COLOURS, swatch } from "../parts/palette.js";
import { titleOf } from "./contenders.js";

export function comparison({ results, horizon, runs, warnings }) {
  const rows = results.map((result, index) => ({
    ...result,
    name: titleOf(result.policy),
    colour: COLOURS[index],
  }));
  const ranked = rows.toSorted((a, b) => a.regret.mean - b.regret.mean);
  return html`
    ${warnings.map(({ detail }) => html`<p class="notice warn">${prose(detail)}</p>`)}
    ${card(
      {
        title: headline(ranked, runs),
        note: `Regret is the successes lost by not always showing the best arm, so lower is better.
          Lines average ${plural(runs, "run")} of ${plural(horizon, "decision")}, and bands are
          their margins of error.`,
      },
      regretChart(rows),
    )}
    <div class="card flush">${table(ranked)}</div>
  `;
}

function headline([best, next], runs) {
  if (!next || runs < 2) return "Regret over time";
  const noise = Math.hypot(best.regret.stderr, next.regret.stderr);
  const isClear = next.regret.mean - best.regret.mean > 2 * noise;
  return isClear
    ? `${best.name} lost the least`
    : `${best.name} and ${next.name} are too close to call`;
}

const regretChart = (rows) =>
  chart({
    label: "Regret of each policy over time",
    type: "line",
    x: {
      title: "Decisions",
      values: [0, ...rows[0].curve.map((point) => point.step)],
      format: count,
      numeric: true,
    },
    y: { title: "Regret", format: amount, fromZero: true },
    series: rows.map(({ name, colour, curve }) => ({
      name,
      colour,
      values: [0, ...curve.map((point) => point.mean)],
      band: [[0, 0], ...curve.map(band)],
    })),
  });

const band = ({ mean, stderr }) => [Math.max(mean - 2 * stderr, 0), mean + 2 * stderr];

const tenths = aligned(10);
const percent = aligned(0.01, 0.01, 100);

const COLUMNS = [
  [
    "Regret",
    ({ regret }) => html`${tenths(regret.mean)} <small>± ${tenths(2 * regret.stderr)}</small>`,
  ],
  ["Success rate", (row) => `${percent(row.mean_reward)}%`],
  ["Best arm found", (row) => share(row.error_rate == null ? null : 1 - row.error_rate)],
  ["Verdict reached", (row) => share(row.verdict_rate)],
];

const table = (rows) => html`
  <table class="stacking" aria-label="Results by policy">
    <thead>
      <tr>
        <th scope="col">Policy</th>
        ${COLUMNS.map(([title]) => html`<th scope="col">${title}</th>`)}
      </tr>
    </thead>
    <tbody>
      ${rows.map(
        (row) => html`
          <tr>
            <th scope="row"><div class="name">${swatch(row.colour)}${row.name}</div></th>
            ${COLUMNS.map(([title, cell]) => html`<td data-label=${title}>${cell(row)}</td>`)}
          </tr>
        `,
      )}
    </tbody>
  </table>
`;
