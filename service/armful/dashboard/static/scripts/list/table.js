// The table of experiments, and what stands in for it on a new server.

import { count, plural } from "../format.js";
import { html, nothing } from "../html.js";
import { badge, card } from "../parts/card.js";
import { commands } from "../parts/commands.js";
import { table } from "../parts/table.js";

const VISITOR = { subject: "banner-visitor-1" };

const name = ({ experiment: { id, description } }) => html`
  <a href="#/experiments/${id}">${id}</a>
  ${description ? html`<p class="hint">${description}</p>` : nothing}
`;

const COLUMNS = [
  { title: "Experiment", cell: name },
  { title: "Status", kind: "wide", cell: (row) => (row.report || row.error ? status(row) : "…") },
  { title: "Arms", cell: arms },
  { title: "Decisions", cell: ({ report }) => count(report?.decisions) },
];

export const experimentsTable = (rows) =>
  table("Experiments", COLUMNS, rows, "stacking experiments");

function arms({ report }) {
  const active = report?.arms.filter((arm) => arm.active).length;
  return !active && report?.unlisted ? "Sent by calls" : count(active);
}

function status({ experiment, report, standing, error }) {
  const badges = [
    experiment.archived && { tone: "neutral", label: "Archived" },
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
        ["Ask which arm to show a visitor", "experiments/banner/choose", VISITOR],
        ["Report how it went", "reward", { experiment_id: "banner", ...VISITOR, reward: 1 }],
      ])}
      <p class="hint">To look around with simulated traffic first, run <code>armful demo</code>.</p>
    `,
  );
