// Which arms are alike.

import { count, plural } from "../format.js";
import { html, nothing } from "../html.js";
import { card } from "../parts/card.js";

const MOST_NAMES = 60;

export function groupsCard({ answer, groups: soFar, arms }) {
  const groups = answer?.groups ?? soFar ?? [];
  const placed = new Set(groups.flat());
  const unplaced = arms.filter((arm) => arm.active && !placed.has(arm.id)).map((arm) => arm.id);
  return card(
    { title: "Groups", note: `Arms in one group behave alike${answer ? "" : ", so far"}.` },
    html`
      <div class="tiles">
        ${groups.map((ids, index) => group(`Group ${index + 1}`, ids))}
        ${unplaced.length ? group("Not placed yet", unplaced) : nothing}
      </div>
    `,
  );
}

const rest = (number) => html`<li>and ${count(number)} more</li>`;

const group = (title, ids) => html`
  <div class="tile">
    <h3 class="name">${title} <span class="hint">${plural(ids.length, "arm")}</span></h3>
    <ul class="chips">
      ${ids.slice(0, MOST_NAMES).map((id) => html`<li>${id}</li>`)}
      ${ids.length > MOST_NAMES ? rest(ids.length - MOST_NAMES) : nothing}
    </ul>
  </div>
`;
