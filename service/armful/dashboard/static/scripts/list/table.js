// The table of experiments, and what stands in for it on a new server.

import { badge } from "../experiment/standing.js";
import { count, plural } from "../format.js";
import { html, nothing } from "../html.js";
import { card } from "../parts/card.js";
import { commands, firstRound } from "../parts/commands.js";

export const table = (rows) => html`
  <table class="stacking experiments">
    <thead>
      <tr>
        <th scope="col">Experiment</th>
        <th scope="col" class="wide">Status</th>
        <th scope="col">Arms</th>
        <th scope="col">Decisions</th>
      </tr>
    </thead>
    <tbody>
      ${rows.map(row)}
    </tbody>
  </table>
`;

const row = ({ experiment, report, standing, error }) => html`
  <tr>
    <th scope="row">
      <a href="#/experiments/${experiment.id}">${experiment.id}</a>
      ${experiment.description ? html`<p class="hint">${experiment.description}</p>` : nothing}
    </th>
    <td class="wide">${report || error ? status(report, standing, error) : "…"}</td>
    <td data-label="Arms">${count(report?.arms.filter((arm) => arm.active).length)}</td>
    <td data-label="Decisions">${count(report?.decisions)}</td>
  </tr>
`;

function status(report, standing, error) {
  const badges = [
    standing,
    report?.warnings.length && { tone: "warn", label: plural(report.warnings.length, "warning") },
    error && { tone: "bad", label: report ? "Out of date" : "No report" },
  ];
  return html`
    <div class="badges">${badges.filter(Boolean).map(badge)}</div>
    <p class="hint">${standing?.headline}</p>
  `;
}

export const welcome = () =>
  card(
    {
      title: "Start your first experiment",
      note: `An experiment tries several options, called arms, and sends more traffic to those that
        do well. Use the button above, or run these three commands.`,
    },
    html`
      ${commands([
        ["Create an experiment", "experiments", { id: "banner", arms: ["red", "green", "blue"] }],
        ...firstRound("banner"),
      ])}
      <p class="hint">To look around with simulated traffic first, run <code>armful demo</code>.</p>
    `,
  );
