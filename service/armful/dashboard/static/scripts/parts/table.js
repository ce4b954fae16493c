import { html, nothing } from "../html.js";
import { facts } from "./card.js";

/**
 * A table whose rows become blocks on a narrow screen. Each column has a `title` and a `cell` to
 * draw from a row, and may say that it `isText`, or is `wide`. Columns that are false are left out.
 * The first names the row, or else a run of rows that have the same `group`.
 */
export function table(label, columns, rows) {
  const [first, ...rest] = columns.filter(Boolean);
  const kind = ({ wide, isText }) => (wide ? "wide" : isText ? "text" : nothing);
  const heading = (column) => html`<th scope="col" class=${kind(column)}>${column.title}</th>`;
  function line(row, index) {
    const continues = row.group && row.group === rows[index - 1]?.group;
    const cell = (column) =>
      html`<td class=${kind(column)} data-label=${column.title}>${column.cell(row)}</td>`;
    return html`
      <tr class=${continues ? "continued" : nothing}>
        <th scope="row"><div class=${continues ? "unseen" : nothing}>${first.cell(row)}</div></th>
        ${rest.map(cell)}
      </tr>
    `;
  }
  return html`
    <table class="stacking" aria-label=${label}>
      <thead>
        <tr>${[first, ...rest].map(heading)}</tr>
      </thead>
      <tbody>
        ${rows.map(line)}
      </tbody>
    </table>
  `;
}

/** What goes under a table, for those of its columns that have a `meaning`. */
export const meanings = (columns) =>
  facts(
    "meanings",
    columns.map(({ title, meaning }) => meaning && [title, meaning]),
  );
