// All experiments, newest first, each with where it stands.

import { get, getAll } from "../api.js";
import { badge, standingOf } from "../experiment/standing.js";
import { count, plural } from "../format.js";
import { html, nothing } from "../html.js";
import { Live } from "../live.js";
import { card, placeholder, showMore } from "../parts/card.js";
import { commands, firstRound } from "../parts/commands.js";
import { search } from "../parts/forms.js";
import { liveSwitch, loading, trouble } from "../parts/notices.js";

const ROWS = 20;
const SEARCHABLE_FROM = 8;

export function listPage({ show, signal }) {
  const live = new Live(load, draw, signal);
  const reports = new Map();
  let [query, limit] = ["", ROWS];
  let [beganEmpty, isFetchingReports] = [undefined, false];

  const matching = (experiments) =>
    experiments.filter(({ id, description }) =>
      `${id} ${description ?? ""}`.toLowerCase().includes(query),
    );

  async function load() {
    const experiments = (await getAll("experiments")).reverse();
    beganEmpty ??= !experiments.length;
    const reporting = fetchReports(matching(experiments).slice(0, limit));
    if (live.data) await reporting; // the first time, the names need not wait
    return experiments;
  }

  /** One at a time, and only for the rows on screen, since a report is work for the server. */
  async function fetchReports(experiments) {
    if (isFetchingReports) return;
    isFetchingReports = true;
    for (const { id } of experiments) {
      if (signal.aborted) break;
      reports.set(id, await get(`experiments/${id}/report`).catch(() => reports.get(id)));
      draw();
    }
    isFetchingReports = false;
  }

  function narrow(newQuery, newLimit) {
    [query, limit] = [newQuery, newLimit];
    draw();
    fetchReports(
      matching(live.data)
        .slice(0, limit)
        .filter(({ id }) => !reports.has(id)),
    );
  }

  function list(experiments) {
    const found = matching(experiments);
    const shown = found.slice(0, limit);
    return html`
      ${
        experiments.length >= SEARCHABLE_FROM
          ? search("Find an experiment", (text) => narrow(text, ROWS))
          : nothing
      }
      <div class="card flush">
        ${shown.length ? table(shown, reports) : placeholder("No experiment matches.")}
        ${showMore(shown.length, found.length, () => narrow(query, limit + ROWS))}
      </div>
    `;
  }

  function draw() {
    // The commands stay after the first is run, until the last has been.
    const isUsed = [...reports.values()].some((report) => report?.arms.some((a) => a.rewarded));
    const isNew = live.data && (!live.data.length || (beganEmpty && !isUsed));
    show(html`
      <header class="page-head">
        <h1>Experiments</h1>
        <div class="tools">
          ${liveSwitch(live)}<a class="button primary" href="#/new">New experiment</a>
        </div>
      </header>
      ${trouble(live)} ${live.data || live.error ? nothing : loading}
      ${live.data?.length ? list(live.data) : nothing} ${isNew ? welcome() : nothing}
    `);
  }

  draw();
  live.refresh();
}

const table = (experiments, reports) => html`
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
      ${experiments.map((experiment) => row(experiment, reports.get(experiment.id)))}
    </tbody>
  </table>
`;

const row = (experiment, report) => html`
  <tr>
    <th scope="row">
      <a href="#/experiments/${experiment.id}">${experiment.id}</a>
      ${experiment.description ? html`<p class="hint">${experiment.description}</p>` : nothing}
    </th>
    <td class="wide">${report ? status(experiment, report) : "…"}</td>
    <td data-label="Arms">${count(report?.arms.filter((arm) => arm.active).length)}</td>
    <td data-label="Decisions">${count(report?.decisions)}</td>
  </tr>
`;

function status(experiment, report) {
  const standing = standingOf(experiment, report);
  const warnings = { tone: "warn", label: plural(report.warnings.length, "warning") };
  return html`
    ${badge(standing)} ${report.warnings.length ? badge(warnings) : nothing}
    <p class="hint">${standing.headline}</p>
  `;
}

const welcome = () =>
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
