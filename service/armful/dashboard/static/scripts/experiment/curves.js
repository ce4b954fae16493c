// The fitted curves of pricing and of a continuous range.

import { exact } from "../format.js";
import { html } from "../html.js";
import { card } from "../parts/card.js";
import { chart } from "../parts/chart.js";

const colour = "--accent";

export function demandCharts(demand, traits) {
  const steps = demand.toSorted((a, b) => a.price - b.price);
  const column = (name) => steps.map((step) => step[name]);
  const x = { title: "Price", values: column("price"), format: exact };
  return html`
    <div class="pair">
      ${card(
        { title: "Demand", note: "The share of offers that sell, with its likely range." },
        chart({
          label: "Demand at each price",
          type: "line",
          x: { ...x, numeric: true },
          y: traits.rewardAxis,
          series: [
            { name: "Sold", colour, values: column("conversion"), band: column("interval") },
          ],
        }),
      )}
      ${card(
        { title: "Profit", note: "What one offer is expected to earn, after costs." },
        chart({
          label: "Profit at each price",
          type: "bar",
          x,
          y: { format: traits.worth, tick: exact },
          series: [{ name: "Profit per offer", colour, values: column("profit") }],
        }),
      )}
    </div>
  `;
}

export function rangeChart(curve, traits) {
  const column = (name) => curve.map((point) => point[name]);
  const [title, name] = [`${traits.rewardName} along the range`, traits.rewardName];
  return card(
    { title, note: "The fitted curve. Its band is widest where least is known." },
    chart({
      label: title,
      type: "line",
      x: { title: "Value", values: column("point"), format: exact, numeric: true },
      y: traits.rewardAxis,
      series: [{ name, colour, values: column("mean"), band: column("interval") }],
    }),
  );
}
