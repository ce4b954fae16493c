// The results within a span of days, or within each value of one field of the context. That reads
// the log, so it is fetched when asked for, and not at each refresh.

import { call, withQuery } from "../api.js";
import { count, date, moment, plural } from "../format.js";
import { field, menu, sideBySide, spanOfDays } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { need } from "../forms/reading.js";
import { html, nothing } from "../html.js";
import { card, placeholder } from "../parts/card.js";
import { prose } from "../parts/notices.js";
import { table } from "../parts/table.js";
import { gainColumns, rewardOutcome, rowsAgainst, unitRemark } from "./gains.js";
import { liftFigures } from "./lift.js";
import { metricsTables } from "./metrics.js";

const UNNAMED = { missing: "Not sent", other: "All others" };

export class Breakdown {
  #id;
  #redraw;
  #found = null;

  constructor(id, redraw) {
    this.#id = id;
    this.#redraw = redraw;
  }

  draw(view) {
    const { experiment, report, traits } = view;
    const hasSegments = experiment.control != null && !traits.isCatalogue;
    if (!report.decisions || !(hasSegments || report.lift)) return nothing;
    const metrics = [[undefined, rewardOutcome(view).id]];
    metrics.push(...report.metrics.map(({ id }) => [id, id]));
    const fields = sideBySide(
      spanOfDays,
      hasSegments &&
        field("Field of the context", "by", {
          placeholder: "device",
          suggestions: this.#found?.report.breakdown?.fields,
        }),
      ({ values }) => values.by && metrics.length > 1 && menu("Metric", "metric", metrics),
    );
    const spec = { fields, action: "Break down", tone: "", submit: this.#fetch, isInline: true };
    const note = hasSegments
      ? "See the results of some days alone, or whether they differ by device or country."
      : "See the results of some days alone.";
    return card(
      { title: "Breakdown", note },
      html`${form(spec)} ${this.#found ? findings({ ...view, ...this.#found }) : nothing}`,
    );
  }

  #fetch = async (query) => {
    need(Object.keys(query).length, "Fill in what to break the results down by.");
    const report = await call("GET", withQuery(`experiments/${this.#id}/report`, query));
    this.#found = { report, query, at: Date.now() };
    this.#redraw();
  };
}

function findings(view) {
  const { report, query, traits, at } = view;
  const { decisions, notes = [] } = report.breakdown ?? report;
  if (!decisions) return placeholder("No decision was made in those days.");
  const days = [
    query.since && ` from ${date(query.since)}`,
    query.until && ` to ${date(Date.parse(query.until) - 1)}`,
  ];
  const whole = [report.lift ? liftFigures(report, traits) : nothing, metricsTables(view)];
  return html`
    ${report.segments ? segments(view) : whole}
    <p class="hint foot">
      ${count(decisions)} decisions${days.filter(Boolean).join("")}, as of ${moment(at)}.
      ${query.by ? "The ranges allow for how many rows there are." : nothing}
      ${days.some(Boolean) ? "Days that were picked for their results prove nothing." : nothing}
      ${prose(notes.join(" "))}
    </p>
  `;
}

function segments(view) {
  const { control, metrics } = view.experiment;
  const { segments, breakdown } = view.report;
  const { by, metric, fields } = breakdown;
  if (segments.every(({ kind }) => kind === "missing")) {
    const others = fields.length ? ` These have: ${fields.join(", ")}.` : "";
    return placeholder(`No decision has come with “${by}” in its context.${others}`);
  }
  const outcome = metric == null ? rewardOutcome(view) : { id: metric, ...metrics[metric] };
  const rows = segments.flatMap((group) =>
    rowsAgainst(control, group.arms, outcome).map((row) => ({ ...row, group })),
  );
  const name = {
    title: by,
    cell: ({ group }) => html`
      <bdi>${UNNAMED[group.kind] ?? group.value}</bdi>
      <small>${plural(group.decisions, "decision")}</small>
    `,
  };
  return html`
    <h3>${outcome.id}, by ${by}</h3>
    <p class="hint">${unitRemark(outcome) || nothing}</p>
    ${table(`By ${by}`, [name, ...gainColumns(rows, ["Result", "Control"])], rows)}
  `;
}
