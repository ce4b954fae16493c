import { html, nothing } from "../html.js";

/**
 * A table whose rows become blocks on a narrow screen. Each column has a `title`, a `cell` to draw
 * from a row, and `wide` if it holds more than a figure. The first names the row, and those that
 * are false are left out.
 */
export function table(label, columns, rows) {
  const [first, ...rest] = columns.filter(Boolean);
  const width = ({ wide }) => (wide ? "wide" : nothing);
  const heading = (column) => html`<th scope="col" class=${width(column)}>${column.title}</th>`;
  const cell = (row) => (column) =>
    html`<td class=${width(column)} data-label=${column.title}>${column.cell(row)}</td>`;
  return html`
    <table class="stacking" aria-label=${label}>
      <thead>
        <tr>${[first, ...rest].map(heading)}</tr>
      </thead>
      <tbody>
        ${rows.map(
          (row) => html`<tr><th scope="row">${first.cell(row)}</th>${rest.map(cell(row))}</tr>`,
        )}
      </tbody>
    </table>
  `;
}
