// The arms within each value of one field of the context. It reads the whole log, so it is fetched
// when asked for, and not at each refresh.

import { call, withQuery } from "../api.js";
import { count, moment, plural } from "../format.js";
import { field, menu, sideBySide } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { html, nothing } from "../html.js";
import { card, placeholder } from "../parts/card.js";
import { prose } from "../parts/notices.js";
import { table } from "../parts/table.js";
import { gainColumns, rowsAgainst } from "./gains.js";

const UNNAMED = { missing: "Not sent", other: "All others" };

export class Breakdown {
  #id;
  #redraw;
  #found = null;

  constructor(id, redraw) {
    this.#id = id;
    this.#redraw = redraw;
  }

  draw({ experiment, report, traits }) {
    if (!report.decisions || experiment.control == null || traits.isCatalogue) return nothing;
    const metrics = [[undefined, experiment.reward.metric ?? traits.rewardName]];
    metrics.push(...report.metrics.map(({ id }) => [id, id]));
    const fields = sideBySide(
      field("Field of the context", "by", {
        required: true,
        placeholder: "device",
        suggestions: this.#found?.breakdown.fields,
      }),
      metrics.length > 1 && menu("Metric", "metric", metrics),
    );
    const spec = { fields, action: "Break down", tone: "", submit: this.#fetch, isInline: true };
    return card(
      {
        title: "Breakdown",
        note: "See whether the result differs by device, country or the like.",
      },
      html`${form(spec)} ${this.#found ? segments(this.#found, experiment) : nothing}`,
    );
  }

  #fetch = async (query) => {
    const report = await call("GET", withQuery(`experiments/${this.#id}/report`, query));
    this.#found = { ...report, at: Date.now() };
    this.#redraw();
  };
}

function segments({ segments, breakdown, at }, { control, reward, metrics }) {
  const { by, metric, decisions, notes, fields } = breakdown;
  if (segments.every(({ kind }) => kind === "missing")) {
    const others = fields.length ? ` These have: ${fields.join(", ")}.` : "";
    return placeholder(`No decision has come with “${by}” in its context.${others}`);
  }
  const rows = segments.flatMap((group) =>
    rowsAgainst(control, group.arms, metrics[metric] ?? reward).map((row) => ({ ...row, group })),
  );
  const name = {
    title: by,
    cell: ({ group }) => html`
      <bdi>${UNNAMED[group.kind] ?? group.value}</bdi>
      <small>${plural(group.decisions, "decision")}</small>
    `,
  };
  return html`
    ${table(`By ${by}`, [name, ...gainColumns(rows)], rows)}
    <p class="hint foot">
      ${metric == null ? "The reward" : html`“${metric}”`} by “${by}”, in ${count(decisions)}
      decisions as of ${moment(at)}. The ranges allow for how many groups there are.
      ${prose(notes.join(" "))}
    </p>
  `;
}
