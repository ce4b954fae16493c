import { count } from "../format.js";
import { html, nothing } from "../html.js";

/** A titled section. `tools` go beside the title. */
export const card = ({ title, note, tools }, body) => html`
  <section class="card" aria-label=${title}>
    <header>
      <div>
        <h2>${title}</h2>
        ${note ? html`<p class="hint">${note}</p>` : nothing}
      </div>
      <div class="tools">${tools || nothing}</div>
    </header>
    ${body}
  </section>
`;

export const button = (text, onClick, kind = nothing) =>
  html`<button type="button" class=${kind} @click=${onClick}>${text}</button>`;

export const fold = (title, body, onToggle) =>
  html`<details @toggle=${onToggle}><summary>${title}</summary>${body}</details>`;

export const placeholder = (text) => html`<p class="placeholder">${text}</p>`;

/** Each fact is a label and a value. Those that are false are left out. */
export const facts = (kind, pairs) => html`
  <dl class=${kind}>
    ${pairs.filter(Boolean).map(fact)}
  </dl>
`;

const fact = ([term, value]) => html`<div><dt>${term}</dt><dd>${value}</dd></div>`;

/** The foot of a list that is shown in parts. */
export function showMore(shown, total, onClick) {
  if (shown >= total) return nothing;
  return html`
    <div class="more">
      <span class="hint">Showing ${count(shown)} of ${count(total)}</span>
      ${button("Show more", onClick, "small")}
    </div>
  `;
}
